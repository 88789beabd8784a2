"""The public functions that have no weights, against the reference."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import armcore as ac
from armcore import reference
from tests.safety.jobs import values
from tests.support.arrays import assert_close, assert_same_bits, awkward_layouts, poisoned

Q = ac.Quantization
IMAGE = (2, 7, 9, 5)
HEADS = (2, 3, 5, 8), (3, 7, 8), (1, 1, 7, 4)
FUNCTIONS = "silu", "hard_swish", "gelu", "gelu_tanh", "sigmoid", "tanh"
# The function's name, its arrays' shapes and its keywords.
CALLS = [
    *(
        ("matmul", shapes, {})
        for shapes in [
            ((5, 9), (9, 19)),
            ((2, 1, 5, 9), (3, 9, 4)),
            ((2, 3, 9), (9, 4)),
            ((9,), (2, 9, 4)),
            ((2, 5, 9), (9,)),
            ((37,), (37, 20)),
            ((9,), (9,)),
            ((2, 1, 1, 70), (3, 70, 1)),
        ]
    ),
    ("attention", HEADS, {}),
    ("attention", HEADS, {"scale": -0.7, "is_causal": True}),
    *(("attention", (*HEADS, mask), {}) for mask in [(5, 7), (7,), (5, 1), (2, 1, 1, 7)]),
    ("max_pool2d", [IMAGE], {"window": 2}),
    ("max_pool2d", [IMAGE], {"window": [3, 2], "stride": 2, "padding": 1, "ceil_mode": True}),
    ("max_pool2d", [IMAGE], {"window": 2, "dilation": 2, "padding": "same", "layout": "NCHW"}),
    ("avg_pool2d", [IMAGE], {"window": 3, "stride": (1, 2), "padding": 1}),
    ("avg_pool2d", [IMAGE], {"window": 3, "padding": 1, "count_include_pad": False}),
    ("avg_pool2d", [IMAGE], {"window": 4, "padding": "same", "layout": "NCHW"}),
    ("resize", [IMAGE], {"size": (11, 4)}),
    ("resize", [IMAGE], {"size": 13, "align_corners": True, "layout": "NCHW"}),
    ("resize", [IMAGE], {"size": (3, 20), "mode": "nearest"}),
    ("resize", [IMAGE], {"size": (20, 3), "mode": "nearest", "layout": "NCHW"}),
    ("softmax", [(5, 37)], {}),
    ("softmax", [IMAGE], {"axis": 1}),
    ("softmax", [(2,) * 8], {"axis": -3}),
    ("layer_norm", [(3, 4, 37), (37,), (37,)], {"epsilon": 0.1}),
    ("layer_norm", [(3, 1), (1,), (1,)], {}),
    ("layer_norm", [(37,), (37,)], {}),
    ("layer_norm", [IMAGE], {}),
    *(("activate", [(5, 7)], {"activation": f}) for f in (*FUNCTIONS, "relu6", (None, 0.5), None)),
]
calls = pytest.mark.parametrize(("name", "shapes", "keywords"), CALLS)


def operands(shapes, dtype=np.float32):
    return [values(shape, dtype, seed) for seed, shape in enumerate(shapes)]


@calls
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_results_and_out(name, shapes, keywords, dtype):
    arrays = operands(shapes, dtype)
    function = partial(getattr(ac, name), *arrays, **keywords)
    y = function()
    assert y.dtype == dtype
    assert y.flags.c_contiguous
    assert_close(y, getattr(reference, name)(*arrays, **keywords))
    assert_same_bits(function(), y)  # A repeated call takes a shorter way.
    for out in (poisoned(np.asarray(y)), np.empty(y.shape[::-1], dtype).T):
        assert function(out=out) is out
        assert_same_bits(out, y)
    with pytest.raises(TypeError, match=r"out.*float64"):
        function(out=np.empty(y.shape))
    with pytest.raises(ValueError, match=r"out.*shape"):
        function(out=np.empty((2, *y.shape), dtype))


@calls
def test_any_layout_of_any_operand(name, shapes, keywords):
    arrays, function = operands(shapes), partial(getattr(ac, name), **keywords)
    y = function(*arrays)
    for index, array in enumerate(arrays):
        for layout, view in awkward_layouts(array).items():
            for _ in range(2):
                result = function(*arrays[:index], view, *arrays[index + 1 :])
                assert_same_bits(result, y, (index, layout))


@calls
def test_nothing_is_cast_and_a_profile_has_the_name(name, shapes, keywords):
    arrays, function = operands(shapes), partial(getattr(ac, name), **keywords)
    function(*arrays)
    with ac.profile() as profile:
        function(*arrays)
    assert name in str(profile)
    for index in range(len(arrays) * (keywords.get("mode") != "nearest")):
        with pytest.raises(TypeError, match="float64"):
            function(*arrays[:index], arrays[index].astype(float), *arrays[index + 1 :])


def test_many_threads_share_the_kept_kernels():
    def job(size):
        a = values((size % 40 + 1, 8))
        return ac.softmax(ac.matmul(ac.layer_norm(a), a.T))

    with ThreadPoolExecutor(4) as pool:
        for size, y in enumerate(pool.map(job, range(120))):
            assert_same_bits(y, job(size))


def test_out_may_be_an_input():
    for function in (ac.softmax, ac.layer_norm, lambda x, out=None: ac.matmul(x, x, out=out)):
        x = values((9, 9))
        y = function(x)
        assert_same_bits(function(x, out=x), y)


@pytest.mark.parametrize(
    "shapes", [((3, 0), (0, 4)), ((0, 3), (3, 4)), ((2, 0, 3), (3, 0)), ((2, 3, 0), (0, 4)), (0, 0)]
)
def test_products_with_an_empty_axis(shapes):
    a, b = operands(shapes)
    assert_same_bits(ac.matmul(a, b, out=poisoned(np.asarray(a @ b))), a @ b)
    assert type(ac.matmul(a, b)) is type(a @ b)


def test_other_empty_arrays():
    q, k, v = operands([(2, 3, 4), (2, 0, 4), (2, 0, 5)])
    assert_same_bits(ac.attention(q, k, v), np.zeros((2, 3, 5), np.float32))
    assert ac.attention(k, q, q).shape == ac.softmax(k, 1).shape == ac.layer_norm(k).shape
    assert ac.max_pool2d(values((0, 4, 4, 3)), 2).shape == (0, 2, 2, 3)


@pytest.mark.parametrize("queries", [2, 40])
def test_a_query_that_sees_no_key_gives_zeros(queries):
    q, k, v = operands([(queries, 8), (30, 8), (30, 6)])
    visible = values((queries, 30)) > 0
    visible[1] = False
    for mask in (visible, np.where(visible, 0, -np.inf).astype(np.float32), visible[:, :1]):
        y = ac.attention(q, k, v, mask)
        assert not y[1].any()
        assert_close(y, reference.attention(q, k, v, mask))


@pytest.mark.parametrize(
    ("keywords", "corner"),
    [
        ({"padding": 1}, 4 / 9),
        ({"padding": "same"}, 1),
        ({"padding": 1, "count_include_pad": 0}, 1),
    ],
)
def test_what_padding_an_average_counts(keywords, corner):
    y = ac.avg_pool2d(np.ones((1, 4, 4, 1), np.float32), 3, stride=1, **keywords)
    assert y[0, 0, 0, 0] == np.float32(corner)


def test_resizing_places_samples_as_pytorch_does():
    x = np.float32([0, 3, 6]).reshape(1, 1, 3, 1)
    assert ac.resize(x, (1, 6)).ravel().tolist() == [0, 0.75, 2.25, 3.75, 5.25, 6]
    assert ac.resize(x, (1, 5), align_corners=True).ravel().tolist() == [0, 1.5, 3, 4.5, 6]
    assert ac.resize(x, (1, 4), mode="nearest").ravel().tolist() == [0, 0, 3, 6]
    assert ac.resize(x, 1).item() == 3


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_codes(dtype):
    x, quants = values(IMAGE, dtype), {"input_quant": Q(0.03, 100), "output_quant": Q(0.01, 9)}
    for name, keywords in [
        ("max_pool2d", {"window": 3, "padding": 1}),
        ("avg_pool2d", {"window": 2, "padding": "same"}),
        ("resize", {"size": 12, "mode": "nearest"}),
        *(("activate", {"activation": f, **quants}) for f in (*FUNCTIONS, "relu")),
    ]:
        assert_same_bits(getattr(ac, name)(x, **keywords), getattr(reference, name)(x, **keywords))
    assert np.abs(ac.resize(x, 12) - reference.resize(x, 12)).max() < 1


@pytest.mark.parametrize("axis", [0, 1, -2, 3])
def test_quantising_along_an_axis(axis):
    x, scales = values((3, 3, 3, 3)), np.float32([0.01, 0.05, 0.2])
    along = np.moveaxis(scales.reshape(3, 1, 1, 1), 0, axis)
    codes = (np.rint(x / along) + 2).clip(-128, 127).astype(np.int8)
    assert_same_bits(ac.quantize(x, Q(scales, 2), np.int8, axis=axis), codes)
    reals = (codes.astype(np.float32) - 2) * along
    assert ac.dequantize(codes, Q(scales, 2), axis=axis, out=x) is x
    assert_same_bits(x, reals)
    assert_same_bits(ac.dequantize(codes, Q(scales)), codes * scales)


X = values(IMAGE)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ac.matmul(X, X), ValueError, r"\(2, 7, 9, 5\)"),
        (lambda: ac.matmul(X, X[0, 0]), ValueError, r"\(2, 7, 9, 5\) and \(9, 5\)"),
        (lambda: ac.matmul(X, values((3, 5, 2))), ValueError, "broadcast"),
        (lambda: ac.matmul(X[0, 0, 0, 0], X), ValueError, r"\(\)"),
        (lambda: ac.matmul(*[values((2, 2), np.int8)] * 2), TypeError, "gemmlowp"),
        (lambda: ac.matmul(X, X, precision="low"), ValueError, "precision"),
        (lambda: ac.attention(X, X, X, values((3, 9))), ValueError, r"mask.*\(3, 9\)"),
        (lambda: ac.attention(X, X, X, np.ones(9, np.uint8)), TypeError, "mask.*uint8"),
        (lambda: ac.attention(X, X[..., :2], X), ValueError, "shapes"),
        (lambda: ac.attention(X[0, 0, 0], X, X, X), ValueError, "q has shape"),
        (lambda: ac.attention(X, X, X, scale=np.nan), ValueError, "scale"),
        (lambda: ac.attention(X, X, X, scale="1"), TypeError, "scale"),
        (lambda: ac.max_pool2d(X, 2.0), TypeError, "window"),
        (lambda: ac.max_pool2d(X, 8, layout="NCHW"), ValueError, r"\(2, 7, 9, 5\)"),
        (lambda: ac.max_pool2d(X[0], 2, layout="NCHW"), ValueError, "four.*NCHW"),
        (lambda: ac.max_pool2d(X, 2, layout="CHW"), ValueError, "layout"),
        (lambda: ac.avg_pool2d(X.view(np.int8), 3, padding=1), ValueError, "count_include_pad"),
        (lambda: ac.resize(X, 0), ValueError, "size"),
        (lambda: ac.resize(X, 2, mode="area"), ValueError, "mode"),
        (lambda: ac.resize(X, 2, mode="nearest", align_corners=True), ValueError, "align_corners"),
        (lambda: ac.softmax(X, 4), ValueError, "axis"),
        (lambda: ac.softmax(X.view(np.int8)), TypeError, "int8"),
        (lambda: ac.layer_norm(X, values(1)), ValueError, r"scale.*\(5,\)"),
        (lambda: ac.layer_norm(X, epsilon=-1), ValueError, "epsilon"),
        (lambda: ac.activate(X, "rleu"), ValueError, "silu.*rleu"),
        (lambda: ac.activate(X.view(np.int8), "relu"), TypeError, "input_quant"),
        (lambda: ac.activate(X, "relu", output_quant=Q(1)), TypeError, "float32"),
        (lambda: ac.quantize(X, Q([1] * 5), np.int8, axis=0), ValueError, "5 scales.*2"),
        (lambda: ac.quantize(X, Q(1), np.int8, axis=4), ValueError, "axis"),
        (lambda: ac.quantize(X, [1, 0], np.int8), TypeError, "Quantization"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()

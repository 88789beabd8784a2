"""Bad input to a convolution gets an error that names it, before anything is written."""

import numpy as np
import pytest

import armcore as ac
from tests.support.convolutions import KINDS, TYPES, random_layer

Q = ac.Quantization
SHAPE = (1, 6, 7, 4)


@pytest.fixture(params=KINDS)
def make(request, rng):
    """Makes a valid layer with 4 input channels and 8 output channels."""
    width = 2 if request.param == "depthwise" else 8
    return lambda types="f32": random_layer(rng, request.param, types, SHAPE, 3, width)


def assert_refused(layer, error, words):
    out = np.ones((1, 4, 5, 8), layer.x.dtype)
    with pytest.raises(error, match=words):
        layer.operator()(layer.x, out)
    assert (out == 1).all()
    with pytest.raises(error, match=words):
        layer.operator().plan(layer.x.shape, layer.x.dtype)
    with pytest.raises(error, match=words):
        layer.operator().kernels(layer.x.shape, layer.x.dtype)


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"stride": 0}, ValueError, "stride.*0"),
        ({"stride": (1, -2)}, ValueError, "stride.*-2"),
        ({"stride": (1, 1, 1)}, ValueError, "stride"),
        ({"stride": 1.5}, TypeError, "stride.*1.5"),
        ({"stride": 2**32 + 1}, ValueError, "stride.*4294967297"),
        ({"dilation": 2**32 + 1, "padding": "same"}, ValueError, "dilation.*4294967297"),
        ({"dilation": 0}, ValueError, "dilation.*0"),
        ({"dilation": 3}, ValueError, "kernel"),
        ({"dilation": (1, 5), "padding": 1}, ValueError, "kernel"),
        ({"padding": -1}, ValueError, "padding.*-1"),
        ({"padding": ((0, 0), (0, -1))}, ValueError, "padding.*-1"),
        ({"padding": (1, 1, 1, 1)}, ValueError, "padding"),
        ({"padding": "full"}, ValueError, "padding.*full"),
        ({"padding": 0.5}, TypeError, "padding"),
        ({"padding": None}, TypeError, "padding"),
        ({"activation": "rleu"}, ValueError, "activation.*rleu"),
        ({"activation": (2, 1)}, ValueError, "activation"),
        ({"activation": (np.nan, 1)}, ValueError, "activation"),
        ({"activation": (0, 1, 2)}, ValueError, "activation"),
        ({"activation": ("low", "high")}, ValueError, "activation.*low"),
        ({"activation": np.array(6.0)}, ValueError, "activation"),
        ({"activation": ("0", "6")}, ValueError, "activation"),
        ({"activation": {0, 6}}, ValueError, "activation"),
        ({"activation": (0, 10**400)}, ValueError, "activation"),
        ({"bias": [[1], [1, 2]]}, ValueError, "bias"),
        ({"rounding": "nearest"}, ValueError, "rounding.*nearest"),
        ({"layout": "CHWN"}, ValueError, "layout.*CHWN"),
        ({"bias": np.zeros(4, np.float32)}, ValueError, r"bias.*4.*8"),
        ({"bias": np.zeros(1, np.float32)}, ValueError, "bias"),
        ({"bias": np.zeros((8, 1), np.float32)}, ValueError, "bias"),
        ({"bias": np.zeros(8)}, TypeError, "bias.*float64.*float32"),
        ({"bias": np.zeros(8, np.int32)}, TypeError, "bias.*int32"),
        ({"weights": np.zeros((3, 8), np.float32)}, ValueError, "weights"),
        ({"weights": "weights.npy"}, TypeError, "weights"),
        ({"x": np.zeros((6, 7, 4), np.float32)}, ValueError, r"\(6, 7, 4\)"),
        ({"x": np.zeros((1, 6, 7, 3), np.float32)}, ValueError, "channels"),
        ({"x": np.zeros((1, 6, 7, 16), np.float32)}, ValueError, "channels"),
        ({"x": np.zeros((1, 6, 7, 0), np.float32)}, ValueError, "channels"),
        ({"x": np.zeros((1, 2, 7, 4), np.float32)}, ValueError, "kernel"),
        ({"x": np.zeros(SHAPE)}, TypeError, "float64.*float32"),
        ({"input_quant": Q(1.0)}, (TypeError, ValueError), "quant"),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_float_layers(make, changes, error, words):
    assert_refused(make().but(**changes), error, words)


@pytest.mark.parametrize(
    ("types", "changes", "error", "words"),
    [
        ("u8", {"input_quant": None}, ValueError, "input_quant"),
        ("u8", {"weight_quant": None}, ValueError, "weight_quant"),
        ("u8", {"output_quant": None}, ValueError, "output_quant"),
        ("u8", {"input_quant": (0.5, 3)}, TypeError, "input_quant"),
        ("u8", {"output_quant": np.ones(8)}, TypeError, "output_quant"),
        ("u8", {"input_quant": Q(1.0, -1)}, ValueError, "input_quant.*-1"),
        ("s8", {"output_quant": Q(1.0, 128)}, ValueError, "output_quant.*128"),
        ("s8", {"weight_quant": Q(1.0, 128)}, ValueError, "weight_quant.*128"),
        ("s8", {"weight_quant": Q([1.0] * 4)}, ValueError, "weight_quant.*4.*8"),
        ("s8", {"input_quant": Q([1.0] * 4)}, ValueError, "input_quant"),
        ("s8", {"output_quant": Q([1.0] * 8)}, ValueError, "output_quant"),
        ("u8", {"weight_quant": Q([1.0] * 8)}, (TypeError, ValueError), "weight"),
        ("u8_per_channel", {"weight_quant": Q(1.0, 3)}, (TypeError, ValueError), "zero.point"),
        ("s8", {"bias": np.zeros(8, np.int64)}, TypeError, "bias.*int64.*int32"),
        ("s8", {"bias": np.zeros(8, np.float32)}, TypeError, "bias.*float32.*int32"),
        ("s8", {"bias": np.zeros(9, np.int32)}, ValueError, "bias"),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_quantised_layers(make, types, changes, error, words):
    assert_refused(make(types).but(**changes), error, words)


def test_a_per_channel_zero_point_must_be_zero(make):
    with pytest.raises(ValueError, match=r"zero.point"):
        make("s8").operator(weight_quant=Q([1.0] * 8, 3))


@pytest.mark.parametrize("scale", [0, -1, np.nan, np.inf, 1e-60])
def test_the_output_scale_must_be_positive_and_finite(make, scale):
    with pytest.raises(ValueError, match="scale"):
        make("s8").operator(output_quant=Q(scale))


@pytest.mark.parametrize("types", TYPES)
def test_every_other_combination_of_types(make, types):
    layer = make(types)
    allowed = {np.dtype(x) for x, weights, _ in TYPES.values() if weights == layer.weights.dtype}
    for dtype in set(map(np.dtype, "?bBhHiIqefdF")) - allowed:
        assert_refused(layer.but(x=np.zeros(SHAPE, dtype)), TypeError, dtype.name)


@pytest.mark.parametrize("dtype", ["float64", "int16", "int32", "bool", "complex64"])
def test_other_types_of_weights(make, dtype):
    layer = make()
    assert_refused(layer.but(weights=layer.weights.astype(dtype)), TypeError, f"weights.*{dtype}")


@pytest.mark.parametrize("shape", [5, np.zeros(SHAPE), (None, 6, 7, 4), (1, 6.0, 7, 4)])
def test_a_shape_that_is_not_integers(make, shape):
    with pytest.raises(TypeError, match="shape"):
        make().operator().plan(shape)


def test_an_empty_batch_does_not_hide_a_wrong_argument(make):
    layer = make()
    with pytest.raises(ValueError, match="no compatible kernel"):
        layer.operator(kernel="sve")(layer.x[:0])
    with pytest.raises(ValueError, match="mws"):
        layer.operator()(layer.x[:0], mws=0)


def test_weights_with_an_empty_axis(make):
    layer = make()
    assert_refused(layer.but(weights=layer.weights[:0]), ValueError, "weights")


@pytest.mark.parametrize("multiplier", [0, 1, 3])
def test_a_depth_multiplier_that_disagrees(rng, multiplier):
    layer = random_layer(rng, "depthwise", "f32", SHAPE, 3, 2)
    assert_refused(layer.but(depth_multiplier=multiplier), ValueError, "depth_multiplier")


@pytest.mark.parametrize("groups", [0, 2, 3])
def test_groups_that_do_not_fit(rng, groups):
    layer = random_layer(rng, "conv", "f32", SHAPE, 3, 8)
    assert_refused(layer.but(groups=groups), ValueError, "groups|channels")


@pytest.mark.parametrize("padding", [2**30, 2**62, 2**64])
def test_padding_that_no_memory_could_hold(make, padding):
    layer = make()
    with pytest.raises((ValueError, MemoryError), match=r"padding|allocate"):
        layer.operator(padding=padding)(layer.x)


def test_a_wrong_out(make):
    layer = make()
    op, right = layer.operator(), np.full((1, 4, 5, 8), 77, np.float32)
    for out, error, words in [
        (right[:, 1:], ValueError, r"out.*\(1, 3, 5, 8\).*\(1, 4, 5, 8\)"),
        (right[0], ValueError, "out.*shape"),
        (right.view(np.int32), TypeError, "out.*int32.*float32"),
        (np.broadcast_to(right, right.shape), ValueError, "out.*read-only"),
        (np.lib.stride_tricks.as_strided(right, strides=(0, 0, 32, 4)), ValueError, "out.*overlap"),
        (right.tolist(), TypeError, "out"),
    ]:
        with pytest.raises(error, match=words):
            op(layer.x, out)
    assert (right == 77).all()


def test_a_wrong_working_space_or_schedule(make):
    layer = make("u8")
    out = np.full((1, 4, 5, 8), 77, np.uint8)
    op = max(layer.operators().values(), key=lambda op: op.plan(SHAPE).working_size)
    size = op.plan(SHAPE).working_size
    for keywords, error, words in [
        ({"working_space": np.empty(size - 1, np.uint8)}, ValueError, f"{size - 1}.*{size}"),
        ({"working_space": np.empty(size, np.float32)}, TypeError, "working_space.*float32"),
        ({"working_space": bytes(size)}, ValueError, "working_space.*writable"),
        ({"working_space": np.empty(2 * size, np.uint8)[::2]}, ValueError, "working_space"),
        ({"working_space": out.ravel()}, ValueError, "working_space.*overlaps"),
        ({"mws": 0}, ValueError, "mws"),
        ({"hints": "dynamic"}, TypeError, "hints"),
    ]:
        with pytest.raises(error, match=words), ac.num_threads(1):
            op(layer.x, out, **keywords)
    assert (out == 77).all()

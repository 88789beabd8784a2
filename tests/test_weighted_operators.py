"""ConvTranspose2d and Linear, and the activations of every operator with weights."""

import pickle

import numpy as np
import pytest

import armcore as ac
from armcore import reference
from tests.safety.jobs import values
from tests.support.arrays import assert_close, assert_same_bits, awkward_layouts, poisoned

Q = ac.Quantization
IMAGE = (2, 5, 6, 4)
# Each class with its definition, the shape of its weights and its keywords. All give 8 channels.
LAYERS = [
    (ac.Conv2d, reference.conv2d, (3, 3, 4, 8), {}),
    (ac.Conv2d, reference.conv2d, (3, 3, 1, 8), {"groups": 4}),
    (ac.DepthwiseConv2d, reference.depthwise_conv2d, (3, 3, 8), {}),
    (ac.ConvTranspose2d, reference.conv_transpose2d, (3, 3, 4, 4), {"stride": 2, "groups": 2}),
    (ac.Linear, reference.fully_connected, (4, 8), {}),
]
layers = pytest.mark.parametrize(("cls", "definition", "shape", "keywords"), LAYERS)
OUTPUT_SCALES = {
    **dict.fromkeys(("silu", "hard_swish", "gelu", "gelu_tanh"), (6 / 255, -112)),
    "sigmoid": (1 / 256, -128),
    "tanh": (1 / 128, 0),
}


@layers
@pytest.mark.parametrize("activation", OUTPUT_SCALES)
def test_functions_of_floats(cls, definition, shape, keywords, activation):
    x, weights = values(IMAGE), (values(shape, seed=1), values(8, seed=2))
    expected = definition(x, *weights, activation=activation, **keywords)
    for kernel in cls(*weights, activation=activation, **keywords).kernels(IMAGE):
        op = cls(*weights, activation=activation, kernel=kernel.name, **keywords)
        assert_close(op(x), expected, 1e-4 if kernel.method == "winograd" else 1e-5, kernel)
    # float16 is rounded before the function too, so that fused bits equal unfused ones.
    x, *weights = (array.astype(np.float16) for array in (x, *weights))
    fused, plain = (cls(*weights, activation=f, **keywords)(x) for f in (activation, None))
    assert_same_bits(fused, ac.activate(plain, activation))


@layers
@pytest.mark.parametrize("activation", OUTPUT_SCALES)
@pytest.mark.parametrize(("dtype", "rounding"), [(np.int8, "tflite"), (np.uint8, "float")])
def test_functions_of_codes(cls, definition, shape, keywords, activation, dtype, rounding):
    shift, (scale, zero_point) = 128 * (dtype == np.uint8), OUTPUT_SCALES[activation]
    x, weights = values(IMAGE, dtype), values(shape, np.int8, 1)
    source, target = Q(0.02, shift), Q(scale, zero_point + shift)
    scales = np.linspace(0.002, 0.01, 8, dtype=np.float32)
    keywords = {**keywords, "activation": activation, "input_quant": source, "rounding": rounding}
    keywords |= {"weight_quant": Q(scales)}
    op = pickle.loads(pickle.dumps(cls(weights, output_quant=target, **keywords)))
    assert_same_bits(op(x), definition(x, weights, output_quant=target, **keywords))
    ideal = reference.activate(definition(x, weights, **keywords) * 0.02 * scales, activation)
    assert np.abs(op(x).astype(int) - ac.quantize(np.float32(ideal), target, dtype)).max() <= 2


@layers
def test_layouts_plans_and_parts(cls, definition, shape, keywords):
    op, x = cls(values(shape), **keywords), values(IMAGE)
    y = op(x)
    for name, view in awkward_layouts(x).items():
        assert_same_bits(op(view), y, name)
    with ac.num_threads(3):
        plan, out = op.plan(IMAGE, mws=1), poisoned(y)
    assert plan.output_shape == y.shape
    assert [kernel.name for kernel in op.kernels(IMAGE) if kernel.is_default] == [plan.kernel]
    for part in plan.sub_windows:
        op(x, out, window=part)
    assert_same_bits(out, y)


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize(
    "keywords",
    [
        {"padding": (1, 0), "dilation": 2, "output_padding": 1},
        {"padding": ((3, 0), (0, 2))},
        {"stride": (2, 3), "padding": 1, "output_padding": (1, 2), "groups": 2},
        {"stride": (2, 3), "padding": "same"},
        {"padding": "same", "groups": 4},
    ],
)
def test_transposed_geometry(keywords, layout):
    x, weights = values(IMAGE), values((3, 2, 4, 3))
    if layout == "NCHW":
        x, weights = x.transpose(0, 3, 1, 2).copy(), weights.transpose(2, 3, 0, 1)
    y = ac.conv_transpose2d(x, weights, layout=layout, **keywords)
    assert_close(y, reference.conv_transpose2d(x, weights, layout=layout, **keywords))
    assert y.flags.c_contiguous


def test_a_transposed_convolution_scatters():
    x, weights = np.float32([1, 10]).reshape(1, 1, 2, 1), np.float32([1, 2, 3]).reshape(1, 3, 1, 1)
    for keywords, row in [
        ({}, [1, 12, 23, 30]),
        ({"stride": (1, 2), "output_padding": (0, 1)}, [1, 2, 13, 20, 30, 0]),
        ({"stride": (1, 2), "padding": "same"}, [1, 2, 13, 20]),
    ]:
        assert ac.conv_transpose2d(x, weights, **keywords).ravel().tolist() == row
    with pytest.raises(ValueError, match="output_padding"):
        ac.ConvTranspose2d(weights, stride=2, output_padding=2)


@pytest.mark.parametrize("batch", [(), (0,), (3,), (2, 1, 2, 3), (2,) * 7])
def test_linear_takes_any_rank_and_either_order_of_weights(batch):
    x, weights, bias = values((*batch, 9)), values((9, 20), seed=1), values(20)
    expected = x.astype(float) @ weights + bias
    assert_close(ac.Linear(weights, bias)(x), expected)
    assert_close(ac.Linear(weights.T.copy(), bias, layout="NCHW")(np.asfortranarray(x)), expected)
    assert_close(ac.Linear(weights, bias, precision="high")(x), expected, 1e-3)
    with pytest.raises(ValueError, match=r"shape \(\)"):
        ac.Linear(weights)(np.float32(1))

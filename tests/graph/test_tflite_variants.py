"""The less usual ranks, types, options and scales of TFLite's operators."""

import numpy as np
import pytest

from tests.graph.litert_oracle import assert_matches
from tests.graph.tflite_case import IMAGE, Case, every_type

floats_only = pytest.mark.parametrize("dtype", [np.float32])
bytes_only = pytest.mark.parametrize("dtype", [np.int8, np.uint8])
SCALES = np.float32([0.01, 0.05, 0.2])
NO_AXES = np.zeros(0, np.int32)
WEIGHTED = {  # The input's shape, the weights', their channel axis, and the options.
    "CONV_2D": ((2, 7, 8, 4), (6, 3, 2, 4), 0, dict(table="Conv2D", StrideH=2, StrideW=1)),
    "DEPTHWISE_CONV_2D": (
        (2, 7, 8, 3),
        (1, 3, 2, 6),
        3,
        dict(table="DepthwiseConv2D", Padding=1, StrideH=1, StrideW=3, DilationHFactor=2),
    ),
    "FULLY_CONNECTED": ((5, 16), (6, 16), 0, dict(table="FullyConnected")),
}


@pytest.fixture
def case(dtype, tmp_path):
    return Case(dtype, tmp_path)


def weighted(case, kind, per_channel=True):
    """Adds the layer, and gives the indices of its weights and its bias."""
    shape, weights, axis, options = WEIGHTED[kind]
    inputs = [case.x(shape), *case.parameters(weights, axis, per_channel)]
    case.operator(kind, inputs, [case.y(0.03, 4)], **options)
    return inputs[1:]


@bytes_only
@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("zero_points", [3, [1, 50, 9]])
def test_activations_quantised_along_any_axis(case, axis, zero_points):
    x = case.fed(case.values((3, 3, 3), np.float32))
    codes = case.tensor((3, 3, 3), case.dtype, (SCALES, zero_points, axis))
    case.operator("QUANTIZE", [x], [codes])
    case.check()
    case.operator("DEQUANTIZE", [codes], [case.tensor()])
    case.check()


@bytes_only
def test_a_constant_with_a_zero_point_per_channel(case):
    codes = case.constant(case.values((2, 3, 3)), (SCALES, [1, 50, 9], 1))
    case.operator("DEQUANTIZE", [codes], [case.tensor()])
    case.check()


@bytes_only
@pytest.mark.parametrize("kind", ["ADD", "MUL", "DIV", "PRELU"])
def test_arithmetic_on_per_axis_codes_is_refused(case, kind):
    quant = (SCALES, [1, 2, 3], 0)
    x = case.fed(case.values((3, 3)), quant)
    case.operator(kind, [x, x], [case.tensor((3, 3), case.dtype, quant)])
    with pytest.raises(ValueError, match="needs one scale"):
        case.run()


@pytest.mark.parametrize("dtype", [np.int32])
def test_quantize_from_int32(case):
    x = case.fed(case.values((4, 300)), (0.002, 30))
    case.operator("QUANTIZE", [x], [case.tensor((), np.int8, (0.01, -3))])
    case.check()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("result", ["u1", "i1", "u2", "i2", "u4", "i4", "i8"])
def test_casts_of_floats_saturate(case, result):
    low, high = np.iinfo(result).min, np.iinfo(result).max
    finite = [-3, 256, 260.5, -0.5, -60000, 60000]
    finite += [2.0**31, -(2.0**31), 2.0**32, 2.0**63, -(2.0**64)] * (case.dtype != np.float16)
    x = case.fed(np.array([*finite, np.inf, -np.inf, np.nan], case.dtype))
    case.operator("CAST", [x], [case.tensor((), np.dtype(result))])
    expected = [min(max(int(value), low), high) for value in finite]
    assert case.run().tolist() == [*expected, high, low, high]
    case.check()


@pytest.mark.parametrize("dtype", [np.int32])
def test_casts_of_integers_wrap(case):
    case.operator("CAST", [case.fed(np.int32([-3, 256, 260]))], [case.tensor((), np.uint8)])
    assert case.run().tolist() == [253, 0, 4]
    case.check()


@every_type
@pytest.mark.parametrize(("shape", "axes"), [((4, 300), NO_AXES), ((), NO_AXES), ((), [0])])
def test_a_mean_over_no_axes_still_rescales(case, shape, axes):
    case.operator("MEAN", [case.x(shape), case.constant(axes)], [case.y(0.03, 9)], "Reducer")
    case.check()


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("axes", [[1, 2], [-1, 3], [0, 1, 2, 3]])
@pytest.mark.parametrize("keep", [False, True])
def test_mean_of_integers(case, axes, keep):
    case.operator("MEAN", [case.x(), case.constant(axes)], [case.y()], "Reducer", KeepDims=keep)
    case.check()


@pytest.mark.parametrize("dtype", [np.int32, np.bool_])
@pytest.mark.parametrize("axis", [1, -1])
def test_arg_max_of_integers(case, axis):
    x = case.fed(case.rng.integers(-1, 2, IMAGE).astype(case.dtype))
    inputs, output = [x, case.constant(axis)], case.tensor((), np.int32)
    case.operator("ARG_MAX", inputs, [output], "ArgMax", OutputType=2)
    case.check()


@floats_only
@pytest.mark.parametrize(
    ("begin", "length", "stride", "mask", "expected"),
    [
        (-2, 2, 1, 0, [4, 5]),
        (1, 3, 1, 0, [1, 2, 3]),
        (-5, 5, 2, 0, [1, 3, 5]),
        (-1, -3, -1, 0, [5, 4, 3]),
        (3, 2, 1, 1, [0, 1]),
        (3, -2, -1, 1, [5, 4]),
    ],
)
def test_strided_slice_with_offset(case, begin, length, stride, mask, expected):
    inputs = [case.fed(np.arange(6, dtype=np.float32))]
    inputs += [case.constant([value]) for value in (begin, length, stride)]
    case.operator("STRIDED_SLICE", inputs, [case.y()], "StridedSlice", Offset=True, BeginMask=mask)
    assert case.run().tolist() == expected
    case.check()


@floats_only
@pytest.mark.parametrize(("spans", "expected"), [((2, -3, -1), [2, 1, 0]), ((4, 3, 1), [4, 5])])
def test_an_offset_stops_at_the_edge(case, spans, expected):
    """Here LiteRT leaves part of its output unwritten."""
    inputs = [case.fed(np.arange(6, dtype=np.float32)), *(case.constant([n]) for n in spans)]
    case.operator("STRIDED_SLICE", inputs, [case.y()], "StridedSlice", Offset=True)
    assert case.run().tolist() == expected


@every_type
def test_a_dilated_convolution_in_one_dimension(case):
    block = case.constant([3])
    x = case.operator(
        "SPACE_TO_BATCH_ND", [case.x((2, 10, 4)), block, case.constant([[2, 3]])], [case.y()]
    )
    case.check()
    x = case.operator("EXPAND_DIMS", [x, case.constant(1)], [case.y()])
    inputs, options = [x, *case.parameters((5, 1, 2, 4), 0)], dict(StrideH=1, StrideW=1, Padding=1)
    x = case.operator("CONV_2D", inputs, [case.y()], "Conv2D", **options)
    x = case.operator("SQUEEZE", [x], [case.y()], "Squeeze", SqueezeDims=[1])
    case.operator("BATCH_TO_SPACE_ND", [x, block, case.constant([[0, 2]])], [case.y()])
    case.check()


@bytes_only
def test_quantised_division_by_zero_saturates(case):
    zero = case.quant()[1]
    a = case.fed(np.array([zero - 1, zero, zero + 1], case.dtype), case.quant())
    b = case.fed(np.array([zero], case.dtype), case.quant())
    case.operator("DIV", [a, b], [case.y()], "Div")
    assert case.run().tolist() == [np.iinfo(case.dtype).min, zero, np.iinfo(case.dtype).max]


@bytes_only
def test_quantised_division_broadcasts_and_activates(case):
    divisor = case.constant(np.array([9, 20, 30, 40, 50], case.dtype), (0.01, 15))
    case.operator("DIV", [case.x(), divisor], [case.y(0.03, -90)], "Div", FusedActivationFunction=3)
    case.arrays[0] |= 2  # No zeros, which LiteRT may divide wrongly.
    case.check()


@pytest.mark.parametrize("dtype", [np.int32])
def test_integer_division(case):
    inputs = [case.fed(np.int32([7, -7, 7, -7])), case.fed(np.int32([2, 2, -2, -2]))]
    case.operator("DIV", inputs, [case.y()], "Div")
    assert case.run().tolist() == [3, -3, -3, 3]
    case.arrays[1][2] = 0
    with pytest.raises(ValueError, match="divided by zero"):
        case.run()


@every_type
@pytest.mark.parametrize("kind", ["CONV_2D", "FULLY_CONNECTED"])
def test_a_bias_in_a_row(case, kind):
    _, bias = weighted(case, kind, per_channel=False)
    case.tensors[bias]["shape"] = (1, 6)
    case.check()


@every_type
@pytest.mark.parametrize("kind", WEIGHTED)
@pytest.mark.parametrize("computed", [[0], [1], [0, 1]])
def test_computed_weights_and_bias(case, kind, computed):
    parameters = weighted(case, kind)
    for index in (parameters[position] for position in computed):
        tensor = case.tensors[index]
        case.inputs.append(index)
        values = np.frombuffer(tensor.pop("data"), tensor["dtype"])
        case.arrays.append(values.reshape(tensor["shape"]))
    case.check()


@pytest.mark.parametrize("dtype", [np.int8])
@pytest.mark.parametrize(
    ("kind", "zero_points"),
    [("DEPTHWISE_CONV_2D", 9), ("DEPTHWISE_CONV_2D", range(6)), ("FULLY_CONNECTED", range(6))],
)
def test_zero_points_of_symmetric_weights_are_ignored(case, kind, zero_points):
    weights, _ = weighted(case, kind, per_channel=zero_points != 9)
    scales, _, axis = case.tensors[weights]["quant"]
    case.tensors[weights]["quant"] = scales, zero_points, axis
    case.check()


@pytest.mark.parametrize("dtype", [np.int8])
@pytest.mark.parametrize("kind", WEIGHTED)
def test_int4_weights(case, kind):
    tensor = case.tensors[weighted(case, kind)[0]]
    tensor.update(dtype="INT4", data=tensor["data"][: len(tensor["data"]) // 2])
    case.tensors[-1]["quant"] = 0.002, 0
    case.check()


@floats_only
@pytest.mark.parametrize("kind", ["CONV_2D", "FULLY_CONNECTED"])
def test_hybrid_weights_labelled_uint8_are_int8(case, kind):
    tensor = case.tensors[weighted(case, kind)[0]]
    codes = case.values(tensor["shape"], np.int8).clip(-127)
    tensor.update(data=(codes * np.float32(0.01)).tobytes())
    exact = case.litert()
    tensor.update(dtype=np.uint8, data=codes.tobytes(), quant=(0.01, 0))
    assert_matches(case.run(), exact, tolerance=1e-5)
    assert_matches(case.litert(), exact, tolerance=0.02)  # It also rounds the input to 8 bits.


@pytest.mark.parametrize("dtype", [np.int8])
@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("result", [np.int8, np.int32])
def test_quantised_batch_matmul(case, constant, result):
    b = (case.constant if constant else case.fed)(case.values((3, 9, 20)), (0.002, 5))
    output = case.tensor((), result, (0.03, 4))
    case.operator("BATCH_MATMUL", [case.x((2, 1, 7, 20)), b], [output], "BatchMatMul", AdjY=True)
    case.check()


@every_type
def test_pad_with_a_computed_value(case):
    pads = case.constant([[0, 0], [1, 2], [3, 0], [0, 1]])
    case.operator("PADV2", [case.x(), pads, case.x((1,))], [case.y()])
    case.check()


@floats_only
def test_mirror_pad_of_seven_axes(case):
    inputs = [case.x((2,) * 7), case.constant([[1, 0]] * 7)]
    case.operator("MIRROR_PAD", inputs, [case.y()], "MirrorPad")
    case.check()


@every_type
@pytest.mark.parametrize(("axis", "batch_axes"), [(1, 1), (3, 1), (2, 2), (3, -1)])
def test_gather_in_batches(case, axis, batch_axes):
    x, indices = case.x(), case.fed(case.rng.integers(0, 5, (*IMAGE[:2], 3), np.int32))
    case.operator("GATHER", [x, indices], [case.y()], "Gather", Axis=axis, BatchDims=batch_axes)
    case.check()
    case.arrays[1][0] = 9
    with pytest.raises(ValueError, match="outside an axis"):
        case.run()


@floats_only
def test_reshape_prefers_its_options_to_an_int64_shape(case):
    inputs = [case.x(), case.constant(np.int64([2, -1]))]
    case.operator("RESHAPE", inputs, [case.y()], "Reshape", NewShape=[-1, 5])
    case.check()


@floats_only
def test_softmax_with_a_negative_beta(case):
    case.operator("SOFTMAX", [case.x()], [case.y()], "Softmax", Beta=-0.7)
    case.check()


@pytest.mark.parametrize("dtype", [np.uint8])
def test_a_product_with_a_degenerate_scale_saturates(case):
    x = np.uint8([0, 1, 2, 200])
    inputs = [case.fed(x, (0.0235, 0)), case.fed(x, (0.0039, 0))]
    case.operator("MUL", inputs, [case.tensor((), np.uint8, (3e-35, 0))], "Mul")
    assert case.run().tolist() == [0, 255, 255, 255]


# How to make each operator from a case and an input, and what gives its result's sign.
SIGNS = {
    "ADD": (lambda case, x: [x, x], np.sign),
    "SUB": (lambda case, x: [case.constant(np.int8([0]), (0.01, 0)), x], lambda x: -np.sign(x)),
    "MUL": (lambda case, x: [x, x], lambda x: x != 0),
    "DIV": (lambda case, x: [x, case.constant(np.int8([127]), (0.01, 0))], np.sign),
    "PRELU": (lambda case, x: [x, case.constant(np.int8([100]), (0.01, 0))], np.sign),
    "MEAN": (lambda case, x: [x, case.constant([0])], np.sign),
    "QUANTIZE": (lambda case, x: [x], np.sign),
    "RELU": (lambda case, x: [x], lambda x: x > 0),
    "TANH": (lambda case, x: [x], np.sign),
    "HARD_SWISH": (lambda case, x: [x], np.sign),
    "CONCATENATION": (lambda case, x: [x], np.sign),
    "FULLY_CONNECTED": (lambda case, x: [x, case.constant(np.int8([[99]]), (0.01, 0))], np.sign),
    "BATCH_MATMUL": (lambda case, x: [x, case.constant(np.int8([[99]]), (0.01, 0))], np.sign),
}


@pytest.mark.parametrize("dtype", [np.int8])
@pytest.mark.parametrize("scale", [1e-11, 3e-35, 1e-42])
@pytest.mark.parametrize("kind", SIGNS)
def test_every_layer_saturates_on_a_degenerate_scale(case, kind, scale):
    operands, sign = SIGNS[kind]
    codes = np.arange(-128, 128, dtype=np.int8).reshape(1, 256, 1)
    case.operator(kind, operands(case, case.fed(codes, (0.02, 0))), [case.y(scale, 0)])
    expected = np.clip(999 * sign(codes.astype(int)), -128, 127)
    assert case.run().ravel().tolist() == expected.ravel().tolist()

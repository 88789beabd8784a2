"""TFLite's and MediaPipe's transposed convolutions."""

import struct

import numpy as np
import pytest

import armcore as ac
from tests.graph.litert_oracle import assert_matches
from tests.graph.tflite_case import IMAGE, Case, every_type

SAME, VALID = 0, 1


def transpose_conv(case, shape, x, weights, bias, stride, padding=SAME, **options):
    options.update(Padding=padding, StrideH=stride[0], StrideW=stride[1])
    inputs = [shape, weights, x, *([] if bias is None else [bias])]
    case.operator("TRANSPOSE_CONV", inputs, [case.y(0.09, 5)], "TransposeConv", **options)


@every_type
@pytest.mark.parametrize(
    ("size", "stride", "padding", "output"),
    [
        ((2, 2), (2, 2), SAME, (18, 14)),
        ((3, 4), (2, 2), SAME, (17, 14)),
        ((3, 3), (4, 4), SAME, (36, 26)),
        ((5, 2), (3, 1), VALID, (31, 8)),
        ((3, 4), (1, 1), SAME, (9, 7)),
    ],
)
def test_geometries(tmp_path, dtype, size, stride, padding, output):
    case = Case(dtype, tmp_path)
    x, (weights, bias) = case.x(), case.parameters((6, *size, 5), 0)
    transpose_conv(case, case.constant([2, *output, 6]), x, weights, bias, stride, padding)
    case.check()


@every_type
def test_a_fused_activation_and_no_bias(tmp_path, dtype):
    case = Case(dtype, tmp_path)
    x, (weights, _) = case.x(), case.parameters((6, 3, 3, 5), 0, per_channel=False)
    shape = case.constant([2, 18, 14, 6])
    transpose_conv(case, shape, x, weights, None, (2, 2), FusedActivationFunction=3)
    case.check()


def test_8_bit_weights_in_a_float_model_are_dequantised(tmp_path):
    cases = [Case(np.float32, tmp_path) for _ in range(2)]
    codes = np.random.default_rng(1).integers(-127, 128, (2, 3, 3, 5), np.int8)
    scales = np.float32([0.01, 0.03])
    stored = cases[0].constant(codes, (scales, 0, 0))
    real = cases[1].constant(codes * scales.reshape(2, 1, 1, 1))
    for case, weights in zip(cases, (stored, real), strict=True):
        transpose_conv(case, case.constant([2, 18, 14, 2]), case.x(), weights, None, (2, 2))
    assert_matches(cases[0].run(), cases[1].litert(), tolerance=1e-5)


def test_an_output_shape_that_follows_from_the_input(tmp_path):
    case = Case(np.float32, tmp_path)
    x = case.input(IMAGE, signature=(2, -1, -1, 5))
    sizes = case.operator("SHAPE", [x], [case.tensor((4,), np.int32)], "Shape", OutType=2)
    factors = case.constant([1, 2, 2, 1])
    shape = case.operator("MUL", [sizes, factors], [case.tensor((4,), np.int32)], "Mul")
    transpose_conv(case, shape, x, *case.parameters((5, 3, 3, 5), 0), (2, 2))
    model = ac.load(case.save(tmp_path))
    for size in [(9, 7), (4, 12)]:
        case.arrays = [case.values((2, *size, 5))]
        assert_matches(model(*case.arrays), case.litert(), tolerance=1e-5)


def test_an_output_shape_with_other_channels_is_refused(tmp_path):
    case = Case(np.float32, tmp_path)
    parameters = case.parameters((6, 2, 2, 5), 0)
    transpose_conv(case, case.constant([2, 18, 14, 7]), case.x(), *parameters, (2, 2))
    with pytest.raises(ValueError, match=r"given as \[2, 18, 14, 7\]; expected \[2, 18, 14, 6\]"):
        case.run()


def test_an_output_size_that_the_input_cannot_give_is_refused(tmp_path):
    case = Case(np.float32, tmp_path)
    parameters = case.parameters((6, 2, 2, 5), 0)
    transpose_conv(case, case.constant([2, 20, 14, 6]), case.x(), *parameters, (2, 2))
    with pytest.raises(ValueError, match="output of 20 along axis 1 needs an input of 10, not 9"):
        case.run()


@pytest.mark.parametrize(
    ("padding", "declared", "output"),
    [(SAME, (), (27, 14)), (SAME, (2, 25, 13, 1), (25, 13)), (VALID, (), (28, 15))],
)
def test_mediapipes_equals_the_builtin(tmp_path, padding, declared, output):
    custom, builtin = Case(np.float32, tmp_path), Case(np.float32, tmp_path)
    inputs = [custom.x(), *custom.parameters((1, 4, 3, 5), 0)]
    options = struct.pack("<3i", padding + 1, 2, 3)
    custom.operator("Convolution2DTransposeBias", inputs, [custom.tensor(declared)], custom=options)
    inputs = [builtin.x(), *builtin.parameters((1, 4, 3, 5), 0)]
    transpose_conv(builtin, builtin.constant([2, *output, 1]), *inputs, (3, 2), padding)
    assert_matches(custom.run(), builtin.litert(), tolerance=1e-5)


@pytest.mark.parametrize(("size", "output"), [((12, 9), (34, 17)), ((4, 7), (10, 13))])
def test_mediapipes_output_follows_an_input_that_is_resized(tmp_path, size, output):
    custom, builtin = Case(np.float32, tmp_path), Case(np.float32, tmp_path)
    x = builtin.x((2, *size, 5))
    weights, bias = builtin.parameters((1, 4, 3, 5), 0)
    transpose_conv(builtin, builtin.constant([2, *output, 1]), x, weights, bias, (3, 2), SAME)
    custom.tensors = [dict(tensor) for tensor in builtin.tensors]
    custom.tensors[x]["shape"], custom.inputs = (2, 9, 7, 5), [x]
    y, options = custom.tensor((2, 25, 13, 1)), struct.pack("<3i", SAME + 1, 2, 3)
    custom.operator("Convolution2DTransposeBias", [x, weights, bias], [y], custom=options)
    model = ac.load(custom.serialize(), shapes={"t0": (2, None, None, 5)})
    assert_matches(model(*builtin.arrays), builtin.litert(), tolerance=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (b"\1", "the options are 1 bytes"),
        (struct.pack("<3i", 0, 2, 2), "the padding is 0"),
        (struct.pack("<3i", 1, 0, 2), "stride must be at least 1"),
    ],
)
def test_mediapipes_damaged_options_are_refused(tmp_path, options, message):
    case = Case(np.float32, tmp_path)
    inputs = [case.x(), *case.parameters((1, 2, 2, 5), 0)]
    case.operator("Convolution2DTransposeBias", inputs, [case.y()], custom=options)
    with pytest.raises(ValueError, match=message):
        case.run()

"""Values that a careless lowering gets wrong: ties, float16's range, NaN and infinity."""

import math
from fractions import Fraction
from functools import partial

import numpy as np
import pytest

from tests.onnx_reader.sketch import Sketch

F, H = np.float32, np.float16
NAN, INF = np.nan, np.inf


def results(kind, *operands, opset=21, dtype=None, computed=(1,), **attributes):
    """The node's output with nothing fed, and with each count of leading operands fed."""
    for count in (0, *computed):
        s = Sketch(opset)
        fed = [s.input(*np.shape(x), dtype=x.dtype) for x in operands[:count]]
        y = s(kind, *fed, *operands[count:], **attributes)
        yield s.finish(y, dtype=dtype or operands[0].dtype).load()(*operands[:count])


def check(expected, kind, *operands, **options):
    for y in results(kind, *operands, dtype=expected.dtype, **options):
        np.testing.assert_array_equal(y, expected, strict=True)


def test_a_float32_scale_of_a_fifth():
    rule = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    check(F([0, 5, 10, 15]), "Resize", F(range(20)), "", F([0.2]), **rule)
    check(F([0, 5, 10, 15]), "Resize", F(range(22)), F([0.2]), opset=10)


NEAREST = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda position: math.ceil(position - Fraction(1, 2)),
    "round_prefer_ceil": lambda position: math.floor(position + Fraction(1, 2)),
}


@pytest.mark.parametrize("nearest", NEAREST)
@pytest.mark.parametrize(("coordinates", "half"), [("asymmetric", 0), ("half_pixel", "1/2")])
@pytest.mark.parametrize("scale", ["1/10", "3/5", "7/10", "1/3", "6/5", "11/10", "7/3"])
def test_a_scale_stands_for_its_fraction(scale, coordinates, half, nearest):
    scale, half = Fraction(scale), Fraction(half)
    positions = ((i + half) / scale - half for i in range(int(101 * scale)))
    expected = F([NEAREST[nearest](position) for position in positions]).clip(0, 100)
    rule = {"coordinate_transformation_mode": coordinates, "nearest_mode": nearest}
    check(expected, "Resize", F(range(101)), "", F([float(scale)]), **rule)


def test_an_axis_that_keeps_its_size_is_not_shifted():
    rule = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "ceil"}
    x = F([[[[1], [2], [3]]]])
    check(x.repeat(2, 3), "Resize", x, F([]), F([1, 1, 1, 2]), opset=11, **rule)


@pytest.mark.parametrize("dtype", [H, np.uint8, np.int8, np.int32, np.float64])
def test_resizing_several_axes_rounds_once(dtype):
    x, scales = np.random.default_rng(0).uniform(0, 120, (3, 4, 5)).astype(dtype), F([2, 2, 2])
    exact = x.astype(float)
    for axis in range(3):
        centres = np.arange(2 * x.shape[axis]) / 2 - 0.25
        known = np.arange(x.shape[axis])
        exact = np.apply_along_axis(partial(np.interp, centres, known), axis, exact)
    expected = (exact if x.dtype.kind == "f" else np.rint(exact)).astype(dtype)
    for y in results("Resize", x, "", scales, mode="linear"):
        np.testing.assert_allclose(y, expected, 1e-14)


@pytest.mark.parametrize(
    ("x", "mean", "variance", "expected"),
    [([1000, 1001], 1000, 0.1, [0, 3.162]), ([250, 250], 250, 0, [0, 0])],
)
def test_float16_batch_normalization(x, mean, variance, expected):
    operands = H([[x]]), H([1]), H([0]), H([mean]), H([variance])
    check(H([[expected]]), "BatchNormalization", *operands, computed=(1, 5))


@pytest.mark.parametrize(
    ("expected", "kind", "operands", "attributes"),
    [
        ([60000, 2050], "Sum", [[60000, 2048], [60000, 1], [-60000, 1]], {}),
        ([[16000]], "Gemm", [[[2**-6]], [[64000]]], {"alpha": 16.0}),
        ([[1]], "Gemm", [[[2**15]], [[2**15]]], {"alpha": 2.0**-30}),
        ([[30000]], "Gemm", [[[300]], [[300]], [-60000]], {}),
        ([[30000], [0]], "Gemm", [[[300], [0]], [[300]], [[-60000], [0]]], {}),
        ([[10000]], "Gemm", [[[300]], [[300]], [-40000]], {"beta": 2.0}),
    ],
)
def test_float16_steps_are_taken_in_float32(expected, kind, operands, attributes):
    check(H(expected), kind, *map(H, operands), computed=(1, len(operands)), **attributes)


def test_float16_convolution_with_a_computed_bias():
    s = Sketch()
    y = s("Conv", s.input(1, 1, 1, dtype=H), H([[[300]]]), s.input(1, dtype=H))
    assert s.finish(y, dtype=H).load()(H([[[300]]]), H([-60000])).tolist() == [[[30000]]]


def test_float16_with_other_types():
    check(H([1000.0**1.3]), "Pow", H([1000]), F(1.3), computed=(1, 2))
    check(H([-1]), "Pow", H([-1]), np.int64(2049), computed=(1, 2))
    check(H([300]), "ReduceProd", H([300, 256, 2**-8]), computed=())
    check(H([25000]), "DequantizeLinear", np.int32([100000]), H(0.25))
    check(H([1]), "DequantizeLinear", np.int16([4099]), H(0.5), np.int16(4097))


def test_float16_quantization_divides_in_float32_until_the_standard_says_otherwise():
    operands = H([1000]), H(0.1), np.int16(0)
    check(np.int16([10002]), "QuantizeLinear", *operands)
    check(np.int16([10000]), "QuantizeLinear", *operands, opset=23)
    check(np.int8([3]), "QuantizeLinear", H([0.25]), H(0.1), np.int8(0))


def test_whole_numbers_stay_exact():
    check(np.int64([3**39, 0, -1, 1]), "Pow", np.int64([3, 2, -1, 1]), np.int64([39, -1, -3, -2]))
    large = np.int64([[2**62 + 1, 2**62 + 3], [-3, 0]])
    check(np.int64([2**62 + 2, -1]), "ReduceMean", large, [1], keepdims=0)
    check(np.int64([0, 2**60]), "Range", *np.int64([0, 2**60 + 1, 2**60]), computed=())


ODD = F([NAN, INF, -INF, 1])
CORNERS = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}


@pytest.mark.parametrize(
    ("expected", "kind", "operands", "attributes"),
    [
        (F([NAN, INF, 0, 1]), "Clip", [ODD, F(0)], {}),
        (F([NAN, 2, -INF, 1]), "Clip", [ODD, "", F(2)], {}),
        (F([NAN, 6, 0, 1]), "Clip", [ODD, F(0), F(6)], {}),
        (F([NAN] * 4), "Clip", [ODD, F(NAN), F(6)], {}),
        (F([NAN] * 4), "Clip", [ODD], {"opset": 9, "max": NAN}),
        (F([NAN, INF, NAN, 1]), "Pow", [ODD, F(0.5)], {}),
        (
            F([[[NAN, NAN, 2, -INF]]]),
            "MaxPool",
            [F([[[1, NAN, 2, -INF, -INF]]])],
            {"kernel_shape": [2]},
        ),
        (F([[[NAN]]]), "GlobalMaxPool", [F([[[1, NAN, 2]]])], {}),
        (np.int64([1]), "ArgMax", [F([1, NAN, INF])], {}),
        (F([1, INF, INF, INF, 2, 2.5, 3]), "Resize", [F([1, INF, 2, 3]), "", "", [7]], CORNERS),
        (F([1, NAN, NAN]), "Resize", [F([1, NAN]), "", "", [3]], CORNERS),
        (F([INF, INF, INF, 1]), "Resize", [F([INF, 1]), "", "", [4]], {"mode": "linear"}),
        (np.int8([3, 127, -128, 4]), "QuantizeLinear", [ODD, F(1), np.int8(3)], {}),
        (np.int16([3, 32767, -32768, 4]), "QuantizeLinear", [ODD, F(1), np.int16(3)], {}),
    ],
)
def test_nan_and_infinity(expected, kind, operands, attributes):
    check(expected, kind, *operands, **attributes)

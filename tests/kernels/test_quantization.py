"""The kernels that make codes, or that compute on them as the float kernels would."""

from dataclasses import replace

import numpy as np
import pytest

import armcore as ac
from armcore.graph.references import Operand, reference_of
from armcore.ops.conv.dynamic import DynamicLayer
from armcore.ops.conv.ops import Convolve, ConvolveDepthwise
from armcore.ops.epilogue import Epilogue
from armcore.ops.matmul.fully_connected import FullyConnect
from armcore.ops.matmul.requantize import ACCUMULATORS
from armcore.ops.op import Openness
from armcore.ops.pointwise.coded import CodedBinary, CodedMean, CodedPool
from armcore.ops.pointwise.dynamic_quantize import codes_kernel, extremes_kernel
from armcore.ops.reduce.mean import Mean
from armcore.ops.reduce.pool import Pool
from armcore.ops.standalone import Standalone
from armcore.reference.dynamic import dynamic_quantize
from armcore.reference.quantized_layers import dequantize, quantize
from armcore.runtime.tensor import TensorInfo
from armcore.scheduler import Hints
from tests.support import SIDES, assert_close, assert_same_bits, guarded, guarded_empty, poisoned
from tests.support.layers import random_quant, run_every_way, values
from tests.support.weighted import constant

F, INT8, UINT8 = np.float32, np.dtype(np.int8), np.dtype(np.uint8)
WIDTHS = 1, 7, 24, 85


def quantized_dynamically(x, side="end", threads=1):
    x, extremes = guarded(x, side), guarded_empty((96, 2), F)
    outputs = [guarded_empty(*form, side) for form in ((x.shape, UINT8), (1, F), (1, UINT8))]
    for configure, arrays in (
        (extremes_kernel, (extremes, x)),
        (codes_kernel, (*outputs, x, extremes)),
    ):
        kernel = configure(*map(TensorInfo.of, arrays))
        kernel.rescheduled(Hints(0, "dynamic", 5), 1).launch(arrays, threads)
    return outputs


@pytest.mark.parametrize("size", [1, 3, 17, 64, 1023, 1025, 3089, 100_003])
def test_dynamic_quantization(rng, size):
    x = values(rng, size, F)
    x[-1] *= 9  # The tail decides the range.
    for side, threads, given in ("end", 1, x), ("start", 2, abs(x)), ("end", 2, -abs(x)):
        for actual, expected in zip(
            quantized_dynamically(given, side, threads), dynamic_quantize(given), strict=True
        ):
            assert_same_bits(actual, np.atleast_1d(expected))


@pytest.mark.parametrize(
    ("x", "codes", "scale", "zero_point"),
    [
        ([-2.5, 252.5, 0.5, 1.5, -0.5], [0, 254, 2, 4, 2], 1, 2),
        ([0, -0.0], [0, 0], 1, 0),
        ([-510, -3], [0, 253], 2, 255),
        ([1, np.nan, -1], [0, 0, 0], np.nan, 0),
        ([1, -np.inf], [0, 0], np.inf, 0),
    ],
)
def test_dynamic_quantization_at_ties_and_without_a_range(x, codes, scale, zero_point):
    for results in quantized_dynamically(F(x)), dynamic_quantize(F(x)):
        np.testing.assert_array_equal(np.hstack(results), [*codes, scale, zero_point])


LAYERS = {
    "matrix": (FullyConnect(), (13, 21), (21,)),
    "convolution": (Convolve((2, 1), ((1, 0), (2, 1))), (2, 5, 4, 3), (3, 2, 3)),
    "3x3": (ConvolveDepthwise(padding="same"), (1, 5, 9, None), (3, 3)),
    "dilated": (ConvolveDepthwise((1, 2), "same", (2, 1)), (1, 4, 5, None), (2, 3)),
}


@pytest.mark.dot_product
@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(
    ("form", "channels"),
    [("sums", 7), ("totals", 24), ("scaled", 1), ("scaled", 85), ("finished", 7), ("finished", 24)],
)
def test_a_layer_whose_zero_point_comes_with_the_call(rng, name, channels, form):
    (layer, shape, weights), dtype = LAYERS[name], INT8 if channels == 7 else UINT8
    weight_quant = ac.Quantization(1.0, 99 * (channels == 24))
    op = DynamicLayer(replace(layer, output_quant=ACCUMULATORS))
    x = values(rng, [size or channels for size in shape], dtype)
    arrays = [x, values(rng, (*weights, channels), UINT8 if channels == 24 else INT8)]
    arrays += [values(rng, channels, INT8).astype(np.int32), values(rng, 1, dtype)]
    result = layer.output_shape(x.shape, arrays[1].shape)
    if form == "totals":
        op = replace(op, has_totals=True)
        arrays += [rng.integers(-99, 99, size, np.int32) for size in ((*result[:-1], 1), channels)]
    if form != "sums":
        op = replace(op, is_scaled=True)
        arrays += [F([0.003]), values(rng, channels, F) / F(100)]
    if form == "finished":
        op = replace(op, has_bias=True, epilogue=Epilogue(-4, 5, "prelu", residual=True))
        arrays += [values(rng, size, F) for size in (channels, result, channels)]
    operands = [Operand(array, weight_quant if i == 1 else None) for i, array in enumerate(arrays)]
    facts = [constant(*operand) for operand in operands]
    (output,), streamed = op.infer(*facts), [x.constant.value for x in op.streamed(facts)]
    expected = reference_of(op, operands).astype(output.dtype, "C")
    kernel = op.prepare(output, facts, Openness.NONE)(*map(TensorInfo.of, (expected, *streamed)))
    results = []
    for dimension, side in enumerate([*SIDES, "end"]):
        results.append(poisoned(expected, side))
        tensors = results[-1], *(guarded(array, side) for array in streamed)
        kernel.rescheduled(Hints(dimension, "dynamic", 3), 1).launch(tensors, 2)
        assert_same_bits(results[-1], results[0])
    assert_close(results[0], expected, 2e-6 * (form == "finished"))


@pytest.mark.dot_product
@pytest.mark.parametrize("weight", [-65, -64, 64, 65])
@pytest.mark.parametrize("channels", [4, 21])
def test_small_weights_never_saturate(weight, channels):
    unit, weights = ac.Quantization(1.0), np.full((1, 1, channels, 19), weight, INT8)
    layer = ac.Conv2d(weights, input_quant=unit, weight_quant=unit, output_quant=ACCUMULATORS)
    x = np.full((1, 1, 11, channels), 255, UINT8)
    for kernel in layer.kernels(x.shape, UINT8):
        options = {"input_quant": unit, "weight_quant": unit, "output_quant": ACCUMULATORS}
        y = ac.conv2d(guarded(x), weights, kernel=kernel.name, **options)
        assert (y == 255 * weight * channels).all(), kernel.name


@pytest.mark.parametrize(
    ("operation", "channels"),
    [("add", 85), ("add", 1), ("mul", 85), ("mul", 7), ("sub", 24), ("sub_from", 85)],
)
def test_arithmetic_on_codes(rng, operation, channels):
    forms = [(UINT8, UINT8, (19, channels)), (INT8, UINT8, (channels,)), (UINT8, INT8, (19, 1))]
    for dtype, other, shape in [*forms, (INT8, F, (channels,)), (UINT8, F, (19, 1))]:
        operands = [
            Operand(values(rng, size, kind), None if kind is F else random_quant(rng, kind))
            for size, kind in (((19, channels), dtype), (shape, other))
        ]
        op = CodedBinary(operation, quant=ac.Quantization(0.25, 70), dtype=dtype, bounds=(-9, 11))
        operator = Standalone(op, [x.quant for x in operands])
        actual = run_every_way(operator, *(x.array for x in operands))
        assert_same_bits(actual, reference_of(op, operands))


@pytest.mark.parametrize("dtype", [UINT8, INT8])
def test_every_sum_of_two_codes_rounds_as_the_division_does(rng, dtype):
    """Equal scales make half of the sums ties, or as near to them as a float's last bit."""
    codes = np.arange(256, dtype=np.uint8).view(dtype)
    arrays = [np.ascontiguousarray(x).ravel() for x in np.meshgrid(codes, codes)]
    ties = [(0.037, 0.037, 0.074), (0.1, 0.3, 0.2), (3, 0.001, 0.1), (40, 1, 1)]
    for scales in [*ties, *rng.uniform(0.01, 0.1, (12, 3))]:
        *quants, quant = (ac.Quantization(scale, int(rng.choice(codes))) for scale in scales)
        op = CodedBinary("add", quant=quant, dtype=dtype)
        expected = reference_of(op, [Operand(*x) for x in zip(arrays, quants, strict=True)])
        assert_same_bits(Standalone(op, quants)(*arrays), expected, scales)


def check_average(rng, float_op, coded, shape):
    """One scale on both sides makes ties common, and the float sum's rounding decides them."""
    dtype, quant = INT8 if shape[-1] % 2 else UINT8, ac.Quantization(0.037, 11)
    x, op = values(rng, shape, dtype), coded(quant=quant, dtype=dtype)
    expected = quantize(Standalone(float_op)(dequantize(x, quant)), quant, dtype)
    for side in SIDES:
        actual = Standalone(op, [quant])(guarded(x, side), poisoned(expected, side))
        assert_same_bits(actual, expected)
    with ac.num_threads(2):
        assert_same_bits(Standalone(op, [quant])(x, hints=Hints("all"), mws=1), expected)
    assert np.abs(actual.astype(int) - reference_of(op, [Operand(x, quant)])).max() <= 1


@pytest.mark.parametrize("channels", WIDTHS)
@pytest.mark.parametrize(
    ("shape", "start", "stop"),
    [((2, 2, 2), 1, 3), ((1, 30, 10), 1, 3), ((9, 2), 1, 3), ((40,), 1, 2)],
)
def test_means_of_codes_have_the_float_kernels_bits(rng, shape, start, stop, channels):
    def coded(**output):
        return CodedMean(start, stop, **output)

    check_average(rng, Mean(tuple(range(start, stop))), coded, (*shape, channels))


@pytest.mark.parametrize("channels", WIDTHS)
@pytest.mark.parametrize("count_padding", [False, True])
def test_pools_of_codes_have_the_float_kernels_bits(rng, count_padding, channels):
    pool = Pool("average", (2, 3), (1, 2), ((1, 0), (1, 2)), count_padding=count_padding)
    check_average(rng, pool, lambda **output: CodedPool(pool, **output), (2, 4, 7, channels))

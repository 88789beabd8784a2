"""The quantised layers against LiteRT's reference kernels, over many scales and zero points."""

import math
import platform
from functools import partial

import numpy as np
import pytest

import armcore as ac
from armcore.reference import layers, litert_resize, quantized_layers
from tests.graph.litert_oracle import litert_tensors
from tests.graph.tflite_writer import Writer
from tests.support import assert_same_bits
from tests.support.layers import random_quant, values
from tests.support.operators import Binary, Dequantize, Mean, Quantize, Resize, Softmax, Unary

TRIALS = 12


@pytest.fixture(params=[np.uint8, np.int8])
def dtype(request):
    return request.param


@pytest.fixture
def check(tmp_path):
    def against_litert(op, kind, inputs, output_quant, table=None, constants=(), **options):
        """`op` is an operator, or that and its reference. `inputs` are (array, quantization)s."""

        def stored(quant):
            return quant and (quant.scale, quant.zero_point)

        arrays, file = [x for x, _ in inputs], Writer()
        results = [function(*arrays) for function in (op if isinstance(op, tuple) else [op])]
        operands = [file.input(x.shape, x.dtype, stored(quant)) for x, quant in inputs]
        operands += map(file.constant, constants)
        output = file.tensor((), results[0].dtype, stored(output_quant))
        file.operator(kind, operands, [output], table, **options)
        (expected,) = litert_tensors(file.save(tmp_path), arrays).values()
        for actual in results:
            assert_same_bits(actual, expected, f"{[q for _, q in inputs]} to {output_quant}")

    return against_litert


def unary(function, source, target, alpha=None, beta=None, dtype=None):
    """The operator and its reference."""
    quants = {"input_quant": source, "output_quant": target}
    op = Unary(function, alpha=alpha, beta=beta, output_dtype=dtype, **quants)
    options = {"alpha": alpha or 0, "beta": beta or math.inf, "dtype": dtype}
    return op, lambda x: quantized_layers.unary(x, function, source, target, **options)


def quant_pairs(rng, dtype, function=lambda x: x):
    """Random pairs, and pairs that put a value of `function` within a rounding error of a tie,
    where it shows whether a ratio was taken in float32 or in float64."""
    middle = np.iinfo(dtype).min + 128
    for _ in range(TRIALS):
        source = random_quant(rng, dtype, 0.005, 0.3)
        yield source, random_quant(rng, dtype, 0.005, 0.3)
        for steps in rng.integers(60, 120) * np.array([-1, 1]):
            scale = abs(function(steps * source.scale)) / (abs(steps) * 4 // 5 + 0.5)
            if 1e-6 < scale < 1e3:
                yield ac.Quantization(source.scale, middle), ac.Quantization(scale, middle)
    quant = random_quant(rng, dtype)
    yield quant, quant
    yield quant, ac.Quantization(2 * quant.scale, quant.zero_point)


@pytest.mark.parametrize("operation", ["add", "sub", "mul", "prelu"])
def test_every_pair_of_codes(rng, check, dtype, operation):
    a, b = np.indices((256, 256)).astype(dtype)
    b_quant = random_quant(rng, dtype, 0.002, 0.1)
    factor = b_quant.scale if operation in ("mul", "prelu") else 1
    for a_quant, target in quant_pairs(rng, dtype, lambda x: x * factor if x < 0 else x):
        op = Binary(operation, a_quant=a_quant, b_quant=b_quant, output_quant=target)
        table = None if operation == "prelu" else operation.title()
        check(op, operation.upper(), [(a, a_quant), (b, b_quant)], target, table)


@pytest.mark.parametrize(
    ("kind", "function", "alpha", "beta"),
    [
        ("RELU", "clamp", 0, None),
        ("RELU6", "clamp", 0, 6),
        ("RELU_N1_TO_1", "clamp", -1, 1),
        ("LEAKY_RELU", "leaky_relu", 0.17, None),
        ("LOGISTIC", "sigmoid", None, None),
        ("TANH", "tanh", None, None),
        ("HARD_SWISH", "hard_swish", None, None),
    ],
)
def test_activations(rng, check, dtype, kind, function, alpha, beta):
    x = np.arange(256).astype(dtype)
    real = partial(layers.unary, function=function, alpha=alpha or 0, beta=beta or np.inf)
    for source, target in quant_pairs(rng, dtype, real):
        if kind == "HARD_SWISH" and source.scale > 64 * target.scale:
            continue  # LiteRT refuses these.
        if kind == "LOGISTIC":
            target = ac.Quantization(1 / 256, np.iinfo(dtype).min)
        op = unary(function, source, target, alpha, beta)
        options = {"table": "LeakyRelu", "Alpha": alpha} if kind == "LEAKY_RELU" else {}
        check(op, kind, [(x, source)], target, **options)


@pytest.mark.parametrize("function", ["exp", "sqrt"])
def test_exp_and_sqrt(rng, check, function):
    for source, target in quant_pairs(rng, np.int8, lambda x: getattr(np, function)(abs(x) / 8)):
        x = np.arange(source.zero_point if function == "sqrt" else -128, 128).astype(np.int8)
        source = ac.Quantization(source.scale / 8, source.zero_point)
        op = unary(function, source, target)
        check(op, function.upper(), [(x, source)], target)


@pytest.mark.parametrize("result", [np.uint8, np.int8])
def test_requantize(rng, check, dtype, result):
    for source, target in quant_pairs(rng, dtype):
        target = ac.Quantization(target.scale, random_quant(rng, result).zero_point)
        op = unary("requantize", source, target, dtype=result)
        check(op, "QUANTIZE", [(np.arange(256).astype(dtype), source)], target)


def test_conversions(rng, check, dtype):
    for quant, _ in quant_pairs(rng, dtype):
        ties = (np.arange(-300, 300) * quant.scale / 2).astype(np.float32)
        check(Quantize(quant, dtype, ties="away"), "QUANTIZE", [(ties, None)], quant)
        check(Dequantize(quant), "DEQUANTIZE", [(np.arange(256).astype(dtype), quant)], None)


def test_division_of_every_pair_of_codes(rng, tmp_path, dtype):
    """LiteRT refuses a zero divisor, and shifts too far where a quotient rounds to zero."""
    for source, target in quant_pairs(rng, dtype):
        quants = source, random_quant(rng, dtype, 0.005, 0.3), target
        a, b = np.indices((256, 256)).astype(dtype)
        b[b == quants[1].zero_point] ^= 1
        file = Writer()
        stored = [(quant.scale, quant.zero_point) for quant in quants]
        inputs = [file.input(a.shape, dtype, quant) for quant in stored[:2]]
        file.operator("DIV", inputs, [file.tensor((), dtype, stored[2])], "Div")
        (expected,) = litert_tensors(file.save(tmp_path), [a, b]).values()
        real = ac.dequantize(a, source) / ac.dequantize(b, quants[1])
        expected[np.abs(real) < 0.499 * target.scale] = target.zero_point
        assert_same_bits(ac.load(file.save(tmp_path))(a, b), expected, str(quants))


def skip_where_litert_differs_from_its_x86_build(dtype):
    if dtype == np.uint8 and platform.machine() != "x86_64":
        pytest.skip("LiteRT computes this in floats, and its Arm build breaks ties differently")


def test_concatenation_rescales(rng, check, dtype):
    """LiteRT refuses int8 inputs whose parameters differ from the output's."""
    skip_where_litert_differs_from_its_x86_build(dtype)
    x = np.arange(256).astype(dtype)
    for source, target in quant_pairs(rng, dtype):
        source = source if dtype == np.uint8 else target
        op = unary("rescale", source, target)
        check(op, "CONCATENATION", [(x, source)], target, "Concatenation")


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("axes", [[1, 2], [3]])
def test_mean(rng, check, dtype, axes, keep):
    for source, target in quant_pairs(rng, dtype):
        x = values(rng, (2, *rng.integers(1, 9, 2), 70), dtype)
        op = Mean(axes, keepdims=keep, input_quant=source, output_quant=target)
        check(op, "MEAN", [(x, source)], target, "Reducer", [axes], KeepDims=keep)


def test_softmax(rng, check, dtype):
    target = ac.Quantization(1 / 256, np.iinfo(dtype).min)
    for _ in range(TRIALS):
        source, beta = random_quant(rng, dtype, 0.001, 50), rng.uniform(0.5, 2)
        x = values(rng, (300, rng.integers(1, 60)), dtype)
        op = Softmax(beta=beta, input_quant=source, output_quant=target)
        op = op, partial(quantized_layers.softmax, quant=source, beta=beta)
        check(op, "SOFTMAX", [(x, source)], target, "Softmax", Beta=beta)


@pytest.mark.parametrize("coordinates", ["asymmetric", "align_corners", "half_pixel"])
@pytest.mark.parametrize(
    ("mode", "kind"), [("linear", "RESIZE_BILINEAR"), ("nearest", "RESIZE_NEAREST_NEIGHBOR")]
)
def test_resize(rng, check, dtype, mode, kind, coordinates):
    if mode == "linear":
        skip_where_litert_differs_from_its_x86_build(dtype)
    options = {
        "AlignCorners": coordinates == "align_corners",
        "HalfPixelCenters": coordinates == "half_pixel",
    }
    for quant, _ in quant_pairs(rng, dtype):
        x, size = values(rng, (1, *rng.integers(1, 20, 2), 5), dtype), rng.integers(1, 40, 2)
        op = Resize(size, mode=mode, coordinates=coordinates, rule="tflite")
        op = (
            op,
            partial(litert_resize.resize, size=size.tolist(), mode=mode, coordinates=coordinates),
        )
        table = kind.title().replace("_", "")
        check(op, kind, [(x, quant)], quant, table, [size.tolist()], **options)

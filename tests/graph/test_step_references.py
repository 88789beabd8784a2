"""Every NumPy step beside its reference, on ordinary and awkward values."""

import itertools

import numpy as np
import pytest

import armcore as ac
from armcore.graph.ir.steps import UNARY
from armcore.graph.onnx import shapes
from armcore.graph.references import STEP_REFERENCES, Operand, reference_of
from armcore.ops.conv.ops import Convolve
from armcore.ops.in_numpy import STEPS, InNumPy
from armcore.ops.matmul.fully_connected import FullyConnect
from armcore.ops.movement import resize
from tests.support.definitions import import_every_definition
from tests.support.layers import random_quant, values

import_every_definition()

FLOATS = tuple(map(np.dtype, ("f2", "f4", "f8")))
BYTES = tuple(map(np.dtype, ("i1", "u1")))
INTEGERS = (*BYTES, *map(np.dtype, ("i4", "i8", "u8")))
NUMBERS = FLOATS + INTEGERS
F32, F64, I32, I64, BOOL = map(np.dtype, ("f4", "f8", "i4", "i8", "?"))
CASES = {}


def cases(function):
    """Yields (inputs, the result's type, settings) for the step of the same name."""
    CASES[function.__name__] = function
    return function


def spread(rng, dtype):
    """Thirty values: the awkward ones of the type, and then ordinary ones."""
    if dtype.kind == "f":
        info = np.finfo(dtype)
        ties = [0.5, -0.5, 1.5, 2.5, -2.5, np.nextafter(dtype.type(0.5), dtype.type(0))]
        awkward = [0, -0.0, 1, -1, *ties, np.inf, -np.inf, np.nan, info.max, info.min, info.tiny]
    else:
        info = np.iinfo(dtype)
        awkward = [0, 1, 2, 3, 7, info.max, info.max - 1, info.min, info.min + 1]
        awkward += [-1, -2, -7] * (dtype.kind == "i")
    return np.concatenate([np.array(awkward, dtype), values(rng, 30 - len(awkward), dtype)])


def every_pair(rng, dtype, other=None):
    return [spread(rng, dtype)[:, None], spread(rng, dtype if other is None else other)]


def blocks(rng, dtype):
    """Ordinary values, and then some that end in awkward ones."""
    x = values(rng, (2, 3, 4, 5), dtype)
    yield x.copy()
    awkward = spread(rng, dtype)
    x[1, 2].flat = np.where(np.abs(awkward) > 1e4, np.inf, awkward) if dtype in FLOATS else awkward
    yield x


@cases
def binary(rng):
    for dtype in NUMBERS:
        for operation in ("add", "sub", "mul", "div", "max", "min", "prelu"):
            yield every_pair(rng, dtype), dtype, {"operation": operation}
    yield [np.array(-7), np.array(2)], I64, {"operation": "div"}


@cases
def divide_integers(rng):
    for dtype in INTEGERS:
        a, b = every_pair(rng, dtype)
        yield [a, b[b != 0]], dtype, {"layer": "div"}


@cases
def unary(rng):
    for function in UNARY:
        yield [spread(rng, F64)], F64, {"function": function, "alpha": 0.3, "beta": 0.6}


@cases
def elementwise(rng):
    comparisons = [name for name in shapes._LOGIC.values() if not name.startswith("logical")]
    for dtype in NUMBERS:
        for function in shapes._ARITHMETIC.values():
            if dtype in FLOATS or function == "abs":
                yield [spread(rng, dtype)], dtype, {"function": function}
        for function in (*comparisons, "mod", "fmod"):
            result = BOOL if function in comparisons else dtype
            yield every_pair(rng, dtype), result, {"function": function}
        yield [rng.random(30) < 0.5, *every_pair(rng, dtype)], dtype, {"function": "where"}
    truth = np.array([False, True])
    yield [truth], BOOL, {"function": "logical_not"}
    for function in ("logical_and", "logical_or", "equal"):
        yield [truth[:, None], truth], BOOL, {"function": function}


@cases
def power(rng):
    for dtype, other in [*itertools.product(FLOATS, [F32, I32]), (F64, F64)]:
        yield every_pair(rng, dtype, other), dtype, {}
    for dtype in (I32, I64):
        x = spread(rng, dtype)
        yield [x[x != 0, None], np.array([-3, -2, -1], dtype)], dtype, {}
        yield [x[:, None], np.array([0, 1, 2, 3, 39, 64], dtype)], dtype, {}
        yield [np.arange(1, 9, dtype=dtype)[:, None], np.float32([-1, 0.5, 2.5])], dtype, {}


@cases
def clamp(rng):
    for dtype, (low, high) in itertools.product(NUMBERS, [(1, 100), (0, 0), (5, 2)]):
        yield [spread(rng, dtype)], dtype, {"low": low, "high": high}
    yield [spread(rng, F64)], F64, {"low": -np.inf, "high": 0.25}
    yield [spread(rng, I64)], I64, {"low": -(2**63), "high": 2**63 - 2}
    yield [np.array(7)], I64, {"low": 0, "high": 6}
    yield [np.array(7.5)], F64, {"low": 0, "high": 6}


@cases
def cast(rng):
    for source, target in itertools.product(NUMBERS, (*NUMBERS, BOOL)):
        is_defined = source not in FLOATS or target not in INTEGERS
        yield [spread(rng, source) if is_defined else np.array([0.9, 2.5, 127], source)], target, {}


@cases
def round_to_even(rng):
    yield [spread(rng, F64)], F64, {}
    yield [np.arange(0, 255, 0.25)], np.dtype(np.uint8), {}


@cases
def truncate_saturating(rng):
    edges = [sign * 2.0**bits for bits in (7, 8, 31, 63, 64) for sign in (1, -1)]
    for source, dtype in itertools.product(FLOATS, INTEGERS):
        yield [spread(rng, source)], dtype, {"dtype": dtype}
        yield [np.array(edges, F32)], dtype, {"dtype": dtype}


@cases
def sizes(rng):
    yield [], I64, {"values": (1, -1, 2**53 + 1)}
    yield [], F32, {"values": (224, 0.5)}


@cases
def count_from(rng):
    yield [], I64, {"start": 2**53 + 1, "count": 5, "delta": -3}
    yield [], F32, {"start": -0.3, "count": 100, "delta": 0.1}
    yield [], I32, {"start": 4, "count": 0, "delta": 1}


@cases
def concatenate(rng):
    for dtype, axis in itertools.product((F32, I64), range(4)):
        a, b = blocks(rng, dtype)
        yield [a, b.take([1], axis), b], dtype, {"axis": axis}


@cases
def tile(rng):
    for repeats in [(1, 1, 1, 1), (2, 1, 3, 2), (1, 0, 1, 2)]:
        yield [values(rng, (2, 3, 1, 5), I64)], I64, {"repeats": repeats}
    yield [np.array(3)], I64, {"repeats": ()}


@cases
def spread_blocks(rng):
    for axis, block, length in [(0, 2, 6), (1, 3, 10), (1, 1, 4)]:
        yield [values(rng, (3, 4), F32)], F32, {"axis": axis, "block": block, "length": length}
    yield [values(rng, (1, 4), F32)], F32, {"axis": 0, "block": 2**40, "length": 3}


@cases
def take(rng):
    for axis, shape in itertools.product(range(3), [(), (7,), (2, 3)]):
        inputs = [values(rng, (3, 4, 5), I64), np.asarray(rng.integers(-3, 3, shape, np.int32))]
        yield inputs, I64, {"axis": axis, "layer": "gather"}


@cases
def gather_in_batches(rng):
    for batch_axes, axis in [(0, 1), (1, 1), (1, 3), (2, 2), (2, 3)]:
        x = values(rng, (2, 3, 4, 5), F32)
        indices = rng.integers(-3, 3, (*x.shape[:batch_axes], 2, 3))
        yield [x, indices], F32, {"axis": axis, "batch_axes": batch_axes, "layer": "gather"}


@cases
def matmul(rng):
    """Floats are small whole numbers, so that the order of a sum does not show."""
    pairs = [((2, 1, 3, 9), (4, 9, 5)), ((9,), (9, 2)), ((9,), (9,)), ((3, 0), (0, 2))]
    for dtype, pair in itertools.product(NUMBERS, pairs):
        inputs = [values(rng, shape, dtype) for shape in pair]
        yield [x.round() for x in inputs], dtype, {}
    yield [np.float32([[np.inf, 1], [np.nan, 1]]), np.float32([[1, 0], [1, 1]])], F32, {}


@cases
def multiply_codes(rng):
    yield [values(rng, (2, 3, 70), np.int8), values(rng, (70, 5), np.int8)], I32, {}
    yield [np.full((1, 3001), 127, np.int8), np.full((3001, 1), -127, np.int8)], I32, {}


def quant_triples(rng, dtype):
    yield tuple(random_quant(rng, dtype) for _ in range(3))
    for scales in [(1, 1, 2), (0.01, 0.01, 0.1), (1, 1e-3, 1e-6), (1e-6, 1e-6, 1e3)]:
        yield tuple(ac.Quantization(s, int(values(rng, (), dtype))) for s in scales)


@cases
def multiply_quantized(rng):
    for dtype in BYTES:
        for quants, depth in itertools.product(quant_triples(rng, dtype), (1, 40)):
            inputs = [values(rng, (2, 30, depth), dtype), values(rng, (depth, 30), dtype)]
            yield inputs, dtype, {"quants": quants}


@cases
def divide_codes(rng):
    for dtype in BYTES:
        for quants, limits in zip(
            quant_triples(rng, dtype), [(0, 6)] + [(-np.inf, np.inf)] * 4, strict=True
        ):
            a, b = every_pair(rng, dtype)
            a[-1], b[-1] = quants[0].zero_point, quants[1].zero_point
            yield [a, b], dtype, {"quants": quants, "limits": limits}


@cases
def product(rng):
    for dtype, axes in itertools.product(NUMBERS, [(), (3,), (0, 1)]):
        for x in blocks(rng, dtype):
            yield [x], dtype, {"axes": axes}
    yield [np.array([3, 2**40, 5])], I64, {"axes": (0,)}
    yield [np.zeros((2, 0), I64)], I64, {"axes": (1,)}


@cases
def mean(rng):
    for dtype, axes in itertools.product(NUMBERS, [(3,), (0, 2), (0, 1, 2, 3)]):
        for x in (*blocks(rng, dtype), np.zeros((0, 2, 3, 0), dtype)):
            yield [x], dtype, {"axes": axes}


@cases
def argmax(rng):
    for dtype, axis, last in itertools.product(NUMBERS, (0, 2, 3), (False, True)):
        for x in blocks(rng, dtype):
            yield [x.repeat(2, axis)], I64, {"axis": axis, "last": last}


@cases
def softmax(rng):
    for axis, beta in [(0, 1.0), (3, 0.5), (2, 0.0)]:
        for x in blocks(rng, F64):
            yield [x], F64, {"axis": axis, "beta": beta}
    yield [np.array([1e300, 1e300, -np.inf])], F64, {"axis": 0, "beta": 1.0}


@cases
def normalization_terms(rng):
    for dtype in FLOATS:
        scale, bias, mean, variance = values(rng, (4, 9), dtype)
        scale[0], variance[1] = 0, 0
        yield [scale, bias, mean, np.abs(variance)], F32, {"epsilon": 1e-5}
        yield [scale, bias, mean, variance], F32, {"epsilon": 1e-3}


@cases
def interpolate(rng):
    """Values are positive, so that no difference magnifies a position's last bit."""
    placements = resize._COORDINATES
    sizes = [(1, None), (4, None), (3, None), (13, None), (6, 1.7), (2, 0.7)]
    for coordinates, (size, scale) in itertools.product(placements, sizes):
        for x in blocks(rng, F64):
            yield [np.abs(x) + 9], F64, {"size": size, "scale": scale, "coordinates": coordinates}


@cases
def centre(rng):
    for dtype, (low, high) in itertools.product(BYTES, [(-128, 127), (0, 255)]):
        inputs = [spread(rng, dtype), np.int16([[-255], [-128], [0], [128], [255]])]
        yield inputs, np.dtype(np.int16), {"low": low, "high": high}


@cases
def dequantize(rng):
    for dtype, real in itertools.product((*BYTES, I32), FLOATS[:2]):
        x, zero = every_pair(rng, dtype)
        yield [x, spread(rng, real), zero * (dtype != I32)], real, {}


@cases
def quantize(rng):
    for precision, dtype in itertools.product(FLOATS, (*BYTES, np.dtype(np.int16))):
        inputs = [*every_pair(rng, F32), values(rng, 30, dtype)]
        yield inputs, dtype, {"precision": precision, "dtype": dtype}


@cases
def quantize_along_axis(rng):
    for dtype in (*BYTES, np.dtype(np.int16)):
        yield [*every_pair(rng, F32), values(rng, 30, dtype).astype(I64)], dtype, {"dtype": dtype}


@cases
def requantize_int32(rng):
    x = np.concatenate([spread(rng, I32), np.arange(-300, 300, dtype=I32)])
    for dtype, ratio, zero in itertools.product(BYTES, (1e-12, 1e-7, 0.5, 0.37, 3, 1e4), (0, -5)):
        quants = {"source": ac.Quantization(ratio, zero), "target": ac.Quantization(1, 100)}
        yield [x], dtype, {**quants, "dtype": dtype}


@cases
def with_computed_weights(rng):
    inputs = [values(rng, shape, F32).round() for shape in [(3, 9), (9, 5), (5,)]]
    yield inputs, F32, {"op": FullyConnect(), "quants": (None,) * 3, "layer": "product"}
    for dtype in BYTES:
        inputs = [values(rng, (1, 5, 6, 4), dtype), values(rng, (3, 3, 2, 6), dtype)]
        op = Convolve(padding="same", groups=2, output_quant=ac.Quantization(9, 100))
        quants = random_quant(rng, dtype), random_quant(rng, dtype), None
        bias = rng.integers(-999, 999, 6, np.int32)
        yield [*inputs, bias], dtype, {"op": op, "quants": quants, "layer": "conv"}


def test_every_step_has_a_reference_and_no_other_does():
    assert sorted(STEP_REFERENCES) == sorted(STEPS)


@pytest.mark.parametrize("name", sorted(STEPS))
def test_a_step_agrees_with_its_reference(rng, name):
    examples = list(CASES[name](rng))
    assert examples
    for inputs, dtype, settings in examples:
        op = InNumPy(name, tuple(settings.items()), (-1,), dtype)
        with np.errstate(all="ignore"):
            expected = reference_of(op, list(map(Operand, inputs))).astype(dtype).ravel()
        message = f"{[x.dtype.name for x in inputs]} to {dtype} with {settings}"
        if dtype in FLOATS:
            info = np.finfo(dtype)
            tolerances = 4 * float(info.eps), float(info.smallest_subnormal)
            np.testing.assert_allclose(op(*inputs), expected, *tolerances, err_msg=message)
        else:
            np.testing.assert_array_equal(op(*inputs), expected, message)


@pytest.mark.parametrize(
    ("name", "second", "settings", "message"),
    [
        ("take", [3], {"axis": 0}, "outside an axis of size 3"),
        ("take", [-4], {"axis": 0}, "outside an axis of size 3"),
        ("gather_in_batches", [3], {"axis": 0, "batch_axes": 0}, "outside an axis of size 3"),
        ("divide_integers", [1, 0, 1], {}, "divided by zero"),
    ],
)
def test_both_refuse_the_same_values(name, second, settings, message):
    op = InNumPy(name, (*settings.items(), ("layer", "one")), (-1,), I64)
    inputs = np.arange(3), np.array(second)
    with pytest.raises(ValueError, match=message):
        op(*inputs)
    with pytest.raises(ValueError, match=message):
        reference_of(op, list(map(Operand, inputs)))

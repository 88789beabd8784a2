"""The steps that a network computes in NumPy, under their names and with their keywords.

Floats are float64. Whole numbers that might not fit int64 are Python's, wrapped to 64 bits at the
end. The caller casts each result to its tensor's type and shape.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from armcore.reference import layers, quantized_layers
from armcore.reference.fixed_point import nearest, times
from armcore.reference.layers import Array
from armcore.reference.quantized_layers import saturate

if TYPE_CHECKING:
    from armcore.quantization import Quantization

    Quants = tuple[Quantization, Quantization, Quantization]


def _is_float(*arrays: Array) -> bool:
    return any(x.dtype.kind == "f" for x in arrays)


def _wide(x: Array) -> Array:
    return x.astype(np.float64 if _is_float(x) else object)


def _wrapped(values: Any) -> Array:
    """Python's integers as their lowest 64 bits. Floats stay as they are."""
    if isinstance(values, np.ndarray | np.generic) and values.dtype.kind == "f":
        return np.asarray(values)
    return np.asarray(np.asarray(values, object) % 2**64, np.uint64)


def _each(function: Callable[..., Any], *arrays: Any) -> Array:
    """A function of Python's numbers, with broadcasting."""
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def _truncated(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0


def _modulo(a: Any, b: Any) -> Any:
    """With the sign of `b`. Over 0 it is NaN, or 0 for integers."""
    if b == 0:
        return math.nan if isinstance(a, float) else 0
    return a % b


def _if_finite(function: Callable[[Any], int]) -> Callable[[Any], Any]:
    return lambda x: function(x) if math.isfinite(x) else x


_ON_INTEGERS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _truncated,
    "max": max,
    "min": min,
    "prelu": lambda x, slope: x * slope if x < 0 else x,
}
_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "ceil": _if_finite(math.ceil),
    "floor": _if_finite(math.floor),
    "rint": _if_finite(round),
    "equal": operator.eq,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "logical_not": operator.not_,
    "logical_and": lambda a, b: a and b,
    "logical_or": lambda a, b: a or b,
    "fmod": lambda a, b: _modulo(abs(a), abs(b)) * (-1 if a < 0 else 1),
    "mod": _modulo,
    "where": lambda condition, a, b: a if condition else b,
}


def binary(a: Array, b: Array, *, operation: str) -> Array:
    """An integer over 0 is 0."""
    if _is_float(a):
        return layers.binary(a, b, operation)
    return _wrapped(_each(_ON_INTEGERS[operation], a, b))


def divide_integers(a: Array, b: Array) -> Array:
    if 0 in b:
        raise ValueError("an integer is divided by zero")
    return binary(a, b, operation="div")


def elementwise(*arrays: Array, function: str) -> Array:
    results = _each(_ON_NUMBERS[function], *arrays)
    return results.astype(np.float64) if _is_float(*arrays) else _wrapped(results)


def _whole_power(x: int, exponent: int) -> int:
    if exponent >= 0:
        return pow(x, exponent, 2**64)
    return x ** (exponent % 2) if abs(x) == 1 else 0  # A fraction is truncated.


def power(x: Array, exponent: Array) -> Array:
    if _is_float(x, exponent):
        return np.asarray(x.astype(np.float64) ** exponent.astype(np.float64))
    return _wrapped(_each(_whole_power, x, exponent))


def clamp(x: Array, *, low: float, high: float) -> Array:
    """`high` wins if the two cross."""
    raised = np.where(_wide(x) < low, low, _wide(x))
    return _wrapped(np.where(raised > high, high, raised))


def cast(x: Array) -> Array:
    return x.astype(np.float64) if _is_float(x) else x


def round_to_even(x: Array) -> Array:
    return elementwise(x, function="rint")


def truncate_saturating(x: Array, *, dtype: Any) -> Array:
    """NaN gives the largest value."""
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    return _wrapped(_each(lambda value: int(max(value, low)) if value < high else high, x))


def sizes(*, values: tuple[Any, ...]) -> Array:
    return np.array(values)


def count_from(*, start: float, count: int, delta: float) -> Array:
    return np.array([start + index * delta for index in range(count)])


def concatenate(*parts: Array, axis: int) -> Array:
    slices = [piece for part in parts for piece in np.moveaxis(part, axis, 0)]
    return np.stack(slices, axis) if slices else parts[0]


def tile(x: Array, *, repeats: tuple[int, ...]) -> Array:
    places = (np.arange(size * count) % size for size, count in zip(x.shape, repeats, strict=True))
    return np.asarray(x[np.ix_(*places)])


def spread_blocks(parameter: Array, *, axis: int, block: int, length: int) -> Array:
    return take(parameter.repeat(min(block, length), axis), np.arange(length), axis=axis)


def take(x: Array, indices: Array, *, axis: int) -> Array:
    key: Any = (*[slice(None)] * axis, indices)
    try:
        return np.asarray(x[key])
    except IndexError as error:
        raise ValueError(f"an index is outside an axis of size {x.shape[axis]}") from error


def gather_in_batches(x: Array, indices: Array, *, axis: int, batch_axes: int) -> Array:
    batches = np.ndindex(x.shape[:batch_axes])
    return np.array([take(x[batch], indices[batch], axis=axis - batch_axes) for batch in batches])


def matmul(a: Array, b: Array) -> Array:
    return _wrapped(_wide(a) @ _wide(b))


def multiply_codes(a: Array, b: Array) -> Array:
    return np.asarray(a.astype(np.int64) @ b.astype(np.int64))


def multiply_quantized(a: Array, b: Array, *, quants: Quants) -> Array:
    left, right, target = quants
    sums = (a.astype(np.int64) - left.zero_point) @ (b.astype(np.int64) - right.zero_point)
    steps = times(sums, left.scale * right.scale / target.scale)
    return saturate(steps + target.zero_point, a.dtype)


def divide_codes(a: Array, b: Array, *, quants: Quants, limits: tuple[float, float]) -> Array:
    return quantized_layers.clamp(quantized_layers.divide(a, b, quants), quants[2], *limits)


def product(x: Array, *, axes: tuple[int, ...]) -> Array:
    return _wrapped(_wide(x).prod(axes))


def mean(x: Array, *, axes: tuple[int, ...]) -> Array:
    """That of integers is truncated. That of nothing is NaN, or 0 for integers."""
    total, count = _wide(x).sum(axes, keepdims=True), math.prod(x.shape[axis] for axis in axes)
    return _wrapped(total / count if _is_float(x) else _each(_truncated, total, count))


def argmax(x: Array, *, axis: int, last: bool) -> Array:
    """NaN is the largest value."""
    is_largest = (x == x.max(axis, keepdims=True)) | np.isnan(x)
    is_largest, places = np.moveaxis(is_largest, axis, -1), np.arange(x.shape[axis])
    if last:
        return np.asarray(np.where(is_largest, places, 0).max(-1))
    return np.asarray(np.where(is_largest, places, places[-1]).min(-1))


def normalization_terms(
    scale: Array, bias: Array, mean: Array, variance: Array, *, epsilon: float
) -> Array:
    """The slope of batch normalisation, and its value at 0."""
    deviation = (_wide(variance) + epsilon) ** 0.5
    return np.array([scale / deviation, (0 - _wide(mean)) / deviation * scale + bias])


def interpolate(x: Array, *, size: int, scale: float | None, coordinates: str) -> Array:
    """Linear resizing of an NHWC image's rows. A pixel of no weight counts for nothing."""
    length, columns = x.shape[2], []
    for index in range(size):
        position = layers.source_position(index, length, size, scale or size / length, coordinates)
        position = min(max(position, 0), length - 1)
        near = {math.floor(round(position, 9)), math.ceil(round(position, 9))}
        shares = [1 - abs(pixel - position) if len(near) > 1 else 1 for pixel in near]
        columns.append(sum(x[:, :, i] * share for i, share in zip(near, shares, strict=True)))
    return np.stack(columns, 2)


def centre(codes: Array, zero: Array, *, low: int, high: int) -> Array:
    return np.asarray(np.clip(codes.astype(np.int64) - zero, low, high))


def dequantize(x: Array, scale: Array, zero: Array) -> Array:
    return np.asarray((x.astype(np.float64) - zero) * scale)


def _steps_of(x: Array, scale: Array, precision: Any) -> Array:
    """Both terms and the quotient are rounded to `precision`. NaN gives 0."""
    quotient = _wide(x.astype(precision)) / _wide(scale.astype(precision))
    return np.where(np.isnan(quotient), 0, _wide(np.asarray(quotient, precision)))


def quantize(x: Array, scale: Array, zero: Array, *, precision: Any, dtype: Any) -> Array:
    """Ties go to even."""
    return saturate(np.round(_steps_of(x, scale, precision)) + zero, dtype)


def quantize_along_axis(x: Array, scales: Array, zero_points: Array, *, dtype: Any) -> Array:
    """Ties go away from zero."""
    return saturate(nearest(_steps_of(x, scales, np.float32)) + zero_points, dtype)


def requantize_int32(x: Array, *, source: Quantization, target: Quantization, dtype: Any) -> Array:
    steps = times(x.astype(np.int64) - source.zero_point, source.scale / target.scale)
    return saturate(steps + target.zero_point, dtype)

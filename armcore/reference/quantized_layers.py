"""The 8-bit layers, by the rules of LiteRT's reference kernels, in int64."""

from __future__ import annotations

from typing import Any

import numpy as np

from armcore._fixed_point import (
    INT32_MAX,
    Multiplier,
    high_multiply,
    round_away,
    rounding_shift,
    softmax_exponentials,
)
from armcore.quantization import Quantization
from armcore.reference import layers
from armcore.reference.layers import Array


def _saturate(values: Any, dtype: Any) -> Array:
    limits = np.iinfo(dtype)
    return np.asarray(np.clip(values, limits.min, limits.max)).astype(dtype)


def quantize(x: Array, quant: Quantization, dtype: Any, ties: str = "even") -> Array:
    """Divides in float32. NaN becomes the zero point."""
    with np.errstate(over="ignore"):
        steps = np.nan_to_num(x / np.float32(quant.scale))
    return _saturate((np.rint if ties == "even" else round_away)(steps) + quant.zero_point, dtype)


def dequantize(q: Array, quant: Quantization) -> Array:
    return (q.astype(np.int64) - quant.zero_point).astype(np.float32) * np.float32(quant.scale)


def pool(x: Array, kind: str, size: layers.Pair, **geometry: Any) -> Array:
    """Pools the raw codes."""
    return _saturate(round_away(layers.pool(x, kind, size, **geometry)), x.dtype)


def mean(x: Array, axes: tuple[int, ...], source: Quantization, target: Quantization) -> Array:
    sums = (x.astype(np.int64) - source.zero_point).sum(axes)
    ratio = Multiplier.ratio(source.scale, target.scale)
    return _saturate(ratio.divided_by(x.size // sums.size).apply(sums) + target.zero_point, x.dtype)


def binary(
    a: Array, b: Array, operation: str, quants: tuple[Quantization, Quantization, Quantization]
) -> Array:
    """`quants` describes a, b and the result."""
    a_scale, b_scale, scale = (quant.scale for quant in quants)
    x, y = a.astype(np.int64) - quants[0].zero_point, b.astype(np.int64) - quants[1].zero_point
    if operation in ("add", "sub"):
        common = 2 * max(a_scale, b_scale)
        x = Multiplier.of(a_scale / common).apply(x << 20)
        y = Multiplier.of(b_scale / common).apply(y << 20)
        total = x + y if operation == "add" else x - y
        steps = Multiplier.of(common / (2**20 * scale)).apply(total)
    else:
        steps = Multiplier.of(a_scale * b_scale / scale).apply(x * y)
        if operation == "prelu":
            steps = np.where(x < 0, steps, Multiplier.of(a_scale / scale).apply(x))
    return _saturate(steps + quants[2].zero_point, a.dtype)


def _reciprocal(x: Array) -> Array:
    """1 / (1 + x) in Q0.31, by three Newton steps in Q2.29."""
    half = (x + INT32_MAX + 1) >> 1
    estimate = round(48 / 17 * 2**29) + high_multiply(half, round(-32 / 17 * 2**29))
    for _ in range(3):
        estimate = estimate + 4 * high_multiply(estimate, 2**29 - high_multiply(half, estimate))
    return np.minimum(2 * estimate, INT32_MAX)


def softmax(x: Array, quant: Quantization, axis: int = -1, beta: float = 1.0) -> Array:
    """Probabilities in 256ths, counted from the type's lowest value."""
    distance = x.max(axis, keepdims=True).astype(np.int64) - x
    exponentials = softmax_exponentials(float(quant.scale), beta)[distance]
    total = rounding_shift(exponentials, 12).sum(axis, keepdims=True)
    bits = np.frexp(total)[1].astype(np.int64)
    scale = _reciprocal((total << 20 >> (bits - 12)) - 2**31)
    steps = rounding_shift(high_multiply(exponentials, scale), bits + 3)
    return _saturate(steps + np.iinfo(x.dtype).min, x.dtype)

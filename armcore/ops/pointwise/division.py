"""Quantised division as a table of every pair of bytes, by the rules of LiteRT's reference kernel.

That kernel shifts an int32 by 32 bits or more where a quotient rounds to 0, and gets any code.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from armcore._fixed_point import Multiplier, high_multiply, reciprocal, rounding_shift
from armcore.ops.codes import quantized_bounds
from armcore.ops.in_numpy import numpy_step
from armcore.quantization import Quantization

Quants = tuple[Quantization, Quantization, Quantization]


@lru_cache(maxsize=64)
def _quotients(quants: Quants, limits: tuple[float, float], dtype: np.dtype) -> np.ndarray:
    source, divisor, target = quants
    codes = np.arange(256, dtype=np.uint8).view(dtype).astype(np.int64)
    b = codes - divisor.zero_point
    a = (codes[:, None] - source.zero_point) * np.where(b < 0, -1, 1)
    ratio = source.scale / (divisor.scale * target.scale)
    mantissa, exponent = Multiplier.saturating(ratio, 2**17)  # Even 1 / 255 of that saturates.

    # Both are moved to the top of an int32, so that the product keeps 30 bits.
    b_bits = np.frexp(np.maximum(np.abs(b), 1))[1].astype(np.int64)
    headroom = 31 - np.frexp(np.where(a < 0, ~a, a))[1].astype(np.int64)
    inverse = reciprocal((np.maximum(np.abs(b), 1) << (32 - b_bits)) - 2**31)
    scaled = high_multiply(high_multiply(a << headroom, inverse), mantissa)
    steps = rounding_shift(scaled, np.minimum(headroom + b_bits - 1 - exponent, 62))
    steps = np.where(b == 0, 256 * np.sign(a), steps)
    bounds = quantized_bounds(limits, target, dtype)
    return np.asarray(np.clip(steps + target.zero_point, *bounds).astype(dtype))


@numpy_step
def divide_codes(
    a: np.ndarray, b: np.ndarray, *, quants: Quants, limits: tuple[float, float]
) -> np.ndarray:
    """`quants` describes a, b and the quotient. A zero divisor saturates, and 0 / 0 gives 0."""
    return np.asarray(_quotients(quants, limits, a.dtype)[a.view(np.uint8), b.view(np.uint8)])

"""gemmlowp's fixed-point steps, as LiteRT's 8-bit layers use them, in whole numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from armcore.reference.layers import Array

_ONE = 2**31


def nearest(values: Any) -> Array:
    """Ties go away from zero."""
    values = np.asarray(values, np.float64)
    return np.asarray(np.copysign(np.floor(np.abs(values) + 0.5), values))


def split(real: float) -> tuple[int, int]:
    """A 31-bit mantissa and an exponent: real is about mantissa / 2**31 * 2**exponent."""
    fraction, exponent = math.frexp(real)
    mantissa = int(nearest(fraction * _ONE))
    if mantissa == _ONE:
        mantissa, exponent = mantissa // 2, exponent + 1
    return (mantissa, exponent) if exponent > -32 else (0, 0)


def product(a: Any, b: Any, one: int = _ONE) -> Any:
    """a * b / one. Ties go up."""
    return (a * b + one // 2) // one


def halved(x: Any, count: Any) -> Any:
    """x / 2**count. Ties go away from zero."""
    return (2 * x + 2**count - (x < 0)) // 2 ** (count + 1)


def scaled(x: Array, mantissa: int, exponent: int) -> Array:
    """Rounds twice, and never overflows: what it clips is far outside any 8-bit code."""
    raised, lowered = 2 ** min(max(exponent, 0), 32), max(-exponent, 0)
    reach = 2**32 // raised
    values = np.clip(np.asarray(x, np.int64), -reach, reach) * raised
    return np.asarray(np.clip(halved(product(values, mantissa), lowered), -_ONE, _ONE))


def times(x: Array, real: float) -> Array:
    return scaled(x, *split(real))


def reciprocal(x: Any) -> Any:
    """1 / (1 + x), both with 31 fractional bits. Newton's three steps keep 29."""
    half = (x + _ONE) // 2
    estimate = round(48 / 17 * 2**29) + product(half, round(-32 / 17 * 2**29))
    for _ in range(3):
        estimate = estimate + 4 * product(estimate, 2**29 - product(half, estimate))
    return np.minimum(2 * estimate, _ONE - 1)


def exp_of_minus(x: int) -> int:
    """exp(-x) with 31 fractional bits, for x >= 0 with 26."""
    if x == 0:
        return _ONE - 1
    quarters, rest = divmod(x - 1, 2**24)
    # Four terms of the series about -1/8 give exp(-rest).
    t = _ONE // 8 - 32 * (rest + 1)
    t2 = product(t, t)
    t3, t4 = product(t2, t), product(t2, t2)
    series = t + halved(product(halved(t4, 2) + t3, round(_ONE / 3)) + t2, 1)
    centre = round(math.exp(-1 / 8) * _ONE)
    result = centre + product(centre, series)
    for bit in range(7):
        if quarters >> bit & 1:
            result = product(result, round(math.exp(-(2**bit) / 4) * _ONE))
    return int(result)

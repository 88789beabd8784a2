"""gemmlowp's fixed-point arithmetic on int64 arrays, for building tables and multipliers."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
INT32_MAX = 2**31 - 1
# Times this, every whole number but 0 is beyond any 8-bit code. It shifts left by only 8 bits.
SATURATING_RATIO = 255.5


def round_away(x: Any) -> Any:
    """Rounds to the nearest whole number, ties away from zero."""
    wide = np.asarray(x, np.float64)
    return np.trunc(wide + np.copysign(0.5, wide))


def high_multiply(a: Any, b: Any, bits: int = 31) -> Integers:
    """The product of two numbers of `bits` fractional bits, ties upward."""
    return (np.asarray(a, np.int64) * b + (1 << (bits - 1))) >> bits


def rounding_shift(x: Any, shift: Any) -> Integers:
    """Divides by 2**shift, ties away from zero."""
    return np.sign(x) * ((np.abs(x) + ((1 << shift) >> 1)) >> shift)


class Multiplier(NamedTuple):
    """A real factor as LiteRT stores it: mantissa * 2**(exponent - 31)."""

    mantissa: int
    exponent: int

    @classmethod
    def of(cls, real: Any) -> Multiplier:
        if not abs(real) < 2**31:
            raise ValueError(f"the scales have a ratio of {real}; expected less than 2**31")
        fraction, exponent = math.frexp(real)
        mantissa = int(round_away(fraction * 2**31))
        if mantissa == 2**31:
            mantissa, exponent = 2**30, exponent + 1
        return cls(mantissa, exponent) if exponent >= -31 else cls(0, 0)

    @classmethod
    def saturating(cls, real: float, most: float = SATURATING_RATIO) -> Multiplier:
        """For 8-bit results, which a factor beyond `most` would only change by overflowing."""
        return cls.of(min(max(real, -most), most))

    @classmethod
    def ratio(cls, scale: Any, output_scale: Any, most: float = SATURATING_RATIO) -> Multiplier:
        """Of two float32 scales, divided in float64."""
        return cls.saturating(float(np.float32(scale)) / float(np.float32(output_scale)), most)

    @property
    def real(self) -> float:
        return math.ldexp(self.mantissa, self.exponent - 31)

    def apply(self, x: Any) -> Integers:
        """Multiplies with two roundings, wrapping where int32 does."""
        shifted = (np.asarray(x, np.int64) << max(self.exponent, 0)).astype(np.int32)
        return rounding_shift(high_multiply(shifted, self.mantissa), max(-self.exponent, 0))

    def divided_by(self, count: int) -> Multiplier:
        """The factor over `count`, truncated as LiteRT's MEAN does."""
        shift = min(count.bit_length() - 1, 32, 31 + self.exponent)
        return Multiplier((self.mantissa << shift) // count, self.exponent - shift)


def _q31(real: float) -> int:
    return round(real * 2**31)


def reciprocal(x: Integers) -> Integers:
    """1 / (1 + x) in Q0.31, for 0 <= x < 1 in Q0.31, by three Newton steps in Q2.29."""
    half = (x + 2**31) >> 1
    estimate = _q31(12 / 17) + high_multiply(half, _q31(-8 / 17))
    for _ in range(3):
        estimate = estimate + 4 * high_multiply(estimate, 2**29 - high_multiply(half, estimate))
    return np.minimum(2 * estimate, INT32_MAX)


def exp_of_negative(x: Integers) -> Integers:
    """exp(x) in Q0.31, for x <= 0 in Q5.26."""
    quarter = 1 << 24
    fraction = (x & (quarter - 1)) - quarter
    # A Taylor series about -1/8 covers [-1/4, 0); each remaining bit is then one factor.
    t = (fraction << 5) + (1 << 28)
    square = high_multiply(t, t)
    cubic = rounding_shift(high_multiply(square, square), 2) + high_multiply(square, t)
    series = t + rounding_shift(high_multiply(cubic, _q31(1 / 3)) + square, 1)
    centre = _q31(math.exp(-1 / 8))
    result = centre + high_multiply(centre, series)
    for bit in range(7):
        factor = _q31(math.exp(-(2**bit) / 4))
        result = np.where((fraction - x) & (quarter << bit), high_multiply(result, factor), result)
    return np.where(x == 0, INT32_MAX, result)


def softmax_exponentials(scale: float, beta: float) -> Integers:
    """exp(-beta * scale * d) in Q0.31, for each distance d from a row's largest byte."""
    real = float(np.float32(beta)) * float(np.float32(scale)) * 2**26
    multiplier = Multiplier.of(min(real, INT32_MAX))
    distance = np.arange(256)
    in_range = distance <= math.ldexp(31, 26 - multiplier.exponent)
    return np.where(in_range, exp_of_negative(multiplier.apply(-distance * in_range)), 0)

"""Quantisation parameters, and fixed-point multipliers."""

from __future__ import annotations

import array
import math
import zlib
from typing import Any

import numpy as np

from armcore._fixed_point import Multiplier
from armcore.runtime.tensor import as_integer

__all__ = ["Quantization", "quantized_multiplier"]

_LARGEST_FLOAT32 = (2 - 2**-23) * 2**127
_INFINITY_BITS = 0x7F800000


def _checked_scale(scale: Any) -> tuple[Any, Any]:
    """The scale, and a float or bytes that equal scales share."""
    if isinstance(scale, (float, np.float32)) and 0 <= float(scale) <= _LARGEST_FLOAT32:
        single = array.array("f", (float(scale),))[0]
        return single, single
    given = scales = np.asarray(scale)
    if given.dtype.kind not in "fiu":
        raise TypeError(f"scale must be a number or numbers, got {scale!r}")
    if given.ndim > 1 or given.size == 0:
        raise ValueError(f"scale has shape {given.shape}; expected one number, or a row of them")
    if given.dtype != np.float32:
        with np.errstate(over="ignore", under="ignore"):
            scales = given.astype(np.float32)
    key = data = scales.tobytes()
    if np.frombuffer(data, np.uint32).max() >= _INFINITY_BITS:  # As is anything with a sign.
        unusable = given[~(np.isfinite(scales) & (scales >= 0))]
        if unusable.size:
            raise ValueError(f"scale must be finite and not negative, got {unusable[0]}")
        key = np.abs(scales).tobytes()  # -0.0 equals 0.0.
    return (scales.item(),) * 2 if scales.size == 1 else (np.frombuffer(data, np.float32), key)


def _checked_zero_point(zero_point: Any) -> int:
    if type(zero_point) is not int:
        given = np.asarray(zero_point).ravel()
        if given.dtype.kind in "iu" and given.tobytes() == given[:1].tobytes() * given.size:
            given = given[:1]
        zero_points = set(given.tolist())
        if len(zero_points) != 1:
            raise ValueError(f"zero_point must be the same for every channel, got {zero_point!r}")
        zero_point = zero_points.pop()
    return as_integer(zero_point, "zero_point", -(2**31), 2**31 - 1)


class Quantization:
    """real = scale * (q - zero_point). Immutable.

    `scale` is one number or one per output channel, and is rounded to float32, as in model files.
    `zero_point` is the code that stands for 0, and is the same for every channel.
    """

    __slots__ = ("_key", "_scale", "_zero_point")

    def __init__(self, scale: Any, zero_point: Any = 0) -> None:
        self._scale, self._key = _checked_scale(scale)
        self._zero_point = _checked_zero_point(zero_point)

    @property
    def scale(self) -> Any:
        """A float, or a read-only float32 array if there are several."""
        return self._scale

    @property
    def zero_point(self) -> int:
        return self._zero_point

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Quantization)
            and self._zero_point == other._zero_point
            and type(self._key) is type(other._key)
            and self._key == other._key
        )

    def __hash__(self) -> int:
        # The hash of bytes, and so the order of a set, would change from process to process.
        key = self._key if type(self._key) is float else zlib.crc32(self._key)
        return hash((key, self._zero_point))

    def __reduce__(self) -> tuple[Any, ...]:
        return Quantization, (tuple(np.ravel(self._scale).tolist()), self._zero_point)

    def __repr__(self) -> str:
        return f"Quantization({self._scale!r}, {self._zero_point})"


def quantized_multiplier(ratio: float) -> tuple[int, int]:
    """(m, s) such that ratio = m / 2**31 / 2**s, with 2**30 <= m < 2**31.

    A ratio that would need a shift above 31 gives (0, 0).
    """
    if not (math.isfinite(ratio) and ratio >= 0):
        raise ValueError(f"ratio must be finite and not negative, got {ratio}")
    left = max(0, math.frexp(ratio)[1])  # Unlike a Multiplier, ACL's shift has no bound this way.
    mantissa, exponent = Multiplier.of(math.ldexp(ratio, -left))
    return mantissa, -exponent - left

"""Quantisation parameters, and fixed-point multipliers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from armcore._fixed_point import Multiplier
from armcore.runtime.tensor import as_integer

__all__ = ["Quantization", "quantized_multiplier"]


class Quantization:
    """real = scale * (q - zero_point). Immutable.

    `scale` is one number or one per output channel, and is rounded to float32, as in model files.
    """

    __slots__ = ("_scale", "_zero_point")

    def __init__(self, scale: Any, zero_point: Any = 0) -> None:
        given = np.asarray(scale)
        if given.dtype.kind not in "fiu":
            raise TypeError(f"scale must be a number or numbers, got {scale!r}")
        if given.ndim > 1 or given.size == 0:
            raise ValueError(
                f"scale has shape {given.shape}; expected one number, or a row of them"
            )
        with np.errstate(over="ignore", under="ignore"):
            scales = given.astype(np.float32)
        unusable = given[~(np.isfinite(scales) & (scales >= 0))]
        if unusable.size:
            raise ValueError(f"scale must be finite and not negative, got {unusable[0]}")
        zero_points = set(np.ravel(zero_point).tolist())
        if len(zero_points) != 1:
            raise ValueError(f"zero_point must be the same for every channel, got {zero_point!r}")
        self._zero_point = as_integer(zero_points.pop(), "zero_point", -(2**31), 2**31 - 1)
        self._scale = scales.item() if scales.size == 1 else np.frombuffer(scales.tobytes(), "f4")

    @property
    def scale(self) -> Any:
        """A float, or a read-only float32 array if there are several."""
        return self._scale

    @property
    def zero_point(self) -> int:
        return self._zero_point

    def _key(self) -> tuple[tuple[float, ...], int]:
        return tuple(np.ravel(self._scale).tolist()), self._zero_point

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Quantization) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __reduce__(self) -> tuple[Any, ...]:
        return Quantization, self._key()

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

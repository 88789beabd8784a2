"""Padding, with numpy.pad's meaning."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from armcore.ops.codes import check_choice
from armcore.ops.keywords import explained
from armcore.ops.movement.copy import check_element_size
from armcore.ops.movement.padding import MODES, Padding, exactly, patterns_of
from armcore.ops.operator import Operator
from armcore.runtime.tensor import Array, TensorInfo


def _numbers(value: Any, name: str, kinds: str, expected: str) -> Array:
    try:
        array = np.array(value)
    except ValueError:
        raise ValueError(f"{name} must be a number or pairs of them, got {value!r}") from None
    if array.dtype.kind not in kinds and array.size:
        raise TypeError(f"{name} must hold {expected}, got {value!r}")
    return array


def _pairs(values: Array, name: str, rank: int) -> Array:
    """(before, after) for each axis."""
    try:
        return np.broadcast_to(values, (rank, 2))
    except ValueError:
        raise ValueError(
            f"{name} has shape {values.shape}; expected a number, one (before, after) pair, "
            f"or a pair for each of the input's {rank} axes"
        ) from None


_MEANINGS = {
    "pad_width": "A number, one (before, after) pair, or a pair for each axis.",
    "mode": '"constant", "edge", "reflect", "symmetric" or "wrap".',
    "constant_values": 'For "constant": a number, one (before, after) pair, or a pair for each '
    "axis. For quantised data, give the zero point.",
}


@explained(**_MEANINGS)
class Pad(Operator):
    """Pads arrays of up to six dimensions, as numpy.pad does."""

    def __init__(self, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> None:
        check_choice("mode", mode, MODES)
        self._mode = mode
        self._ops: dict[Any, Padding] = {}
        self._widths = _numbers(pad_width, "pad_width", "iu", "integers below 2**63")
        self._values = _numbers(constant_values, "constant_values", "biufc", "numbers")
        if (self._widths < 0).any():
            raise ValueError(f"pad_width must not be negative, got {self._widths.tolist()}")
        if mode != "constant" and self._values.any():
            raise ValueError(f"constant_values needs mode 'constant', got mode {mode!r}")

    def _op_for(self, *inputs: TensorInfo) -> Padding:
        """They are remembered, so that meeting a new shape costs less."""
        rank, dtype = key = len(inputs[0].shape), inputs[0].dtype
        if key not in self._ops:
            check_element_size(dtype)
            widths = _pairs(self._widths, "pad_width", rank).tolist()
            values = _pairs(exactly(self._values, dtype), "constant_values", rank)
            self._ops[key] = Padding(tuple(map(tuple, widths)), self._mode, patterns_of(values))
        return self._ops[key]

    def _accepts(self, info: TensorInfo) -> bool:
        return True


def _key(value: Any) -> tuple[Any, ...]:
    """Equal only for identical numbers: as plain keys, 0, 0.0 and -0.0 would be confused."""
    array = np.asarray(value)
    if array.dtype.kind not in "biufc":
        raise ValueError("not numbers")
    return array.shape, array.dtype, array.tobytes()


@lru_cache(maxsize=64)
def _shared_pad(pad_width: Any, mode: str, constant_values: Any, flipped: bool) -> Pad:
    widths, values = (np.ndarray(*key) for key in (pad_width, constant_values))
    return Pad(widths[::-1] if flipped and widths.ndim == 2 else widths, mode, values)


@explained(**_MEANINGS)
def pad(
    x: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0, out: Any = None
) -> Array:
    """Pads `x` as numpy.pad does: `Pad` in one call."""
    # As in NumPy, Fortran order is kept, which saves a transposition. With several constants,
    # the order of the axes decides the corners.
    flipped = out is None and isinstance(x, np.ndarray) and x.flags.fnc
    flipped = flipped and np.isscalar(constant_values)
    try:
        operator = _shared_pad(_key(pad_width), mode, _key(constant_values), flipped)
    except (TypeError, ValueError):
        operator = None
    if operator is None:  # The arguments are wrong, and the constructor says how.
        return Pad(pad_width, mode, constant_values)(x, out)
    return operator(x.T).T if flipped else operator(x, out)

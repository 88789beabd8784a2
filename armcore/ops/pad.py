"""Padding, with numpy.pad's meaning."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from armcore.ops.codes import check_choice
from armcore.ops.movement.copy import BYTES_PER_CYCLE, check_element_size
from armcore.ops.operator import Operator
from armcore.ops.walk import COLUMN_STEP, Axis, axes_of, merged, padded, walking_kernel
from armcore.runtime.cpu import ISA, kernels
from armcore.runtime.kernel import Kernel
from armcore.runtime.tensor import Array, TensorInfo

_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")
# Unpadded inner axes move as one cell up to this size; longer ones are worth sharing out.
_CELL_BYTES = 4096


class _Border(NamedTuple):
    before: int
    after: int
    patterns: tuple[int, ...]  # Each side's constant, repeated to fill eight bytes.


class _PaddedAxis(NamedTuple):
    axis: Axis  # Its extent is the output's.
    before: int
    length: int
    patterns: tuple[int, ...] = (0, 0)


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


def _exactly(values: Array, dtype: np.dtype[Any]) -> Array:
    """Floats may round; any other change of value is refused."""
    source = values.real if dtype.kind != "c" else values
    with np.errstate(all="ignore"):
        cast = source.astype(dtype)
    if dtype.kind in "fc":
        fits = (np.isfinite(cast) == np.isfinite(values)) & (source.imag == values.imag)
    else:
        fits = cast == values if dtype.kind in "biu" else np.True_
    if not fits.all():
        raise ValueError(f"constant_values is {values.tolist()}, which {dtype} cannot hold")
    return cast


class Pad(Operator):
    """Pads arrays of up to six dimensions, as numpy.pad does.

    `mode` is "constant", "edge", "reflect", "symmetric" or "wrap". `pad_width` and
    `constant_values` are a number, one (before, after) pair, or a pair for each axis.
    """

    def __init__(self, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> None:
        check_choice("mode", mode, _MODES)
        self._mode = mode
        self._known_borders: dict[Any, list[_Border]] = {}
        self._widths = _numbers(pad_width, "pad_width", "iu", "integers below 2**63")
        self._values = _numbers(constant_values, "constant_values", "biufc", "numbers")
        if (self._widths < 0).any():
            raise ValueError(f"pad_width must not be negative, got {self._widths.tolist()}")
        if mode != "constant" and self._values.any():
            raise ValueError(f"constant_values needs mode 'constant', got mode {mode!r}")

    def _accepts(self, info: TensorInfo) -> bool:
        return True

    def _infer(self, x: TensorInfo) -> TensorInfo:
        check_element_size(x)
        shape = []
        for axis, (before, after, _) in enumerate(self._borders(x)):
            if x.shape[axis] == 0 and before + after and self._mode != "constant":
                raise ValueError(f"axis {axis} is empty, so mode {self._mode!r} cannot extend it")
            shape.append(before + x.shape[axis] + after)
        output = TensorInfo.dense(shape, x.dtype)
        if shape and max(shape[0], 1) * output.strides[0] >= 2**62:
            raise ValueError(f"pad_width gives an output of shape {output.shape}, which is too big")
        return output

    def _borders(self, x: TensorInfo) -> list[_Border]:
        """One for each axis. They are remembered, so that meeting a new shape costs less."""
        rank, dtype = key = len(x.shape), x.dtype
        if key not in self._known_borders:
            widths = _pairs(self._widths, "pad_width", rank).tolist()
            values = _pairs(_exactly(self._values, dtype), "constant_values", rank)
            repeated = np.ascontiguousarray(values.repeat(8 // dtype.itemsize, axis=1))
            pairs = zip(widths, repeated.view(np.uint64).tolist(), strict=True)
            self._known_borders[key] = [_Border(w[0], w[1], tuple(p)) for w, p in pairs]
        return self._known_borders[key]

    def _loops(self, output: TensorInfo, x: TensorInfo) -> list[_PaddedAxis]:
        """Innermost first, with neighbouring unpadded axes merged."""
        loops: list[_PaddedAxis] = []
        plain: list[Axis] = []
        axes = axes_of(output.shape, output.strides, x.strides)
        for axis, length, border in zip(axes, x.shape[::-1], self._borders(x)[::-1], strict=True):
            if border.before or border.after:
                loops += [_PaddedAxis(whole, 0, whole.extent) for whole in merged(plain)]
                loops.append(_PaddedAxis(axis, border.before, length, border.patterns))
                plain = []
            else:
                plain.append(axis)
        return loops + [_PaddedAxis(whole, 0, whole.extent) for whole in merged(plain)]

    def _configure(self, output: TensorInfo, x: TensorInfo) -> Kernel:
        size = x.dtype.itemsize
        loops = self._loops(output, x) or [_PaddedAxis(Axis(1, (size, size)), 0, 1)]
        first = loops[0]
        is_cell = first.axis == (first.length, (size, size)) and first.length * size <= _CELL_BYTES
        if is_cell and len(loops) > 1:
            size *= loops.pop(0).length
        arguments = {
            "size": size,
            "mode": kernels("movement").pad_modes[self._mode],
            "before": padded([loop.before for loop in loops], 0),
            "lengths": padded([loop.length for loop in loops], 1),
            "patterns": padded([loop.patterns for loop in loops], (0, 0)),
        }
        return walking_kernel(
            f"{ISA}_x{8 * x.dtype.itemsize}_pad_{self._mode}",
            kernels("movement").pad,
            [loop.axis for loop in loops],
            arguments,
            cycles=size / BYTES_PER_CYCLE,
            steps=(max(COLUMN_STEP // size, 1),),
        )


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


def pad(
    x: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0, out: Any = None
) -> Array:
    """Pads `x` as numpy.pad does. See `Pad`."""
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

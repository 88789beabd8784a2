"""The Op behind Pad."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from armcore.ops.codes import check_choice
from armcore.ops.movement.copy import check_element_size
from armcore.ops.op import Configure, Fact, KernelOp, Openness
from armcore.ops.walk import (
    BYTES_PER_CYCLE,
    COLUMN_STEP,
    Axis,
    axes_of,
    merged,
    padded,
    walking_kernel,
)
from armcore.runtime.cpu import ISA, kernels
from armcore.runtime.kernel import Kernel
from armcore.runtime.tensor import Array, TensorInfo

MODES = ("constant", "edge", "reflect", "symmetric", "wrap")
# Unpadded inner axes move as one cell up to this size; longer ones are worth sharing out.
_CELL_BYTES = 4096

Pairs = tuple[tuple[int, int], ...]


class _PaddedAxis(NamedTuple):
    axis: Axis  # Its extent is the output's.
    before: int
    length: int
    patterns: tuple[int, ...] = (0, 0)


def exactly(values: Array, dtype: np.dtype[Any]) -> Array:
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


def patterns_of(values: Array) -> Pairs:
    """Pairs of constants, each repeated to fill eight bytes."""
    check_element_size(values.dtype)
    repeated = np.ascontiguousarray(values.repeat(8 // values.itemsize, axis=1))
    return tuple(map(tuple, repeated.view(np.uint64).tolist()))


@dataclass(frozen=True)
class Padding(KernelOp):
    """numpy.pad, with (before, after) pairs of `widths` and of constants' `patterns_of`."""

    widths: Pairs
    mode: str
    patterns: Pairs

    @classmethod
    def filled(cls, widths: Pairs, mode: str, value: Any, dtype: np.dtype[Any]) -> Padding:
        return cls(widths, mode, patterns_of(exactly(np.full((1, 2), value), dtype)) * len(widths))

    def accepts(self, info: TensorInfo) -> bool:
        return True

    def infer(self, *inputs: Fact) -> tuple[Fact, ...]:
        (x,) = inputs
        check_choice("mode", self.mode, MODES)
        check_element_size(x.dtype)
        shape, nbytes = [], x.dtype.itemsize
        for axis, (size, (before, after)) in enumerate(zip(x.shape, self.widths, strict=True)):
            if size == 0 and before + after and self.mode != "constant":
                raise ValueError(f"axis {axis} is empty, so mode {self.mode!r} cannot extend it")
            shape.append(size + (before + after))
            nbytes *= shape[-1] or 1
        if nbytes >= 2**62:
            raise ValueError(f"pad_width gives an output of shape {(*shape,)}, which is too big")
        return (Fact(tuple(shape), x.dtype, x.quant),)

    def prepare(self, output: Fact, inputs: Sequence[Fact], openness: Openness) -> Configure:
        return self._configure

    def _loops(self, output: TensorInfo, x: TensorInfo) -> list[_PaddedAxis]:
        """Innermost first, with neighbouring unpadded axes merged."""
        loops: list[_PaddedAxis] = []
        plain: list[Axis] = []
        axes = axes_of(output.shape, output.strides, x.strides)
        borders = zip(axes, x.shape[::-1], self.widths[::-1], self.patterns[::-1], strict=True)
        for axis, length, (before, after), patterns in borders:
            if before or after:
                loops += [_PaddedAxis(whole, 0, whole.extent) for whole in merged(plain)]
                loops.append(_PaddedAxis(axis, before, length, patterns))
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
            "mode": kernels("movement").pad_modes[self.mode],
            "before": padded([loop.before for loop in loops], 0),
            "lengths": padded([loop.length for loop in loops], 1),
            "patterns": padded([loop.patterns for loop in loops], (0, 0)),
        }
        return walking_kernel(
            f"{ISA}_x{8 * x.dtype.itemsize}_pad_{self.mode}",
            kernels("movement").pad,
            [loop.axis for loop in loops],
            arguments,
            cycles=size / BYTES_PER_CYCLE,
            steps=(max(COLUMN_STEP // size, 1),),
        )

"""Turns shapes and strides into the loop nest that the kernels in pyx/kernels/layers walk."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from armcore.runtime.cpu import ISA, LANES
from armcore.runtime.kernel import Kernel, Routine, covering
from armcore.runtime.sharing import mws_for
from armcore.runtime.tensor import Shape, TensorInfo, as_integer
from armcore.runtime.window import MAX_DIMENSIONS

_OPERANDS = 3
# Columns are shared out in runs that fill whole vectors and cache lines.
COLUMN_STEP = 64
# With this many iterations, a few threads' shares are nearly equal.
_ENOUGH_ITERATIONS = 16
_TYPE_NAMES = {"f": "f", "u": "u", "i": "s"}


class Axis(NamedTuple):
    """One loop. `strides` are in bytes: the output's, then each input's."""

    extent: int
    strides: Shape


def axes_of(shape: Shape, *strides: Shape) -> list[Axis]:
    """Innermost first, as in a window."""
    return [Axis(n, tuple(steps)) for n, *steps in zip(shape, *strides, strict=True)][::-1]


def merged(axes: Iterable[Axis]) -> list[Axis]:
    """Drops axes of one element, and joins neighbours that every operand crosses evenly."""
    result: list[Axis] = []
    for axis in axes:
        if result and axis.strides == tuple(result[-1].extent * s for s in result[-1].strides):
            result[-1] = Axis(result[-1].extent * axis.extent, result[-1].strides)
        elif axis.extent != 1:
            result.append(axis)
    return result


def with_dense_columns(axes: list[Axis], sizes: Shape, *, broadcast: bool = False) -> list[Axis]:
    """Adds an innermost axis of one element, unless every operand is contiguous there already."""
    is_dense = axes and all(
        stride == size or (broadcast and stride == 0)
        for stride, size in zip(axes[0].strides, sizes, strict=True)
    )
    return axes if is_dense else [Axis(1, sizes), *axes]


def elementwise_axes(output: TensorInfo, x: TensorInfo) -> list[Axis]:
    axes = merged(axes_of(output.shape, output.strides, x.strides))
    return with_dense_columns(axes, (output.dtype.itemsize, x.dtype.itemsize))


def check_image(x: TensorInfo) -> None:
    if len(x.shape) != 4 or 0 in x.shape[1:3]:
        raise ValueError(f"x has shape {x.shape}; expected (N, H, W, C) with at least one pixel")


def image_axes(output: TensorInfo, x: TensorInfo) -> list[Axis]:
    """For kernels that find the input's rows and columns in tables of their own."""
    size = x.dtype.itemsize
    return axes_of(output.shape, (*output.strides[:3], size), (x.strides[0], 0, 0, size))


def padded(values: Sequence[Any], filler: Any) -> list[Any]:
    """One value for each dimension of a window."""
    if len(values) > MAX_DIMENSIONS:
        raise ValueError(
            f"the arrays have {len(values)} axes that cannot be merged; "
            f"expected at most {MAX_DIMENSIONS}"
        )
    return [*values, *[filler] * (MAX_DIMENSIONS - len(values))]


def checked_axis(axis: int, shape: Shape) -> int:
    if not -len(shape) <= as_integer(axis, "axis") < len(shape):
        raise ValueError(f"axis {axis} is out of range for shape {shape}")
    return axis % len(shape)


def kernel_name(dtype: np.dtype[Any], what: str) -> str:
    return f"{ISA}_{_TYPE_NAMES.get(dtype.kind, 'x')}{8 * dtype.itemsize}_{what}"


def vector_cycles(cycles: float) -> float:
    """The cost of an element, where a vector of them costs `cycles`."""
    return cycles / LANES


def walking_kernel(
    name: str,
    make_routine: Callable[[dict[str, Any]], Routine],
    axes: Sequence[Axis],
    arguments: dict[str, Any],
    *,
    cycles: float,
    steps: Shape = (COLUMN_STEP,),
    flops: int = 0,
    keep: Any = None,
) -> Kernel:
    """A kernel over `axes`. `cycles` and `flops` are rough costs of one point of that space."""
    operands = len(axes[0].strides)
    extents = padded([axis.extent for axis in axes], 1)
    strides = [padded([axis.strides[i] for axis in axes], 0) for i in range(operands)]
    strides += [padded([], 0)] * (_OPERANDS - operands)
    walk = {"extents": extents, "strides": strides, "operands": operands}
    window = covering(*zip(extents[: len(axes)], padded(steps, 1), strict=False))
    iterations = [end // step for _, end, step in window]
    split = max(range(len(axes)), key=lambda d: (min(iterations[d], _ENOUGH_ITERATIONS), d))
    points = math.prod(extents)
    return Kernel(
        name,
        make_routine({"walk": walk, **arguments}),
        window,
        split_dimension=split,
        mws=mws_for(cycles * points, iterations[split]),
        keep=keep,
        flops=flops * points,
    )

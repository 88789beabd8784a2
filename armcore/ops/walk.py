"""What operators need to configure the kernels in pyx/kernels/layers, which walk a loop nest."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from armcore._native.planning import (
    BYTES_PER_CYCLE,
    COLUMN_STEP,
    Walker,
    axes_of,
    copy_kernel,
    merged,
    walking_kernel,
    with_dense_columns,
)
from armcore._native.planning import LoopAxis as Axis
from armcore.ops.op import Fact
from armcore.runtime.cpu import ISA, LANES
from armcore.runtime.tensor import Shape, as_integer
from armcore.runtime.window import MAX_DIMENSIONS

__all__ = [
    "BYTES_PER_CYCLE",
    "COLUMN_STEP",
    "Axis",
    "Walker",
    "axes_of",
    "copy_kernel",
    "merged",
    "walking_kernel",
    "with_dense_columns",
]

_TYPE_NAMES = {"f": "f", "u": "u", "i": "s"}


def check_image(x: Fact) -> None:
    if len(x.shape) != 4 or 0 in x.shape[1:3]:
        raise ValueError(f"x has shape {x.shape}; expected (N, H, W, C) with at least one pixel")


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

"""The strided copy behind concatenation, slices, transposes and changes of layout."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from armcore.ops.op import Configure, Fact, KernelOp, Op, Openness
from armcore.ops.walk import copy_kernel
from armcore.runtime.tensor import TensorInfo
from armcore.runtime.window import MAX_DIMENSIONS


def check_element_size(dtype: np.dtype[Any]) -> None:
    if dtype.hasobject or dtype.itemsize not in (1, 2, 4, 8):
        raise TypeError(f"x has dtype {dtype}; expected plain elements of 1, 2, 4 or 8 bytes")


def copying(rank: int) -> tuple[Callable[..., Any], bool]:
    """What copies so many axes, and whether that is a kernel."""
    return (copy_kernel, True) if rank <= MAX_DIMENSIONS else (np.copyto, False)


@dataclass(frozen=True)
class Copy(KernelOp):
    """out[...] = x, for any strides on either side."""

    def infer(self, *inputs: Fact) -> tuple[Fact, ...]:
        (x,) = inputs
        check_element_size(x.dtype)
        return (Fact(x.shape, x.dtype, x.quant),)

    def accepts(self, info: TensorInfo) -> bool:
        return True

    def prepare(self, output: Fact, inputs: Sequence[Fact], openness: Openness) -> Configure:
        return copy_kernel


@dataclass(frozen=True)
class Concat(Op):
    """It emits nothing itself: a plan has each part written in its place, or else copies it."""

    axis: int

    def infer(self, *inputs: Fact) -> tuple[Fact, ...]:
        first, axis = inputs[0], self.axis
        shape = (*first.shape[:axis], sum(x.shape[axis] for x in inputs), *first.shape[axis + 1 :])
        return (Fact(shape, first.dtype, first.quant),)

    def accepts(self, info: TensorInfo) -> bool:
        return True

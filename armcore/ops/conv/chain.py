"""Fuses convolutions and their neighbours over row bands. The rule is in pyx/planning."""

from __future__ import annotations

from collections.abc import Sequence

from armcore._native import planning
from armcore._native.planning import ByRow
from armcore.ops.op import Configure
from armcore.runtime.cpu import l2_size
from armcore.runtime.kernel import Kernel
from armcore.runtime.tensor import TensorInfo

__all__ = ["ByRow", "fuse"]


def fuse(
    layers: Sequence[tuple[Configure | ByRow, TensorInfo, TensorInfo]],
) -> list[tuple[int, int, Kernel]]:
    """(start, stop, kernel) for each run of layers that is better computed together.

    A layer is what its Op's `prepare` gave, its input and its output. Each output but the last is
    read by the next layer alone. A kernel's tensors are the last output, the first input, and then
    each layer's residual or second operand. Layers that stay apart are not configured here.
    """
    return planning.fuse(list(layers), l2_size())

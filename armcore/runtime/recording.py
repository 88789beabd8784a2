"""Where operators and models report their launches while a profile is open."""

from __future__ import annotations

from contextvars import ContextVar
from typing import NamedTuple

from armcore.runtime.kernel import Kernel
from armcore.runtime.tensor import Array, TensorInfo


class Call(NamedTuple):
    name: str
    kernel: Kernel
    inputs: tuple[TensorInfo, ...]
    output: TensorInfo
    # Rows of (thread, start, end) in ns: the whole launch as thread -1, then each sub-window.
    timing: Array


recording: ContextVar[list[Call] | None] = ContextVar("armcore_recording", default=None)

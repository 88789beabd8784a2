"""Where operators and models report their launches, and what preceded them, to an open profile."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple, TypeVar, cast

from armcore.runtime.kernel import Kernel
from armcore.runtime.tensor import Array, TensorInfo

Phase = Literal["building", "packing", "reshaping"]
Function = TypeVar("Function", bound=Callable[..., Any])


class Call(NamedTuple):
    name: str
    kernel: Kernel
    inputs: tuple[TensorInfo, ...]
    output: TensorInfo | None  # None for a user's kernel that was given no tensors.
    # Rows of (thread, start, end) in ns: the whole launch as thread -1, then each sub-window.
    timing: Array
    operator: str = ""  # In a model. A lone operator's is its name.
    tensors: tuple[str, ...] = ()  # Those that a model's layer writes.
    part: int = 0  # Tells apart the launches of a plan that share a name.


class Period(NamedTuple):
    """Times are in ns, on the launches' clock. Periods nest, and are listed as they end."""

    phase: Phase
    start: int
    end: int


recording: ContextVar[list[Call] | None] = ContextVar("armcore_recording", default=None)
periods: ContextVar[list[Period] | None] = ContextVar("armcore_periods", default=None)


def timed(phase: Phase) -> Callable[[Function], Function]:
    """Counts a function's time as `phase`, less that of any timed function that it calls. Kernels
    that it launches, as folding constants does, are part of that time and are not layers.

    For work that is done once. Keep it off the path of a call that finds everything ready.
    """

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def timed_function(*args: Any, **keywords: Any) -> Any:
            if (log := periods.get()) is None:
                return function(*args, **keywords)
            token, start = recording.set(None), time.monotonic_ns()
            try:
                return function(*args, **keywords)
            finally:
                log.append(Period(phase, start, time.monotonic_ns()))
                recording.reset(token)

        return cast(Function, timed_function)

    return decorate

"""ACL's scheduler, for your own functions. Every operator runs through the same compiled code."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from armcore._native.scheduler import python_routine
from armcore.runtime.kernel import Hints, Kernel, Mws
from armcore.runtime.tensor import Array, address_of, aligned_empty, as_integer
from armcore.runtime.threads import get_num_threads
from armcore.runtime.window import Triple, Window

__all__ = ["Hints", "ThreadInfo", "Window", "run", "split"]

_NO_ROUTINE = (0, b"")


@dataclass(frozen=True)
class ThreadInfo:
    """The thread that runs a workload, and its own bytes, aligned to a cache line."""

    thread_id: int
    num_threads: int
    working_space: Array


def split(
    window: Window, num_threads: int, hints: Hints, mws: Mws = 1, parallelisable: bool = True
) -> list[Window]:
    """The sub-windows that ACL's schedule_common makes, in workload order."""
    kernel = Kernel("", _NO_ROUTINE, window, hints=hints, mws=mws, parallelisable=parallelisable)
    return kernel.sub_windows(as_integer(num_threads, "num_threads", 1, 2**31 - 1))


def run(
    function: Callable[[Window, ThreadInfo], object],
    window: Window,
    hints: Hints,
    mws: Mws = 1,
    working_size: int = 0,
    parallelisable: bool = True,
) -> None:
    """Calls `function(sub_window, info)` for each workload, on the scheduler's threads.

    The first exception is raised here once every thread has finished; workloads that had not
    begun by then are dropped.
    """
    if not callable(function):
        raise TypeError(f"function must be callable, got {type(function).__name__}")
    working_size = as_integer(working_size, "working_size", 0)
    errors: list[BaseException] = []

    def run_workload(triples: list[Triple], thread_id: int, num_threads: int, address: int) -> None:
        try:
            if not errors:
                start = address - address_of(space) if working_size else 0
                info = ThreadInfo(thread_id, num_threads, space[start : start + working_size])
                while len(triples) > len(kernel.triples) and triples[-1] == (0, 1, 1):
                    triples.pop()
                function(Window(triples), info)
        except BaseException as error:
            errors.append(error)

    kernel = Kernel(
        "",
        python_routine(run_workload),
        window,
        hints=hints,
        mws=mws,
        working_size=working_size,
        parallelisable=parallelisable,
    )
    threads = get_num_threads()
    space = aligned_empty(threads * kernel.working_size, np.uint8)
    kernel.launch((), threads, space)
    if errors:
        raise errors[0]

"""ACL's scheduler, for your own functions. Every operator runs through the same compiled code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

import numpy as np

from armcore._native.scheduler import python_routine
from armcore.runtime.kernel import Hints, Mws
from armcore.runtime.kernel import Kernel as _Configured
from armcore.runtime.recording import Call, recording
from armcore.runtime.tensor import (
    Array,
    TensorInfo,
    address_of,
    aligned_empty,
    as_integer,
    view_array,
)
from armcore.runtime.threads import get_num_threads
from armcore.runtime.window import Triple, Window

__all__ = ["Hints", "Kernel", "ThreadInfo", "Window", "run", "split"]

_NO_ROUTINE = (0, b"")


@dataclass(frozen=True)
class ThreadInfo:
    """The thread that runs a workload, and its own bytes, aligned to a cache line."""

    thread_id: int
    num_threads: int
    working_space: Array


class Kernel:
    """Compiled code that `run` calls without the GIL. Immutable; many threads may run it at once.

    `function` is a ctypes function, a Numba cfunc or a capsule, with the signature `armcore_run`
    of armcore/kernel.h. `args` is any buffer, such as bytes or a ctypes structure: it is copied
    once, and each call gets a pointer to the copy. A profile shows `name`, which defaults to the
    function's own.
    """

    abi_version: ClassVar[int] = 1  # The header's ARMCORE_ABI_VERSION.

    __slots__ = ("__weakref__", "_keep", "_name", "_routine")

    def __init__(self, function: Any, args: Any = b"", *, name: str | None = None) -> None:
        from armcore.runtime.foreign import address_and_name

        if not isinstance(name, str | None):
            raise TypeError(f"name must be a string, got {type(name).__name__}")
        address, own_name = address_and_name(function)
        try:
            data = memoryview(args).tobytes()
        except TypeError:
            raise TypeError(
                f"args must be bytes or another buffer, such as a ctypes structure or a NumPy "
                f"record, got {type(args).__name__}"
            ) from None
        self._name, self._routine = name or own_name, (address, data)
        # `_objects` is what a ctypes structure points to. A profile tells kernels by the array.
        pointees = copy(getattr(args, "_objects", None))
        self._keep = function, pointees, np.frombuffer(data, np.uint8)

    @property
    def name(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"<armcore.scheduler.Kernel {self._name!r}, {len(self._routine[1])} bytes of args>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Kernel holds an address in this process, so it cannot be pickled")

    def __deepcopy__(self, memo: Any = None) -> Kernel:
        return self

    __copy__ = __deepcopy__


def split(
    window: Window, num_threads: int, hints: Hints, mws: Mws = 1, parallelisable: bool = True
) -> list[Window]:
    """The sub-windows that ACL's schedule_common makes, in workload order."""
    kernel = _Configured(
        "", _NO_ROUTINE, window, hints=hints, mws=mws, parallelisable=parallelisable
    )
    return kernel.sub_windows(as_integer(num_threads, "num_threads", 1, 2**31 - 1))


def run(
    function: Kernel | Callable[[Window, ThreadInfo], object],
    window: Window,
    hints: Hints,
    mws: Mws = 1,
    working_size: int = 0,
    parallelisable: bool = True,
    *,
    tensors: Sequence[Any] = (),
) -> None:
    """Runs each workload of `window` on the scheduler's threads, and returns when all are done.

    A `Kernel` runs without the GIL, and gets the data pointers of `tensors`: at most 16 arrays,
    the output first, which are never copied.

    A Python function is called as `function(sub_window, info)`. The first exception is raised here
    once every thread has finished; workloads that had not begun by then are dropped.
    """
    if not (isinstance(function, Kernel) or callable(function)):
        raise TypeError(f"function must be callable or a Kernel, got {type(function).__name__}")
    policy: dict[str, Any] = {
        "hints": hints,
        "mws": mws,
        "working_size": as_integer(working_size, "working_size", 0),
        "parallelisable": parallelisable,
    }
    arrays = _checked_tensors(tensors)
    if isinstance(function, Kernel):
        _run_compiled(function, window, policy, arrays)
    elif arrays:
        raise TypeError(
            f"tensors are for a Kernel, but function is a {type(function).__name__}; "
            "wrap compiled code in armcore.scheduler.Kernel"
        )
    else:
        _run_python(function, window, policy)


def _checked_tensors(tensors: Any) -> tuple[Array, ...]:
    """A copy would lose what the kernel writes, so an array that needs one is refused."""
    if not isinstance(tensors, list | tuple):
        raise TypeError(f"tensors must be a list of arrays, got {type(tensors).__name__}")
    arrays = tuple([view_array(x, f"tensors[{index}]") for index, x in enumerate(tensors)])
    for index, array in enumerate(arrays):
        if array.dtype.hasobject:
            raise TypeError(f"tensors[{index}] holds Python objects, which need the GIL")
        if not (array.flags.aligned and array.dtype.isnative):
            raise ValueError(f"tensors[{index}] is misaligned or byte-swapped; pass a copy")
    if arrays and not arrays[0].flags.writeable:
        raise ValueError("tensors[0] is read-only; expected the output, a writable array")
    return arrays


def _run_compiled(
    kernel: Kernel, window: Window, policy: dict[str, Any], arrays: tuple[Array, ...]
) -> None:
    task = _Configured(kernel.name, kernel._routine, window, keep=kernel._keep, **policy)
    task.is_users = True
    calls = recording.get()
    timing = task.launch(arrays, get_num_threads(), None, calls is not None)
    if calls is not None and len(timing) > 1:  # An empty window has no workloads.
        infos = tuple(map(TensorInfo.of, arrays))
        calls.append(Call(kernel.name, task, infos[1:], infos[0] if infos else None, timing))


def _run_python(
    function: Callable[[Window, ThreadInfo], object], window: Window, policy: dict[str, Any]
) -> None:
    working_size = policy["working_size"]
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

    kernel = _Configured("", python_routine(run_workload), window, **policy)
    threads = get_num_threads()
    space = aligned_empty(threads * kernel.working_size, np.uint8)
    kernel.launch((), threads, space)
    if errors:
        raise errors[0]

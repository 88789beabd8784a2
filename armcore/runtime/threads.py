"""The thread count."""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from armcore._native import scheduler as native
from armcore.runtime import system
from armcore.runtime.tensor import as_integer

# OpenMP aborts the process when it cannot create a thread.
MOST_THREADS = 1024


class _Block(threading.local):
    count: int | None = None


def _checked(count: int, name: str = "the thread count") -> int:
    return as_integer(count, name, 1, MOST_THREADS)


def _from_environment() -> int | None:
    text = os.environ.get("ARMCORE_NUM_THREADS", "").strip()
    if text and not text.isdigit():
        raise ValueError(f"ARMCORE_NUM_THREADS must be a positive integer, got {text!r}")
    return _checked(int(text), "ARMCORE_NUM_THREADS") if text else None


_block = _Block()
_process_count = _from_environment()
usable_cores = cache(system.usable_cores)


def get_num_threads() -> int:
    """The first that is set of: a `num_threads` block, `set_num_threads`, ARMCORE_NUM_THREADS,
    and the physical cores that affinity, the cgroup quota and OpenMP's limit allow."""
    return _block.count or _process_count or min(usable_cores(), native.openmp_thread_limit())


def set_num_threads(n: int) -> None:
    """Sets the thread count for the whole process."""
    global _process_count
    _process_count = _checked(n)


@contextmanager
def num_threads(n: int) -> Iterator[None]:
    """Sets the thread count for the calling thread, inside a `with` block."""
    outer, _block.count = _block.count, _checked(n)
    try:
        yield
    finally:
        _block.count = outer


atexit.register(native.before_exit)
os.register_at_fork(before=native.before_fork, after_in_child=native.after_fork_in_child)
os.register_at_fork(after_in_child=usable_cores.cache_clear)

"""This machine's arithmetic and memory speeds, as measured now."""

from __future__ import annotations

import numpy as np

import armcore as ac
from armcore.profiler.timing import kernel_time
from armcore.runtime.peak import fma_gflops

__all__ = ["copy_gbps", "fma_gflops", "int8_factor"]

_ROW = 4096
_REPEATS = 10


def copy_gbps(traffic: int, threads: int) -> float:
    """GB/s, read plus written, of a copy that touches `traffic` bytes: small ones stay in cache."""
    copy = ac.Pad(0)
    source = copy(np.ones((max(1, traffic // (2 * _ROW)), _ROW), np.uint8))
    target = copy(source)
    times = []
    for count in {1, threads}:
        with ac.num_threads(count):
            times += [kernel_time(lambda: copy(source, target, mws=1)) for _ in range(_REPEATS)]
    return 2 * source.nbytes / min(times) / 1e9


def int8_factor() -> int:
    """How many int8 products one instruction does in the place of one float32 product."""
    return 4 if ac.cpu_info().isa in ("avx512", "neon_dot") else 1

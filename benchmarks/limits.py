"""The least time that this machine's measured arithmetic and memory speeds allow a layer."""

from functools import cache

import armcore as ac
from armcore.profiler.peaks import copy_gbps, fma_gflops
from benchmarks.cases import Case, Layer

_DOT_PRODUCT_TARGETS = ("avx512", "neon_dot")  # four int8 products in each float32 lane

_fma_gflops = cache(fma_gflops)
_copy_gbps = cache(copy_gbps)


def limit(case: Case, threads: int) -> dict | None:
    if not isinstance(case, Layer):
        return None
    products = 4 if case.dtype == "int8" and ac.cpu_info().isa in _DOT_PRODUCT_TARGETS else 1
    seconds = {
        "FMA": case.flops / (products * _fma_gflops(threads) * 1e9),
        "memory": case.bytes / (_copy_gbps(case.bytes, threads) * 1e9),
    }
    bound = max(seconds, key=seconds.get)
    return {"bound": bound, "seconds": seconds[bound], "fma_gflops": _fma_gflops(threads)}

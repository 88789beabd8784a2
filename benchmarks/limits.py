"""The least time that this machine's measured arithmetic and memory speeds allow a layer."""

from functools import cache, partial

from armcore._bench.cases import Case
from armcore._bench.layer import Layer
from armcore.profiler.peaks import copy_gbps, fma_gflops, int8_factor

_fma_gflops = cache(partial(fma_gflops, repeats=50))
_copy_gbps = cache(copy_gbps)


def limit(case: Case, threads: int) -> dict | None:
    if not isinstance(case, Layer):
        return None
    products = int8_factor() if case.dtype == "int8" else 1
    seconds = {
        "FMA": case.flops / (products * _fma_gflops(threads) * 1e9),
        "memory": case.bytes / (_copy_gbps(case.bytes, threads) * 1e9),
    }
    bound = max(seconds, key=seconds.get)
    return {"bound": bound, "seconds": seconds[bound], "fma_gflops": _fma_gflops(threads)}

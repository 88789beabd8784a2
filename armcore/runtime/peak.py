"""The machine's multiply-add peaks, measured on the chosen target."""

import numpy as np

from armcore.runtime.cpu import LANES, TARGET
from armcore.runtime.kernel import Kernel

_ITERATIONS_PER_THREAD = 500_000


def fma_gflops(threads: int, repeats: int = 7) -> float:
    return peak_gflops(1, threads, repeats)


def peak_gflops(
    taps: int, threads: int, repeats: int, length: int = _ITERATIONS_PER_THREAD
) -> float:
    """Of floats (1 tap), int16 pairs (2) or 8-bit quads (4). It is 0 if the target has no such."""
    if (routine := TARGET.peak_routine(taps)) is None:
        return 0.0
    iterations = length * threads
    kernel = Kernel("peak", routine, [(0, iterations, 1)], split_dimension=0)
    tensors = np.empty((threads, LANES), np.float32), np.zeros(TARGET.peak_chains, np.float32)
    timings = (kernel.launch(tensors, threads, None, True)[0] for _ in range(repeats))
    fastest = min(end - start for _, start, end in timings)
    return float(2 * taps * LANES * TARGET.peak_chains * iterations / fastest)

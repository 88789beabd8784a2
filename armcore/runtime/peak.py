"""The machine's float32 multiply-add peak, measured on the chosen target."""

import numpy as np

from armcore.runtime.cpu import LANES, TARGET
from armcore.runtime.kernel import Kernel

_ITERATIONS_PER_THREAD = 500_000


def fma_gflops(threads: int, repeats: int = 7) -> float:
    iterations = _ITERATIONS_PER_THREAD * threads
    kernel = Kernel("peak", TARGET.peak_routine(), [(0, iterations, 1)], split_dimension=0)
    tensors = np.empty((threads, LANES), np.float32), np.zeros(TARGET.peak_chains, np.float32)
    timings = (kernel.launch(tensors, threads, None, True)[0] for _ in range(repeats))
    fastest = min(end - start for _, start, end in timings)
    return float(2 * LANES * TARGET.peak_chains * iterations / fastest)

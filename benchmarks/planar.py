"""Single convolutions as PyTorch's and OpenCV's users call them, against those two.

    python -m benchmarks.planar [--threads 2] [--avx2] [WORD ...]

Each contender has a process of its own and allocates its results, and they take turns. One thread
is timed by the CPU's clock, so a busy machine matters less. A ratio is the peer's time over ours.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

ROUNDS, CALLS_A_TURN = 11, 3
HELD_TO_AVX2 = {
    "ARMCORE_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENCV_CPU_DISABLE": "AVX512-SKX",
    "OPENCV_IPP": "avx2",
}
# Otherwise glibc returns some sizes of result to the system, and a contender pays for fresh pages.
KEEPING_PAGES = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}


class Layer(NamedTuple):
    """Against PyTorch. `order` "K" has both contenders take and give channels-last arrays."""

    family: str
    side: int
    channels: int
    outputs: int
    size: int
    stride: int = 1
    groups: int = 1
    order: str = "C"

    def __str__(self) -> str:
        layout = "planar" if self.order == "C" else "last"
        shape = f"{self.side}x{self.channels}->{self.outputs} k{self.size} s{self.stride}"
        return f"{self.family} {layout} {shape} g{self.groups}"

    def call(self, is_peer: bool, threads: int) -> Callable[[], Any]:
        rng = np.random.default_rng(0)
        shape = self.outputs, self.channels // self.groups, self.size, self.size
        weights, bias = rng.standard_normal(shape, "f4"), rng.standard_normal(self.outputs, "f4")
        x = rng.standard_normal((1, self.side, self.side, self.channels), "f4").transpose(
            0, 3, 1, 2
        )
        keywords = {"stride": self.stride, "padding": self.size // 2, "groups": self.groups}
        if not is_peer:
            import armcore as ac
            from armcore.runtime.tensor import aligned_copy

            # On a cache line, as PyTorch's tensors are.
            axes = ((0, 1, 2, 3),) * 2 if self.order == "C" else ((0, 2, 3, 1), (0, 3, 1, 2))
            x = aligned_copy(x.transpose(axes[0])).transpose(axes[1])
            ac.set_num_threads(threads)
            op = ac.Conv2d(weights, bias, layout="NCHW", order=self.order, **keywords)
            return lambda: op(x)
        import torch

        torch.set_num_threads(threads)
        form = torch.contiguous_format if self.order == "C" else torch.channels_last
        tensors = [torch.from_numpy(array).clone(memory_format=form) for array in (x, weights)]
        tensors.append(torch.from_numpy(bias))
        return lambda: torch.nn.functional.conv2d(*tensors, **keywords)


class Filter(NamedTuple):
    """Against OpenCV's filter2D, on a 1080p image with a border of zeros."""

    operator: str
    size: int
    channels: int = 1
    dtype: str = "float32"

    def __str__(self) -> str:
        return f"filter {self.operator} {self.dtype} x{self.channels} k{self.size}"

    def call(self, is_peer: bool, threads: int) -> Callable[[], Any]:
        rng = np.random.default_rng(0)
        image = rng.integers(0, 256, (1, 1080, 1920, self.channels)).astype(self.dtype)
        taps = rng.integers(1, 128, (self.size, self.size), np.int8)
        real = (taps / taps.sum()).astype(np.float32)
        if is_peer:
            import cv2

            cv2.setNumThreads(threads)
            return lambda: cv2.filter2D(image[0], -1, real, borderType=cv2.BORDER_CONSTANT)
        import armcore as ac

        ac.set_num_threads(threads)
        keywords: dict[str, Any] = {"padding": "same"}
        if self.dtype == "uint8":
            keywords |= dict.fromkeys(("input_quant", "output_quant"), ac.Quantization(1.0))
            keywords |= {"weight_quant": ac.Quantization(1 / taps.sum()), "rounding": "float"}
        weights = (taps if self.dtype == "uint8" else real)[..., None].repeat(self.channels, 2)
        if self.operator == "Conv2d":
            weights, keywords["groups"] = weights[:, :, None], self.channels
        op = getattr(ac, self.operator)(weights, **keywords)
        return lambda: op(image)


_DEPTHWISE = [(112, 32, 3, 1), (112, 96, 3, 2), (56, 144, 3, 1), (28, 240, 5, 1), (14, 384, 3, 1)]
_DEPTHWISE += [(14, 672, 5, 2), (7, 960, 3, 1), (56, 96, 7, 1)]
_POINTWISE = [(112, 16, 96), (56, 144, 24), (56, 64, 256), (28, 32, 192), (14, 384, 64)]
_POINTWISE += [(14, 1024, 256), (7, 320, 1280)]
_GROUPED = [  # ResNeXt's, RegNet's and ShuffleNet's.
    *[(56, 128, 128, 3, 1, 32), (56, 256, 256, 3, 2, 32), (28, 256, 256, 3, 1, 32)],
    *[(14, 512, 512, 3, 1, 32), (7, 1024, 1024, 3, 1, 32), (14, 152, 152, 3, 1, 19)],
    *[(28, 168, 168, 3, 1, 7), (28, 240, 60, 1, 1, 3), (28, 96, 384, 1, 1, 8)],
]
CASES: list[Layer | Filter] = [
    *(Layer("depthwise", n, c, c, k, s, c, order) for order in "CK" for n, c, k, s in _DEPTHWISE),
    *(Layer("depthwise", 56, 32, 128, 3, 1, 32, order) for order in "CK"),
    *(Layer("pointwise", *shape, 1) for shape in _POINTWISE),
    *(Layer("3x3", n, c, c, 3) for n, c in [(56, 64), (28, 128), (14, 256), (7, 512)]),
    Layer("3x3", 56, 64, 128, 3, 2),
    *(Layer("stem", 224, 3, *shape) for shape in [(32, 3, 2), (64, 7, 2), (64, 3, 1)]),
    *(Layer("grouped", *shape, order) for order in "CK" for shape in _GROUPED),
    *(Filter(operator, size) for operator in ("DepthwiseConv2d", "Conv2d") for size in (3, 15)),
    *(Filter("DepthwiseConv2d", size, 1, "uint8") for size in (3, 15)),
    *(Filter("DepthwiseConv2d", 3, 3, dtype) for dtype in ("float32", "uint8")),
]


@lru_cache(1)
def prepared(case: Layer | Filter, is_peer: bool, threads: int) -> Callable[[], Any]:
    return case.call(is_peer, threads)


def sample(case: Layer | Filter, is_peer: bool, threads: int) -> Any:
    return np.asarray(prepared(case, is_peer, threads)()).ravel()[::97].astype(np.float32)


def turn(case: Layer | Filter, is_peer: bool, threads: int) -> float:
    """The shortest of a few calls. Turns are brief, since a shared host's speed drifts."""
    call, times = prepared(case, is_peer, threads), []
    clock = time.thread_time if threads == 1 else time.perf_counter
    for _ in range(CALLS_A_TURN * threads):
        start = clock()
        call()
        times.append(clock() - start)
    time.sleep(0.02 * (threads > 1))  # Until its threads have stopped spinning.
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", help="race only the cases whose names hold one")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--avx2", action="store_true", help="hold every contender to AVX2")
    options = parser.parse_args()
    os.environ |= KEEPING_PAGES | (HELD_TO_AVX2 if options.avx2 else {})
    context = multiprocessing.get_context("spawn")
    print(f"{'':44}{'armcore':>9}{'peer':>9}  (microseconds)")
    with context.Pool(1) as ours, context.Pool(1) as peer:
        for case in CASES:
            if options.words and not any(word in str(case) for word in options.words):
                continue
            contenders = [(pool, (case, pool is peer, options.threads)) for pool in (ours, peer)]
            actual, expected = (pool.apply(sample, arguments) for pool, arguments in contenders)
            is_coded = isinstance(case, Filter) and case.dtype == "uint8"
            limit = 1 if is_coded else 1e-4 * np.abs(expected).max()
            np.testing.assert_allclose(actual, expected, 0, limit, err_msg=str(case))
            turns = [pool.apply(turn, arguments) for pool, arguments in contenders * ROUNDS]
            own, other = (1e6 * statistics.median(turns[i::2]) for i in (0, 1))
            print(f"{case!s:44}{own:9.0f}{other:9.0f}{other / own:7.2f}", flush=True)


if __name__ == "__main__":
    main()

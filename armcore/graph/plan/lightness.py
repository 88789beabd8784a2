"""Which plans stay on the calling thread, whatever the thread count."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from armcore.runtime.kernel import kept_arrays
from armcore.runtime.tensor import TensorInfo

# A label, a Kernel or Python function, the number of outputs, and the outputs and inputs.
_Layer = tuple[Any, Any, int, Sequence[TensorInfo]]

_MANY_LAYERS = 16
# Threads that follow many tiny layers lose more on those than they gain on the few that they share.
# A layer's work is its operations and the bytes that it writes. From `scripts/race zoo`.
_TINY_MEAN_WORK, _TINY_MOST_WORK = 16_000, 256_000
# About 40 us on a Zen 3, where a second thread at best saved about a third of such a run, and at
# worst made it 2.5 times as long.
_BRIEF_COST = 3_000_000
_TENSOR_COST_PER_BYTE = 4  # An operation, or a byte of weights, costs 1.
# Operations understate part-filled vectors and dear functions, and cycles leave out cold weights.
_BRIEF_CYCLES = 100_000


def is_light(layers: Sequence[_Layer]) -> bool:
    return len(layers) >= _MANY_LAYERS and (_are_tiny(layers) or _is_brief(layers))


def _are_tiny(layers: Sequence[_Layer]) -> bool:
    total = 0
    for _, kernel, _, infos in layers:
        total += (work := getattr(kernel, "flops", 0) + infos[0].nbytes)
        if work > _TINY_MOST_WORK:
            return False
    return total <= len(layers) * _TINY_MEAN_WORK


def _is_brief(layers: Sequence[_Layer]) -> bool:
    if sum(getattr(kernel, "cycles", 0) for _, kernel, _, _ in layers) > _BRIEF_CYCLES:
        return False
    costs = (
        getattr(kernel, "flops", 0)
        + sum(array.nbytes for array in kept_arrays(kernel))
        + _TENSOR_COST_PER_BYTE * sum(info.nbytes for info in infos)
        for _, kernel, _, infos in layers
    )
    return sum(costs) <= _BRIEF_COST

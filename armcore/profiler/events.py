"""Figures from the raw calls. Nothing here runs while a profile is recording."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from armcore.runtime.recording import Call
from armcore.runtime.tensor import TensorInfo


class Span(NamedTuple):
    """One sub-window on one thread. Times are in nanoseconds."""

    thread: int
    start: int
    end: int


def launch(call: Call) -> Span:
    """The whole call, from starting the threads until the last has finished."""
    return Span(*call.timing[0].tolist())


def spans(call: Call) -> list[Span]:
    return [Span(*row) for row in call.timing[1:].tolist()]


def nanoseconds(call: Call) -> int:
    _, start, end = launch(call)
    return max(end - start, 1)  # a coarse clock may not have ticked


def layer_records(calls: Sequence[Call]) -> list[dict[str, Any]]:
    layers: dict[tuple[Any, ...], list[Call]] = {}
    for call in calls:
        # Two operators may share a name and shapes, but not their packed weights.
        weights = tuple(map(id, _arrays(call.kernel.keep)))
        key = (call.name, call.kernel.name, call.inputs, call.output, weights, len(call.timing))
        layers.setdefault(key, []).append(call)
    medians = [float(np.median(list(map(nanoseconds, repeats)))) for repeats in layers.values()]
    timed = list(zip(layers.values(), medians, strict=True))
    total = sum(len(repeats) * median for repeats, median in timed)
    return [_record(repeats, median, total) for repeats, median in timed]


def _record(repeats: Sequence[Call], median: float, total: float) -> dict[str, Any]:
    call = repeats[0]
    kernel, windows = call.kernel, len(spans(call))
    traffic = sum(map(_touched_bytes, (call.output, *call.inputs)))
    traffic += sum(array.nbytes for array in _arrays(kernel.keep))
    loads = [_busy_times(repeat) for repeat in repeats]
    return {
        "name": call.name,
        "kernel": kernel.name,
        "input_shapes": tuple(info.shape for info in call.inputs),
        "output_shape": call.output.shape,
        "dtype": call.output.dtype.name,
        "calls": len(repeats),
        "time_us": median / 1e3,
        "share": len(repeats) * median / total,
        "flops": int(kernel.flops),
        "gflops": int(kernel.flops) / median,
        "bytes": traffic,
        "gbps": traffic / median,
        "sub_windows": windows,
        "threads": max(map(len, loads)),
        "mws": int(kernel.mws(windows) if callable(kernel.mws) else kernel.mws),
        "working_size": kernel.working_size,
        "imbalance": float(np.median([_imbalance(load) for load in loads])),
    }


def _busy_times(call: Call) -> list[int]:
    busy: dict[int, int] = {}
    for thread, start, end in spans(call):
        busy[thread] = busy.get(thread, 0) + end - start
    return list(busy.values())


def _imbalance(busy: Sequence[int]) -> float:
    return max(busy) * len(busy) / sum(busy) - 1 if any(busy) else 0.0


def _touched_bytes(info: TensorInfo) -> int:
    """A broadcast axis repeats the same bytes."""
    sizes = (size for size, stride in zip(info.shape, info.strides, strict=True) if stride)
    return math.prod(sizes) * info.dtype.itemsize


def _arrays(kept: Any) -> list[np.ndarray]:
    """The packed weights and tables that a kernel reads."""
    if isinstance(kept, tuple | list):
        return [array for item in kept for array in _arrays(item)]
    if hasattr(kept, "keep"):  # a fused kernel keeps its parts
        return _arrays(kept.keep)
    return [kept] if isinstance(kept, np.ndarray) else []

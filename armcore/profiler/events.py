"""Figures from the raw calls. Nothing here runs while a profile is recording."""

from __future__ import annotations

import math
import sys
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple, get_args

import numpy as np

from armcore.runtime.kernel import kept_arrays
from armcore.runtime.recording import Call, Period, Phase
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


def layer_key(call: Call) -> Hashable:
    """Two operators may share a name and shapes, but not their packed weights."""
    weights = tuple(map(id, kept_arrays(call.kernel.keep)))
    names = call.name, call.part, call.tensors, call.kernel.name
    return *names, call.inputs, call.output, weights, len(call.timing)


def typical_run(calls: Sequence[Call]) -> Sequence[Call]:
    """Of a block that repeats the same layers, the run whose time is the median. Else all."""
    keys = list(map(layer_key, calls))
    length = len(set(keys))
    if not calls or keys != keys[:length] * (len(keys) // length):
        return calls
    runs = [calls[start : start + length] for start in range(0, len(calls), length)]
    return sorted(runs, key=lambda run: sum(map(nanoseconds, run)))[len(runs) // 2]


def exclusive_times(calls: Iterable[Call], periods: Iterable[Period]) -> dict[str, int]:
    """Nanoseconds in kernels and in each phase. An instant counts once, for what began last."""
    intervals: list[tuple[str, int, int]] = [("kernels", *launch(call)[1:]) for call in calls]
    intervals = sorted([*intervals, *periods], key=lambda item: (item[1], -item[2]))
    totals = dict.fromkeys(("kernels", *get_args(Phase)), 0)
    begun: list[tuple[str, int]] = []
    now = 0
    for kind, start, end in [*intervals, ("", sys.maxsize, sys.maxsize)]:
        while begun and now < start:
            current, until = begun[-1]
            reached = max(now, min(until, start))
            totals[current] += reached - now
            now = reached
            if until <= now:
                begun.pop()
        now = start
        begun.append((kind, end))
    return totals


def layer_records(calls: Sequence[Call]) -> list[dict[str, Any]]:
    return list(records_by_key(calls).values())


def records_by_key(calls: Sequence[Call]) -> dict[Hashable, dict[str, Any]]:
    layers: dict[Hashable, list[Call]] = {}
    for call in calls:
        layers.setdefault(layer_key(call), []).append(call)
    medians = [float(np.median(list(map(nanoseconds, repeats)))) for repeats in layers.values()]
    timed = dict(zip(layers, medians, strict=True))
    total = sum(len(layers[key]) * median for key, median in timed.items())
    return {key: _record(layers[key], median, total) for key, median in timed.items()}


def _record(repeats: Sequence[Call], median: float, total: float) -> dict[str, Any]:
    call = repeats[0]
    kernel, output, windows = call.kernel, call.output, len(spans(call))
    traffic = sum(_touched_bytes(info) for info in (output, *call.inputs) if info)
    traffic += sum(array.nbytes for array in kept_arrays(kernel.keep))
    loads = [_busy_times(repeat) for repeat in repeats]
    return {
        "name": call.name,
        "operator": call.operator or call.name,
        "kernel": kernel.name,
        "tensors": call.tensors,
        "input_shapes": tuple(info.shape for info in call.inputs),
        "output_shape": output.shape if output else None,
        "dtype": output.dtype.name if output else None,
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

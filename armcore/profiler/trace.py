"""The Chrome trace format, which Perfetto and chrome://tracing open."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from armcore.profiler.events import launch, spans
from armcore.runtime.recording import Call, Period


def chrome_trace(calls: Sequence[Call], periods: Sequence[Period]) -> dict[str, Any]:
    starts = [launch(call).start for call in calls] + [period.start for period in periods]
    origin = min(starts, default=0)
    events = [
        {
            "name": call.name,
            "cat": call.kernel.name,
            "ph": "X",
            "ts": (span.start - origin) / 1e3,
            "dur": (span.end - span.start) / 1e3,
            "pid": 1,
            "tid": span.thread + 1,  # viewers take thread 0 for the system's idle task
            "args": {
                "kernel": call.kernel.name,
                "sub_window": index,
                "output_shape": call.output.shape if call.output else None,
                "tensors": call.tensors,
            },
        }
        for call in calls
        for index, span in enumerate(spans(call))
    ]
    threads = sorted({span.thread for call in calls for span in spans(call)})
    names = [{"name": "process_name", "ph": "M", "pid": 1, "args": {"name": "armcore"}}]
    names += [
        {"name": "thread_name", "ph": "M", "pid": 1, "tid": n + 1, "args": {"name": f"thread {n}"}}
        for n in threads
    ]
    # As asynchronous events, they get a track of their own and leave the threads' to sub-windows.
    phases = [
        {"name": phase, "cat": "phase", "ph": edge, "ts": (at - origin) / 1e3, "pid": 1, "id": 1}
        for at, edge, phase in _edges(periods)
    ]
    return {"traceEvents": names + phases + events, "displayTimeUnit": "ns"}


def _edges(periods: Sequence[Period]) -> list[tuple[int, str, str]]:
    starts = [(period.start, "b", period.phase) for period in reversed(periods)]
    ends = [(period.end, "e", period.phase) for period in periods]
    return sorted([*starts, *ends], key=lambda edge: edge[0])

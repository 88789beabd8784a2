"""The Chrome trace format, which Perfetto and chrome://tracing open."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from armcore.profiler.events import launch, spans
from armcore.runtime.recording import Call


def chrome_trace(calls: Sequence[Call]) -> dict[str, Any]:
    origin = min((launch(call).start for call in calls), default=0)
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
                "output_shape": call.output.shape,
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
    return {"traceEvents": names + events, "displayTimeUnit": "ns"}

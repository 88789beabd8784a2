"""Times one layer on each of its kernels, and in each way that its window can be split.

The launch alone is timed, since overrides make the Python around it slower.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import armcore as ac
from armcore._bench.net import pair
from armcore._bench.records import timing_fields, verdict
from armcore._bench.subjects import LoneLayer, Subject
from armcore.profiler.table import Record
from armcore.profiler.timing import doubling, kernel_time, take_turns
from armcore.scheduler import Hints

DYNAMIC_WINDOWS_PER_THREAD = 8
_SMALLER_SIZES, _SHRINKAGE = 10, 1.5

Setting = tuple[str, dict[str, Any]]  # a name, and the call's overrides


def kernels(subject: Subject, threads: int, seconds: float) -> list[Record]:
    """The fastest first."""
    rows = subject.kernels()
    jobs = {row["kernel"]: (subject.job(row["kernel"]), threads) for row in rows}
    timings = take_turns(jobs, seconds, timer=kernel_time)
    for row in rows:
        timing = timings[row["kernel"]]
        row |= timing_fields(timing) | {"gflops": subject.flops / timing.median / 1e9}
    rows.sort(key=lambda row: row["median_ms"])
    return [{"layer": subject.name, "threads": threads} | row for row in rows]


def schedules(subject: Subject, threads: int, seconds: float) -> list[Record]:
    settings: list[Setting] = [("default", {})]
    for dimension, (start, end, step) in enumerate(subject.plan().window):
        iterations = len(range(start, end, step))
        for strategy in ("static", "dynamic") if iterations > 1 else ():
            hints = Hints(dimension, strategy, DYNAMIC_WINDOWS_PER_THREAD * threads)  # type: ignore[arg-type]
            split = f"dimension {dimension}, {strategy}"
            settings += [(split, {"hints": hints, "mws": mws}) for mws in doubling(iterations)]
    settings.append(("two dimensions", {"hints": Hints("all"), "mws": 1}))
    return [{"layer": subject.name} | row for row in _splits(subject, settings, threads, seconds)]


def sizes(subject: LoneLayer, threads: int, seconds: float) -> list[Record]:
    """The default against always splitting, on smaller and smaller images."""
    layer, rows = subject.layer, []
    settings: list[Setting] = [("default", {}), ("always split", {"mws": 1})]
    height, width = pair(layer.size)
    factors = [_SHRINKAGE**step for step in range(_SMALLER_SIZES)]
    for size in sorted({(max(1, round(height / f)), max(1, round(width / f))) for f in factors}):
        try:
            smaller = replace(layer, size=size)
        except ValueError:  # The filter no longer fits.
            continue
        timed = _splits(LoneLayer(smaller, **subject.options), settings, threads, seconds)
        rows += [{"size": "{}x{}".format(*size)} | row for row in timed]
    return rows


def _splits(
    subject: Subject, settings: Sequence[Setting], threads: int, seconds: float
) -> list[Record]:
    jobs: dict[int | None, tuple[Callable[[], object], int]] = {None: (subject.job(), 1)}
    jobs |= {i: (subject.job(**schedule), threads) for i, (_, schedule) in enumerate(settings)}
    timings = take_turns(jobs, seconds, timer=kernel_time)
    serial, rows = timings[None].median, []
    for index, (split, schedule) in enumerate(settings):
        with ac.num_threads(threads):
            plan = subject.plan(**schedule)
        mws = plan.mws(threads) if callable(plan.mws) else plan.mws
        rows.append(
            {"threads": threads, "split": split, "is_default": split == "default"}
            | {"mws": mws, "windows": len(plan.sub_windows), **timing_fields(timings[index])}
            | {"serial_ms": serial * 1e3, "speed_up": serial / timings[index].median}
        )
    return rows


def defaults_and_best(rows: Sequence[Record]) -> list[tuple[Record, Record]]:
    """For each layer and thread count. The default is the best unless another clearly beats it."""
    groups: dict[tuple[str, int], list[Record]] = {}
    for row in rows:
        groups.setdefault((row["layer"], row["threads"]), []).append(row)
    pairs = []
    for group in groups.values():
        default = next(row for row in group if row["is_default"])
        better = [row for row in group if verdict(default, row) == "faster"]
        pairs.append((default, min(better, key=lambda row: row["median_ms"], default=default)))
    return pairs

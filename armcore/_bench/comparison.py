"""Two saved benchmarks, side by side."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any

from armcore._bench.records import verdict
from armcore.profiler.table import Record

# Each list of timings, with the words that tell its rows apart at one thread count.
_TIMINGS = {
    "sweep": "armcore",
    "peers": "{name}",
    "kernels": "{layer}: {kernel}",
    "schedules": "{layer}: {split}, mws {mws}",
    "sizes": "size {size}: {split}",
}
_WORK = ("sha256", "inputs", "layer")
_SET_UP = ("model", *_WORK, "isa", "options", "cpu", "versions", "environment")
_UNTIMED = ("missing", "failed", "wrong")
_TIMES = ("low_ms", "median_ms", "high_ms")


def compare(before: Path, after: Path) -> dict[str, Any]:
    (old, old_rows), (new, new_rows) = _read(before), _read(after)
    rows = []
    for key in sorted(old_rows | new_rows, key=lambda key: key[1]):
        pair = old_rows.get(key), new_rows.get(key)
        row = {"name": key[0], "threads": key[1], "before": pair[0], "after": pair[1]}
        if pair[0] and pair[1]:
            change = pair[1]["median_ms"] / pair[0]["median_ms"] - 1
            rows.append(row | {"change": change, "verdict": verdict(pair[0], pair[1])})
        else:
            rows.append(
                row | {"change": None, "verdict": f"only {'before' if pair[0] else 'after'}"}
            )
    recorded = [key for key in _SET_UP if key in old and key in new]
    first, second = (_flat({key: file[key] for key in recorded}) for file in (old, new))
    work = [key for key in _WORK if key in recorded] or ["model"]
    return {
        "before": str(before),
        "after": str(after),
        "same_work": all(old.get(key) == new.get(key) for key in work),
        "timings": rows,
        "differences": [
            {"setting": key, "before": first.get(key), "after": second.get(key)}
            for key in first | second
            if first.get(key) != second.get(key)
        ],
        "not_recorded": [key for key in _SET_UP if key not in recorded],
    }


def _read(path: Path) -> tuple[Record, dict[tuple[str, int], Record]]:
    """The file, and its timings by name and thread count."""
    try:
        file = json.loads(path.read_bytes(), parse_constant=str)
        if not isinstance(file, dict) or not (rows := _timings(file)):
            raise ValueError("it holds no timings")
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        cause = f"a timing has no {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is not the JSON of `armcore bench`: {cause}") from error
    return file, rows


def _timings(file: Record) -> dict[tuple[str, int], Record]:
    rows = {}
    for section, words in _TIMINGS.items():
        for row in file.get(section, ()):
            if section == "peers" and row["status"] != "ok":
                if row["status"] not in _UNTIMED:
                    expected = ", ".join(("ok", *_UNTIMED))
                    raise ValueError(f"status is {row['status']!r}; expected one of {expected}")
                continue
            low, median, high = times = [row[key] for key in _TIMES]
            if type(row["threads"]) not in (int, float) or row["threads"] % 1:
                raise ValueError(f"threads is {row['threads']!r}; expected an integer")
            if {*map(type, times)} - {int, float} or not 0 < low <= median <= high < math.inf:
                raise ValueError(f"{', '.join(_TIMES)} are {times}; expected times, in that order")
            timing = dict(zip(_TIMES, times, strict=True), spread=(high - low) / median)
            rows[words.format_map(row), int(row["threads"])] = timing
    return rows


def _flat(value: Any, prefix: str = "") -> Record:
    """Nested objects as one, with keys such as "cpu.model"."""
    if not isinstance(value, dict):
        return {prefix[1:]: value}
    return {k: v for key in value for k, v in _flat(value[key], f"{prefix}.{key}").items()}

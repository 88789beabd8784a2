"""A profile's records summed, cut to the slowest, and sorted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from armcore.ops.codes import check_choice
from armcore.runtime.tensor import as_integer

Record = dict[str, Any]

GROUPS = "kernel", "operator"
_WORDS = "name", *GROUPS
_FIGURES = "time", "time_us", "share", "calls", "flops", "gflops", "bytes", "gbps"
SORT_KEYS = *_FIGURES, "imbalance", "working_size", *_WORDS


def viewed(
    records: Sequence[Record],
    sort: str | None = None,
    top: int | None = None,
    by: str | None = None,
) -> list[Record]:
    """As `Profile.records` describes."""
    check_view(sort, top, by)
    rows = list(records) if by is None else _sums(records, by)
    if by is not None or top is not None:
        rows = sorted(rows, key=lambda row: -row["share"])[:top]
    if sort is not None:
        key = "share" if sort == "time" else sort
        rows.sort(key=lambda row: row[key], reverse=key not in _WORDS)
    return rows


def check_view(sort: str | None, top: int | None, by: str | None) -> None:
    if by is not None:
        check_choice("by", by, GROUPS)
    if sort is not None:
        check_choice("sort", sort, SORT_KEYS if by is None else (*_FIGURES, "name", by))
    if top is not None:
        as_integer(top, "top", 1)


def _sums(records: Sequence[Record], by: str) -> list[Record]:
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(record[by], []).append(record)
    return [{"name": name, by: name, **_summed(layers)} for name, layers in groups.items()]


def _summed(layers: Sequence[Record]) -> Record:
    keys = "calls", "time_us", "share", "flops", "bytes"
    sums = {key: sum(layer[key] for layer in layers) for key in keys}
    nanoseconds = sums["time_us"] * 1e3
    rates = {"gflops": sums["flops"] / nanoseconds, "gbps": sums["bytes"] / nanoseconds}
    return {"layers": len(layers), **sums, **rates}

"""What `compare` gives, and the measure that it uses."""

from __future__ import annotations

import copy
import itertools
import math
import textwrap
from collections.abc import Sequence

import numpy as np

from armcore.profiler.layout import Column, Record, fitted, terminal_width
from armcore.profiler.table import printable, shape_text
from armcore.runtime.tensor import Array

_BLOCK = 1 << 15  # Elements whose float64 copies stay in the cache.
_LONGEST_BAR = 8
_LEAP = 5  # Times any error so far. Rounding alone seldom doubles in one layer.
# With two independent causes, one that is this share of the error is half of its square.
_MOST = math.sqrt(0.5)


def _norm(x: Array) -> float:
    """Squares of the largest and smallest float64 values would overflow and vanish."""
    total = float(np.square(x).sum())
    if 1e-280 < total < math.inf or not (largest := float(np.abs(x).max(initial=0))):
        return math.sqrt(total)
    return largest * math.sqrt(np.square(x / largest).sum()) if largest < math.inf else largest


def relative_error(found: Array, expected: Array) -> float:
    """The L2 norm of the difference over that of `expected`, and never NaN.

    A NaN or an infinity that both have is left out. One that only one has gives infinity, as do
    another shape and any difference from zeros.
    """
    if found.shape != expected.shape:
        return math.inf
    if "c" in (found.dtype.kind, expected.dtype.kind):
        found, expected = (np.stack([x.real, x.imag]) for x in (found, expected))
    found, expected, distance, size = found.ravel(), expected.ravel(), 0.0, 0.0
    with np.errstate(all="ignore"):
        for start in range(0, found.size, _BLOCK):
            a, b = (x[start : start + _BLOCK].astype(np.float64) for x in (found, expected))
            if not (finite := np.isfinite(a) & np.isfinite(b)).all():
                if not np.array_equal(a[~finite], b[~finite], equal_nan=True):
                    return math.inf
                a, b = a[finite], b[finite]
            distance, size = math.hypot(distance, _norm(a - b)), math.hypot(size, _norm(b))
    return distance and (distance / size if size and distance < math.inf else math.inf)


def _figure(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.2e}" if value else "0"


def worst_of(records: Sequence[Record]) -> Record | None:
    """The first with the largest own error, unless no layer has any."""
    erring = [record for record in records if record["own_error"] > 0]
    return max(erring, key=lambda record: record["own_error"], default=None)


def columns(records: Sequence[Record]) -> list[Column]:
    """A bar is as long as the own error, beside the largest finite one."""
    worst = worst_of(records)
    largest = max([x["own_error"] for x in records if x["own_error"] < math.inf], default=0)

    def bar(record: Record) -> str:
        if record is worst:
            return "<< worst"
        share = min(record["own_error"] / (largest or 1), 1) if record["own_error"] > 0 else 0
        return "#" * round(_LONGEST_BAR * share)

    inputs = Column("of inputs", lambda r: _figure(r["input_error"]), rank=1)
    return [
        Column("tensor", lambda r: r["name"], numeric=False, is_name=True),
        Column("shape", lambda r: shape_text(r["shape"]), numeric=False, rank=2),
        Column("error", lambda r: _figure(r["error"])),
        Column("own error", lambda r: _figure(r["own_error"])),
        *([inputs] if any(record["rounded_inputs"] for record in records) else []),
        Column("", bar, numeric=False),
    ]


def _magnifier(records: Sequence[Record], largest_own: float) -> list[str]:
    """A sound layer may uncover an error, as a ReLU does that drops the one large channel."""
    before = itertools.accumulate([largest_own, *(x["error"] for x in records)], max)
    for record, error in zip(records, before, strict=False):
        if record["error"] > _LEAP * error:
            return [
                f"The error leaps to {record['error']:.2e} at {record['name']}, "
                "which magnifies that of the layers before it."
            ]
    return []


def verdict(records: Sequence[Record], unlike: Sequence[str]) -> list[str]:
    count = f"{len(records)} tensor{'s' * (len(records) > 1)}"
    if worst := worst_of(records):
        lines = [
            f"Of {count}, {worst['name']} has the largest own error, {worst['own_error']:.2e}."
        ]
        if worst["input_error"] >= _MOST * worst["own_error"]:
            inputs = " and ".join(dict.fromkeys(worst["rounded_inputs"]))
            lines.append(f"Most of that comes from rounding what it reads: {inputs}.")
        lines += _magnifier(records, worst["own_error"])
    else:
        lines = [f"Of {count}, none has an error of its own."]
    if unlike:
        more = f" and {len(unlike) - 3} more" if len(unlike) > 3 else ""
        lines.append(f"Left out, since their shapes differ: {', '.join(unlike[:3])}{more}.")
    return list(map(printable, lines))


class Comparison:
    """Prints as a table. `unlike` names the tensors that were left out for their shapes."""

    def __init__(self, records: list[Record], unlike: Sequence[str]) -> None:
        self._records, self.unlike = records, tuple(unlike)

    def records(self) -> list[Record]:
        """A new dict for each shared tensor, in the order in which the reference computes them."""
        return copy.deepcopy(self._records)

    def worst(self) -> Record | None:
        """The record with the largest `own_error`, or None if all are 0."""
        return worst_of(self.records())

    def __repr__(self) -> str:
        width, records = terminal_width(), self._records
        notes = (x for line in verdict(records, self.unlike) for x in textwrap.wrap(line, width))
        return "\n".join([*fitted(columns(records), records, width), *notes])

"""A profile's records as a table. Names come from model files, so they are always escaped."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from armcore.profiler.layout import UNLIMITED, Column, Record, fitted, labels
from armcore.profiler.names import JOINT, printable
from armcore.profiler.views import viewed

__all__ = ["COLUMNS", "Column", "Record", "printable", "shape_text"]


def shape_text(shape: Sequence[int] | None) -> str:
    return "-" if shape is None else "x".join(map(str, shape)) or "scalar"


def _shapes_text(shapes: Sequence[Sequence[int]]) -> str:
    return JOINT.join(map(shape_text, shapes)) or "-"


_TIME = (
    Column("us", lambda r: f"{r['time_us']:.1f}"),
    Column("share", lambda r: f"{r['share']:.1%}"),
)
_RATES = (
    Column("GFLOP/s", lambda r: f"{r['gflops']:.1f}" if r["flops"] else "-", rank=1),
    Column("GB/s", lambda r: f"{r['gbps']:.1f}" if r["bytes"] else "-", rank=4),
)
COLUMNS = (
    Column("layer", lambda r: r["name"], numeric=False, is_name=True),
    Column("kernel", lambda r: r["kernel"], numeric=False, is_name=True),
    Column("operator", lambda r: r["operator"], numeric=False, rank=10, is_name=True),
    Column("input", lambda r: _shapes_text(r["input_shapes"]), numeric=False, rank=6),
    Column("output", lambda r: shape_text(r["output_shape"]), numeric=False, rank=3),
    Column("calls", lambda r: str(r["calls"]), rank=2),
    *_TIME,
    *_RATES,
    Column("windows", lambda r: str(r["sub_windows"]), rank=7),
    Column("mws", lambda r: str(r["mws"]), rank=8),
    Column("scratch", lambda r: str(r["working_size"]), rank=9),
    Column("imbalance", lambda r: f"{r['imbalance']:.0%}" if r["threads"] > 1 else "-", rank=5),
)
_LAST = 11


def _columns(records: Sequence[Record], by: str | None) -> Sequence[Column]:
    """A column that says the same of every layer is the first to be left out."""
    if by is not None:
        name = Column(by, lambda r: r["name"], numeric=False, is_name=True)
        return name, Column("layers", lambda r: str(r["layers"])), *_TIME, *_RATES
    in_model = any(record["operator"] != record["name"] for record in records)
    return [
        column._replace(rank=_LAST)
        if column.title in ("calls", "imbalance") and len(set(map(column.cell, records))) == 1
        else column
        for column in COLUMNS
        if in_model or column.title != "operator"
    ]


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _total(records: Sequence[Record]) -> str:
    milliseconds = sum(record["time_us"] for record in records) / 1e3
    return f"{_counted(len(records), 'layer')}, {milliseconds:.3f} ms"


def times_text(title: str, times: Mapping[str, float]) -> str:
    """`times` are as `Profile.times` gives them."""
    places = 3 if times["wall_ms"] < 10 else 1
    parts = [f"{key[:-3]} {value:.{places}f}" for key, value in times.items() if value][1:]
    return f"{title} {times['wall_ms']:.{places}f} ms: {', '.join(parts)}"


class View:
    """The rows that were asked for, of all a profile's `records`."""

    def __init__(
        self,
        records: Sequence[Record],
        sort: str | None = None,
        top: int | None = None,
        by: str | None = None,
        counts_calls: bool = True,
    ) -> None:
        self.rows = viewed(records, sort, top, by)
        self._columns = [c for c in _columns(records, by) if counts_calls or c.title != "calls"]
        self._among = self.rows if by else records
        self.caption = _total(records) if records else "No operator calls were recorded."
        if counts_calls and any(record["calls"] > 1 for record in records):
            self.caption += " for one call of each"
        if len(self.rows) < len({record[by] for record in records} if by else records):
            share = sum(row["share"] for row in self.rows)
            self.caption = f"The slowest {len(self.rows)}: {share:.1%} of {self.caption}"

    def lines(self, width: int) -> list[str]:
        return fitted(self._columns, self.rows, width, self._among) if self.rows else []

    def html(self, notes: Sequence[str]) -> str:
        from html import escape

        def row(tag: str, texts: Sequence[str]) -> str:
            cells = (
                f'<{tag} style="text-align:{"right" if column.numeric else "left"}">'
                f"{escape(text)}</{tag}>"
                for column, text in zip(self._columns, texts, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        first, *others = self._columns
        names = labels(first, self.rows, UNLIMITED, self._among)
        head = row("th", [column.title for column in self._columns])
        body = "".join(
            row("td", [" ".join(lines) for lines in (name, *(c.lines(record) for c in others))])
            for name, record in zip(names, self.rows, strict=True)
        )
        # The classes stop Jupyter from typesetting what stands between dollar signs.
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><caption>{"; ".join(notes)}</caption>'
            f"<thead>{head}</thead><tbody>{body}</tbody></table>"
        )


def wrapped(notes: Sequence[str], width: int) -> list[str]:
    """On one line if they fit."""
    from textwrap import wrap

    if len(together := "; ".join(notes)) <= width:
        return [together]
    return [line for note in notes for line in wrap(note, width, subsequent_indent="  ")]


class Table(str):
    """Text that a prompt shows without quotes, and a notebook as HTML."""

    __slots__ = ("html",)
    html: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def as_csv(records: Sequence[Record]) -> bytes:
    """Shapes read as in the table. Names may hold any character, so a list of them is JSON."""
    import csv
    import io
    import json

    spelled: dict[str, Callable[..., str]] = {
        "input_shapes": _shapes_text,
        "output_shape": shape_text,
        "tensors": json.dumps,
    }
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerows(map(list, records[:1]))
    writer.writerows([spelled[k](x) if k in spelled else x for k, x in r.items()] for r in records)
    return text.getvalue().encode(errors="backslashreplace")

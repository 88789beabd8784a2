"""A profile's records as a table. Names come from model files, so they are always escaped."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

Record = dict[str, Any]


class Column(NamedTuple):
    title: str
    cell: Callable[[Record], str]
    numeric: bool = True

    def lines(self, record: Record) -> list[str]:
        """The cell as safe text. The parts of a fused layer each get a line."""
        return printable(self.cell(record)).replace(" + ", "\n+ ").split("\n")


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that it cannot drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shape_text(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "scalar"


COLUMNS = (
    Column("layer", lambda r: r["name"], numeric=False),
    Column("kernel", lambda r: r["kernel"], numeric=False),
    Column("input", lambda r: " + ".join(map(shape_text, r["input_shapes"])), numeric=False),
    Column("output", lambda r: shape_text(r["output_shape"]), numeric=False),
    Column("calls", lambda r: str(r["calls"])),
    Column("us", lambda r: f"{r['time_us']:.1f}"),
    Column("share", lambda r: f"{r['share']:.1%}"),
    Column("GFLOP/s", lambda r: f"{r['gflops']:.1f}" if r["flops"] else "-"),
    Column("GB/s", lambda r: f"{r['gbps']:.1f}"),
    Column("windows", lambda r: str(r["sub_windows"])),
    Column("mws", lambda r: str(r["mws"])),
    Column("scratch", lambda r: str(r["working_size"])),
    Column("imbalance", lambda r: f"{r['imbalance']:.0%}" if r["threads"] > 1 else "-"),
)


def total(records: Sequence[Record]) -> str:
    if not records:
        return "No operator calls were recorded."
    milliseconds = sum(record["time_us"] for record in records) / 1e3
    return f"{len(records)} layer{'s' * (len(records) > 1)}, {milliseconds:.3f} ms"


def as_text(records: Sequence[Record]) -> str:
    rows = [tuple(column.title for column in COLUMNS)]
    for record in records:
        rows += zip_longest(*(column.lines(record) for column in COLUMNS), fillvalue="")
    columns = []
    for column, cells in zip(COLUMNS, zip(*rows, strict=True), strict=True):
        width = max(map(len, cells))
        columns.append([c.rjust(width) if column.numeric else c.ljust(width) for c in cells])
    lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)] if records else []
    return "\n".join([*lines, total(records)])


def as_html(records: Sequence[Record]) -> str:
    from html import escape

    def row(tag: str, texts: Sequence[str]) -> str:
        cells = (
            f'<{tag} style="text-align:{"right" if column.numeric else "left"}">'
            f"{escape(text)}</{tag}>"
            for column, text in zip(COLUMNS, texts, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    head = row("th", [column.title for column in COLUMNS])
    body = "".join(row("td", [" ".join(c.lines(record)) for c in COLUMNS]) for record in records)
    # The classes stop Jupyter from typesetting what stands between dollar signs.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{total(records)}</caption>'
        f"<thead>{head}</thead><tbody>{body}</tbody></table>"
    )

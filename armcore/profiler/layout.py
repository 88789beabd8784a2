"""Rows of text in columns that fit a width."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from armcore.profiler.names import cells, distinct, lines, shortened

Record = dict[str, Any]

UNLIMITED = 1 << 30
_SPACE = "  "
_NARROWEST = 12  # For a name. Below this, a table is left too wide.
_WIDTH_OF_A_FILE = 120


class Column(NamedTuple):
    title: str
    cell: Callable[[Record], str]
    numeric: bool = True
    # Where room is short, columns are left out from the highest rank down. Those of rank 0 stay.
    rank: int = 0
    is_name: bool = False  # Only names are ever shortened.

    def lines(self, record: Record) -> list[str]:
        return lines(self.cell(record))


def terminal_width() -> int:
    """$COLUMNS if it is set."""
    from shutil import get_terminal_size

    return get_terminal_size((_WIDTH_OF_A_FILE, 0)).columns


def fitted(
    columns: Sequence[Column],
    records: Sequence[Record],
    width: int,
    among: Sequence[Record] | None = None,
) -> list[str]:
    """The titles, and then the records' lines.

    If the first column is of names, no two read alike. A record's reads the same in any selection
    from `among`, which holds the very same dicts.
    """
    widths = _widths(columns, records, width, among or records)
    table = []
    for column, room in widths.items():
        if column.is_name and column is columns[0]:
            texts = labels(column, records, room, among or records)
        else:
            texts = shortened(list(map(column.cell, records)), room + 2 * (not column.is_name))
        table.append([[column.title], *texts])
    grid = [line for row in zip(*table, strict=True) for line in zip_longest(*row, fillvalue="")]
    padded = []
    for column, strings in zip(widths, zip(*grid, strict=True), strict=True):
        most = max(map(cells, strings))
        fills = ((" " * (most - cells(text)), text) for text in strings)
        padded.append([fill + text if column.numeric else text + fill for fill, text in fills])
    return [_SPACE.join(line).rstrip() for line in zip(*padded, strict=True)]


def labels(
    column: Column, records: Sequence[Record], width: int, among: Sequence[Record]
) -> list[list[str]]:
    """The lines of each record's name in `column`, told apart from all the others `among`."""
    by_row = dict(zip(map(id, among), distinct(list(map(column.cell, among)), width), strict=True))
    return [by_row[id(record)] for record in records]


def _widths(
    columns: Sequence[Column], records: Sequence[Record], width: int, among: Sequence[Record]
) -> dict[Column, int]:
    """The columns that are shown, and the room that each may take."""
    full = {}
    for column in columns:
        if column.is_name and column is columns[0]:
            split = labels(column, records, UNLIMITED, among)
        else:
            split = list(map(column.lines, records))
        full[column] = max([len(column.title), *(cells(x) for text in split for x in text)])
    fair = max(width // 3, 28)
    widths = {c: min(size, fair) if c.is_name else size for c, size in full.items()}

    def spare() -> int:
        return width - sum(widths.values()) - len(_SPACE) * (len(widths) - 1)

    for column in sorted(columns, key=lambda column: -column.rank):
        if column.rank and spare() < 0:
            del widths[column]
    names = [column for column in widths if column.is_name]
    while (
        names and spare() < 0 and widths[widest := max(names, key=widths.__getitem__)] > _NARROWEST
    ):
        widths[widest] -= 1
    for column in names:
        widths[column] = min(full[column], widths[column] + max(spare(), 0))
    return widths

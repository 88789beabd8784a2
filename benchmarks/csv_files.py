"""The files of figures in docs/data."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from armcore._files import write_whole

Row = Sequence[str]
TIME_COLUMNS = "suite", "case", "threads", "entrant", "microseconds", "note"


def time_rows(suite: str, case: str, heats: dict[str, dict]) -> Iterator[Row]:
    for threads, heat in heats.items():
        for name, entry in heat["entries"].items():
            time = f"{entry['seconds'] * 1e6:.7g}" if "seconds" in entry else ""
            note = entry.get("failed") or entry.get("missing") or entry.get("note", "")
            yield suite, case, threads, name, time, note


def write_csv(path: Path, rows: Iterable[Row]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    write_whole(path, text.getvalue().encode())

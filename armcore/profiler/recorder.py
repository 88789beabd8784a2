"""`profile()`, and what it leaves behind."""

from __future__ import annotations

import os
import time
from contextvars import Token
from typing import Any, NamedTuple

from armcore.profiler import table
from armcore.profiler.events import exclusive_times, layer_records, typical_run
from armcore.profiler.layout import terminal_width
from armcore.profiler.trace import chrome_trace
from armcore.profiler.views import viewed
from armcore.runtime.recording import Call, Period, periods, recording
from armcore.runtime.tensor import as_integer

# Stated here, since a trace must not need Matplotlib.
_PICTURES = "avif eps gif jpeg jpg pdf png ps svg svgz tif tiff webp"


class _Entry(NamedTuple):
    """How things stood as the block began."""

    calls_token: Token[list[Call] | None]
    periods_token: Token[list[Period] | None]
    calls: int
    periods: int
    time: int


class Profile:
    """The operator calls that this thread makes inside a `with` block, in a model or not."""

    def __init__(self) -> None:
        self._calls: list[Call] = []
        self._periods: list[Period] = []
        self._wall_ns = 0
        self._open: _Entry | None = None

    def __enter__(self) -> Profile:
        if self._open is not None:
            raise RuntimeError("this profile is already recording; open another with profile()")
        tokens = recording.set(self._calls), periods.set(self._periods)
        self._open = _Entry(*tokens, len(self._calls), len(self._periods), time.monotonic_ns())
        return self

    def __exit__(self, *exception: object) -> None:
        assert self._open is not None
        entry, self._open = self._open, None
        self._wall_ns += time.monotonic_ns() - entry.time
        recording.reset(entry.calls_token)
        periods.reset(entry.periods_token)
        if (outer_calls := recording.get()) is not None:
            outer_calls += self._calls[entry.calls :]
        if (outer_periods := periods.get()) is not None:
            outer_periods += self._periods[entry.periods :]

    def records(
        self, *, sort: str | None = None, top: int | None = None, by: str | None = None
    ) -> list[dict[str, Any]]:
        """A dict of plain values per layer, in the order first run: `pandas.DataFrame(records)`.

        A layer that ran several times has its median figures. `by` gives a sum for each "kernel"
        or "operator" instead, and `top` keeps that many; both put the slowest first. `sort` is
        "time", or a key such as "gflops" (largest first) or "name".
        """
        return viewed(layer_records(self._calls), sort, top, by)

    def times(self) -> dict[str, float]:
        """The block's `wall_ms`, and the parts that add up to it: `kernels_ms`, `building_ms`,
        `packing_ms`, `reshaping_ms` and `other_ms`."""
        wall = self._wall_ns + (time.monotonic_ns() - self._open.time if self._open else 0)
        parts = exclusive_times(self._calls, self._periods)
        times = {"wall": wall, **parts, "other": max(wall - sum(parts.values()), 0)}
        return {f"{name}_ms": nanoseconds / 1e6 for name, nanoseconds in times.items()}

    def table(
        self,
        *,
        sort: str | None = None,
        top: int | None = None,
        by: str | None = None,
        width: int | None = None,
    ) -> str:
        """Those `records` and the `times`, as text of at most `width` columns: by default, the
        terminal's. A notebook shows it as HTML."""
        width = terminal_width() if width is None else as_integer(width, "width", 1)
        view = table.View(layer_records(self._calls), sort, top, by)
        notes = [view.caption]
        if self._calls or self._periods:
            notes.append(table.times_text("wall time", self.times()))
        text = table.Table("\n".join(view.lines(width) + table.wrapped(notes, width)))
        text.html = view.html(notes)
        return text

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the records to a name that ends in .csv, and the plots to a picture's, such as
        .png, .svg or .pdf. Any other gets a Chrome trace, with a span per sub-window."""
        from armcore._files import write_whole

        extension = os.path.splitext(os.fsdecode(path))[1][1:].lower()
        if extension == "csv":
            write_whole(path, table.as_csv(self.records()))
        elif extension in _PICTURES.split():
            from pathlib import Path

            from armcore.profiler import figure, plots

            title = table.times_text("Wall time", self.times())
            run = typical_run(self._calls)
            plots.save(figure.profile_figure(title, self._calls, run, self._periods), Path(path))
        else:
            write_whole(path, self._trace())

    def _trace(self) -> bytes:
        import json

        return json.dumps(chrome_trace(self._calls, self._periods)).encode()

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        text: Any = self.table()
        return str(text.html)


def profile() -> Profile:
    """Records every operator call in a block: `with profile() as p: model(x)`, then `print(p)`."""
    return Profile()

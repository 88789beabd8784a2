"""Making and saving figures, and that of a sweep over threads. They need the `plot` extra."""

from __future__ import annotations

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from armcore._extras import require
from armcore._files import write_whole
from armcore.profiler.table import Record, printable


def new_figure(title: str, size: tuple[float, float]) -> Any:
    figure = require("matplotlib.figure", "plot").Figure(size, dpi=110, layout="constrained")
    figure.suptitle(printable(title), parse_math=False)
    return figure


def formats() -> list[str]:
    canvas = require("matplotlib.backend_bases", "plot").FigureCanvasBase
    return list(canvas.get_supported_filetypes())


def save(figure: Any, path: Path) -> None:
    """In the format that the name's suffix says."""
    content = io.BytesIO()
    figure.savefig(content, format=path.suffix[1:])
    write_whole(path, content.getvalue())


def scaling_figure(title: str, rows: Sequence[Record]) -> Any:
    figure = new_figure(title, (10, 4))
    latency, speed_up = figure.subplots(1, 2)
    threads, median, low, high = (
        np.array([row[key] for row in rows])
        for key in ("threads", "median_ms", "low_ms", "high_ms")
    )
    latency.errorbar(threads, median, (median - low, high - median), fmt="o-", capsize=4)
    latency.set(title="Median time, with quartiles", ylabel="ms", ylim=(0, high.max() * 1.1))
    speed_up.plot(threads, threads, "--", color="grey", label="ideal")
    speed_up.plot(threads, [row["speed_up"] for row in rows], "o-", label="measured")
    for row in rows[1:]:
        _label(speed_up, f"{row['efficiency']:.0%}", row["threads"], row["speed_up"], (-8, -14))
    speed_up.set(title="Speed-up, with efficiency", ylim=(0, None))
    speed_up.legend()
    for axes in (latency, speed_up):
        axes.set(xlabel="threads", xticks=threads)
        axes.grid(alpha=0.3)
    return figure


def _label(axes: Any, text: str, x: float, y: float, offset: tuple[int, int]) -> None:
    axes.annotate(text, (x, y), offset, textcoords="offset points", fontsize=8, parse_math=False)

"""Figures of races and sweeps. They need the `plot` extra."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from armcore.profiler import plots
from armcore.profiler.names import distinct
from armcore.profiler.table import Record


def race_figure(title: str, sweep: Sequence[Record], peers: Sequence[Record]) -> Any:
    figure = plots.scaling_figure(title, sweep)
    if timed := [row for row in peers if row["status"] == "ok"]:
        axes = figure.axes[0]
        axes.plot([], [], "o-", color="C0", label="armcore")
        for number, name in enumerate(dict.fromkeys(row["name"] for row in timed), 1):
            points = [(row["threads"], row["median_ms"]) for row in timed if row["name"] == name]
            axes.plot(*zip(*points, strict=True), "s--", color=f"C{number}", label=name)
        axes.set_ylim(0, 1.1 * max(row["high_ms"] for row in (*sweep, *timed)))
        axes.legend()
    return figure


def bars_figure(title: str, labels: Sequence[str], series: dict[str, Sequence[Record]]) -> Any:
    """A bar for each label in each series."""
    figure = plots.new_figure(title, (10, 1.5 + 0.12 * (1 + len(series)) * len(labels)))
    axes, height = figure.subplots(), 0.8 / len(series)
    for number, (name, rows) in enumerate(series.items()):
        places = [row - 0.4 + height * (number + 0.5) for row in range(len(labels))]
        axes.barh(places, [row["median_ms"] * 1e3 for row in rows], height, label=name)
    axes.set_yticks(range(len(labels)), list(map(" ".join, distinct(labels, 48))), parse_math=False)
    axes.set(xlabel="µs", ylim=(len(labels) - 0.5, -0.5))
    axes.grid(axis="x", alpha=0.3)
    if len(series) > 1:
        axes.legend()
    return figure


def schedule_figure(title: str, splits: Sequence[Record], sizes: Sequence[Record]) -> Any:
    figure = plots.new_figure(title, (11, 4.4))
    left, right = figure.subplots(1, 2, sharey=True)
    for axes, rows, key, scale in ((left, splits, "mws", 1), (right, sizes, "serial_ms", 1e3)):
        for split in dict.fromkeys(row["split"] for row in rows):
            points = sorted((r[key] * scale, r["speed_up"]) for r in rows if r["split"] == split)
            style = {"color": "black", "marker": "*", "ms": 11, "zorder": 3}
            style = style if split == "default" else {"marker": "o"}
            line = "--" if "dynamic" in split else "-"
            axes.plot(*zip(*points, strict=True), line, label=split, **style)
        axes.axhline(1, color="grey", linewidth=1)
        axes.set_xscale("log", base=2 if axes is left else 10)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)
        axes.legend(fontsize=8)
    left.set(title="Ways to split", xlabel="mws", ylabel="speed-up over one thread", ylim=(0, None))
    right.set(title="The same layer on smaller images", xlabel="time on one thread, µs")
    return figure

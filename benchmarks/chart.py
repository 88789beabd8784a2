"""A chart of armcore's speed against the fastest peer: the zoo's networks, then each suite."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from armcore.profiler import plots
from benchmarks.report import threads_text
from benchmarks.results import Results
from benchmarks.scores import Score, scores
from benchmarks.suites import SUITES

Rows = dict[str, dict[int, list[float]]]  # ratios, by row and thread count


def _by_case(every: list[Score]) -> Rows:
    rows: Rows = {}
    for one in every:
        for label, ratio in sorted(one.ratios.items(), key=lambda item: -item[1]):
            rows.setdefault(label, {})[one.threads] = [ratio]
    return rows


def _by_suite(every: list[Score]) -> Rows:
    rows: Rows = {}
    for one in every:
        rows.setdefault(one.suite.title, {})[one.threads] = list(one.ratios.values())
    return rows


def _draw_rows(axes: Axes, rows: Rows, counts: list[int]) -> None:
    for slot, count in enumerate(counts):
        offset = 0.4 * ((slot + 0.5) / len(counts) - 0.5)
        points = [
            (x, y + offset) for y, row in enumerate(rows.values()) for x in row.get(count, ())
        ]
        if points:
            axes.plot(*zip(*points, strict=True), ".", color=f"C{slot}", label=threads_text(count))
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    low = min(low, 0.9)
    ticks = [t for t in (0.1, 0.25, 0.5, 0.7, 1, 1.5, 2, 3, 5, 10, 20) if low <= t <= high]
    axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks], fontsize=8)
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_yticks(range(len(rows)), list(rows), fontsize=8)
    axes.set(xlim=(low, high), ylim=(len(rows) - 0.5, -0.5))
    axes.axvline(1, color="black", linewidth=1)
    axes.grid(alpha=0.25)
    axes.legend(loc="best", fontsize=8)


def draw(results: Results, path: Path) -> bool:
    """Returns whether there was anything to draw."""
    published = (one for suite in SUITES if suite.published for one in scores(results, suite))
    every = [one for one in published if one.target.label == "fastest peer"]
    zoo = _by_case([one for one in every if one.suite.name == "zoo"])
    others = _by_suite([one for one in every if one.suite.name != "zoo"])
    if not (panels := [rows for rows in (zoo, others) if rows]):
        return False
    figure = Figure((5.5 * len(panels), 1.6 + 0.13 * max(map(len, panels))), layout="constrained")
    for axes, rows in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        _draw_rows(axes, rows, sorted({one.threads for one in every}))
    figure.suptitle(results.title)
    figure.supxlabel("The fastest peer's time over armcore's, a dot for each case", fontsize=9)
    plots.save(figure, path)
    return True

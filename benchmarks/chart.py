"""A chart of armcore's speed against the fastest peer: a dot per case, a bar per mean."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from armcore.profiler import plots
from benchmarks.report import machine_title
from benchmarks.results import Results
from benchmarks.scores import scores
from benchmarks.suites import SUITES


def draw(results: Results, path: Path) -> bool:
    """Returns whether there was anything to draw."""
    every = [s for u in SUITES for s in scores(results, u) if s.target.label == "fastest peer"]
    if not every:
        return False
    titles = list(dict.fromkeys(one.suite.title for one in every))
    counts = sorted({one.threads for one in every})
    height = 0.8 / len(counts)
    figure = Figure((9, 1.6 + len(titles) * (0.15 + 0.17 * len(counts))), layout="constrained")
    axes, bars = figure.subplots(), {}
    for one in every:
        slot = counts.index(one.threads)
        y = titles.index(one.suite.title) - 0.4 + height * (slot + 0.5)
        colour, ratios = f"C{slot}", list(one.ratios.values())
        bars[one.threads] = axes.barh(y, one.mean - 1, height * 0.9, 1, color=colour, alpha=0.4)
        axes.plot(ratios, [y] * len(ratios), ".", color=colour)
        where = {"transform": axes.get_yaxis_transform(), "va": "center"}
        axes.text(1.01, y, f"{one.mean:.2f}×", color=colour, **where)
    axes.set_xscale("log")
    axes.use_sticky_edges = False
    low, high = axes.get_xlim()
    low = min(low, 0.9)
    ticks = [t for t in (0.1, 0.25, 0.5, 0.7, 1, 1.5, 2, 3, 4, 6, 10, 20) if low <= t <= high]
    axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_yticks(range(len(titles)), titles)
    axes.set(xlim=(low, high), ylim=(len(titles) - 0.5, -0.5), title=machine_title(results))
    axes.set_xlabel("fastest peer's time over armcore's (dots: cases; bars: geometric mean)")
    axes.axvline(1, color="black", linewidth=1)
    axes.grid(axis="x", alpha=0.3)
    labels = [f"{count} thread{'s' * (count > 1)}" for count in bars]
    figure.legend(bars.values(), labels, loc="outside lower center", ncols=5, frameon=False)
    plots.save(figure, path)
    return True

"""A profile's picture: its slowest layers, a timeline and a roofline. It needs the `plot` extra."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from contextvars import Context
from itertools import cycle
from typing import Any

import numpy as np

from armcore._extras import require
from armcore.profiler import roofs
from armcore.profiler.events import launch, layer_key, records_by_key, spans
from armcore.profiler.layout import Record
from armcore.profiler.names import JOINT, distinct, shortened
from armcore.profiler.peaks import copy_gbps
from armcore.profiler.plots import new_figure
from armcore.runtime.recording import Call, Period

# A kernel takes the colour of the first of these words that its name holds.
_FAMILIES = (
    ("fused", "C4", (JOINT,)),
    ("Winograd", "C2", ("winograd",)),
    ("GEMM", "C0", ("gemm", "product", "attention")),
    ("depthwise", "C1", ("native", "_s1_", "_s2_")),
    ("direct", "C9", ("direct_", "grouped", "planar")),
    ("NumPy", "C3", ("numpy",)),
    ("other", "C7", ("",)),
)
_PREPARING = "building, packing, reshaping", "C8"
_NAMED_LAYERS = 8
_NAME_WIDTH = 48
_MARKERS = "os^Dv<>PX"
_NUMBER: dict[str, Any] = {
    "ha": "center",
    "va": "center",
    "fontsize": 9,
    "bbox": {"boxstyle": "round,pad=0.1", "color": "white", "alpha": 0.8},
    "arrowprops": {"arrowstyle": "-", "lw": 0.5, "shrinkA": 0, "shrinkB": 0},
}
_MEMORY_TRAFFIC = 256 << 20  # well beyond the last cache
_SHORTEST_BAR = 1 / 800  # Of the timeline: more than a pixel.


def profile_figure(
    title: str,
    calls: Sequence[Call],
    run: Sequence[Call],
    periods: Sequence[Period],
    threads: int = 1,
) -> Any:
    """The timeline is of one `run` among the `calls`. It and the roofs are for `threads`, or for
    as many as ran."""
    if not calls:
        raise ValueError("no operator calls were recorded, so there is nothing to plot")
    threads = max([threads, *(span.thread + 1 for call in run for span in spans(call))])
    by_key = records_by_key(calls)
    keys = sorted(by_key, key=lambda key: -by_key[key]["share"])[:_NAMED_LAYERS]
    records, slowest = list(by_key.values()), [by_key[key] for key in keys]
    heights = 0.8 + 0.27 * len(slowest), 1.4 + min(0.3 * threads, 4), 4.7
    figure = new_figure(title, (10, sum(heights)))
    # Each has margins of its own, so that the names do not squeeze the two below.
    ranking, timeline, roofline = (
        part.subplots() for part in figure.subfigures(3, height_ratios=heights)
    )
    _draw_ranking(ranking, records, slowest)
    _draw_timeline(timeline, run, periods, threads)
    _number_bars(timeline, run, {key: rank for rank, key in enumerate(keys, 1)})
    _draw_roofline(roofline, records, slowest, threads)
    return figure


def _family(kernel: str) -> tuple[str, str]:
    return next((name, c) for name, c, words in _FAMILIES if any(w in kernel for w in words))


def _one_line(lines: Sequence[str]) -> str:
    return lines[0] + f" (+{len(lines) - 1})" * (len(lines) > 1)


def _main_part_first(layer: Record, key: str) -> str:
    """A fused layer may start with a mere copy, which should not give it its name."""
    kinds = [_family(kernel)[0] for kernel in layer["kernel"].split(JOINT)]
    main = next((i for i, kind in enumerate(kinds) if kind != "other"), 0)
    parts = layer[key].split(JOINT)
    return JOINT.join(parts[main:] + parts[:main])


def _draw_ranking(axes: Any, records: Sequence[Record], slowest: Sequence[Record]) -> None:
    labels = distinct([_main_part_first(record, "name") for record in records], _NAME_WIDTH)
    names = dict(zip(map(id, records), labels, strict=True))
    shares, rows = [100 * layer["share"] for layer in slowest], range(len(slowest))
    bars = axes.barh(rows, shares, 0.75, color=[_family(x["kernel"])[1] for x in slowest])
    kernels = shortened([_main_part_first(layer, "kernel") for layer in slowest], _NAME_WIDTH)
    notes = (
        f"{x['time_us']:,.0f} µs, {_one_line(k)}" for x, k in zip(slowest, kernels, strict=True)
    )
    axes.bar_label(bars, list(notes), padding=4, fontsize=8, parse_math=False)
    ticks = [f"{_one_line(names[id(layer)])}   {rank}" for rank, layer in enumerate(slowest, 1)]
    axes.set_yticks(rows, ticks, fontsize=9, parse_math=False)
    axes.set(ylim=(len(slowest) - 0.5, -0.5), xlim=(0, 1.8 * max(shares)))
    axes.set_xticks([tick for tick in axes.get_xticks() if tick <= min(100, 1.8 * max(shares))])
    axes.xaxis.set_major_formatter("{x:g}%")
    axes.set_title(f"The slowest layers: {sum(shares):.0f}% of the kernels' time", loc="left")


def _draw_timeline(axes: Any, run: Sequence[Call], periods: Sequence[Period], threads: int) -> None:
    origin, end = launch(run[0]).start, launch(run[-1]).end
    length = max(end - origin, 1)
    colours = require("matplotlib.colors", "plot")
    between = [period for period in periods if origin < period.end and period.start < end]
    bars = [(0, period.start, period.end, colours.to_rgb(_PREPARING[1])) for period in between]
    # Every second layer is paler. An outline would hide the short ones.
    for call, paleness in zip(run, cycle((0, 0.35))):
        colour = np.array(colours.to_rgb(_family(call.kernel.name)[1]))
        bars += [(*span, colour + paleness * (1 - colour)) for span in spans(call)]
    bars.sort(key=lambda bar: bar[1] - bar[2])  # The shortest are drawn last, on top.
    boxes = []
    for row, start, stop, _ in bars:
        width = max(stop - start, _SHORTEST_BAR * length)
        left = min(start - origin, length - width)
        xs = np.array([left, left, left + width, left + width]) / 1e6
        boxes.append(np.column_stack([xs, row + np.array([-0.4, 0.4, 0.4, -0.4])]))
    polygons = require("matplotlib.collections", "plot").PolyCollection
    axes.add_collection(polygons(boxes, facecolors=[bar[3] for bar in bars], linewidths=0))
    axes.set(xlabel="ms", ylabel="thread", xlim=(0, length / 1e6), ylim=(threads - 0.5, -1.25))
    axes.set_yticks(range(0, threads, 1 + threads // 17))
    axes.set_title("A bar per sub-window", loc="left")
    shown = {_family(call.kernel.name) for call in run}
    keys = [family[:2] for family in _FAMILIES if family[:2] in shown] + [_PREPARING] * bool(
        between
    )
    patch = require("matplotlib.patches", "plot").Patch
    axes.legend(
        handles=[patch(label=name, color=colour) for name, colour in keys],
        loc="lower right",
        bbox_to_anchor=(1, 0.98),
        ncols=len(keys),
        frameon=False,
        borderpad=0,
        fontsize=9,
        columnspacing=1,
        handlelength=1,
    )


def _number_bars(axes: Any, run: Sequence[Call], ranks: Mapping[Hashable, int]) -> None:
    """Above the first call of each ranked layer, and pushed right where two would touch."""
    origin, pending = launch(run[0]).start, dict(ranks)
    gap, place = 0.012 * axes.get_xlim()[1], -math.inf
    for call in run:
        if rank := pending.pop(layer_key(call), 0):
            _, start, end = launch(call)
            middle = ((start + end) / 2 - origin) / 1e6
            place = max(middle, place + gap)
            axes.annotate(str(rank), (middle, -0.4), (place, -0.85), **_NUMBER)


def _draw_roofline(
    axes: Any, records: Sequence[Record], slowest: Sequence[Record], threads: int
) -> None:
    axes.set(xscale="log", yscale="log", xlabel="operations per byte touched", ylabel="GFLOP/s")
    axes.set_title("Roofline: a dot per layer, its area the layer's time", loc="left")
    axes.grid(alpha=0.3)
    layers = [record for record in records if record["flops"] and record["bytes"]]
    used = [roofs.FMA, *(unit for layer in layers for unit in roofs.units(layer["kernel"]))]
    heights = roofs.measured(used, threads)
    markers = dict(zip(heights, cycle(_MARKERS)))
    dots = {id(layer): _position(layer) for layer in layers}
    for unit, marker in markers.items():
        own = [layer for layer in layers if _roof_over(layer, heights) == unit]
        own.sort(key=lambda layer: -layer["share"])
        axes.scatter(
            *np.array([dots[id(layer)] for layer in own]).reshape(-1, 2).T,
            [16 + 1500 * min(layer["share"], 0.4) for layer in own],
            [_family(layer["kernel"])[1] for layer in own],
            marker=marker,
            alpha=0.65,
            edgecolors="white",
            linewidths=0.5,
        )
    typical = int(np.median([layer["bytes"] for layer in layers] or [1 << 20]))
    copies = (typical, "--", f"of a typical layer ({max(typical >> 10, 1)} KiB)")
    slopes = [
        (Context().run(copy_gbps, traffic, threads), style, label)
        for traffic, style, label in (copies, (_MEMORY_TRAFFIC, ":", "in main memory"))
    ]
    top, fastest = max(heights.values()), max(gbps for gbps, _, _ in slopes)
    xs = [x for x, _ in dots.values()] + [top / gbps for gbps, _, _ in slopes]
    left, right = min(*xs, min(heights.values()) / fastest) / 2, max(xs) * 2
    for unit, height in sorted(heights.items(), key=lambda item: -item[1]):
        line = [height / fastest, right / 1.06], [height, height]
        label = f"{unit.title}, {height:,.0f} GFLOP/s"
        axes.plot(*line, "k-", marker=markers[unit], markevery=[1], lw=1.2, label=label)
    for gbps, style, label in slopes:
        line = [left, top / gbps], [left * gbps, top]
        axes.plot(*line, style, color="black", lw=1.2, label=f"copy {label}, {gbps:.0f} GB/s")
    axes.set_xlim(left, right)
    axes.set_ylim(axes.get_ylim())
    _set_ticks(axes)
    ranked = enumerate(slowest, 1)
    _number_dots(axes, {rank: dots[id(layer)] for rank, layer in ranked if id(layer) in dots})
    is_winograd = any(roofs.executed_share(layer["kernel"]) < 1 for layer in layers)
    note = "Winograd counts only the products that it does" if is_winograd else None
    axes.legend(loc="lower right", fontsize=9, title=note, title_fontsize=9)


def _position(layer: Record) -> tuple[float, float]:
    done = roofs.executed_share(layer["kernel"])
    return done * layer["flops"] / layer["bytes"], done * layer["gflops"]


def _roof_over(layer: Record, heights: Mapping[roofs.Unit, float]) -> roofs.Unit:
    """A fused layer is bound by the highest of its parts' roofs."""
    measured = [unit for unit in roofs.units(layer["kernel"]) if unit in heights]
    return max(measured, key=heights.__getitem__, default=roofs.FMA)


def _set_ticks(axes: Any) -> None:
    for axis, (low, high) in ((axes.xaxis, axes.get_xlim()), (axes.yaxis, axes.get_ylim())):
        steps = (1, 2, 5) if high / low < 1e4 else (1,)
        axis.set_major_locator(require("matplotlib.ticker", "plot").LogLocator(subs=steps))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")


def _number_dots(axes: Any, dots: Mapping[int, tuple[float, float]]) -> None:
    """Each number stands under its dot, and as much lower as keeps it clear of the others."""
    placed: list[tuple[float, float]] = []
    for rank, dot in dots.items():
        x, y = (axes.transScale + axes.transLimits).transform(dot)
        step = -0.045 if y > 0.5 else 0.045
        y += 2 * step
        while any(abs(x - u) < 0.015 and abs(y - v) < 0.04 for u, v in placed):
            x, y = x + 0.008, y + step
        placed.append((x, y))
        axes.annotate(str(rank), dot, (x, y), textcoords="axes fraction", **_NUMBER)

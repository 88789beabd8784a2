"""Figures for the command line. They need the `plot` extra."""

from __future__ import annotations

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from armcore._extras import require
from armcore._files import write_whole
from armcore.profiler.events import launch, spans
from armcore.profiler.peaks import copy_gbps, fma_gflops, int8_factor
from armcore.profiler.table import Record, printable
from armcore.runtime.recording import Call

# A kernel takes the colour of the first of these words that its name holds.
_FAMILIES = (
    ("fused", "C4", (" + ",)),
    ("Winograd", "C2", ("winograd",)),
    ("GEMM", "C0", ("gemm",)),
    ("depthwise", "C1", ("native", "_s1_", "_s2_")),
    ("other", "C7", ("",)),
)
_MEMORY_TRAFFIC = 256 << 20  # well beyond the last cache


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


def profile_figure(
    title: str, calls: Sequence[Call], records: Sequence[Record], threads: int
) -> Any:
    """A thread timeline of `calls` above a roofline of `records`."""
    timeline_height = 1.3 + 0.3 * threads
    figure = new_figure(title, (10, timeline_height + 4.7))
    timeline, roofline = figure.subplots(2, height_ratios=(timeline_height, 4.7))
    _draw_timeline(timeline, calls, threads)
    _draw_roofline(roofline, records, threads)
    return figure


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


def _family(kernel: str) -> tuple[str, str]:
    return next((name, c) for name, c, words in _FAMILIES if any(w in kernel for w in words))


def _label(axes: Any, text: str, x: float, y: float, offset: tuple[int, int]) -> None:
    axes.annotate(text, (x, y), offset, textcoords="offset points", fontsize=8, parse_math=False)


def _draw_timeline(axes: Any, calls: Sequence[Call], threads: int) -> None:
    origin = launch(calls[0]).start
    families: dict[tuple[str, str], list[tuple[int, float, float]]] = {}
    for call in calls:
        families.setdefault(_family(call.kernel.name), []).extend(
            (span.thread, (span.end - span.start) / 1e6, (span.start - origin) / 1e6)
            for span in spans(call)
        )
    for (name, colour), bars in families.items():
        rows, lengths, starts = zip(*bars, strict=True)
        axes.barh(rows, lengths, 0.8, starts, color=colour, ec="white", lw=0.3, label=name)
    axes.set(xlabel="ms", ylabel="thread", yticks=range(threads), ylim=(threads - 0.5, -0.5))
    axes.set_xlim(0, (launch(calls[-1]).end - origin) / 1e6)
    axes.set_title("One run: a bar per sub-window", loc="left")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=5, frameon=False, borderpad=0)


def _draw_roofline(axes: Any, records: Sequence[Record], threads: int) -> None:
    axes.set(xscale="log", yscale="log", xlabel="operations per byte touched", ylabel="GFLOP/s")
    axes.set_title("Roofline: a dot per layer, its area the layer's time", loc="left")
    axes.grid(alpha=0.3)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(require("matplotlib.ticker", "plot").LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
    layers = [record for record in records if record["flops"] and record["gflops"]]
    intensity = [layer["flops"] / layer["bytes"] for layer in layers]
    axes.scatter(
        intensity,
        [layer["gflops"] for layer in layers],
        [12 + 1500 * layer["share"] for layer in layers],
        [_family(layer["kernel"])[1] for layer in layers],
        alpha=0.65,
        edgecolors="white",
    )
    peak = fma_gflops(threads, repeats=30)
    ceilings = [(peak, "-", f"float32 FMA peak, {peak:.0f} GFLOP/s")]
    if int8_factor() > 1 and any("int8" in layer["dtype"] for layer in layers):
        ceilings.append((peak * int8_factor(), "-.", f"int8 dot products, {int8_factor()}x that"))
    top = ceilings[-1][0]
    typical = int(np.median([layer["bytes"] for layer in layers] or [1 << 20]))
    slopes = [
        (copy_gbps(typical, threads), "--", f"copy of a typical layer ({typical >> 10} KiB)"),
        (copy_gbps(_MEMORY_TRAFFIC, threads), ":", "copy in main memory"),
    ]
    ridges = [top / gbps for gbps, _, _ in slopes]
    left, right = min(intensity + ridges) / 2, max(intensity + ridges) * 2
    fastest = max(gbps for gbps, _, _ in slopes)
    for height, style, label in ceilings:
        axes.plot([height / fastest, right], [height, height], style, color="black", label=label)
    for gbps, style, label in slopes:
        line = [left, top / gbps], [left * gbps, top]
        axes.plot(*line, style, color="black", label=f"{label}, {gbps:.0f} GB/s")
    axes.set_xlim(left, right)
    axes.legend(loc="lower right", fontsize=9)

"""Which of a table's kernels a layer may use: by the caller's filter, and by what it packs."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from numbers import Integral

from armcore._former_names import avx2_methods
from armcore._native.planning import Planner
from armcore.ops.conv.layer import Layer, TableRow
from armcore.ops.conv.weights import TYPE_NAMES
from armcore.ops.matmul.engines import engine_tiles
from armcore.ops.matmul.gemm_kernels import GemmTile
from armcore.ops.op import Openness
from armcore.runtime.cpu import ISA
from armcore.runtime.tensor import Shape

# Networks halve the image as they double its channels, as from 56 pixels a side at 64.
_USUAL_SIDE_TIMES_CHANNELS = 3584
_LARGER_SIDE, _LARGE_BATCH = 8, 64
# A smaller image has a quarter of the side, within these bounds. Tinier ones lose a greater share
# of their time to a wrong packing, but have little to lose.
_SMALL_SIDES = 4, 7
# Beyond this many weights a few rows wait on memory, whatever the panel, so a second gains little.
_LARGE_MATRIX = 1 << 18


def compatible(layer: Layer, table: Sequence[TableRow]) -> dict[str, TableRow]:
    """Wherever the target's GEMM tiles may serve, so may those of the engines."""
    if any(isinstance(row, GemmTile) for row in table):
        table = [*table, *engine_tiles(layer.dtype, layer.precision)]
    prefix = f"{ISA}_{TYPE_NAMES[layer.dtype]}_"
    return {prefix + row.name: row for row in table if row.supports(layer)}


def _heirs(rows: dict[str, TableRow], names: list[str], kernel: str) -> list[str]:
    """Of `names`, those that stand in for an avx2 kernel, on CPUs that once ran that target."""
    same = [name for name in names if kernel in name.replace(ISA, "avx2")]
    return same or [
        name for name in names if rows[name].method in avx2_methods(kernel, name.split("_")[1])
    ]


def filtered(
    rows: dict[str, TableRow], kernel: str, method: str | None, lenient: bool
) -> dict[str, TableRow]:
    """The row called `kernel`, or else all whose names contain it."""
    if not kernel and method is None:
        return rows
    allowed = [name for name, row in rows.items() if method in (None, row.method)]
    names = [kernel] if kernel in allowed else [name for name in allowed if kernel in name]
    if not names and ISA == "avx512bw":
        names = _heirs(rows, allowed, kernel)
    if not names:
        listed = ", ".join(f"{name} ({row.method})" for name, row in rows.items())
        message = (
            f"no compatible kernel matches kernel={kernel or None!r} "
            f"and method={method!r}; the compatible ones are {listed}"
        )
        if not lenient:
            raise ValueError(message)
        warnings.warn(f"{message}; taking the default", RuntimeWarning, stacklevel=2)
    return {name: rows[name] for name in names} or rows


def _telling_sizes(layer: Layer, output: Shape, openness: Openness) -> list[Shape]:
    """As (batches, rows, columns) of the output: the usual size, and then the far ones."""
    inner = output[1:-1]
    if openness is Openness.BATCH and all(isinstance(size, Integral) for size in inner):
        rows, columns = (max(1, n) for n in ((1, math.prod(inner)) if layer.is_matrix else inner))
        return [(1, rows, columns), (_LARGE_BATCH, rows, columns)]
    if layer.is_matrix:
        return [(1, 1, 1), (_LARGE_BATCH, 1, _LARGE_BATCH)]
    side = max(1, _USUAL_SIDE_TIMES_CHANNELS // max(layer.channels, layer.out_channels))
    small = min(max(side // 4, _SMALL_SIDES[0]), _SMALL_SIDES[1])
    sizes: list[Shape] = [(1, n, n) for n in (side, side * _LARGER_SIDE, small)]
    # A filter along one axis may be a signal's, which can be as short as the filter.
    rows, columns = layer.window.size
    return [*sizes, (1, rows, columns)] if (rows == 1) != (columns == 1) else sizes


def _with_two_packings(planner: Planner, usual: Shape, far: Sequence[Shape]) -> Planner:
    first = planner.best(usual)[2]
    with_first = planner.restricted([first])
    worst = max(far, key=lambda size: with_first.best(size)[1] / planner.best(size)[1])
    return planner.restricted([first, planner.best(worst)[2]])


def planner_for(
    layer: Layer, rows: dict[str, TableRow], output: Shape, openness: Openness
) -> Planner:
    """Where sizes are open, it uses at most two packings, which no call has a part in choosing."""
    planner = Planner(layer, rows)
    if openness is Openness.NONE:
        return planner
    usual, *far = _telling_sizes(layer, output, openness)
    if layer.is_matrix and layer.channels * layer.out_channels >= _LARGE_MATRIX:
        return planner.restricted([planner.best(far[0])[2]])
    return _with_two_packings(planner, usual, far)

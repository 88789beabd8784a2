"""The table of depthwise kernels: what each supports, what it costs, and how it packs."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from armcore.ops.conv.base import Problem
from armcore.ops.conv.geometry import Axis, Geometry
from armcore.ops.conv.packing import pack_depthwise_floats, pack_depthwise_integers
from armcore.ops.conv.weights import Form, zero_extended
from armcore.ops.matmul.requantize import NO_STAGE
from armcore.runtime.cpu import LANES, SHARED_CACHE_BYTES, VECTOR_BYTES, kernels
from armcore.runtime.kernel import Kernel, ceil_div, round_up
from armcore.runtime.sharing import HANDOVER_CYCLES_PER_BYTE, Extent, planning_threads, shared_out
from armcore.runtime.tensor import Array, address_of, aligned_copy

# Interleaved inputs are read back at once, so they should stay in L1. Repeated ones come in
# larger bands, whose edges are copied twice.
STAGING_BYTES = 16 << 10
REPEATED_BYTES = 128 << 10


def _view_size(axis: Axis) -> int:
    """Outputs in the largest of the undilated views."""
    return ceil_div(axis.out_size, axis.dilation)


def _span(axis: Axis, outputs: int) -> int:
    """Inputs that adjacent outputs of an undilated view read, less any that the stride skips."""
    return (outputs - 1) * min(axis.stride, axis.kernel) + axis.kernel


def _tiles(axis: Axis, tile: int) -> int:
    short, longer = divmod(axis.out_size, axis.dilation)
    return longer * ceil_div(short + 1, tile) + (axis.dilation - longer) * ceil_div(short, tile)


def _streams_from_memory(geometry: Geometry, itemsize: int) -> bool:
    """Whether the input is dense, and so large that prefetching it in address order pays."""
    rows, columns, pixel = geometry.rows, geometry.columns, geometry.out_channels * itemsize
    size = (geometry.batches * rows.size * columns.size + geometry.pixels) * pixel
    is_plain = rows.dilation == columns.dilation == 1 and columns.input_stride == pixel
    return is_plain and size > SHARED_CACHE_BYTES


def _repeat_pattern(multiplier: int, itemsize: int) -> Array:
    """For each byte that 16 input bytes expand to, which of them it is."""
    elements = np.arange(16, dtype=np.uint8).reshape(-1, 1, itemsize)
    return aligned_copy(zero_extended(elements.repeat(multiplier, axis=1).ravel(), VECTOR_BYTES))


class DepthwiseTile(NamedTuple):
    """`size` 0 is the native kernel. `taps` is 1 for floats, else the taps that share a lane."""

    taps: int
    size: int
    stride: int
    rows: int
    columns: int

    @property
    def name(self) -> str:
        shape = f"{self.size}x{self.size}_s{self.stride}_{self.rows}x{self.columns}"
        return (shape if self.size else "native") + "_dot" * (self.taps == 4)

    @property
    def method(self) -> str:
        return "depthfirst" if self.size else "native"

    def supports(self, problem: Problem) -> bool:
        weights, geometry = problem.weights, problem.geometry
        if weights.is_quantized != (self.taps > 1):
            return False
        if self.taps == 4 and weights.quant.zero_point != 128 * (weights.values.dtype == np.uint8):
            return False  # Centred weights would not fit in a byte.
        axes = geometry.rows, geometry.columns
        return not self.size or all((a.kernel, a.stride) == (self.size, self.stride) for a in axes)

    def _row_groups(self, rows: Axis) -> int:
        return ceil_div(_span(rows, self.rows), self.taps)

    def _cycles_per_vector(self, problem: Problem) -> float:
        """For one tile. The constants are fitted to scripts/time-kernels."""
        rows, columns = problem.geometry.rows, problem.geometry.columns
        outputs = self.rows * self.columns
        loads = self._row_groups(rows) * _span(columns, self.columns)
        products = outputs * ceil_div(rows.kernel, self.taps) * columns.kernel
        if not self.size:
            loads = products
        if self.taps == 1:
            return products + 0.7 * loads + 1.5 * outputs + problem.geometry.taps
        return products + 2.5 * loads + 5 * outputs + 10

    def estimate(self, problem: Problem) -> float:
        geometry = problem.geometry
        tiles = _tiles(geometry.rows, self.rows) * _tiles(geometry.columns, self.columns)
        per_tile = ceil_div(geometry.out_channels, LANES) * self._cycles_per_vector(problem) + 20
        return geometry.batches * tiles * per_tile * (0.8 if LANES == 16 else 0.55)

    def _operands(self, problem: Problem) -> tuple[dict[str, Any], Any]:
        weights, pack_once = problem.weights, problem.operator._pack_once
        if self.taps == 1:
            packed = pack_once(
                "floats", lambda: pack_depthwise_floats(weights.values, weights.bias)
            )
            fields = {"stage": NO_STAGE, "flip": 0, "zero_point": 0}
            return fields | {"weights": address_of(packed)}, packed
        form, rows = Form.of(self.taps, problem.dtype), problem.geometry.rows
        tile = self.taps, self.rows, self.stride, self._row_groups(rows)
        packed = pack_once(
            (self.taps, self.rows),
            lambda: pack_depthwise_integers(weights.values, weights.quant.zero_point, *tile),
        )
        stage = pack_once((form, problem.dtype), lambda: weights.stage(problem.dtype, form))
        zero_point = weights.input_quant.zero_point & 0xFF
        fields = {"stage": stage.struct, "flip": form.flip, "zero_point": zero_point}
        return fields | {"weights": address_of(packed)}, (packed, stage)

    def _columns_within(self, problem: Problem, budget: int, column_bytes: int) -> int:
        """Output columns, in whole tiles, whose inputs fill the budget."""
        axis = problem.geometry.columns
        tiles = budget // (column_bytes * self.columns * min(axis.stride, axis.kernel))
        return self.columns * max(1, min(tiles, ceil_div(_view_size(axis), self.columns)))

    def _scratch(self, problem: Problem) -> tuple[dict[str, int], int]:
        """Block sizes and byte offsets within the working space, and its size."""
        geometry = problem.geometry
        rows, columns = geometry.rows, geometry.columns
        channels = round_up(geometry.out_channels, LANES)
        if self.taps == 1:
            chunk, padding = 0, 4 * channels
            pointers = _span(rows, self.rows) * _span(columns, self.columns)
            inner = 4 * channels + 8 * (pointers + self.rows * self.columns)
        else:
            column_bytes = 4 * channels * self._row_groups(rows)
            chunk = self._columns_within(problem, STAGING_BYTES, column_bytes)
            padding = channels * _span(columns, chunk)
            inner = column_bytes * _span(columns, chunk) + self._row_groups(rows) * 5 * VECTOR_BYTES
        band_rows = band_columns = repeated = 0
        if geometry.out_channels > geometry.channels:
            pixel = geometry.out_channels * problem.dtype.itemsize
            band_rows = 1 if rows.stride > rows.kernel else 12
            band_columns = self._columns_within(
                problem, REPEATED_BYTES, pixel * _span(rows, band_rows)
            )
            band_columns = 1 if columns.stride > columns.kernel else band_columns
            overrun = 16 * geometry.out_channels // geometry.channels + VECTOR_BYTES
            repeated = pixel * _span(rows, band_rows) * _span(columns, band_columns) + overrun
        padding, inner = round_up(padding, 64), round_up(inner, 64)
        fields = {
            "chunk_columns": chunk,
            "band_rows": band_rows,
            "band_columns": band_columns,
            "padding_size": padding,
            "repeated_offset": padding + inner,
        }
        return fields, padding + inner + repeated

    def build(self, problem: Problem, name: str) -> Kernel:
        geometry, itemsize = problem.geometry, problem.dtype.itemsize
        operands, packed = self._operands(problem)
        scratch, working_size = self._scratch(problem)
        pattern = _repeat_pattern(geometry.out_channels // geometry.channels, itemsize)
        epilogue, kept = problem.epilogue.struct(problem.slopes)
        args = operands | scratch
        args |= {
            "geometry": geometry.struct(),
            "itemsize": itemsize,
            "fetches_ahead": _streams_from_memory(geometry, itemsize),
            "epilogue": epilogue,
            "filter": kernels("depthwise").tiles[self],
            "tile_rows": self.rows,
            "tile_columns": self.columns,
            "repeat_pattern": address_of(pattern),
        }
        # Rows keep a thread on the data that it had in the layer before; along any other
        # dimension, its share crosses between caches.
        cycles, out_bytes = (
            self.estimate(problem),
            geometry.pixels * geometry.out_channels * itemsize,
        )
        handover = HANDOVER_CYCLES_PER_BYTE * out_bytes / planning_threads()
        rows = _view_size(geometry.rows)
        window, hints, mws = shared_out(
            cycles + handover,
            Extent(geometry.out_channels, LANES, overhead=2 * handover + 0.05 * cycles),
            Extent(_view_size(geometry.columns), self.columns, overhead=2 * handover),
            Extent(rows, granule=self.rows),
            Extent(geometry.batches),
        )
        return Kernel(
            name,
            kernels("depthwise").configure(args),
            window,
            hints=hints,
            mws=mws,
            working_size=working_size,
            keep=(packed, pattern, kept),
            flops=problem.flops,
        )


@cache
def depthwise_table() -> list[DepthwiseTile]:
    return [DepthwiseTile(*tile) for tile in kernels("depthwise").tiles]

"""The GEMM rows of the convolution table: tiles, their cost, and their blocking."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from armcore.ops.conv.base import Problem
from armcore.ops.conv.geometry import Axis, Geometry
from armcore.ops.conv.weights import Form, zero_extended
from armcore.ops.matmul.requantize import NO_STAGE
from armcore.runtime.cpu import LANES, TARGET, VECTOR_BYTES, kernels, l2_size
from armcore.runtime.kernel import Kernel, ceil_div, round_up
from armcore.runtime.sharing import (
    HANDOVER_CYCLES_PER_BYTE,
    Extent,
    planning_threads,
    rereading_cycles,
    shared_out,
)
from armcore.runtime.tensor import Array, address_of, aligned_copy, aligned_empty

L1_BUDGET = 16 << 10
# Below this many channels, a pointer per tap costs more than copying the border's filter rows.
MERGED_TAPS_CHANNELS = 32
_COPY, _FROM_HALF, _FLIP, _FLIP_AND_WIDEN = range(4)
_WEIGHTS, _INPUTS, _OUTPUTS = range(3)


def pack_panels(lanes: Array, vectors: int) -> Array:
    """(groups, depth, all vectors, LANES) as panels of up to `vectors`, each in depth order."""
    groups, depth, total, _ = lanes.shape
    packed = aligned_empty((groups, total * depth * LANES), lanes.dtype)
    for first in range(0, total, vectors):
        panel = lanes[:, :, first : first + vectors]
        start = first * depth * LANES
        packed[:, start : start + panel[0].size].reshape(panel.shape)[...] = panel
    return packed


def _flattened(geometry: Geometry) -> Geometry:
    """A pointwise problem as one long row, if its strides allow."""
    rows, columns = geometry.rows, geometry.columns
    if any((a.kernel, a.stride, a.pad, a.size) != (1, 1, 0, a.out_size) for a in (rows, columns)):
        return geometry
    batches = Axis(geometry.batches, 0, 1, 1, 1, 0, *geometry[-2:])
    axes = [axis for axis in (columns, rows, batches) if axis.size > 1] or [columns]
    count = 1
    for axis in axes:
        if axis[-2:] != (count * axes[0].input_stride, count * axes[0].output_stride):
            return geometry
        count *= axis.size
    line = Axis(count, count, 1, 1, 1, 0, *axes[0][-2:])
    return geometry._replace(batches=1, rows=Axis(1, 1, 1, 1, 1, 0), columns=line)


def _inner_columns(axis: Axis) -> tuple[int, int]:
    return ceil_div(axis.pad, axis.stride), (
        axis.size + axis.pad - axis.reach(1)
    ) // axis.stride + 1


class Product(NamedTuple):
    """Everything a GEMM kernel needs besides its tile. Channel counts are one group's."""

    geometry: Geometry
    groups: int
    input_group_stride: int
    output_group_stride: int
    input_itemsize: int
    output_itemsize: int
    weights: Array
    keep: Any
    bias: int = 0
    bounds: tuple[float, float] = (0.0, 0.0)
    stage: dict[str, int] = NO_STAGE
    flip: int = 0
    zero_point: int = 0
    row_sum_factor: int = 0
    has_residual: bool = False


def _furthest(product: Product, geometry: Geometry, layout: dict[str, int]) -> int:
    """What to prefetch: the weights unless they are few, and then the wider of the two tensors."""
    pixel = geometry.out_channels * product.output_itemsize
    if product.weights.nbytes > 4 * L1_BUDGET:
        return _WEIGHTS
    if pixel >= layout["tap_size"] and geometry.columns.output_stride == pixel:
        return _OUTPUTS
    return _INPUTS if layout["is_flat"] and layout["conversion"] == _COPY else _WEIGHTS


class GemmTile(NamedTuple):
    """`taps` is 1 for floats, else the 8-bit values that share a lane."""

    taps: int
    rows: int
    vectors: int

    @property
    def name(self) -> str:
        return f"gemm_{self.rows}x{self.vectors * LANES}" + "_dot" * (self.taps == 4)

    @property
    def method(self) -> str:
        return "gemm"

    def supports(self, problem: Problem) -> bool:
        return problem.weights.is_quantized == (self.taps > 1)

    def cycles(self, pixels: int, depth: int, columns: int) -> float:
        """For a (pixels, depth) by (depth, columns) product. Fitted to scripts/time-kernels."""
        whole, last = divmod(ceil_div(columns, LANES), self.vectors)
        units, finish = ceil_div(depth, self.taps), 2 if self.taps == 1 else 5
        cycles = 0.0
        for vectors, panels in ((self.vectors, whole), (last, int(last > 0))):
            for rows, tiles in ((self.rows, pixels // self.rows), (pixels % self.rows, 1)):
                # Eight sums hide the multiplier's latency, and loads are not quite free.
                per_unit = max(rows * vectors, 8) + 0.2 * (rows + 2 * vectors) + (vectors == 1)
                per_tile = units * per_unit + finish * rows * vectors + 20
                cycles += panels * tiles * per_tile * (rows > 0)
        return cycles * (0.9 if LANES == 16 else 0.45)

    def estimate(self, problem: Problem) -> float:
        groups, values = problem.operator._groups, problem.weights.values
        columns = values.shape[-1]
        return groups * self.cycles(
            problem.geometry.pixels, values.size // columns, columns // groups
        )

    def _pack(self, matrix: Array, groups: int, form: Form | None) -> Array:
        """`matrix` is (depth, all output channels)."""
        by_group = matrix.reshape(len(matrix), groups, -1).transpose(1, 0, 2)
        padded = zero_extended(by_group, self.taps, LANES)
        units = padded.reshape(groups, -1, self.taps, padded.shape[-1] // LANES, LANES)
        if form is None:
            return pack_panels(units[:, :, 0].astype(np.float32, copy=False), self.vectors)
        return pack_panels(form.lanes(units.transpose(0, 1, 3, 4, 2)), self.vectors)

    def _operands(self, problem: Problem) -> dict[str, Any]:
        weights, groups = problem.weights, problem.operator._groups
        pack_once, key = problem.operator._pack_once, ("gemm", self.taps, self.vectors)
        matrix = weights.values.reshape(-1, weights.channels)
        if self.taps == 1:
            bias = zero_extended(weights.bias.reshape(groups, -1), LANES)
            bias = pack_once("bias", lambda: aligned_copy(bias, np.float32))
            packed = pack_once(key, lambda: self._pack(matrix, groups, None))
            return {"weights": packed, "keep": bias, "bias": address_of(bias)}
        form, zero_point = Form.of(self.taps, problem.dtype), weights.quant.zero_point
        # A quad has no room for centred weights, so row sums make up the difference.
        centre = zero_point if self.taps == 2 else 128 * (matrix.dtype == np.uint8)
        packed = pack_once(
            key, lambda: self._pack(np.subtract(matrix, centre, dtype=np.int16), groups, form)
        )
        stage = pack_once((form, problem.dtype), lambda: weights.stage(problem.dtype, form, groups))
        return {
            "weights": packed,
            "keep": stage,
            "stage": stage.struct,
            "flip": form.flip,
            "zero_point": weights.input_quant.zero_point & 0xFF,
            "row_sum_factor": centre - zero_point,
        }

    def build(self, problem: Problem, name: str) -> Kernel:
        groups, geometry = problem.operator._groups, problem.geometry
        channels, outputs = geometry.channels // groups, geometry.out_channels // groups
        sizes = problem.dtype.itemsize, problem.weights.output_dtype(problem.dtype).itemsize
        product = Product(
            geometry._replace(channels=channels, out_channels=outputs),
            groups,
            channels * sizes[0],
            outputs * sizes[1],
            *sizes,
            bounds=problem.weights.bounds,
            has_residual=problem.has_residual,
            **self._operands(problem),
        )
        return self.kernel(product, name)

    def _rows_layout(self, product: Product, geometry: Geometry) -> dict[str, int]:
        """How a pixel's row of activations is found: in place, in segments, or in a patch."""
        columns, tap_size = geometry.columns, geometry.channels * product.input_itemsize
        adjoin = columns.kernel == 1 or (columns.dilation, columns.input_stride) == (1, tap_size)
        depth = ceil_div(geometry.taps * geometry.channels, self.taps)
        pointwise = geometry.taps == 1 and all(
            not axis.pad and axis.reach(axis.out_size) <= axis.size
            for axis in (geometry.rows, columns)
        )
        whole_units = pointwise and geometry.channels % self.taps == 0
        conversion = {1: _FROM_HALF, 2: _FLIP_AND_WIDEN, 4: _FLIP}[self.taps]
        if product.input_itemsize == 4 or (self.taps == 4 and whole_units and not product.flip):
            conversion = _COPY
        is_flat = pointwise and columns.stride * columns.input_stride == tap_size
        segments, patch_size = 1, 4 * depth + 2 * VECTOR_BYTES
        if is_flat:  # The last unit of a row may run into the next; its weights are zero there.
            patch_size = 4 * geometry.channels // self.taps
        if conversion == _COPY:
            merged = adjoin and columns.kernel > 1 and geometry.channels < MERGED_TAPS_CHANNELS
            segments = geometry.rows.kernel if merged else geometry.taps
            patch_size *= merged
        return {
            "conversion": conversion,
            "segments": segments,
            "depth": depth // segments,
            "tap_size": tap_size,
            "taps_adjoin": adjoin,
            "is_flat": is_flat,
            "patch_size": patch_size if is_flat else round_up(patch_size, 16),
            "zeros_size": round_up(4 * depth // segments, 64)
            * (conversion == _COPY and not pointwise),
        }

    def _block_rows(self, geometry: Geometry, depth: int) -> int:
        """Activations stay in L1 while few weights pass them. Many weights come from far away,
        so then each panel should meet as many rows as L2 holds."""
        weights = 4 * depth * geometry.out_channels
        budget = L1_BUDGET if weights < l2_size() // 8 else l2_size() // 4
        tiles = max(2, min(budget // (4 * depth * self.rows), 16 if budget == L1_BUDGET else 40))
        all_tiles = ceil_div(geometry.pixels, self.rows)
        return self.rows * ceil_div(all_tiles, ceil_div(all_tiles, tiles))

    def kernel(self, product: Product, name: str) -> Kernel:
        geometry = _flattened(product.geometry)
        layout = self._rows_layout(product, geometry)
        block_rows = self._block_rows(geometry, max(1, layout["segments"] * layout["depth"]))
        tables = block_rows * (8 * layout["segments"] + 12)
        patches_offset = layout["zeros_size"] + round_up(tables, 64)
        inner_start, inner_end = _inner_columns(geometry.columns)
        args = product._asdict() | layout
        args |= {
            "geometry": geometry.struct(),
            "weights": address_of(product.weights),
            "block_rows": block_rows,
            "patches_offset": patches_offset,
            "inner_start": inner_start,
            "inner_end": inner_end,
            "fetches": _furthest(product, geometry, layout),
            "form": self.taps,
            "tile_rows": self.rows,
            "vectors": self.vectors,
            "low": product.bounds[0],
            "high": product.bounds[1],
        }
        depth, columns = geometry.taps * geometry.channels, geometry.out_channels
        # Threads that split the pixels each read all the weights. Those that split the channels
        # each read all the input, and leave their output where the next layer does not want it.
        weights = product.weights.nbytes // product.groups
        handed_over = geometry.pixels * (
            geometry.channels * product.input_itemsize / 2
            + columns * product.output_itemsize / planning_threads()
        )
        cycles = product.groups * self.cycles(geometry.pixels, depth, columns)
        if not layout["is_flat"]:  # Gathering counts when there are few channels.
            cycles += product.groups * geometry.pixels * geometry.rows.kernel * 6
        window, hints, mws = shared_out(
            cycles,
            Extent(columns, self.vectors * LANES, overhead=HANDOVER_CYCLES_PER_BYTE * handed_over),
            Extent(geometry.pixels, granule=2, overhead=rereading_cycles(weights, cycles)),
            Extent(product.groups),
            allow_blocks=True,
        )
        return Kernel(
            name,
            kernels("gemm").configure(args),
            window,
            hints=hints,
            mws=mws,
            working_size=patches_offset + block_rows * layout["patch_size"] + 2 * VECTOR_BYTES,
            keep=(product.weights, product.keep),
            flops=2 * product.groups * geometry.pixels * depth * columns,
        )


@cache
def gemm_table() -> list[GemmTile]:
    """For each panel width, the tallest tile that the registers hold."""
    table = []
    for taps in (1, 4, 2) if TARGET.has_quad_dot else (1, 2):
        for vectors in (4, 3, 2, 1):
            heights = (rows for rows in (8, 6, 4) if kernels("gemm").tile_fits(taps, rows, vectors))
            if rows := next(heights, 0):
                table.append(GemmTile(taps, rows, vectors))
    return table

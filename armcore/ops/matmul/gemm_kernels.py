"""The GEMM rows of the tables of kernels. pyx/planning/gemm.pxi has their cost and blocking."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cache
from typing import Any

from armcore._native.planning import GemmRow, Operands, SplitRow
from armcore.ops.conv.layer import Layer, shared_weights
from armcore.ops.conv.packing import Panels, pack_gemm
from armcore.ops.conv.weights import Form
from armcore.runtime.cpu import LANES, TARGET, kernels
from armcore.runtime.tensor import Array


class GemmTile(GemmRow):
    """The target's own, unless engines.py has given it an engine's name and module."""

    method = "gemm"
    engine = ""
    module: Any = None
    takes_any = True  # Whether it also multiplies operands that both come with the call.

    @property
    def panels(self) -> Panels:
        """What `run_address` reads of a matrix that is packed in the call."""
        return Panels(self.vectors)

    @property
    def native(self) -> Any:
        return self.module or kernels("gemm")

    @property
    def entry(self) -> dict[str, int]:
        """The Engine of pyx/include/engine.pxd."""
        calls = dict.fromkeys(("enter", "leave", "take_rows", "take_panel"), 0)
        multiples = dict.fromkeys(("row_multiple", "depth_multiple", "column_multiple"), 1)
        return {"multiply": self.native.multiply_address, **calls, **multiples}

    @property
    def name(self) -> str:
        ending = f"_{self.engine}" if self.engine else "_dot" * (self.taps == 4)
        return f"gemm_{self.rows}x{self.vectors * LANES}{ending}"

    @property
    def packing(self) -> Hashable:
        return "gemm", self.taps

    def supports(self, layer: Layer) -> bool:
        return layer.is_quantized == (self.taps > 1)

    def centre(self, layer: Layer) -> int:
        """A quad has no room for centred weights, so row sums make up the difference."""
        return layer.weight_zero_point if self.taps == 2 else layer.middle_code

    def taken(self, panels: Array, columns: int) -> Array:
        """What `run_address` reads of such a matrix, once it is packed."""
        return panels

    def pack(self, layer: Layer, panel: int, centre: int) -> Array:
        return layer.packed(pack_gemm, layer.groups, panel, self.taps, centre)

    def operands(self, layer: Layer, panel: int) -> Operands:
        run = self.native.run_address
        if self.taps == 1:
            return layer.operands(run, self.pack(layer, panel, 0), bias=layer.packed_bias())
        centre = self.centre(layer)
        return layer.operands(
            run,
            self.pack(layer, panel, centre),
            row_sum_factor=centre - layer.weight_zero_point,
            **layer.integer_arguments(self.taps),
        )


class SmallWeightTile(GemmTile):
    """Quads on a target that adds their products in int16, which is exact for 7-bit weights."""

    takes_any = False

    def supports(self, layer: Layer) -> bool:
        if not layer.is_quantized:
            return False
        return shared_weights(layer.weights, layer.bias, layer.rule).largest_magnitude <= 64

    def centre(self, layer: Layer) -> int:
        return layer.weight_zero_point


class SplitTile(SplitRow, GemmTile):
    """The same instructions, made exact for any weights of a byte by capping the inputs."""

    takes_any = False

    @property
    def name(self) -> str:
        return f"gemm_{self.rows}x{self.vectors * LANES}_split"

    def supports(self, layer: Layer) -> bool:
        """It gives no int32 sums."""
        return layer.output_itemsize == 1 and layer.weight_zero_point == layer.middle_code

    def operands(self, layer: Layer, panel: int) -> Operands:
        form, zero_point = Form.of(4, layer.dtype), layer.rule.quants[0].zero_point
        form = form._replace(shift=form.shift - self.shift(zero_point + form.shift))
        return layer.operands(
            self.native.split_address,
            self.pack(layer, panel, layer.middle_code),
            **layer.integer_arguments(4, form),
        )


@cache
def gemm_table() -> list[GemmTile]:
    """For each panel width, the tallest tile that the registers hold."""
    table: list[GemmTile] = []
    for taps in (1, 4, 2):
        for vectors in (4, 3, 2, 1):
            heights = (rows for rows in (8, 6, 4) if kernels("gemm").tile_fits(taps, rows, vectors))
            rows = next(heights, 0)
            if rows and taps == 4 and not TARGET.has_quad_dot:
                # Three instructions do the work of the pairs' four.
                table += SmallWeightTile(4, rows, vectors, 0.66), SplitTile(4, rows, vectors, 0.6)
            elif rows:
                table.append(GemmTile(taps, rows, vectors))
    for tile in table:
        tile.reads_segments = True
    return table


def cheapest_tile(rows: int, depth: int, columns: int, *, is_quantized: bool) -> GemmTile:
    """Of the target's own, for a (rows, depth) by (depth, columns) product."""
    tiles = (tile for tile in gemm_table() if tile.takes_any and is_quantized == (tile.taps > 1))
    return min(tiles, key=lambda tile: tile.product_cycles(rows, depth, columns))

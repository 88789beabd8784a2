"""AMX's rows of the tables of kernels. pyx/planning/amx.pxi has their cost and blocking."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from armcore._native.planning import AmxRow, Operands
from armcore.ops.conv.layer import Layer, shared_weights
from armcore.ops.conv.packing import Panels, pack_gemm
from armcore.ops.conv.weights import Form
from armcore.ops.matmul.gemm_kernels import GemmTile
from armcore.runtime.cpu import LANES
from armcore.runtime.kernel import round_up
from armcore.runtime.tensor import Array, address_of, aligned_empty

_SIDE = 16  # A tile's columns, and its units of depth.


def _in_steps(values: Array, groups: int, line: int, merges: bool, fill: int) -> Array:
    """(KH, KW, Cin, Cout) as (lines, taps, a line's channels, Cout), filled up to whole tiles."""
    height, width, channels, outputs = values.shape
    taps, channels = (height, width * channels) if merges else (height * width, channels)
    grouped = values.reshape(taps, channels, groups, outputs // groups)
    shape = taps, round_up(channels, line), groups, round_up(outputs // groups, _SIDE)
    if shape != grouped.shape:
        whole = np.full_like(grouped, fill, shape=shape)
        whole[:, :channels, :, : outputs // groups] = grouped
        grouped = whole
    return grouped.reshape(taps, shape[1] // line, line, -1).swapaxes(0, 1)


def _pack(values: Array, tile: AmxTile, groups: int, centre: int) -> Array:
    merges = tile.merges_taps(*values.shape[1:3])
    steps = _in_steps(values, groups, tile.line_values(), merges, centre)
    panels = pack_gemm(steps, 1, _SIDE // LANES, tile.taps, centre)
    if tile.taps > 1:
        return panels
    parts = 1 + (tile.kind == tile.module.kinds["split_bfloats"])
    packed = aligned_empty(parts * panels.size, np.uint16)
    depth = panels.size // _SIDE
    tile.module.convert_weights(address_of(packed), address_of(panels), depth, tile.kind)
    return packed


class AmxTile(AmxRow, GemmTile):
    @property
    def panels(self) -> Panels:
        return Panels(_SIDE // LANES, _SIDE, _SIDE)

    @property
    def packing(self) -> Hashable:
        return "amx", self.kind

    @property
    def entry(self) -> dict[str, int]:
        return dict(self.module.entries[self.kind])

    def pack(self, layer: Layer, panel: int, centre: int) -> Array:
        return layer.packed(_pack, self, layer.groups, centre)

    def operands(self, layer: Layer, panel: int) -> Operands:
        """The tiles take signed bytes as they are, so those too can be read in place."""
        if layer.dtype != np.int8:
            return super().operands(layer, panel)
        form = Form(self.taps, 0, 0, is_signed=True)
        weights = shared_weights(layer.weights, layer.bias, layer.rule)
        key = layer.bias, layer.rule, form, layer.dtype, layer.groups
        return layer.operands(
            self.module.signed_run_address,
            self.pack(layer, panel, self.centre(layer)),
            row_sum_factor=self.centre(layer) - layer.weight_zero_point,
            stage=layer.weights.packed(key, lambda: weights.stage(layer.dtype, form, layer.groups)),
            zero_point=layer.rule.quants[0].zero_point & 0xFF,
        )


def amx_tiles(kind: str, module: Any) -> list[AmxTile]:
    return [AmxTile(module.kinds[kind])]

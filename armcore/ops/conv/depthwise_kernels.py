"""The table of depthwise kernels. pyx/planning/depthwise.pxi has their cost and working space."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cache, lru_cache

import numpy as np

from armcore._native.planning import DepthwiseRow, Operands, RollingRow
from armcore.ops.conv.layer import Layer
from armcore.ops.conv.packing import pack_depthwise_floats, pack_depthwise_integers, pack_triples
from armcore.ops.conv.weights import zero_extended
from armcore.runtime.cpu import LANES, VECTOR_BYTES, kernels
from armcore.runtime.tensor import Array, aligned_copy


@lru_cache(16)
def _repeat_pattern(multiplier: int, itemsize: int) -> Array:
    """For each byte that 16 input bytes expand to, which of them it is."""
    elements = np.arange(16, dtype=np.uint8).reshape(-1, 1, itemsize)
    return aligned_copy(zero_extended(elements.repeat(multiplier, axis=1).ravel(), VECTOR_BYTES))


class DepthwiseTile(DepthwiseRow):
    @property
    def name(self) -> str:
        shape = f"{self.size}x{self.size}_s{self.stride}_{self.rows}x{self.columns}"
        return (shape if self.size else "native") + "_dot" * (self.taps == 4)

    @property
    def method(self) -> str:
        return "depthfirst" if self.size else "native"

    @property
    def packing(self) -> Hashable:
        return "floats" if self.taps == 1 else (self.taps, self.rows)

    def supports(self, layer: Layer) -> bool:
        if self.size and layer.window[:2] != ((self.size,) * 2, (self.stride,) * 2):
            return False
        if not layer.is_depthwise or layer.is_quantized != (self.taps > 1):
            return False
        # A quad has no room for weights whose zero point is off centre.
        return self.taps != 4 or layer.weight_zero_point == layer.middle_code

    def operands(self, layer: Layer, panel: int) -> Operands:
        run = kernels("depthwise").run_address
        pattern = _repeat_pattern(layer.out_channels // layer.channels, layer.dtype.itemsize)
        if self.taps == 1:
            packed = layer.weights.packed(
                (pack_depthwise_floats, layer.bias),
                lambda: pack_depthwise_floats(layer.weights.value, layer.bias.value),
            )
            return layer.operands(run, packed, repeat_pattern=pattern)
        groups = self.row_groups(layer.window.size[0], layer.window.stride[0])
        # Only the rows after a tile's first are shifted by the stride.
        tile = self.taps, self.rows, self.stride * (self.rows > 1), groups
        packed = layer.packed(pack_depthwise_integers, layer.weight_zero_point, *tile)
        arguments = layer._replace(groups=1).integer_arguments(self.taps)
        return layer.operands(run, packed, repeat_pattern=pattern, **arguments)


@lru_cache(16)
def _rolling_order(channels: int) -> Array:
    """The channel in each lane, as (blocks, four vectors, lanes)."""
    first, count = np.array(kernels("depthwise").rolling_blocks(channels)).T[:, :, None, None]
    within = np.arange(VECTOR_BYTES).reshape(-1, 4, 4).transpose(1, 0, 2).reshape(4, LANES)
    order: Array = first + within % count
    return order


def _rolling_constants(table: Array, triples: Array) -> Array:
    """For each vector of each block, its part of the stage's table and then its weights."""
    channels = triples.shape[1]
    planes = table.transpose(1, 0, 2).reshape(table.shape[1], -1)[:, :channels]
    lanes = np.concatenate([planes, triples]).take(_rolling_order(channels), axis=1)
    return aligned_copy(lanes.transpose(1, 2, 0, 3))


class RollingTile(RollingRow):
    method = "depthfirst"

    @property
    def name(self) -> str:
        return f"3x3_s{self.stride}_rolling" + "_dot" * (self.taps == 4)

    @property
    def packing(self) -> Hashable:
        return "triples", self.taps

    def _triples(self, layer: Layer) -> Array | None:
        return layer.packed(pack_triples, layer.weight_zero_point, self.taps == 3)

    def supports(self, layer: Layer) -> bool:
        """It gives no int32 sums."""
        if not (
            layer.output_itemsize == 1
            and layer.window[:2] == ((3, 3), (self.stride,) * 2)
            and layer.is_depthwise
            and layer.out_channels >= self.least_channels
        ):
            return False
        is_centred = layer.weight_zero_point == layer.middle_code
        return is_centred or (self.taps == 3 and self._triples(layer) is not None)

    def operands(self, layer: Layer, panel: int) -> Operands:
        arguments, triples = layer._replace(groups=1).integer_arguments(4), self._triples(layer)
        assert triples is not None
        packed = layer.weights.packed(
            (self.packing, layer.bias, layer.rule, layer.dtype),
            lambda: _rolling_constants(arguments["stage"].table, triples),
        )
        pattern = _repeat_pattern(layer.out_channels // layer.channels, 1)
        run = kernels("depthwise").run_address
        return layer.operands(run, packed, repeat_pattern=pattern, **arguments)


@cache
def depthwise_table() -> list[DepthwiseTile | RollingTile]:
    tiles: dict[tuple[int, int, int, int, int], int] = kernels("depthwise").tiles
    rolling: dict[tuple[int, int], int] = kernels("depthwise").rolling_tiles
    return [
        *(DepthwiseTile(*tile, function) for tile, function in tiles.items()),
        *(RollingTile(*tile, function) for tile, function in rolling.items()),
    ]

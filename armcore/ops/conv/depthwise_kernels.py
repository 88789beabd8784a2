"""The table of depthwise kernels. pyx/planning/depthwise.pxi has their cost and working space."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cache, lru_cache

import numpy as np

from armcore._native.planning import DepthwiseRow, Operands
from armcore.ops.conv.layer import Layer
from armcore.ops.conv.packing import pack_depthwise_floats, pack_depthwise_integers
from armcore.ops.conv.weights import zero_extended
from armcore.runtime.cpu import VECTOR_BYTES, kernels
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


@cache
def depthwise_table() -> list[DepthwiseTile]:
    tiles: dict[tuple[int, int, int, int, int], int] = kernels("depthwise").tiles
    return [DepthwiseTile(*tile, function) for tile, function in tiles.items()]

"""The rows whose vectors run along the image's row. pyx/planning/staged.pxi has their cost."""

from __future__ import annotations

from functools import cache

import numpy as np

from armcore._native.planning import Operands, PlanarRow
from armcore.ops.conv.layer import Layer
from armcore.ops.conv.weights import zero_extended
from armcore.ops.matmul.requantize import PackedStage
from armcore.runtime.cpu import LANES, kernels
from armcore.runtime.tensor import Array, address_of, aligned_copy

_INTERLEAVED = 2  # As a panel.
_WRAPPED_VECTORS = 3  # The kernel requantises four vectors at once, from anywhere in a period.


def _terms(layer: Layer) -> Array:
    """The bias and then each weight, by output channel. An 8-bit layer's bias is in its stage."""
    weights = layer.weights.value.reshape(-1, layer.out_channels).astype(np.float32)
    if layer.is_quantized:
        return np.vstack([np.zeros_like(weights[0]), weights - layer.weight_zero_point])
    return np.vstack([layer.bias.value, weights])


def _pack_planes(layer: Layer, tile_channels: int) -> Array:
    """For each tile of a group's output channels, their terms."""
    terms = _terms(layer)
    groups = layer.groups if tile_channels > 1 else 1
    padded = zero_extended(terms.reshape(len(terms), groups, -1), tile_channels)
    return aligned_copy(padded.reshape(len(terms), -1, tile_channels).swapaxes(0, 1), np.float32)


def _pack_periods(layer: Layer, tile_channels: int) -> Array:
    """For each vector in LANES pixels of interleaved channels, its terms."""
    terms = np.tile(_terms(layer), LANES)
    return aligned_copy(terms.reshape(len(terms), -1, LANES).swapaxes(0, 1), np.float32)


def _periodic_stage(stage: PackedStage, period: int) -> PackedStage:
    channels = np.arange((period + _WRAPPED_VECTORS) * LANES).reshape(-1, LANES) % period
    table = aligned_copy(stage.table[channels // LANES, :, channels % LANES].swapaxes(1, 2))
    return PackedStage(stage.struct | {"table": address_of(table)}, table)


class PlanarForm(PlanarRow):
    method = "planar"

    @property
    def name(self) -> str:
        return "planar" if self.tile_channels == 1 else "planar_mixing"

    @property
    def packing(self) -> str:
        return self.name

    def supports(self, layer: Layer) -> bool:
        """It gives no int32 sums, and so leaves dynamically quantised layers to the others."""
        if self.tile_channels == 1:
            return layer.is_depthwise and layer.output_itemsize == layer.dtype.itemsize
        mixes = layer.groups < layer.channels or layer.channels < layer.out_channels
        return mixes and not layer.is_quantized and layer.slopes is None

    def operands(self, layer: Layer, panel: int) -> Operands:
        pack = _pack_periods if panel == _INTERLEAVED else _pack_planes
        centre = layer.weight_zero_point if layer.is_quantized else layer.bias
        packed = layer.weights.packed(
            (pack, self.tile_channels, layer.groups, centre),
            lambda: pack(layer, self.tile_channels),
        )
        arguments = layer._replace(groups=1).integer_arguments(2) if layer.is_quantized else {}
        if arguments and panel == _INTERLEAVED:
            arguments["stage"] = _periodic_stage(arguments["stage"], layer.out_channels)
        return layer.operands(kernels("planar").run_address, packed, **arguments)


PLANAR = PlanarForm(1)


@cache
def mixing_row() -> PlanarForm:
    return PlanarForm(kernels("planar").mixing_channels)

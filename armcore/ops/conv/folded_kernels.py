"""The row for 8-bit layers of very few output channels. gemm_folded.pxi has the method."""

from __future__ import annotations

from functools import cache

import numpy as np

from armcore._native.planning import FoldedRow, Operands
from armcore.ops.conv.layer import Layer
from armcore.ops.conv.weights import zero_extended
from armcore.ops.matmul.requantize import PackedStage
from armcore.runtime.cpu import LANES, TARGET, kernels
from armcore.runtime.tensor import Array, address_of, aligned_copy

_FOLD = LANES // FoldedRow.channels


def _pack(values: Array, taps: int, centre: int) -> Array:
    """(KH, KW, Cin, Cout), less `centre`, as (steps, output channels, a step's depth)."""
    matrix = values.reshape(-1, values.shape[-1]).astype(np.int16) - np.int16(centre)
    step = _FOLD * taps
    steps = zero_extended(matrix, step, FoldedRow.channels).reshape(-1, step, FoldedRow.channels)
    return aligned_copy(steps.transpose(0, 2, 1).astype(np.int8 if taps == 4 else np.int16))


def _repeated(stage: PackedStage) -> PackedStage:
    """For vectors that hold several pixels."""
    table = aligned_copy(np.tile(stage.table[..., : FoldedRow.channels], _FOLD))
    return PackedStage(stage.struct | {"table": address_of(table)}, table)


class FoldedTile(FoldedRow):
    method = "gemm"
    engine = ""
    packing = "folded"

    @property
    def name(self) -> str:
        return f"gemm_{self.rows}x{self.channels}_folded"

    def supports(self, layer: Layer) -> bool:
        """It gives no int32 sums, and a quad has no room for weights that are off centre."""
        return (
            layer.output_itemsize == layer.groups == 1
            and layer.out_channels <= self.channels
            and (self.taps == 2 or layer.weight_zero_point == layer.middle_code)
        )

    def operands(self, layer: Layer, panel: int) -> Operands:
        arguments = layer.integer_arguments(self.taps)
        arguments["stage"] = _repeated(arguments["stage"])
        packed = layer.packed(_pack, self.taps, layer.weight_zero_point)
        return layer.operands(kernels("gemm").folded_address, packed, **arguments)


@cache
def folded_table() -> list[FoldedTile]:
    """Empty where so few channels fill a vector."""
    return [FoldedTile(4 if TARGET.has_quad_dot else 2)] if _FOLD > 1 else []

"""The rows for convolutions in narrow groups. pyx/planning/staged.pxi has their cost."""

from __future__ import annotations

import math

import numpy as np

from armcore._native.planning import GroupedRow, Operands
from armcore.ops.conv.layer import Layer
from armcore.ops.conv.weights import zero_extended
from armcore.runtime.cpu import LANES, kernels
from armcore.runtime.tensor import Array, aligned_copy

_WIDEST = 64  # Wider groups have enough outputs for the GEMM's tiles to share each load.
_EXACT_TERMS = 256  # Products of two 8-bit values that float32 adds up without rounding.


def _pack_slices(values: Array, span: int, centre: int) -> Array:
    """(KH, KW, Cin, Cout) as (slice of outputs, span of inputs, tap, output, input)."""
    padded = zero_extended(values.astype(np.float32) - centre, LANES)
    shape = -1, values.shape[2] // span, span, padded.shape[3] * span // LANES, LANES // span
    return aligned_copy(padded.reshape(shape).transpose(3, 1, 0, 4, 2))


class GroupedForm(GroupedRow):
    method = name = "grouped"

    @property
    def packing(self) -> str:
        return self.name

    def supports(self, layer: Layer) -> bool:
        """Each layer has at most one: the shortest span whose slices lie within groups."""
        inputs, outputs = layer.channels // layer.groups, layer.out_channels // layer.groups
        if layer.is_quantized and math.prod(layer.weights.shape[:3]) > _EXACT_TERMS:
            return False
        return (
            layer.groups > 1
            and not layer.is_depthwise
            and outputs <= _WIDEST
            and self.span == LANES // math.gcd(outputs, LANES)
            and inputs % self.span == 0
            and layer.output_itemsize == layer.dtype.itemsize
        )

    def operands(self, layer: Layer, panel: int) -> Operands:
        run, whole = kernels("grouped").run_address, layer._replace(groups=1)
        if layer.is_quantized:
            packed = layer.packed(_pack_slices, self.span, layer.weight_zero_point)
            return layer.operands(run, packed, **whole.integer_arguments(2))
        packed = layer.packed(_pack_slices, self.span, 0)
        return layer.operands(run, packed, bias=whole.packed_bias())


GROUPED = tuple(GroupedForm(span) for span in (1, 2, 4))

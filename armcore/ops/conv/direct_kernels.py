"""The row for float layers of few output channels. pyx/planning/direct.pxi has its cost."""

from __future__ import annotations

import numpy as np

from armcore._native.planning import DirectRow, Operands
from armcore.ops.conv.layer import Layer
from armcore.ops.conv.weights import zero_extended
from armcore.runtime.cpu import LANES, kernels
from armcore.runtime.tensor import Array, aligned_copy


def _pack_filters(values: Array) -> Array:
    """(KH, KW, Cin, Cout) by output channel, with each filter row in whole vectors."""
    rows = values.transpose(3, 0, 1, 2).reshape(values.shape[3], len(values), -1)
    return aligned_copy(zero_extended(rows, LANES), np.float32)


class DirectForm(DirectRow):
    method = "direct"
    name = packing = "direct_filter"

    def supports(self, layer: Layer) -> bool:
        size, stride, dilation, _ = layer.window
        # Every input in a band is staged, so none may go unread.
        if layer.is_quantized or dilation != (1, 1) or stride[0] > size[0] or stride[1] > size[1]:
            return False
        return layer.groups == 1 and layer.out_channels <= LANES // 2

    def operands(self, layer: Layer, panel: int) -> Operands:
        run = kernels("direct").run_address
        return layer.operands(run, layer.packed(_pack_filters), bias=layer.packed_bias())


DIRECT = DirectForm()

"""Convolution."""

from __future__ import annotations

from typing import Any, SupportsIndex

from armcore.ops.codes import check_choice
from armcore.ops.conv.base import Convolution
from armcore.ops.conv.layout_hints import Reading
from armcore.ops.conv.ops import Convolve
from armcore.ops.keywords import Activation, Order, Paddings, Precision, Sizes, explained
from armcore.ops.matmul.engines import PRECISIONS
from armcore.quantization import Quantization
from armcore.runtime.kernel import Hints, Mws
from armcore.runtime.tensor import Array, Shape, as_integer

_MEANINGS = {
    "weights": "(KH, KW, Cin/groups, Cout), or PyTorch's (Cout, Cin/groups, KH, KW) with "
    'layout="NCHW". float32, float16, uint8 or int8.',
    "method": 'Admits only the kernels of one method: "gemm", "winograd", "direct", '
    '"grouped", "planar" or, with a group for each channel, "depthfirst" or "native".',
}


@explained(**_MEANINGS)
class Conv2d(Convolution):
    """Two-dimensional convolution. Call it on images of any size, from any thread."""

    def __init__(
        self,
        weights: Any,
        bias: Any = None,
        *,
        groups: SupportsIndex = 1,
        stride: Sizes = 1,
        padding: Paddings = 0,
        dilation: Sizes = 1,
        activation: Activation = None,
        input_quant: Quantization | None = None,
        weight_quant: Quantization | None = None,
        output_quant: Quantization | None = None,
        rounding: str = "acl",
        layout: str = "NHWC",
        kernel: str | None = None,
        method: str | None = None,
        precision: Precision = "highest",
        order: Order = "C",
    ) -> None:
        fields = self._take_keywords(stride, padding, dilation, layout, order, kernel, method)
        check_choice("precision", precision, PRECISIONS)
        fields |= {"output_quant": output_quant, "rounding": rounding, "precision": precision}
        values = self._own_weights(weights)
        if values.ndim != 4:
            axes = "Cout, Cin/groups, KH, KW" if layout == "NCHW" else "KH, KW, Cin/groups, Cout"
            raise ValueError(f"weights have shape {values.shape}; expected ({axes})")
        values = values.transpose(2, 3, 1, 0) if layout == "NCHW" else values
        self._groups = as_integer(groups, "groups", 1)
        op = Convolve(groups=self._groups, **fields)
        with self._hinting():
            op.check_groups(values.shape)
        self._take_weights(op, values, bias, activation, (input_quant, weight_quant))

    def _reading(self, layout: str, weights: Shape) -> Reading | None:
        rows, columns, depth, filters = weights[::-1] if layout == "NCHW" else weights
        reading = Reading(rows * columns, filters, depth * self._groups)
        return None if filters % self._groups else reading


@explained(**_MEANINGS)
def conv2d(
    x: Any,
    weights: Any,
    bias: Any = None,
    *,
    groups: SupportsIndex = 1,
    stride: Sizes = 1,
    padding: Paddings = 0,
    dilation: Sizes = 1,
    activation: Activation = None,
    input_quant: Quantization | None = None,
    weight_quant: Quantization | None = None,
    output_quant: Quantization | None = None,
    rounding: str = "acl",
    layout: str = "NHWC",
    kernel: str | None = None,
    method: str | None = None,
    precision: Precision = "highest",
    order: Order = "C",
    out: Any = None,
    hints: Hints | None = None,
    mws: Mws | None = None,
    working_space: Any = None,
) -> Array:
    """`Conv2d` in one call. It packs the weights each time; the class keeps them."""
    return Conv2d._once(**locals())

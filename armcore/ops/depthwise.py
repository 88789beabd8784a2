"""Depthwise convolution."""

from __future__ import annotations

from typing import Any, SupportsIndex

from armcore.ops.conv.base import Convolution
from armcore.ops.conv.layout_hints import Reading
from armcore.ops.conv.ops import ConvolveDepthwise
from armcore.ops.keywords import Activation, Order, Paddings, Sizes, explained
from armcore.quantization import Quantization
from armcore.runtime.kernel import Hints, Mws
from armcore.runtime.tensor import Array, Shape, as_integer

_MEANINGS = {
    "weights": '(KH, KW, C * M), or PyTorch\'s (C * M, 1, KH, KW) with layout="NCHW". float32, '
    "float16, uint8 or int8.",
    "method": 'Admits only the kernels of one method: "depthfirst", "planar" or "native".',
    "depth_multiplier": "M, the filters for each input channel. It follows from the input, and is "
    "checked against this if given.",
}


@explained(**_MEANINGS)
class DepthwiseConv2d(Convolution):
    """Filters each input channel on its own; output channel c * M + m reads input channel c."""

    def __init__(
        self,
        weights: Any,
        bias: Any = None,
        *,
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
        depth_multiplier: SupportsIndex | None = None,
        order: Order = "C",
    ) -> None:
        fields = self._take_keywords(stride, padding, dilation, layout, order, kernel, method)
        fields |= {"output_quant": output_quant, "rounding": rounding}
        values = self._own_weights(weights)
        self._multiplier = (
            None
            if depth_multiplier is None
            else as_integer(depth_multiplier, "depth_multiplier", 1)
        )
        if not self._reading(layout, values.shape):
            expected = "C*M, 1, KH, KW" if layout == "NCHW" else "KH, KW, C*M"
            with self._hinting():
                raise ValueError(f"weights have shape {values.shape}; expected ({expected})")
        values = values[:, 0].transpose(1, 2, 0) if layout == "NCHW" else values
        quants = input_quant, weight_quant
        self._take_weights(ConvolveDepthwise(**fields), values, bias, activation, quants)
        if self._multiplier and values.shape[2] % self._multiplier:
            raise ValueError(
                f"depth_multiplier is {depth_multiplier}; "
                f"expected a divisor of the weights' {values.shape[2]} channels"
            )

    def _reading(self, layout: str, weights: Shape) -> Reading | None:
        is_planar = layout == "NCHW"
        if (len(weights) != 4 or weights[1] != 1) if is_planar else len(weights) != 3:
            return None
        filters, *_, rows, columns = weights if is_planar else weights[::-1]
        channels = None if self._multiplier is None else filters // self._multiplier
        return Reading(rows * columns, filters, channels)

    def _check_channels(self, channels: int) -> None:
        filters = self._weights.channels
        if self._multiplier not in (None, filters // channels):
            raise ValueError(
                f"depth_multiplier is {self._multiplier}, but weights have {filters} channels and "
                f"x has {channels}; expected {filters // channels}"
            )


@explained(**_MEANINGS)
def depthwise_conv2d(
    x: Any,
    weights: Any,
    bias: Any = None,
    *,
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
    depth_multiplier: SupportsIndex | None = None,
    order: Order = "C",
    out: Any = None,
    hints: Hints | None = None,
    mws: Mws | None = None,
    working_space: Any = None,
) -> Array:
    """`DepthwiseConv2d` in one call. It packs the weights each time; the class keeps them."""
    return DepthwiseConv2d._once(**locals())

"""Depthwise convolution."""

from __future__ import annotations

from typing import Any

from armcore.ops.conv.base import Convolution
from armcore.ops.conv.ops import ConvolveDepthwise
from armcore.quantization import Quantization
from armcore.runtime.tensor import Array, as_integer


class DepthwiseConv2d(Convolution):
    """Filters each input channel on its own; output channel c * M + m reads input channel c.

    Weights are (KH, KW, C * M), or PyTorch's (C * M, 1, KH, KW) with layout="NCHW".
    """

    def __init__(
        self,
        weights: Any,
        bias: Any = None,
        *,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        activation: Any = None,
        input_quant: Quantization | None = None,
        weight_quant: Quantization | None = None,
        output_quant: Quantization | None = None,
        rounding: str = "acl",
        layout: str = "NHWC",
        kernel: str | None = None,
        method: str | None = None,
        depth_multiplier: int | None = None,
        order: str = "C",
    ) -> None:
        fields = self._take_keywords(stride, padding, dilation, layout, order, kernel, method)
        fields |= {"output_quant": output_quant, "rounding": rounding}
        values = self._own_weights(weights)
        if layout == "NCHW":
            if values.ndim != 4 or values.shape[1] != 1:
                raise ValueError(f"weights have shape {values.shape}; expected (C*M, 1, KH, KW)")
            values = values[:, 0].transpose(1, 2, 0)
        elif values.ndim != 3:
            raise ValueError(f"weights have shape {values.shape}; expected (KH, KW, C*M)")
        quants = input_quant, weight_quant
        self._take_weights(ConvolveDepthwise(**fields), values, bias, activation, quants)
        self._multiplier = depth_multiplier
        if depth_multiplier is not None and values.shape[2] % as_integer(
            depth_multiplier, "depth_multiplier", 1
        ):
            raise ValueError(
                f"depth_multiplier is {depth_multiplier}; "
                f"expected a divisor of the weights' {values.shape[2]} channels"
            )

    def _check_channels(self, channels: int) -> None:
        filters = self._weights.channels
        if self._multiplier not in (None, filters // channels):
            raise ValueError(
                f"depth_multiplier is {self._multiplier}, but weights have {filters} channels and "
                f"x has {channels}; expected {filters // channels}"
            )


def depthwise_conv2d(x: Any, weights: Any, bias: Any = None, **keywords: Any) -> Array:
    """`DepthwiseConv2d` in one call, with the keywords of both its constructor and its call."""
    return DepthwiseConv2d._once(x, weights, bias, keywords)

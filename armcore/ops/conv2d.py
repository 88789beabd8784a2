"""Convolution."""

from __future__ import annotations

from typing import Any

from armcore.ops.codes import check_choice
from armcore.ops.conv.base import Convolution
from armcore.ops.conv.ops import Convolve
from armcore.ops.matmul.engines import PRECISIONS
from armcore.quantization import Quantization
from armcore.runtime.tensor import Array, as_integer


class Conv2d(Convolution):
    """Two-dimensional convolution, by GEMM or Winograd.

    Weights are (KH, KW, Cin / groups, Cout), or PyTorch's (Cout, Cin / groups, KH, KW) with
    layout="NCHW". A `precision` of "high" or "medium" permits quicker, rounder float32 products.
    """

    def __init__(
        self,
        weights: Any,
        bias: Any = None,
        *,
        groups: int = 1,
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
        precision: str = "highest",
        order: str = "C",
    ) -> None:
        fields = self._take_keywords(stride, padding, dilation, layout, order, kernel, method)
        check_choice("precision", precision, PRECISIONS)
        fields |= {"output_quant": output_quant, "rounding": rounding, "precision": precision}
        values = self._own_weights(weights)
        if values.ndim != 4:
            order = "Cout, Cin/groups, KH, KW" if layout == "NCHW" else "KH, KW, Cin/groups, Cout"
            raise ValueError(f"weights have shape {values.shape}; expected ({order})")
        values = values.transpose(2, 3, 1, 0) if layout == "NCHW" else values
        op = Convolve(groups=as_integer(groups, "groups", 1), **fields)
        op.check_groups(values.shape)
        self._take_weights(op, values, bias, activation, (input_quant, weight_quant))


def conv2d(x: Any, weights: Any, bias: Any = None, **keywords: Any) -> Array:
    """`Conv2d` in one call, with the keywords of both its constructor and its call."""
    return Conv2d._once(x, weights, bias, keywords)

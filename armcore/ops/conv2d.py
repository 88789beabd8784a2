"""Convolution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from armcore.ops.conv.base import Candidate, Convolution
from armcore.ops.conv.winograd_kernels import WINOGRAD_TABLE
from armcore.ops.matmul.gemm_kernels import gemm_table
from armcore.quantization import Quantization
from armcore.runtime.tensor import Array, as_integer


class Conv2d(Convolution):
    """Two-dimensional convolution, by GEMM or Winograd.

    Weights are (KH, KW, Cin / groups, Cout), or PyTorch's (Cout, Cin / groups, KH, KW) with
    layout="NCHW".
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
    ) -> None:
        self._take_keywords(stride, padding, dilation, layout, kernel, method)
        values = self._own_weights(weights)
        if values.ndim != 4:
            order = "Cout, Cin/groups, KH, KW" if layout == "NCHW" else "KH, KW, Cin/groups, Cout"
            raise ValueError(f"weights have shape {values.shape}; expected ({order})")
        values = values.transpose(2, 3, 1, 0) if layout == "NCHW" else values
        self._groups = as_integer(groups, "groups", 1)
        if values.shape[3] % self._groups:
            raise ValueError(
                f"groups is {groups}; expected a divisor of the {values.shape[3]} output channels"
            )
        quants = input_quant, weight_quant, output_quant
        self._take_weights(values, bias, activation, quants, rounding)

    def _table(self) -> Sequence[Candidate]:
        return [*gemm_table(), *WINOGRAD_TABLE]

    def _check_channels(self, channels: int) -> None:
        per_group = self._weights.values.shape[2]
        if channels != per_group * self._groups:
            raise ValueError(
                f"x has {channels} channels; expected {per_group * self._groups} "
                f"(weights take {per_group}, and groups is {self._groups})"
            )


def conv2d(x: Any, weights: Any, bias: Any = None, **keywords: Any) -> Array:
    """`Conv2d` in one call, with the keywords of both its constructor and its call."""
    return Conv2d._once(x, weights, bias, keywords)

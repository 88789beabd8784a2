"""The fully connected layer."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from armcore.ops.codes import check_choice
from armcore.ops.conv.base import Choice, Convolution
from armcore.ops.conv.layout_hints import Reading
from armcore.ops.keywords import Activation, Precision, explained
from armcore.ops.matmul.engines import PRECISIONS
from armcore.ops.matmul.fully_connected import FullyConnect
from armcore.ops.op import Fact
from armcore.quantization import Quantization
from armcore.runtime.tensor import Shape, TensorInfo


@explained(
    weights='(K, N), or PyTorch\'s (N, K) with layout="NCHW". float32, float16, uint8 or int8.',
    layout='"NHWC", or "NCHW" for weights in PyTorch\'s order. The input is (..., K) in both.',
)
class Linear(Convolution):
    """(..., K) times the weights, plus the bias, gives (..., N). The weights are packed once."""

    def __init__(
        self,
        weights: Any,
        bias: Any = None,
        *,
        activation: Activation = None,
        input_quant: Quantization | None = None,
        weight_quant: Quantization | None = None,
        output_quant: Quantization | None = None,
        rounding: str = "acl",
        layout: str = "NHWC",
        kernel: str | None = None,
        precision: Precision = "highest",
    ) -> None:
        name = self._take_keywords(1, 0, 1, layout, "C", kernel, None)["kernel"]
        self._to_kernel_axes = None
        check_choice("precision", precision, PRECISIONS)
        values = self._own_weights(weights)
        if values.ndim != 2:
            axes = "N, K" if layout == "NCHW" else "K, N"
            raise ValueError(f"weights have shape {values.shape}; expected ({axes})")
        values = values.T if layout == "NCHW" else values
        op = FullyConnect(
            output_quant=output_quant, rounding=rounding, precision=precision, kernel=name
        )
        self._take_weights(op, values, bias, activation, (input_quant, weight_quant))

    def _facts(self, *inputs: TensorInfo) -> Sequence[Fact]:
        return Fact(inputs[0].shape, inputs[0].dtype, self._input_quant), *self._constants

    def _reading(self, layout: str, weights: Shape) -> Reading:
        depth, filters = weights[::-1] if layout == "NCHW" else weights
        return Reading(1, filters, depth)

    def _channels(self, shape: Shape) -> tuple[int, int]:
        return shape[-1], shape[-1]

    def _choice(self, x: TensorInfo, output: TensorInfo) -> Choice:
        rows = output.shape[:-1]
        size = (1, 1, math.prod(rows)) if len(rows) > 3 else (1, 1, 1, *rows)[-3:]
        return super()._choice(x, output)._replace(size=size)

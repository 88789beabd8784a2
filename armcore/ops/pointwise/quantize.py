"""Conversions between float32 and quantised codes."""

from __future__ import annotations

from typing import Any

import numpy as np

from armcore.ops.codes import BYTE_TYPES, FLOAT32, check_choice, check_dtype, checked_quant, flip_of
from armcore.ops.operator import Operator
from armcore.ops.walk import (
    axes_of,
    elementwise_axes,
    kernel_name,
    merged,
    vector_cycles,
    walking_kernel,
)
from armcore.quantization import Quantization
from armcore.runtime.cpu import LANES, kernels
from armcore.runtime.kernel import Kernel
from armcore.runtime.tensor import Array, TensorInfo, address_of


def _check_scales(quantization: Quantization, x: TensorInfo, codes: np.dtype[Any]) -> None:
    checked_quant("quantization", quantization, codes, channels=x.shape[-1] if x.shape else 1)


def _conversion_kernel(
    direction: str, quant: Quantization, output: TensorInfo, x: TensorInfo, ties_away: bool = False
) -> Kernel:
    codes = x.dtype if output.dtype == FLOAT32 else output.dtype
    per_channel = np.size(quant.scale) > 1
    if per_channel:
        channels, *outer = axes_of(x.shape, output.strides, x.strides)
        axes, scales = [channels, *merged(outer)], np.array(quant.scale, np.float32)
    else:
        axes, scales = elementwise_axes(output, x), np.full(LANES, quant.scale, np.float32)
    arguments = {
        "scales": address_of(scales),
        "scale_step": per_channel,
        "zero_point": quant.zero_point + flip_of(codes),
        "flip": flip_of(codes),
        "ties_away": ties_away,
    }
    return walking_kernel(
        kernel_name(codes, direction),
        getattr(kernels("elementwise"), direction),
        axes,
        arguments,
        cycles=vector_cycles(6),
        flops=1,
        keep=scales,
    )


class Quantize(Operator):
    """round(x / scale) + zero_point, saturated. Ties go to "even" (ONNX) or "away" (TFLite)."""

    def __init__(self, quantization: Quantization, dtype: Any, *, ties: str = "even") -> None:
        self._quantization, self._dtype, self._ties = quantization, np.dtype(dtype), ties
        check_dtype("the output", self._dtype, BYTE_TYPES)
        check_choice("ties", ties, ("even", "away"))

    def _infer(self, x: TensorInfo) -> TensorInfo:
        check_dtype("x", x.dtype, (FLOAT32,))
        _check_scales(self._quantization, x, self._dtype)
        return TensorInfo.dense(x.shape, self._dtype)

    def _configure(self, output: TensorInfo, x: TensorInfo) -> Kernel:
        return _conversion_kernel("quantize", self._quantization, output, x, self._ties == "away")


class Dequantize(Operator):
    """scale * (q - zero_point), in float32."""

    def __init__(self, quantization: Quantization) -> None:
        self._quantization = quantization

    def _infer(self, x: TensorInfo) -> TensorInfo:
        check_dtype("q", x.dtype, (*BYTE_TYPES, np.dtype(np.int32)))
        _check_scales(self._quantization, x, x.dtype)
        return TensorInfo.dense(x.shape, FLOAT32)

    def _configure(self, output: TensorInfo, x: TensorInfo) -> Kernel:
        return _conversion_kernel("dequantize", self._quantization, output, x)


def quantize(x: Any, quantization: Quantization, dtype: Any) -> Array:
    """Converts float32 to uint8 or int8: round(x / scale) + zero_point, saturated.

    Ties go to even, and NaN to the zero point. Per-channel scales run along the last axis.
    """
    return Quantize(quantization, dtype)(x)


def dequantize(q: Any, quantization: Quantization) -> Array:
    """Converts uint8, int8 or int32 to float32: scale * (q - zero_point).

    Per-channel scales run along the last axis.
    """
    return Dequantize(quantization)(q)

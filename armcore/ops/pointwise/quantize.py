"""Conversions between float32 and quantised codes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from armcore.ops.codes import BYTE_TYPES, FLOAT32, check_choice, check_dtype, checked_quant, flip_of
from armcore.ops.op import Axes, Configure, Fact, KernelOp, Openness
from armcore.ops.walk import (
    Walker,
    axes_of,
    kernel_name,
    merged,
    vector_cycles,
)
from armcore.quantization import Quantization
from armcore.runtime.cpu import kernels
from armcore.runtime.kernel import Kernel
from armcore.runtime.tensor import TensorInfo, address_of


def _check_scales(quant: Quantization | None, x: Fact, codes: np.dtype[Any]) -> Quantization:
    return checked_quant("quantization", quant, codes, channels=x.shape[-1] if x.shape else 1)


def _along_channels(walker: Walker, output: TensorInfo, x: TensorInfo) -> Kernel:
    channels, *outer = axes_of(x.shape, output.strides, x.strides)
    return walker.over([channels, *merged(outer)])


def coding(
    quant: Quantization, dtype: np.dtype[Any], bounds: tuple[int, int] | None = None
) -> dict[str, Any]:
    """The struct in coding.pxi, for one scale. `bounds` are values of `dtype`."""
    flip = flip_of(dtype)
    low, high = (bounds[0] + flip, bounds[1] + flip) if bounds else (0, 255)
    scale, zero_point = np.ravel(quant.scale)[0], quant.zero_point + flip
    return {"scale": scale, "zero_point": zero_point, "flip": flip, "low": low, "high": high}


def _conversion(
    direction: str, quant: Quantization, codes: np.dtype[Any], ties_away: bool = False
) -> Configure:
    per_channel, scales = np.size(quant.scale) > 1, np.array(quant.scale, np.float32, ndmin=1)
    arguments = {
        "coding": coding(quant, codes),
        "scales": address_of(scales) if per_channel else 0,
        "ties_away": ties_away,
    }
    walker = Walker(
        kernel_name(codes, direction),
        getattr(kernels("quantization"), direction),
        arguments,
        cycles=vector_cycles(5),
        flops=1,
        keep=scales,
    )
    return partial(_along_channels, walker) if per_channel else walker.elementwise


@dataclass(frozen=True)
class Quantize(KernelOp):
    """round(x / scale) + zero_point, saturated. Ties go to "even" (ONNX) or "away" (TFLite)."""

    quant: Quantization
    dtype: np.dtype[Any]
    ties: str = "even"

    axes = Axes.POINTWISE
    takes_half = False

    def infer(self, *inputs: Fact) -> tuple[Fact, ...]:
        (x,) = inputs
        check_dtype("the output", self.dtype, BYTE_TYPES)
        check_choice("ties", self.ties, ("even", "away"))
        check_dtype("x", x.dtype, (FLOAT32,))
        return (Fact(x.shape, self.dtype, _check_scales(self.quant, x, self.dtype)),)

    def prepare(self, output: Fact, inputs: Sequence[Fact], openness: Openness) -> Configure:
        return _conversion("quantize", self.quant, self.dtype, self.ties == "away")


@dataclass(frozen=True)
class Dequantize(KernelOp):
    """scale * (q - zero_point), in float32."""

    axes = Axes.POINTWISE

    def infer(self, *inputs: Fact) -> tuple[Fact, ...]:
        (x,) = inputs
        check_dtype("q", x.dtype, (*BYTE_TYPES, np.dtype(np.int32)))
        _check_scales(x.quant, x, x.dtype)
        return (Fact(x.shape, FLOAT32),)

    def prepare(self, output: Fact, inputs: Sequence[Fact], openness: Openness) -> Configure:
        (x,) = inputs
        return _conversion("dequantize", _check_scales(x.quant, x, x.dtype), x.dtype)

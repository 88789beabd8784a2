"""Softmax and its logarithm, along any axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from armcore._fixed_point import softmax_exponentials
from armcore.ops.codes import FLOAT32, LAYER_TYPES, check_dtype, checked_quant, flip_of
from armcore.ops.op import Axes, Configure, Fact, KernelOp, Openness
from armcore.ops.reduce.along_axis import axis_kernel
from armcore.ops.walk import checked_axis
from armcore.quantization import Quantization
from armcore.runtime.tensor import Shape, address_of


@dataclass(frozen=True)
class Softmax(KernelOp):
    """exp(beta * x), normalised; on 8-bit data, LiteRT's fixed-point reference kernel."""

    axis: int = -1
    beta: float = 1.0
    output_quant: Quantization | None = None

    axes = Axes.ALONG
    takes_half = False
    works_in_place = True

    def in_order(self, order: Shape) -> tuple[Shape, Softmax]:
        return order, replace(self, axis=order.index(checked_axis(self.axis, order)))

    def infer(self, *inputs: Fact) -> tuple[Fact, ...]:
        (x,) = inputs
        if not 0 <= self.beta < math.inf:
            raise ValueError(f"beta must be finite and not negative, got {self.beta}")
        check_dtype("x", x.dtype, LAYER_TYPES)
        checked_axis(self.axis, x.shape)
        if x.dtype != FLOAT32:
            checked_quant("input_quant", x.quant, x.dtype)
            target = checked_quant("output_quant", self.output_quant, x.dtype)
            # Converters write 1/255 as well as 1/256, and LiteRT counts in 256ths for both.
            if abs(256 * target.scale - 1) > 0.005 or target.zero_point != -flip_of(x.dtype):
                raise ValueError(
                    f"output_quant is {target}; "
                    f"expected scale 1/256 and zero point {-flip_of(x.dtype)}"
                )
        return (Fact(x.shape, x.dtype, self.output_quant),)

    def prepare(self, output: Fact, inputs: Sequence[Fact], openness: Openness) -> Configure:
        (x,) = inputs
        kernel = partial(axis_kernel, "softmax", "softmax", axis=checked_axis(self.axis, x.shape))
        if x.dtype == FLOAT32:
            return partial(kernel, arguments={"beta": self.beta}, cycles=24)
        scale = checked_quant("input_quant", x.quant, x.dtype).scale
        table = softmax_exponentials(float(scale), self.beta).astype(np.int32)
        return partial(kernel, arguments={"exponentials": address_of(table)}, cycles=64, keep=table)


@dataclass(frozen=True)
class LogSoftmax(KernelOp):
    axis: int = -1

    axes = Axes.ALONG
    takes_half = False
    works_in_place = True

    def in_order(self, order: Shape) -> tuple[Shape, LogSoftmax]:
        return order, LogSoftmax(order.index(checked_axis(self.axis, order)))

    def infer(self, *inputs: Fact) -> tuple[Fact, ...]:
        (x,) = inputs
        check_dtype("x", x.dtype, (FLOAT32,))
        checked_axis(self.axis, x.shape)
        return (Fact(x.shape, x.dtype),)

    def prepare(self, output: Fact, inputs: Sequence[Fact], openness: Openness) -> Configure:
        axis, arguments = checked_axis(self.axis, output.shape), {"beta": 1, "takes_log": True}
        return partial(
            axis_kernel, "log_softmax", "softmax", axis=axis, arguments=arguments, cycles=24
        )

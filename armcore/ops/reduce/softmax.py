"""Softmax along any axis."""

from __future__ import annotations

import math

import numpy as np

from armcore._fixed_point import softmax_exponentials
from armcore.ops.codes import FLOAT32, LAYER_TYPES, check_dtype, checked_quant, flip_of
from armcore.ops.operator import Operator
from armcore.ops.reduce.along_axis import axis_kernel
from armcore.ops.walk import checked_axis
from armcore.quantization import Quantization
from armcore.runtime.kernel import Kernel
from armcore.runtime.tensor import TensorInfo, address_of


class Softmax(Operator):
    """exp(beta * x), normalised; on 8-bit data, LiteRT's fixed-point reference kernel."""

    def __init__(
        self,
        axis: int = -1,
        *,
        beta: float = 1.0,
        input_quant: Quantization | None = None,
        output_quant: Quantization | None = None,
    ) -> None:
        if not 0 <= beta < math.inf:
            raise ValueError(f"beta must be finite and not negative, got {beta}")
        self._axis, self._beta = axis, beta
        self._input_quant, self._output_quant = input_quant, output_quant

    def _infer(self, x: TensorInfo) -> TensorInfo:
        check_dtype("x", x.dtype, LAYER_TYPES)
        checked_axis(self._axis, x.shape)
        if x.dtype != FLOAT32:
            checked_quant("input_quant", self._input_quant, x.dtype)
            target = checked_quant("output_quant", self._output_quant, x.dtype)
            # Converters write 1/255 as well as 1/256, and LiteRT counts in 256ths for both.
            if abs(256 * target.scale - 1) > 0.005 or target.zero_point != -flip_of(x.dtype):
                raise ValueError(
                    f"output_quant is {target}; "
                    f"expected scale 1/256 and zero point {-flip_of(x.dtype)}"
                )
        return TensorInfo.dense(x.shape, x.dtype)

    def _configure(self, output: TensorInfo, x: TensorInfo) -> Kernel:
        axis = checked_axis(self._axis, x.shape)
        if x.dtype == FLOAT32:
            return axis_kernel("softmax", output, x, axis, {"beta": self._beta}, cycles=24)
        scale = checked_quant("input_quant", self._input_quant, x.dtype).scale
        table = softmax_exponentials(float(scale), self._beta).astype(np.int32)
        arguments = {"exponentials": address_of(table)}
        return axis_kernel("softmax", output, x, axis, arguments, cycles=64, keep=table)

"""Activations and other functions of one tensor."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from armcore.ops.codes import (
    BYTE_TYPES,
    FLOAT32,
    LAYER_TYPES,
    check_choice,
    check_dtype,
    checked_quant,
)
from armcore.ops.epilogue import Epilogue
from armcore.ops.operator import Operator
from armcore.ops.pointwise.byte_tables import byte_table
from armcore.ops.pointwise.lookup import lookup_kernel
from armcore.ops.walk import elementwise_axes, kernel_name, vector_cycles, walking_kernel
from armcore.quantization import Quantization
from armcore.runtime.cpu import kernels
from armcore.runtime.kernel import Kernel
from armcore.runtime.tensor import TensorInfo

# Cycles a vector.
_FLOAT_FUNCTIONS = {
    "clamp": 3,
    "leaky_relu": 3,
    "sigmoid": 20,
    "tanh": 20,
    "hard_sigmoid": 4,
    "hard_swish": 4,
    "exp": 16,
    "sqrt": 10,
}
_BYTE_FUNCTIONS = ("requantize", "rescale")
_DEFAULTS = {"clamp": (-math.inf, math.inf), "leaky_relu": (0.01, 0), "hard_sigmoid": (0.2, 0.5)}


class Unary(Operator):
    """A function of each element; on 8-bit data, as LiteRT's reference kernels compute it.

    `alpha` and `beta` are a clamp's limits, a leaky ReLU's slope, or a hard sigmoid's slope and
    offset. "requantize" is TFLite's QUANTIZE on codes, and "rescale" its CONCATENATION's rule.
    """

    def __init__(
        self,
        function: str,
        *,
        alpha: float | None = None,
        beta: float | None = None,
        input_quant: Quantization | None = None,
        output_quant: Quantization | None = None,
        output_dtype: Any = None,
    ) -> None:
        check_choice("function", function, (*_FLOAT_FUNCTIONS, *_BYTE_FUNCTIONS))
        defaults = _DEFAULTS.get(function, (0, 0))
        self._function = function
        self._alpha = float(defaults[0] if alpha is None else alpha)
        self._beta = float(defaults[1] if beta is None else beta)
        if math.isnan(self._alpha) or math.isnan(self._beta):
            raise ValueError(f"alpha and beta must be numbers, got {alpha} and {beta}")
        self._input_quant, self._output_quant = input_quant, output_quant
        self._output_dtype = None if output_dtype is None else np.dtype(output_dtype)

    def _quants(self, x: TensorInfo, output: TensorInfo) -> tuple[Quantization, Quantization]:
        return (
            checked_quant("input_quant", self._input_quant, x.dtype),
            checked_quant("output_quant", self._output_quant, output.dtype),
        )

    def _infer(self, x: TensorInfo) -> TensorInfo:
        check_dtype("x", x.dtype, BYTE_TYPES if self._function in _BYTE_FUNCTIONS else LAYER_TYPES)
        dtype = x.dtype if self._output_dtype is None else self._output_dtype
        check_dtype("the output", dtype, (FLOAT32,) if x.dtype == FLOAT32 else BYTE_TYPES)
        output = TensorInfo.dense(x.shape, dtype)
        if x.dtype != FLOAT32:
            self._quants(x, output)
        return output

    def _configure(self, output: TensorInfo, x: TensorInfo) -> Kernel:
        function, alpha, beta = self._function, self._alpha, self._beta
        if x.dtype != FLOAT32:
            source, target = self._quants(x, output)
            table = byte_table(function, alpha, beta, (source, x.dtype), (target, output.dtype))
            return lookup_kernel(table, output, x)
        return walking_kernel(
            kernel_name(x.dtype, function),
            kernels("elementwise").unary,
            elementwise_axes(output, x),
            {"epilogue": Epilogue(function=function, alpha=alpha, beta=beta).struct()[0]},
            cycles=vector_cycles(_FLOAT_FUNCTIONS[function]),
            flops=1,
        )

"""Activations and other functions of one tensor."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from armcore.ops.codes import (
    BYTE_TYPES,
    FLOAT32,
    check_choice,
    check_dtype,
    checked_quant,
)
from armcore.ops.epilogue import Epilogue
from armcore.ops.op import Axes, Configure, Fact, KernelOp, Openness
from armcore.ops.pointwise.byte_tables import TABULATED, byte_table
from armcore.ops.pointwise.lookup import Lookup
from armcore.ops.walk import (
    Walker,
    kernel_name,
    vector_cycles,
)
from armcore.quantization import Quantization
from armcore.runtime.cpu import kernels

# The functions of floats, and their cycles a vector.
FUNCTION_CYCLES: dict[str, int] = {
    "clamp": 3,
    "leaky_relu": 3,
    "sigmoid": 14,
    "tanh": 20,
    "hard_sigmoid": 4,
    "hard_swish": 4,
    "hard_gate": 5,
    "silu": 15,
    "exp": 16,
    "sqrt": 10,
    **dict.fromkeys(("square", "affine", "abs", "sign", "thresholded_relu"), 3),
    **dict.fromkeys(("round", "floor", "ceil", "shrink", "softsign", "reciprocal"), 6),
    **dict.fromkeys(("gelu", "gelu_tanh", "rsqrt"), 14),
    **dict.fromkeys(("swish", "erf", "elu", "selu", "celu", "log"), 20),
    **dict.fromkeys(("softplus", "mish", "sin", "cos"), 30),
    "pow": 70,
}
_DEFAULTS = {
    "clamp": (-math.inf, math.inf),
    "leaky_relu": (0.01, 0),
    "hard_sigmoid": (0.2, 0.5),
    "elu": (1, 0),
}


@dataclass(frozen=True)
class Unary(KernelOp):
    """A function of each element; on 8-bit data, as LiteRT's reference kernels compute it.

    `alpha` and `beta` are a clamp's limits, the slope and offset of "affine" or of a hard sigmoid
    ("hard_gate" is x times that), the exponent of "pow", or else the attributes of ONNX's operator.
    "requantize" is TFLite's QUANTIZE on codes, and "rescale" its CONCATENATION's rule.
    """

    function: str
    alpha: float | None = None
    beta: float | None = None
    output_quant: Quantization | None = None
    output_dtype: np.dtype[Any] | None = None

    axes = Axes.POINTWISE
    takes_half = False

    @property
    def parameters(self) -> tuple[float, float]:
        """`alpha` and `beta`, or the function's defaults."""
        alpha, beta = _DEFAULTS.get(self.function, (0, 0))
        return (
            float(alpha if self.alpha is None else self.alpha),
            float(beta if self.beta is None else self.beta),
        )

    def _quants(self, x: Fact, dtype: np.dtype[Any]) -> tuple[Quantization, Quantization]:
        return (
            checked_quant("input_quant", x.quant, x.dtype),
            checked_quant("output_quant", self.output_quant, dtype),
        )

    def infer(self, *inputs: Fact) -> tuple[Fact, ...]:
        (x,) = inputs
        check_choice("function", self.function, dict.fromkeys([*FUNCTION_CYCLES, *TABULATED]))
        if any(map(math.isnan, self.parameters)):
            raise ValueError(f"alpha and beta must be numbers, got {self.alpha} and {self.beta}")
        floats = (FLOAT32,) if self.function in FUNCTION_CYCLES else ()
        check_dtype("x", x.dtype, floats + (BYTE_TYPES if self.function in TABULATED else ()))
        dtype = x.dtype if self.output_dtype is None else self.output_dtype
        check_dtype("the output", dtype, (FLOAT32,) if x.dtype == FLOAT32 else BYTE_TYPES)
        if x.dtype != FLOAT32:
            self._quants(x, dtype)
        return (Fact(x.shape, dtype, self.output_quant),)

    def prepare(self, output: Fact, inputs: Sequence[Fact], openness: Openness) -> Configure:
        (x,), (alpha, beta) = inputs, self.parameters
        if x.dtype != FLOAT32:
            source, target = self._quants(x, output.dtype)
            table = byte_table(
                self.function, alpha, beta, (source, x.dtype), (target, output.dtype)
            )
            return Lookup(table.tobytes(), output.dtype).prepare(output, inputs, openness)
        return Walker(
            kernel_name(x.dtype, self.function),
            kernels("elementwise").unary,
            {"epilogue": Epilogue(function=self.function, alpha=alpha, beta=beta).struct()[0]},
            cycles=vector_cycles(FUNCTION_CYCLES[self.function]),
            flops=1,
        ).elementwise

"""Arithmetic on two tensors, with broadcasting and a fused activation."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from armcore._fixed_point import Multiplier
from armcore.ops.codes import (
    FLOAT32,
    LAYER_TYPES,
    check_choice,
    check_dtype,
    checked_quant,
    code_bounds,
    flip_of,
)
from armcore.ops.conv.geometry import activation_bounds
from armcore.ops.epilogue import Epilogue
from armcore.ops.operator import Operator
from armcore.ops.walk import (
    axes_of,
    kernel_name,
    merged,
    vector_cycles,
    walking_kernel,
    with_dense_columns,
)
from armcore.quantization import Quantization
from armcore.runtime.cpu import kernels
from armcore.runtime.kernel import Hints, Kernel, Mws
from armcore.runtime.tensor import Array, Shape, TensorInfo

_QUANTIZED_OPERATIONS = ("add", "sub", "mul", "prelu")
_OPERATIONS = (*_QUANTIZED_OPERATIONS, "div", "max", "min")
_HEADROOM = 2**20  # LiteRT raises both terms of a sum by this much before it rescales them.
_MOST_FOR_A_SUM = 7.5  # That leaves it three bits to shift into. LiteRT stops at 1.
_NO_ESTIMATE = {"a_factor": 0, "b_factor": 0, "bias": 0, "shift": 0, "doubt": 1}


def _broadcast_strides(x: TensorInfo, rank: int) -> Shape:
    own = (0 if size == 1 else stride for size, stride in zip(x.shape, x.strides, strict=True))
    return (0,) * (rank - len(x.shape)) + tuple(own)


def _multipliers(operation: str, quants: list[Quantization]) -> list[Multiplier]:
    """The output's, a's and b's."""
    scale, a, b = (quant.scale for quant in quants)
    if operation in ("mul", "prelu"):
        return [Multiplier.saturating(real) for real in (a * b / scale, a / scale, 0)]
    common = 2 * max(a, b)
    reals = (common / (_HEADROOM * scale), a / common, b / common)
    return [Multiplier.saturating(real, _MOST_FOR_A_SUM) for real in reals]


def _estimate(multipliers: list[Multiplier], zero_points: list[int], sign: int) -> dict[str, int]:
    """A sum in two multiplies, and how near a tie it must fall to differ from LiteRT's."""
    unit, a, b = (multiplier.real for multiplier in multipliers)
    a, b = a * unit * _HEADROOM, b * unit * _HEADROOM
    shift = 30 - math.ceil(math.log2(255 * (a + b) + 256))
    # Each rounded factor is off by a half, times 255; each of LiteRT's three products by a unit.
    error = 256 + math.ceil(3 * unit * 2**shift)
    if 4 * error > 2**shift:
        return _NO_ESTIMATE
    a_factor, b_factor = round(a * 2**shift), sign * round(b * 2**shift)
    offset = (zero_points[0] << shift) - a_factor * zero_points[1] - b_factor * zero_points[2]
    bias = offset + 2 ** (shift - 1) + error
    return dict(a_factor=a_factor, b_factor=b_factor, bias=bias, shift=shift, doubt=2 * error)


class Binary(Operator):
    """`a` with `b`, broadcast as in NumPy; on 8-bit data, as LiteRT's reference kernels do it."""

    def __init__(
        self,
        operation: str,
        *,
        activation: Any = None,
        a_quant: Quantization | None = None,
        b_quant: Quantization | None = None,
        output_quant: Quantization | None = None,
    ) -> None:
        check_choice("operation", operation, _OPERATIONS)
        self._operation, self._limits = operation, activation_bounds(activation)
        self._quants = {"output_quant": output_quant, "a_quant": a_quant, "b_quant": b_quant}

    def __call__(  # type: ignore[override]
        self, a: Any, b: Any, out: Any = None, *, hints: Hints | None = None, mws: Mws | None = None
    ) -> Array:
        return self._run((a, b), out, hints, mws)

    def _accepts(self, info: TensorInfo) -> bool:
        return info.has_dense_rows or info.strides[-1] == 0

    def _checked_quants(self, dtype: np.dtype[Any]) -> list[Quantization]:
        return [checked_quant(name, quant, dtype) for name, quant in self._quants.items()]

    def _infer(self, a: TensorInfo, b: TensorInfo) -> TensorInfo:
        takes_codes = self._operation in _QUANTIZED_OPERATIONS
        check_dtype("a", a.dtype, LAYER_TYPES if takes_codes else (FLOAT32,))
        check_dtype("b", b.dtype, (a.dtype,))
        if a.dtype != FLOAT32:
            self._checked_quants(a.dtype)
        try:
            return TensorInfo.dense(np.broadcast_shapes(a.shape, b.shape), a.dtype)
        except ValueError:
            raise ValueError(f"shapes {a.shape} and {b.shape} do not broadcast") from None

    def _quantized_arguments(self, dtype: np.dtype[Any]) -> dict[str, Any]:
        quants = self._checked_quants(dtype)
        zero_points = [quant.zero_point + flip_of(dtype) for quant in quants]
        multipliers = _multipliers(self._operation, quants)
        sign = {"add": 1, "sub": -1}.get(self._operation)
        low, high = code_bounds(self._limits, quants[0], dtype)
        return {
            "flip": flip_of(dtype),
            "zero_points": zero_points,
            "multipliers": [multiplier._asdict() for multiplier in multipliers],
            "estimate": _estimate(multipliers, zero_points, sign) if sign else _NO_ESTIMATE,
            "low": low,
            "high": high,
        }

    def _configure(self, output: TensorInfo, a: TensorInfo, b: TensorInfo) -> Kernel:
        strides = (_broadcast_strides(x, len(output.shape)) for x in (a, b))
        axes = merged(axes_of(output.shape, output.strides, *strides))
        module = kernels("elementwise")
        if a.dtype == FLOAT32:
            routine, arguments = module.binary, {"epilogue": Epilogue(*self._limits).struct()[0]}
        else:
            routine, arguments = module.quantized_binary, self._quantized_arguments(a.dtype)
        return walking_kernel(
            kernel_name(a.dtype, self._operation),
            routine,
            with_dense_columns(axes, (a.dtype.itemsize,) * 3, broadcast=True),
            {"operation": module.operations[self._operation], **arguments},
            cycles=vector_cycles(5),
            flops=1,
        )

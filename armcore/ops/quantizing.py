"""Conversions between float32 and codes, as functions of arrays."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, SupportsIndex

import numpy as np

from armcore.ops.codes import FLOAT32, checked_quant
from armcore.ops.function import Function
from armcore.ops.keywords import explained
from armcore.ops.op import Fact
from armcore.ops.operator import written_to
from armcore.ops.pointwise.quantize import Dequantize, Quantize
from armcore.ops.walk import checked_axis
from armcore.quantization import Quantization
from armcore.runtime.tensor import Array, TensorInfo, as_array


@lru_cache(64)
def _quantizer(quant: Quantization, dtype: np.dtype[Any]) -> Function:
    return Function("quantize", Quantize(quant, dtype))


class _Dequantizer(Function):
    def __init__(self, quant: Quantization) -> None:
        super().__init__("dequantize", Dequantize())
        self._quant = quant

    def _facts(self, *inputs: TensorInfo) -> Sequence[Fact]:
        return [Fact(x.shape, x.dtype, self._quant) for x in inputs]


_dequantizer = lru_cache(64)(_Dequantizer)


def _checked(quant: Any) -> Quantization:
    """Before it is a key of the caches."""
    return quant if isinstance(quant, Quantization) else checked_quant("quantization", quant, None)


def _along(
    function: Function, x: Array, quant: Quantization, axis: Any, dtype: np.dtype[Any], out: Any
) -> Array:
    """The Ops' scales run along the last axis."""
    shape = x.shape or (1,)
    axis = checked_axis(axis, shape)
    if isinstance(quant.scale, float):
        return function(x, out)
    if (count := len(quant.scale)) != shape[axis]:
        hint = f". They would fit axis={shape.index(count)}" if count in shape else ""
        expected = "1" if shape[axis] == 1 else f"1, or {shape[axis]}"
        raise ValueError(
            f"quantization has {count} scales; expected {expected} "
            f"for axis {axis} of shape {x.shape}{hint}"
        )
    if axis == len(shape) - 1:
        return function(x, out)
    function.plan(np.moveaxis(x, axis, -1).shape, x.dtype)  # An empty array is checked too.

    def compute(result: Array) -> None:
        function(np.moveaxis(x, axis, -1), np.moveaxis(result, axis, -1))

    return written_to(out, shape, dtype, (x,), compute)


_MEANINGS = {
    "quantization": "One scale, or one for each position along `axis`, and the zero point.",
    "axis": "The one that several scales run along: 0 for weights in PyTorch's order.",
}


@explained(**_MEANINGS, x="An array of float32.", dtype="The result's: uint8 or int8.")
def quantize(
    x: Any, quantization: Quantization, dtype: Any, *, axis: SupportsIndex = -1, out: Any = None
) -> Array:
    """round(x / scale) + zero_point, saturated. Ties go to even, and NaN to the zero point."""
    dtype = np.dtype(dtype)
    function = _quantizer(_checked(quantization), dtype)
    return _along(function, as_array(x, "x"), quantization, axis, dtype, out)


@explained(**_MEANINGS, q="An array of uint8, int8 or int32.")
def dequantize(
    q: Any, quantization: Quantization, *, axis: SupportsIndex = -1, out: Any = None
) -> Array:
    """scale * (q - zero_point), in float32."""
    function = _dequantizer(_checked(quantization))
    return _along(function, as_array(q, "q"), quantization, axis, FLOAT32, out)

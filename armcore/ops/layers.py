"""Softmax, layer normalisation and activations, as functions of arrays."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, SupportsFloat, SupportsIndex

import numpy as np

from armcore.ops.activation import activation_epilogue, activation_table
from armcore.ops.codes import BYTE_TYPES, check_array, check_dtype, checked_quant
from armcore.ops.epilogue import Epilogue
from armcore.ops.function import FLOAT_TYPES, Function, as_real, remembered
from armcore.ops.keywords import Activation, explained
from armcore.ops.op import Fact
from armcore.ops.pointwise.lookup import Lookup
from armcore.ops.pointwise.unary import Unary
from armcore.ops.reduce.normalize import Norm, NormalizeRows
from armcore.ops.reduce.softmax import Softmax
from armcore.quantization import Quantization
from armcore.runtime.kernel import Kernel
from armcore.runtime.tensor import Array, TensorInfo, as_array, as_integer


def _floats(x: Any) -> Array:
    array = as_array(x, "x")
    check_dtype("x", array.dtype, FLOAT_TYPES)
    return array


@remembered
def _softmax(axis: int) -> Function:
    return Function("softmax", Softmax(axis))


@explained(axis="The axis along which the results sum to 1.")
def softmax(x: Any, axis: SupportsIndex = -1, *, out: Any = None) -> Array:
    """exp(x) over its sum, of float32 or float16. Large values do not overflow."""
    return _softmax(as_integer(axis, "axis")).apply(_floats(x), out=out)


class _LayerNorm(Function):
    """The Op wants a scale and a bias of the input's rank."""

    @staticmethod
    def _ranked(x: TensorInfo, *terms: TensorInfo) -> list[TensorInfo]:
        ones = (1,) * (len(x.shape) - 1)
        return [x, *(TensorInfo.dense((*ones, term.size), term.dtype) for term in terms)]

    def _facts(self, *inputs: TensorInfo) -> Sequence[Fact]:
        return super()._facts(*self._ranked(*inputs))

    def _configure(self, output: TensorInfo, *inputs: TensorInfo) -> Kernel:
        return super()._configure(output, *self._ranked(*inputs))


@remembered
def _layer_norm(rank: int, epsilon: float) -> Function:
    return _LayerNorm("layer_norm", NormalizeRows((rank - 1,), Norm(epsilon=epsilon)))


@lru_cache(16)
def _filled(size: int, value: int, dtype: np.dtype[Any]) -> Array:
    return np.full(size, value, dtype)


def _term(value: Any, name: str, x: Array, default: int, size: int) -> Array:
    if value is None:
        return _filled(size, default, x.dtype)
    array = as_array(value, name)
    if array.dtype != x.dtype or array.shape != (size,):
        check_array(name, array, x.dtype, (size,))
    return array


@explained(
    scale="None, or a factor for each position of the last axis, of the input's dtype.",
    bias="None, or a term for each position of the last axis, of the input's dtype.",
    epsilon="Added to the variance.",
)
def layer_norm(
    x: Any,
    scale: Any = None,
    bias: Any = None,
    *,
    epsilon: SupportsFloat = 1e-5,
    out: Any = None,
) -> Array:
    """(x - mean) / sqrt(variance + epsilon) * scale + bias over the last axis, of float32 or
    float16."""
    x = _floats(x)
    if not x.ndim:
        raise ValueError("x has shape (); expected at least one dimension")
    size = 1 if scale is bias is None else x.shape[-1]
    terms = _term(scale, "scale", x, 1, size), _term(bias, "bias", x, 0, size)
    return _layer_norm(x.ndim, as_real(epsilon, "epsilon", 0)).apply(x, *terms, out=out)


@remembered
def _activation(key: str | Epilogue | None, dtype: np.dtype[Any], *quants: Any) -> Function:
    epilogue = key if isinstance(key, Epilogue) else activation_epilogue(key)
    if quants[0] is quants[1] is None:
        check_dtype("x, which has no input_quant,", dtype, FLOAT_TYPES)
        bounds = () if epilogue.function else (epilogue.low, epilogue.high)
        return Function("activate", Unary(epilogue.function or "clamp", *bounds))
    check_dtype("x, which is quantised,", dtype, BYTE_TYPES)
    source = checked_quant("input_quant", quants[0], dtype)
    target = checked_quant("output_quant", quants[1], dtype)
    return Function("activate", Lookup(activation_table(epilogue, source, target, dtype), dtype))


@explained()
def activate(
    x: Any,
    activation: Activation,
    *,
    input_quant: Quantization | None = None,
    output_quant: Quantization | None = None,
    out: Any = None,
) -> Array:
    """An activation on its own, of float32 or float16. uint8 and int8 need both quantisations,
    and give the nearest code."""
    x = as_array(x, "x")
    is_name = activation is None or isinstance(activation, str)
    key: Any = activation if is_name else activation_epilogue(activation)
    return _activation(key, x.dtype, input_quant, output_quant).apply(x, out=out)

"""Integer convolutions and matrix products, in any mix of types and zero points."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from armcore.graph.ir.builder import Activation, Builder
from armcore.graph.ir.nodes import Tensor
from armcore.graph.onnx.operands import Operands, lowers
from armcore.graph.onnx.products import is_weight_matrix, numpy_matmul
from armcore.graph.onnx.quantize import per_tensor
from armcore.graph.onnx.windows import convolve
from armcore.quantization import Quantization

# A convolution or a matrix product, given its input, weights, bias and quantisation keywords.
Layer = Callable[..., Tensor]


@dataclass(frozen=True)
class Weights:
    """Stored values, with one scale and zero point or one for each index of the output's `axis`."""

    values: np.ndarray
    scales: np.ndarray
    zero_points: np.ndarray
    axis: int

    def __post_init__(self) -> None:
        sizes = {self.scales.size, self.zero_points.size}
        if self.values.ndim < 2 or not self.values.size or sizes - {1, self.channels}:
            raise ValueError(
                f"weights of shape {self.values.shape} do not fit {self.scales.size} scales "
                f"and {self.zero_points.size} zero points"
            )

    @property
    def channels(self) -> int:
        return self.values.shape[self.axis]

    def centred(self) -> np.ndarray:
        inner = self.values.ndim - self.axis - 1
        return self.values.astype(np.int16) - self.zero_points.reshape(-1, *[1] * inner)

    def largest_sums(self) -> np.ndarray:
        """A bound on each output channel's sum of products with an 8-bit input."""
        others = tuple(axis for axis in range(self.values.ndim) if axis != self.axis)
        return 255 * np.abs(self.centred()).sum(others, np.int64)

    def for_kernels(self, b: Builder, dtype: np.dtype) -> tuple[np.ndarray, Quantization] | None:
        """The same weights in a form that goes with an input of `dtype`, if there is one."""
        b.reserve(self.values.shape, np.int16)  # Layers that share weights each convert them.
        centred, scales = self.centred(), self.scales.astype(np.float32).reshape(-1)
        one_scale = len(np.unique(scales)) == 1
        if centred.min() >= -128 and centred.max() <= 127:
            return centred.astype(np.int8), Quantization(scales[0] if one_scale else scales)
        if not one_scale or len(np.unique(self.zero_points)) > 1:
            return None
        zero_point = int(self.zero_points.flat[0]) + _offset(self.values.dtype, dtype)
        return (centred + zero_point).astype(dtype), Quantization(scales[0], zero_point)


def _offset(source: np.dtype, target: np.dtype) -> int:
    """What to add to 8-bit values, and their zero point, to keep their meaning in another type."""
    return int(np.iinfo(target).min - np.iinfo(source).min)


def requantized(
    b: Builder,
    layer: Layer,
    x: Tensor,
    weights: tuple[np.ndarray, Quantization],
    bias: np.ndarray | None,
    quant: Quantization,
    dtype: np.dtype,
    activation: Activation = None,
) -> Tensor:
    """The kernels write their input's type, so the other 8-bit type takes a table afterwards."""
    shifted = Quantization(quant.scale, quant.zero_point + _offset(dtype, x.dtype))
    y = layer(
        x, weights[0], bias, weight_quant=weights[1], output_quant=shifted, activation=activation
    )
    if dtype == x.dtype:
        return y
    return b.lookup(y, (np.arange(256, dtype=np.uint8) ^ 128).view(dtype), quant)


def _sums(b: Builder, layer: Layer, x: Tensor, zero_point: int, weights: Weights) -> Tensor:
    """Exact int32 sums. Weights that fit no kernel are split into int8 parts, which do."""
    x = b.with_quant(x, Quantization(1.0, zero_point))
    if whole := replace(weights, scales=np.ones(1)).for_kernels(b, x.dtype):
        return layer(x, whole[0], weight_quant=whole[1])
    rest, parts = weights.centred(), []
    while rest.any():
        part = rest.clip(-128, 127)
        parts.append(layer(x, part.astype(np.int8), weight_quant=Quantization(1.0)))
        rest = rest - part
    return functools.reduce(lambda total, part: b.binary(total, part, "add"), parts)


def _weights(op: Operands, values: int, scales: int | None, zero_points: int, axis: int) -> Weights:
    return Weights(
        op.constant(values),
        np.ones(1) if scales is None else op.constant(scales),
        op.constant(zero_points) if op.optional(zero_points) else np.zeros(1, np.int8),
        axis,
    )


def _is_kernel_product(right: Tensor, left_zero: Tensor | None, *rest: Tensor | None) -> bool:
    constant = all(x.data is not None for x in (left_zero, *rest) if x)
    return is_weight_matrix(right) and constant and (not left_zero or left_zero.size == 1)


def _per_row(b: Builder, parameter: Tensor) -> Tensor:
    """The left side's scale or zero point: a vector of them runs down its rows."""
    return b.reshape(parameter, (-1, 1)) if parameter.ndim == 1 < parameter.size else parameter


def _product_sums(b: Builder, op: Operands, right: int, zeros: tuple[int, int]) -> Tensor:
    left_zero, right_zero = map(op.optional, zeros)
    if _is_kernel_product(op[right], left_zero, right_zero):
        weights = _weights(op, right, None, zeros[1], 1)
        return _sums(b, b.fully_connected, op[0], op.scalar(zeros[0], 0), weights)
    sides = [b.cast(op[0], np.int32), b.cast(op[right], np.int32)]
    for side, zero in enumerate((left_zero and _per_row(b, left_zero), right_zero)):
        if zero:
            sides[side] = b.binary(sides[side], b.cast(zero, np.int32), "sub")
    return numpy_matmul(b, *sides)


@lowers("ConvInteger")
def _conv_integer(b: Builder, op: Operands) -> Tensor:
    layer = functools.partial(convolve, b, op)
    return _sums(b, layer, op[0], op.scalar(2, 0), _weights(op, 1, None, 3, 0))


@lowers("MatMulInteger")
def _matmul_integer(b: Builder, op: Operands) -> Tensor:
    return _product_sums(b, op, 1, (2, 3))


def _activation_quant(op: Operands, position: int) -> Quantization:
    quant = per_tensor(op, position)
    if quant is None:
        name = op.node.schema.operand_name(position)
        raise ValueError(f"{name} and its zero point must each be one constant")
    return quant


def _scaled_sums(
    b: Builder, op: Operands, sums: Tensor, input_scale: Tensor, weight_scale: Tensor
) -> Tensor:
    """The "float" rounding of a QLinear operator, as layers of its own."""
    quant = _activation_quant(op, 6)
    product = b.binary(b.cast(input_scale, np.float32), b.cast(weight_scale, np.float32), "mul")
    ratio = b.binary(product, b.constant(np.float32(quant.scale)), "div")
    steps = b.binary(b.cast(sums, np.float32), ratio, "mul")
    return b.quantize(steps, Quantization(1.0, quant.zero_point), op[7].dtype)


@lowers("QLinearConv")
def _qlinear_conv(b: Builder, op: Operands) -> Tensor:
    layer, weights = functools.partial(convolve, b, op), _weights(op, 3, 4, 5, 0)
    quant, bias = _activation_quant(op, 1), op.constant(8) if op.optional(8) else None
    x = b.with_quant(op[0], quant)
    if converted := weights.for_kernels(b, x.dtype):
        return requantized(b, layer, x, converted, bias, _activation_quant(op, 6), op[7].dtype)
    sums, spatial = _sums(b, layer, x, quant.zero_point, weights), [1] * (x.ndim - 2)
    if bias is not None:
        sums = b.binary(sums, b.reshape(op[8], (weights.channels, *spatial)), "add")
    return _scaled_sums(b, op, sums, b.reshape(op[1], ()), b.reshape(op[4], (-1, *spatial)))


@lowers("QLinearMatMul")
def _qlinear_matmul(b: Builder, op: Operands) -> Tensor:
    if _is_kernel_product(op[3], op[2], op[4], op[5]) and (quant := per_tensor(op, 1)):
        x = b.with_quant(op[0], quant)
        if converted := _weights(op, 3, 4, 5, 1).for_kernels(b, x.dtype):
            output_quant = _activation_quant(op, 6)
            return requantized(b, b.fully_connected, x, converted, None, output_quant, op[7].dtype)
    return _scaled_sums(b, op, _product_sums(b, op, 3, (2, 5)), _per_row(b, op[1]), op[4])

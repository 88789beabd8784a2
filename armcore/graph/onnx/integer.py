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
from armcore.graph.onnx.quantize import per_tensor, quantize
from armcore.graph.onnx.windows import convolve, per_channel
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


def _are_constant(*tensors: Tensor | None) -> bool:
    return all(x.data is not None for x in tensors if x)


def _is_kernel_product(right: Tensor, left_zero: Tensor | None, *rest: Tensor | None) -> bool:
    one_zero = not left_zero or left_zero.size == 1
    return is_weight_matrix(right) and _are_constant(left_zero, *rest) and one_zero


def _per_row(b: Builder, parameter: Tensor) -> Tensor:
    """The left side's scale or zero point: a vector of them runs down its rows."""
    if parameter.size == 1:
        return b.reshape(parameter, ())
    return b.reshape(parameter, (-1, 1)) if parameter.ndim == 1 else parameter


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


def _conv_sums(b: Builder, op: Operands, weights: int, zeros: tuple[int, int]) -> Tensor:
    """A computed zero point is taken out afterwards, times the sums that ones would give."""
    layer, x = functools.partial(convolve, b, op), op[0]
    input_zero, weight_zero = map(op.optional, zeros)

    def sums(kernel: Weights) -> Tensor:
        if _are_constant(input_zero):
            return _sums(b, layer, x, op.scalar(zeros[0], 0), kernel)
        ones = b.broadcast(b.constant(np.ones((), x.dtype)), (1, *x.shape[1:]))
        zero = b.reshape(op[zeros[0]], ())
        return _less_product(
            b, _sums(b, layer, x, 0, kernel), _sums(b, layer, ones, 0, kernel), zero
        )

    if _are_constant(weight_zero):
        return sums(_weights(op, weights, None, zeros[1], 0))
    plain = Weights(op.constant(weights), np.ones(1), np.zeros(1, np.int8), 0)
    total, counts = sums(plain), sums(replace(plain, values=np.ones_like(plain.values)))
    return _less_product(b, total, counts, per_channel(b, op[zeros[1]], total))


def _less_product(b: Builder, total: Tensor, counts: Tensor, zero: Tensor) -> Tensor:
    return b.binary(total, b.binary(counts, b.cast(zero, np.int32), "mul"), "sub")


@lowers("ConvInteger")
def _conv_integer(b: Builder, op: Operands) -> Tensor:
    return _conv_sums(b, op, 1, (2, 3))


@lowers("MatMulInteger")
def _matmul_integer(b: Builder, op: Operands) -> Tensor:
    return _product_sums(b, op, 1, (2, 3))


def _scaled_sums(
    b: Builder, op: Operands, sums: Tensor, input_scale: Tensor, weight_scale: Tensor
) -> Tensor:
    """The "float" rounding of a QLinear operator, as layers of its own."""
    dtype, quant = op[7].dtype, per_tensor(op, 6)
    scale, zero = _per_row(b, op[6]), _per_row(b, op[7])
    if (op.kind == "QLinearConv" and scale.ndim + zero.ndim) or any(
        np.broadcast_shapes(x.shape, sums.shape) != sums.shape
        for x in (input_scale, weight_scale, scale, zero)
    ):
        raise ValueError(f"the scales or zero points do not fit an output of shape {sums.shape}")
    product = b.binary(b.cast(input_scale, np.float32), b.cast(weight_scale, np.float32), "mul")
    ratio = b.binary(product, b.cast(scale, np.float32), "div")
    steps = b.binary(b.cast(sums, np.float32), ratio, "mul")
    if quant:
        return b.quantize(steps, Quantization(1.0, quant.zero_point), dtype)
    step = functools.partial(quantize, precision=steps.dtype, dtype=dtype)
    return b.numpy(step, [steps, b.constant(np.float32(1)), zero], steps.shape, dtype)


def _one_layer(b: Builder, op: Operands, layer: Layer, axis: int) -> Tensor | None:
    """A QLinear operator on one kernel, if its parameters have a form that the kernel takes."""
    quant, output_quant, bias = per_tensor(op, 1), per_tensor(op, 6), op.optional(8)
    if not (quant and output_quant and _are_constant(op[4], op[5], bias)):
        return None
    x = b.with_quant(op[0], quant)
    weights = _weights(op, 3, 4, 5, axis).for_kernels(b, x.dtype)
    return weights and requantized(
        b, layer, x, weights, bias.data if bias else None, output_quant, op[7].dtype
    )


@lowers("QLinearConv")
def _qlinear_conv(b: Builder, op: Operands) -> Tensor:
    if y := _one_layer(b, op, functools.partial(convolve, b, op), 0):
        return y
    sums = _conv_sums(b, op, 3, (2, 5))
    if bias := op.optional(8):
        sums = b.binary(sums, per_channel(b, bias, sums), "add")
    return _scaled_sums(b, op, sums, b.reshape(op[1], ()), per_channel(b, op[4], sums))


@lowers("QLinearMatMul")
def _qlinear_matmul(b: Builder, op: Operands) -> Tensor:
    if is_weight_matrix(op[3]) and (y := _one_layer(b, op, b.fully_connected, 1)):
        return y
    sums = _product_sums(b, op, 3, (2, 5))
    weight_scale = b.reshape(op[4], ()) if op[4].size == 1 else op[4]
    return _scaled_sums(b, op, sums, _per_row(b, op[1]), weight_scale)

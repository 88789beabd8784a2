"""TFLite's convolutions and matrix products."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from armcore._fixed_point import SATURATING_RATIO, Multiplier
from armcore.graph.ir import steps
from armcore.graph.ir.builder import Builder
from armcore.graph.ir.nodes import Tensor
from armcore.graph.tflite.conversions import dequantize
from armcore.graph.tflite.operands import Operands, lowers
from armcore.ops.codes import checked_quant
from armcore.ops.in_numpy import numpy_step
from armcore.ops.op import broadcast_shapes
from armcore.quantization import Quantization


@numpy_step
def multiply_codes(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The matrix product of small integers, which float64 holds exactly."""
    return np.matmul(a.astype(np.float64), b.astype(np.float64)).astype(np.int64)


@numpy_step
def multiply_quantized(
    a: np.ndarray, b: np.ndarray, *, quants: tuple[Quantization, Quantization, Quantization]
) -> np.ndarray:
    """`quants` describes a, b and the product."""
    left, right, target = quants
    sums = multiply_codes(a.astype(int) - left.zero_point, b.astype(int) - right.zero_point)
    steps = Multiplier.saturating(left.scale * right.scale / target.scale).apply(sums)
    return np.clip(steps + target.zero_point, np.iinfo(a.dtype).min, np.iinfo(a.dtype).max)


def _real_weights(builder: Builder, op: Operands) -> Tensor:
    """Input 1, for a float input 0."""
    weights, declared = op[1], op.declared(1)
    if weights.dtype.kind == "f":
        return builder.cast(weights, op[0].dtype)
    if weights.dtype == np.uint8 and not declared.zero_points.any():
        weights = builder.cast(weights, np.int8)  # Old converters labelled symmetric int8 so.
    return dequantize(builder, weights, declared)


def _weight_quant(op: Operands, channel_axis: int) -> Quantization | None:
    declared = op.declared(1)
    if not declared.scales.size:
        return None
    per_channel = declared.scales.size > 1
    if per_channel and declared.channel_axis(op[1].shape) != channel_axis:
        raise ValueError(f"the scales of {declared.name!r} do not run along its output channels")
    # LiteRT's kernels for these take the weights as symmetric, whatever the file says.
    symmetric = op[1].dtype == np.int8 and (per_channel or op.kind == "DEPTHWISE_CONV_2D")
    zero_points = declared.zero_points if declared.zero_points.size and not symmetric else 0
    quant = Quantization(declared.scales, zero_points)
    source, target = op[0].quant, op.quant
    if source is None or target is None:
        return quant
    source, target = (
        checked_quant(name, q, None) for name, q in (("input", source), ("output", target))
    )
    largest = SATURATING_RATIO * target.scale / source.scale
    if declared.scales.max().item() <= largest:
        return quant
    return Quantization(np.minimum(declared.scales, largest), quant.zero_point)


def _parameters(
    builder: Builder, op: Operands, axes: tuple[int, ...]
) -> tuple[list[Tensor], dict[str, Any]]:
    """The weights, transposed by `axes`, and any bias; and the keywords that go with them."""
    weights, keywords = op[1], dict[str, Any](activation=op.activation)
    if weights.ndim != len(axes):
        raise ValueError(f"weights have shape {weights.shape}; expected {len(axes)} dimensions")
    if op[0].dtype.kind == "f":
        weights = _real_weights(builder, op)
    else:
        weights = builder.with_quant(weights, _weight_quant(op, axes[-1]))
        keywords.update(output_quant=op.quant)
    bias = [builder.reshape(op[2], (op[2].size,))] if op.has(2) else []
    return [builder.transpose(weights, axes), *bias], keywords


@lowers("CONV_2D", "DEPTHWISE_CONV_2D")
def _convolution(builder: Builder, op: Operands) -> Tensor:
    x, depthwise = op[0], op.kind == "DEPTHWISE_CONV_2D"
    parameters, keywords = _parameters(builder, op, (1, 2, 0, 3) if depthwise else (1, 2, 3, 0))
    dilation = op.option("DilationHFactor", 1), op.option("DilationWFactor", 1)
    groups = math.prod(x.shape[3:]) // max(parameters[0].shape[2], 1)
    keywords.update(stride=op.stride, padding=op.padding, dilation=dilation, groups=groups)
    return builder.conv2d(x, *parameters, **keywords)


@lowers("FULLY_CONNECTED")
def _fully_connected(builder: Builder, op: Operands) -> Tensor:
    if op.option("WeightsFormat"):
        raise ValueError("shuffled weights are not supported")
    parameters, keywords = _parameters(builder, op, (1, 0))
    x = op[0] if op.option("KeepNumDims") else builder.reshape(op[0], (-1, parameters[0].shape[0]))
    return builder.fully_connected(x, *parameters, **keywords)


@lowers("BATCH_MATMUL")
def _batch_matmul(builder: Builder, op: Operands) -> Tensor:
    def operand(x: Tensor, adjoint: bool) -> Tensor:
        if x.ndim < 2:
            raise ValueError(f"an operand has shape {x.shape}; expected a matrix")
        return builder.transpose(x, (*range(x.ndim - 2), -1, -2)) if adjoint else x

    is_float = op[0].dtype.kind == "f"
    right = _real_weights(builder, op) if is_float else op[1]
    a, b = operand(op[0], op.option("AdjX")), operand(right, op.option("AdjY"))
    if a.dtype != b.dtype or a.shape[-1] != b.shape[-2]:
        raise ValueError(f"cannot multiply {a.dtype} {a.shape} by {b.dtype} {b.shape}")
    shape = (*broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    if a.dtype == np.int8 and op.output.dtype == np.int32:  # LiteRT leaves the zero points in.
        return builder.numpy(multiply_codes, [a, b], shape, np.int32)
    if b.constant is None or math.prod(b.shape[:-2]) > 1:
        if is_float:
            return builder.numpy(steps.matmul, [a, b], shape, a.dtype)
        return builder.numpy(multiply_quantized, [a, b], shape, a.dtype, quants=op.quants)
    # As a convolution, since FULLY_CONNECTED rounds in a way of its own.
    rows = builder.reshape(a, (1, -1, 1, a.shape[-1]))
    quant = None if is_float else _weight_quant(op, b.ndim - (2 if op.option("AdjY") else 1))
    weights = builder.with_quant(builder.reshape(b, (1, 1, *b.shape[-2:])), quant)
    return builder.reshape(builder.conv2d(rows, weights, output_quant=op.quant), shape)

"""TFLite's convolutions and matrix products."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from armcore._fixed_point import SATURATING_RATIO, Multiplier
from armcore.graph.ir.builder import Builder
from armcore.graph.ir.nodes import Tensor, layer_errors
from armcore.graph.operators import OPERATORS
from armcore.graph.tflite.conversions import dequantize
from armcore.graph.tflite.operands import Operands, lowers
from armcore.ops.codes import checked_quant
from armcore.quantization import Quantization


def apply_computed_weights(
    x: np.ndarray, *parameters: np.ndarray, kind: str, layer: str, **options: Any
) -> np.ndarray:
    """Builds the operator anew on each call, since its weights or its bias may have changed."""
    with layer_errors(layer):
        return OPERATORS[kind](*parameters, **options)(x)


def multiply_codes(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The matrix product of small integers, which float64 holds exactly."""
    return np.matmul(a.astype(np.float64), b.astype(np.float64)).astype(np.int64)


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
        keywords.update(weight_quant=_weight_quant(op, axes[-1]), output_quant=op.quant)
    bias = [builder.reshape(op[2], (op[2].size,))] if op.has(2) else []
    return [builder.transpose(weights, axes), *bias], keywords


def _constants(parameters: list[Tensor]) -> list[Any]:
    """Their values, or nothing if one of them is computed."""
    arrays = [x.data for x in parameters]
    return [] if any(array is None for array in arrays) else arrays


def _with_computed_weights(
    builder: Builder,
    op: Operands,
    kind: str,
    inputs: list[Tensor],
    shape: tuple[int, ...],
    keywords: dict[str, Any],
) -> Tensor:
    keywords = {**keywords, "input_quant": op[0].quant, "rounding": builder.rounding}
    step = partial(apply_computed_weights, kind=kind, layer=op.name, **keywords)
    return builder.numpy(step, inputs, shape, op[0].dtype)


@lowers("CONV_2D", "DEPTHWISE_CONV_2D")
def _convolution(builder: Builder, op: Operands) -> Tensor:
    x, depthwise = op[0], op.kind == "DEPTHWISE_CONV_2D"
    parameters, keywords = _parameters(builder, op, (1, 2, 0, 3) if depthwise else (1, 2, 3, 0))
    *window, depth, channels = parameters[0].shape
    dilation = op.option("DilationHFactor", 1), op.option("DilationWFactor", 1)
    groups = math.prod(x.shape[3:]) // max(depth, 1)
    keywords.update(stride=op.stride, padding=op.padding, dilation=dilation, groups=groups)
    if constants := _constants(parameters):
        return builder.conv2d(x, *constants, **keywords)
    if x.ndim != 4 or min(op.stride) < 1:
        raise ValueError(f"cannot convolve shape {x.shape} with stride {op.stride}")
    size = []
    for length, taps, stride, gap in zip(x.shape[1:3], window, op.stride, dilation, strict=True):
        reach = (taps - 1) * gap if op.padding == "valid" else 0
        size.append((length - reach - 1) // stride + 1)
    shape = (x.shape[0], *size, channels)
    return _with_computed_weights(builder, op, "conv2d", [x, *parameters], shape, keywords)


@lowers("FULLY_CONNECTED")
def _fully_connected(builder: Builder, op: Operands) -> Tensor:
    if op.option("WeightsFormat"):
        raise ValueError("shuffled weights are not supported")
    parameters, keywords = _parameters(builder, op, (1, 0))
    depth, channels = parameters[0].shape
    x = op[0] if op.option("KeepNumDims") else builder.reshape(op[0], (-1, depth))
    if constants := _constants(parameters):
        return builder.fully_connected(x, *constants, **keywords)
    shape = (*x.shape[:-1], channels)
    return _with_computed_weights(builder, op, "fully_connected", [x, *parameters], shape, keywords)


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
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    if a.dtype == np.int8 and op.output.dtype == np.int32:  # LiteRT leaves the zero points in.
        return builder.numpy(multiply_codes, [a, b], shape, np.int32)
    if b.data is None or math.prod(b.shape[:-2]) > 1:
        if is_float:
            return builder.numpy(np.matmul, [a, b], shape, a.dtype)
        return builder.numpy(partial(multiply_quantized, quants=op.quants), [a, b], shape, a.dtype)
    # As a convolution, since FULLY_CONNECTED rounds in a way of its own.
    rows, weights = builder.reshape(a, (1, -1, 1, a.shape[-1])), b.data.reshape(1, 1, *b.shape[-2:])
    quant = None if is_float else _weight_quant(op, b.ndim - (2 if op.option("AdjY") else 1))
    product = builder.conv2d(rows, weights, weight_quant=quant, output_quant=op.quant)
    return builder.reshape(product, shape)

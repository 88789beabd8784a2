"""TFLite's operators that compute."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from armcore.graph.ir.builder import Builder
from armcore.graph.ir.nodes import Tensor
from armcore.graph.tflite.operands import Operands, lowers

_CLAMPS = {"RELU": (0, None), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}


def _dequantized(builder: Builder, op: Operands, position: int) -> np.ndarray:
    """A constant's real values."""
    data, declared = op.constant(position), op.declared(position)
    builder.reserve(data.shape, np.float32)
    if data.dtype.kind == "f":
        return data.astype(np.float32)
    if not declared.scales.size:
        raise ValueError(f"tensor {declared.name!r} is {data.dtype} but has no quantisation")
    shape = [1] * data.ndim
    if declared.scales.size > 1:
        shape[declared.channel_axis()] = -1
    zero_points = declared.zero_points.reshape(shape) if declared.zero_points.size else 0
    with np.errstate(all="ignore"):
        return (data - zero_points).astype(np.float32) * declared.scales.reshape(shape)


def _parameters(
    builder: Builder, op: Operands, rank: int, channel_axis: int
) -> tuple[np.ndarray, dict[str, Any]]:
    """Input 1 as weights, and the keywords that go with them."""
    weights, declared = op.constant(1), op.declared(1)
    if weights.ndim != rank:
        raise ValueError(f"weights have shape {weights.shape}; expected {rank} dimensions")
    keywords = {"bias": op.constant(2) if op.has(2) else None, "activation": op.activation}
    if op[0].dtype.kind == "f":
        return (_dequantized(builder, op, 1) if weights.dtype == np.int8 else weights), keywords
    if declared.scales.size > 1 and declared.channel_axis() != channel_axis:
        raise ValueError(f"the scales of {declared.name!r} do not run along its output channels")
    return weights, {**keywords, "weight_quant": declared.quant, "output_quant": op.quant}


@lowers("CONV_2D", "DEPTHWISE_CONV_2D")
def _convolution(builder: Builder, op: Operands) -> Tensor:
    depthwise = op.kind == "DEPTHWISE_CONV_2D"
    weights, keywords = _parameters(builder, op, 4, 3 if depthwise else 0)
    weights = weights.transpose((1, 2, 0, 3) if depthwise else (1, 2, 3, 0))
    return builder.conv2d(
        op[0],
        weights,
        stride=op.stride,
        padding=op.padding,
        dilation=(op.option("DilationHFactor", 1), op.option("DilationWFactor", 1)),
        groups=math.prod(op[0].shape[3:]) // max(weights.shape[2], 1),
        **keywords,
    )


@lowers("FULLY_CONNECTED")
def _fully_connected(builder: Builder, op: Operands) -> Tensor:
    if op.option("WeightsFormat"):
        raise ValueError("shuffled weights are not supported")
    weights, keywords = _parameters(builder, op, 2, 0)
    x = op[0] if op.option("KeepNumDims") else builder.reshape(op[0], (-1, weights.shape[1]))
    return builder.fully_connected(x, weights.T, **keywords)


@lowers("BATCH_MATMUL")
def _batch_matmul(builder: Builder, op: Operands) -> Tensor:
    def operand(x: Tensor, adjoint: bool) -> Tensor:
        if x.ndim < 2:
            raise ValueError(f"an operand has shape {x.shape}; expected a matrix")
        return builder.transpose(x, (*range(x.ndim - 2), -1, -2)) if adjoint else x

    hybrid = op[0].dtype.kind == "f" and op[1].dtype == np.int8
    right = builder.constant(_dequantized(builder, op, 1)) if hybrid else op[1]
    a, b = operand(op[0], op.option("AdjX")), operand(right, op.option("AdjY"))
    if a.dtype != b.dtype or a.shape[-1] != b.shape[-2]:
        raise ValueError(f"cannot multiply {a.dtype} {a.shape} by {b.dtype} {b.shape}")
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    if b.data is None or math.prod(b.shape[:-2]) > 1:
        if a.dtype.kind != "f":
            raise ValueError("a quantised BATCH_MATMUL needs one constant matrix on the right")
        return builder.numpy(np.matmul, [a, b], shape, a.dtype)
    # As a convolution, since FULLY_CONNECTED rounds in a way of its own.
    rows, weights = builder.reshape(a, (1, -1, 1, a.shape[-1])), b.data.reshape(1, 1, *b.shape[-2:])
    product = builder.conv2d(rows, weights, weight_quant=b.quant, output_quant=op.quant)
    return builder.reshape(product, shape)


@lowers("MAX_POOL_2D", "AVERAGE_POOL_2D")
def _pool(builder: Builder, op: Operands) -> Tensor:
    return builder.pool(
        builder.with_quant(op[0], op.quant),
        op.kind.split("_")[0].lower(),
        (op.option("FilterHeight"), op.option("FilterWidth")),
        stride=op.stride,
        padding=op.padding,
        activation=op.activation,
    )


@lowers("ADD", "SUB", "MUL", "DIV", "PRELU")
def _binary(builder: Builder, op: Operands) -> Tensor:
    operation = op.kind.lower()
    return builder.binary(op[0], op[1], operation, activation=op.activation, output_quant=op.quant)


@lowers("MAXIMUM", "MINIMUM")
def _extremum(builder: Builder, op: Operands) -> Tensor:
    return builder.binary(op[0], op[1], op.kind[:3].lower())  # On the stored values.


@lowers(*_CLAMPS)
def _clamp(builder: Builder, op: Operands) -> Tensor:
    return builder.unary(op[0], "clamp", *_CLAMPS[op.kind], output_quant=op.quant)


@lowers("EXP", "SQRT", "TANH", "HARD_SWISH", "LOGISTIC", "LEAKY_RELU")
def _unary(builder: Builder, op: Operands) -> Tensor:
    function = "sigmoid" if op.kind == "LOGISTIC" else op.kind.lower()
    alpha = op.option("Alpha") if op.kind == "LEAKY_RELU" else None
    return builder.unary(op[0], function, alpha, output_quant=op.quant)


@lowers("SOFTMAX")
def _softmax(builder: Builder, op: Operands) -> Tensor:
    return builder.softmax(op[0], -1, beta=op.option("Beta"), output_quant=op.quant)


@lowers("MEAN")
def _mean(builder: Builder, op: Operands) -> Tensor:
    return builder.mean(op[0], op.integers(1), op.option("KeepDims"), output_quant=op.quant)


@lowers("ARG_MAX")
def _argmax(builder: Builder, op: Operands) -> Tensor:
    return builder.argmax(op[0], op.integers(1, 1)[0], keepdims=False, dtype=op.output.dtype)


@lowers("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def _resize(builder: Builder, op: Operands) -> Tensor:
    corners, centres = op.option("AlignCorners"), op.option("HalfPixelCenters")
    if corners and centres:
        raise ValueError("align_corners and half_pixel_centers are both set")
    height, width = op.integers(1, 2)
    return builder.resize(
        op[0],
        (height, width),
        "linear" if op.kind == "RESIZE_BILINEAR" else "nearest",
        coordinates="align_corners" if corners else "half_pixel" if centres else "asymmetric",
        rule="tflite",
    )


@lowers("QUANTIZE")
def _quantize(builder: Builder, op: Operands) -> Tensor:
    if op.quant is None:
        raise ValueError(f"the {op.output.dtype} output has no quantisation")
    if op[0].dtype.kind == "f":
        return builder.quantize(op[0], op.quant, op.output.dtype, ties="away")
    return builder.unary(op[0], "requantize", output_quant=op.quant, output_dtype=op.output.dtype)


@lowers("DEQUANTIZE")
def _dequantize(builder: Builder, op: Operands) -> Tensor:
    if op[0].data is not None:
        return builder.constant(_dequantized(builder, op, 0))
    return builder.cast(op[0], np.float32) if op[0].dtype.kind == "f" else builder.dequantize(op[0])


@lowers("CAST")
def _cast(builder: Builder, op: Operands) -> Tensor:
    return builder.cast(op[0], op.output.dtype)

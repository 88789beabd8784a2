"""TFLite's convolutions and matrix products."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from armcore._fixed_point import SATURATING_RATIO
from armcore.graph.ir import products
from armcore.graph.ir.builder import Builder
from armcore.graph.ir.nodes import Tensor
from armcore.graph.ir.transposed import conv_transpose2d
from armcore.graph.tflite.conversions import dequantize
from armcore.graph.tflite.operands import Operands, lowers
from armcore.ops.codes import checked_quant
from armcore.ops.conv.geometry import Pair, as_pair
from armcore.ops.conv.transposed import transposed_size
from armcore.ops.walk import check_image
from armcore.quantization import Quantization

# The places of the data and the bias among an operator's inputs. The weights are input 1.
_PLACES = {"TRANSPOSE_CONV": (2, 3)}
_SYMMETRIC = "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"
_MEDIAPIPE_OPTIONS = struct.Struct("<3i")  # The padding, and the strides across and down.
_MEDIAPIPE_PADDINGS = {1: "same", 2: "valid"}


def _data(op: Operands) -> Tensor:
    return op[_PLACES.get(op.kind, (0, 2))[0]]


def real_weights(builder: Builder, op: Operands) -> Tensor:
    """Input 1, for float data."""
    weights, declared = op[1], op.declared(1)
    if weights.dtype.kind == "f":
        return builder.cast(weights, _data(op).dtype)
    if weights.dtype == np.uint8 and not declared.zero_points.any():
        weights = builder.cast(weights, np.int8)  # Old converters labelled symmetric int8 so.
    return dequantize(builder, weights, declared)


def weight_quant(op: Operands, channel_axis: int) -> Quantization | None:
    declared = op.declared(1)
    if not declared.scales.size:
        return None
    per_channel = declared.scales.size > 1
    if per_channel and declared.channel_axis(op[1].shape) != channel_axis:
        raise ValueError(f"the scales of {declared.name!r} do not run along its output channels")
    # LiteRT's kernels for these take the weights as symmetric, whatever the file says.
    symmetric = op[1].dtype == np.int8 and (per_channel or op.kind in _SYMMETRIC)
    zero_points = declared.zero_points if declared.zero_points.size and not symmetric else 0
    quant = Quantization(declared.scales, zero_points)
    source, target = _data(op).quant, op.quant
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
    if _data(op).dtype.kind == "f":
        weights = real_weights(builder, op)
    else:
        weights = builder.with_quant(weights, weight_quant(op, axes[-1]))
        keywords.update(output_quant=op.quant)
    place = _PLACES.get(op.kind, (0, 2))[1]
    bias = [builder.reshape(op[place], (op[place].size,))] if op.has(place) else []
    return [builder.transpose(weights, axes), *bias], keywords


@lowers("CONV_2D", "DEPTHWISE_CONV_2D")
def _convolution(builder: Builder, op: Operands) -> Tensor:
    x, depthwise = op[0], op.kind == "DEPTHWISE_CONV_2D"
    parameters, keywords = _parameters(builder, op, (1, 2, 0, 3) if depthwise else (1, 2, 3, 0))
    dilation = op.option("DilationHFactor", 1), op.option("DilationWFactor", 1)
    groups = math.prod(x.shape[3:]) // max(parameters[0].shape[2], 1)
    keywords.update(stride=op.stride, padding=op.padding, dilation=dilation, groups=groups)
    return builder.conv2d(x, *parameters, **keywords)


def _transposed(
    builder: Builder, op: Operands, sizes: Sequence[int] | None, stride: Pair, padding: str
) -> Tensor:
    """The padding is that of a convolution from the output, whose `sizes` may be left open."""
    x, stride, crops = _data(op), as_pair(stride, "stride"), []
    parameters, keywords = _parameters(builder, op, (1, 2, 3, 0))
    check_image(x)
    for axis, step in enumerate(stride):
        taps, inputs = parameters[0].shape[axis], x.shape[1 + axis]
        whole = transposed_size(inputs, taps, step, 1)
        size = sizes[axis] if sizes else inputs * step if padding == "same" else whole
        fits = -(-size // step) if padding == "same" else (size - taps + step) // step
        if fits != inputs:
            raise ValueError(
                f"an output of {size} along axis {axis + 1} needs an input of {fits}, not {inputs}"
            )
        before = max(taps - 1 - (size - 1) % step, 0) // 2 if padding == "same" else 0
        crops.append((before, whole - size - before))
    return conv_transpose2d(builder, x, *parameters, stride=stride, crops=crops, **keywords)


@lowers("TRANSPOSE_CONV")
def _transpose_conv(builder: Builder, op: Operands) -> Tensor:
    shape = op.integers(0, 4)
    y = _transposed(builder, op, shape[1:3], op.stride, op.padding)
    if y.shape != tuple(shape):
        raise ValueError(f"the output's shape is given as {shape}; expected {list(y.shape)}")
    return y


@lowers("custom operator 'Convolution2DTransposeBias'")
def _mediapipe_transpose_conv(builder: Builder, op: Operands) -> Tensor:
    options = op.option("Custom", b"")
    if len(options) < _MEDIAPIPE_OPTIONS.size:
        raise ValueError(f"the options are {len(options)} bytes; expected a padding and strides")
    padding, across, down = _MEDIAPIPE_OPTIONS.unpack_from(options)
    if padding not in _MEDIAPIPE_PADDINGS:
        raise ValueError(f"the padding is {padding}; expected 1 (same) or 2 (valid)")
    stride = down, across
    return _transposed(
        builder, op, _declared_sizes(op, stride), stride, _MEDIAPIPE_PADDINGS[padding]
    )


def _declared_sizes(op: Operands, stride: Pair) -> list[int] | None:
    """Several output sizes fit one input, and only the declarations tell which is meant. Each
    pixel that the input has beyond its own declaration adds a stride."""
    x, source, declared = op[0], op.declared(0).shape, op.output.signature or ()
    if len(declared) != 4 or None in declared[1:3]:
        return None
    source = source if len(source) == x.ndim else x.shape
    axes = zip(op.output.shape[1:], x.shape[1:], source[1:], stride, strict=False)
    return [size + step * (given - usual) for size, given, usual, step in axes]


@lowers("FULLY_CONNECTED")
def _fully_connected(builder: Builder, op: Operands) -> Tensor:
    if op.option("WeightsFormat"):
        raise ValueError("shuffled weights are not supported")
    parameters, keywords = _parameters(builder, op, (1, 0))
    x = op[0] if op.option("KeepNumDims") else builder.reshape(op[0], (-1, parameters[0].shape[0]))
    if op.declared(1).is_sparse and x.quant:  # LiteRT's sparse kernel rounds as a convolution does.
        (weights, *bias), rows = parameters, builder.reshape(x, (1, -1, 1, x.shape[-1]))
        y = builder.conv2d(rows, builder.with_rank(weights, 4), *bias, **keywords)
        return builder.reshape(y, (*x.shape[:-1], weights.shape[1]))
    return products.linear(builder, x, *parameters, **keywords)

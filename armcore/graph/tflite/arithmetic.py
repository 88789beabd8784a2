"""TFLite's operators that compute, and have no weights."""

from __future__ import annotations

import math

import numpy as np

from armcore.graph.ir.builder import Builder
from armcore.graph.ir.nodes import Tensor
from armcore.graph.tflite.operands import Operands, lowers
from armcore.ops.codes import BYTE_TYPES, check_dtype
from armcore.ops.in_numpy import numpy_step
from armcore.ops.op import broadcast_shapes
from armcore.ops.pointwise.division import divide_codes

_CLAMPS = {"RELU": (0, None), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}


@numpy_step
def divide_integers(a: np.ndarray, b: np.ndarray, *, layer: str) -> np.ndarray:
    """Rounds towards zero."""
    if not b.all():
        raise ValueError(f"layer {layer!r}: an integer is divided by zero")
    return np.asarray((a - np.fmod(a, b)) // b)


def _check_one_scale(op: Operands, inputs: int) -> None:
    """Codes without a `quant` would pass for plain integers."""
    for tensor in (*map(op.declared, range(inputs)), op.output):
        if tensor.dtype in BYTE_TYPES and tensor.scales.size and None in (tensor.quant, op.quant):
            raise ValueError(f"{op.kind} of {tensor.name!r} needs one scale on each of its tensors")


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
    a, b, activation = op[0], op[1], op.activation
    _check_one_scale(op, 2)
    if op.kind != "DIV" or a.dtype.kind == "f" or a.dtype != b.dtype:
        return builder.binary(a, b, op.kind.lower(), activation=activation, output_quant=op.quant)
    shape, limits = broadcast_shapes(a.shape, b.shape), activation or (-math.inf, math.inf)
    if op.quant is not None:
        return builder.numpy(divide_codes, [a, b], shape, a.dtype, quants=op.quants, limits=limits)
    y = builder.numpy(divide_integers, [a, b], shape, a.dtype, layer=op.name)
    return builder.clamp(y, *activation) if activation else y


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
    x, beta = op[0], op.option("Beta")
    if beta < 0 and x.dtype.kind == "f":
        x, beta = builder.binary(x, builder.constant(np.array(-1, x.dtype)), "mul"), -beta
    return builder.softmax(x, -1, beta=beta, output_quant=op.quant)


@lowers("MEAN")
def _mean(builder: Builder, op: Operands) -> Tensor:
    _check_one_scale(op, 1)
    x, axes = op[0], op.integers(1) if op[0].ndim else []
    if not axes and x.quant != op.quant:  # Each code is still rescaled, as the mean of itself.
        return builder.unary(x, "requantize", output_quant=op.quant)
    return builder.mean(x, axes, op.option("KeepDims"), output_quant=op.quant)


@lowers("ARG_MAX")
def _argmax(builder: Builder, op: Operands) -> Tensor:
    check_dtype("the output", op.output.dtype, (np.dtype(np.int32), np.dtype(np.int64)))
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

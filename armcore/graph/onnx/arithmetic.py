"""Element-wise operators and reductions."""

from __future__ import annotations

import functools
import math

import numpy as np

from armcore.graph.ir.builder import Builder
from armcore.graph.ir.nodes import Tensor
from armcore.graph.ir.views import checked_axis
from armcore.graph.onnx.movement import flattened
from armcore.graph.onnx.operands import Operands, lowers

BINARY = ("Add", "Sub", "Mul", "Div", "PRelu")
UNARY = {
    "Exp": "exp",
    "Sqrt": "sqrt",
    "Sigmoid": "sigmoid",
    "Tanh": "tanh",
    "LeakyRelu": "leaky_relu",
    "HardSigmoid": "hard_sigmoid",
    "HardSwish": "hard_swish",
}


@lowers(*BINARY)
def _binary(b: Builder, op: Operands) -> Tensor:
    return b.binary(op[0], op[1], op.kind.lower())


@lowers("Max", "Min", "Sum")
def _variadic(b: Builder, op: Operands) -> Tensor:
    operation = "add" if op.kind == "Sum" else op.kind.lower()
    return functools.reduce(lambda total, x: b.binary(total, x, operation), op.inputs)


@lowers("Neg")
def _negative(b: Builder, op: Operands) -> Tensor:
    return b.binary(op[0], b.constant(np.array(-1, op[0].dtype)), "mul")


@lowers("Reciprocal")
def _reciprocal(b: Builder, op: Operands) -> Tensor:
    return b.binary(b.constant(np.array(1, op[0].dtype)), op[0], "div")


@lowers("Pow")
def _power(b: Builder, op: Operands) -> Tensor:
    x, exponent = op[0], op[1]
    shape = np.broadcast_shapes(x.shape, exponent.shape)
    if shape == x.shape and exponent.data is not None and np.all(exponent.data == 2):
        return b.binary(x, x, "mul")
    return b.numpy(np.power, [x, exponent], shape, x.dtype)


@lowers(*UNARY)
def _unary(b: Builder, op: Operands) -> Tensor:
    return b.unary(op[0], UNARY[op.kind], op.attribute("alpha"), op.attribute("beta"))


def clamp_bounds(op: Operands) -> tuple[float, float] | None:
    """Those of a Relu or a Clip, unless they are computed."""
    if op.kind == "Relu":
        return 0, math.inf
    if any(x and x.data is None for x in op.tensors[1:]):
        return None
    return op.scalar(1, op.attribute("min", -math.inf)), op.scalar(2, op.attribute("max", math.inf))


@lowers("Relu", "Clip")
def _clamp(b: Builder, op: Operands) -> Tensor:
    x = op[0]
    if bounds := clamp_bounds(op):
        return b.clamp(x, *bounds)
    for position, operation in ((1, "max"), (2, "min")):
        if bound := op.optional(position):
            x = b.binary(x, b.reshape(bound, ()), operation)
    return x


@lowers("BatchNormalization")
def _batch_normalization(b: Builder, op: Operands) -> Tensor:
    x, *statistics = op.inputs
    channels = x.shape[1:2] or (1,)
    if any(statistic.shape != channels for statistic in statistics):
        shapes = [statistic.shape for statistic in statistics]
        raise ValueError(f"the statistics have shapes {shapes}; expected {channels}")

    def affine(*arrays: np.ndarray) -> list[np.ndarray]:
        scale, bias, mean, variance = (array.astype(np.float64) for array in arrays)
        factor = scale / np.sqrt(variance + op.attribute("epsilon"))
        return [factor, bias - mean * factor]

    terms = b.numpy(affine, statistics, (2, *channels, *[1] * (x.ndim - 2)), x.dtype)
    return b.binary(b.binary(x, b.index(terms, [0]), "mul"), b.index(terms, [1]), "add")


@lowers("Softmax")
def _softmax(b: Builder, op: Operands) -> Tensor:
    x = op[0]
    axis = checked_axis(op.attribute("axis"), x.ndim)
    if op.version >= 13 or axis == x.ndim - 1:
        return b.softmax(x, axis)
    return b.reshape(b.softmax(flattened(b, x, axis), 1), x.shape)


@lowers("ReduceMean")
def _reduce_mean(b: Builder, op: Operands) -> Tensor:
    return b.mean(op[0], op.reduced_axes(), bool(op.attribute("keepdims")))


@lowers("ArgMax")
def _argmax(b: Builder, op: Operands) -> Tensor:
    keepdims, last = bool(op.attribute("keepdims")), bool(op.attribute("select_last_index"))
    return b.argmax(op[0], op.attribute("axis"), keepdims, last=last)

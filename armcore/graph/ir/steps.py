"""The NumPy steps that both formats need: mostly for the types that no kernel takes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from armcore.graph.ir.nodes import LayerErrors
from armcore.ops.constants import Constant
from armcore.ops.in_numpy import numpy_step
from armcore.ops.op import Fact, KernelOp
from armcore.ops.standalone import Standalone
from armcore.quantization import Quantization


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.dtype.kind == "f":
        return a / b
    return (a - np.fmod(a, b)) // b  # Both formats truncate.


_BINARY: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "max": np.maximum,
    "min": np.minimum,
    "prelu": lambda x, slope: np.where(x < 0, x * slope, x),
}
UNARY: dict[str, Callable[[np.ndarray, float, float], np.ndarray]] = {
    "exp": lambda x, alpha, beta: np.exp(x),
    "sqrt": lambda x, alpha, beta: np.sqrt(x),
    "tanh": lambda x, alpha, beta: np.tanh(x),
    "sigmoid": lambda x, alpha, beta: 1 / (1 + np.exp(-x)),
    "leaky_relu": lambda x, alpha, beta: np.where(x < 0, alpha * x, x),
    "hard_sigmoid": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "hard_swish": lambda x, alpha, beta: x * np.clip(x / 6 + 0.5, 0, 1),
}


@numpy_step
def binary(a: np.ndarray, b: np.ndarray, *, operation: str) -> np.ndarray:
    return _BINARY[operation](a, b)


@numpy_step
def unary(x: np.ndarray, *, function: str, alpha: float, beta: float) -> np.ndarray:
    return UNARY[function](x, alpha, beta)


@numpy_step
def clamp(x: np.ndarray, *, low: float, high: float) -> np.ndarray:
    return np.minimum(np.maximum(x, x.dtype.type(low)), x.dtype.type(high))


@numpy_step
def cast(x: np.ndarray) -> np.ndarray:
    return x  # As every step's result is.


@numpy_step
def sizes(*, values: tuple[Any, ...]) -> np.ndarray:
    """Numbers that follow from the inputs' shapes."""
    return np.array(values)


@numpy_step
def concatenate(*parts: np.ndarray, axis: int) -> np.ndarray:
    return np.concatenate(parts, axis)


@numpy_step
def take(x: np.ndarray, indices: np.ndarray, *, axis: int, layer: str) -> np.ndarray:
    size = x.shape[axis]
    if not -size <= indices.min() <= indices.max() < size:
        raise ValueError(f"layer {layer!r}: an index is outside an axis of size {size}")
    return x.take(indices, axis)


@numpy_step
def matmul(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.asarray(np.matmul(a, b))


@numpy_step
def dequantize(x: np.ndarray, scale: np.ndarray, zero: np.ndarray) -> np.ndarray:
    """By scales and zero points that broadcast against `x`."""
    return np.asarray(np.subtract(x, zero, dtype=np.float32) * scale.astype(np.float32))


@numpy_step
def centre(codes: np.ndarray, zero: np.ndarray, *, low: int, high: int) -> np.ndarray:
    """Weights less their zero points, within the bounds."""
    return np.asarray(np.subtract(codes, zero, dtype=np.int16).clip(low, high))


@numpy_step
def softmax(x: np.ndarray, *, axis: int, beta: float) -> np.ndarray:
    exponentials = np.exp(beta * (x - x.max(axis, keepdims=True)))
    return exponentials / exponentials.sum(axis, keepdims=True)


@numpy_step
def mean(x: np.ndarray, *, axes: tuple[int, ...]) -> np.ndarray:
    """That of integers is exact, and truncated. That of nothing is NaN, or 0 for integers."""
    count = np.prod([x.shape[axis] for axis in axes])
    if x.dtype.kind == "f":
        return x.sum(axes, np.float64) / count
    total, count = np.asarray(x.sum(axes, object), object), max(int(count), 1)
    return np.asarray((total + (total < 0) * (count - 1)) // count)


@numpy_step
def argmax(x: np.ndarray, *, axis: int, last: bool) -> np.ndarray:
    return np.asarray(x.shape[axis] - 1 - np.flip(x, axis).argmax(axis) if last else x.argmax(axis))


@numpy_step
def with_computed_weights(
    x: np.ndarray,
    *parameters: np.ndarray,
    op: KernelOp,
    quants: tuple[Quantization | None, ...],
    layer: str,
) -> np.ndarray:
    """Packs on each call, since the weights or the bias may have changed."""
    facts = [
        Fact(array.shape, array.dtype, quant, Constant.of(array))
        for array, quant in zip(parameters, quants[1:], strict=True)
    ]
    with LayerErrors(layer):
        return Standalone(op, quants[:1], facts)(x)

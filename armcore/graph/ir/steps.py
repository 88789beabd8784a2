"""Steps that run in NumPy, for the types that no kernel takes."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def leaky_relu(x: np.ndarray, *, alpha: float = 0.01) -> np.ndarray:
    return np.where(x < 0, alpha * x, x)


def hard_sigmoid(x: np.ndarray, *, alpha: float = 0.2, beta: float = 0.5) -> np.ndarray:
    return np.clip(alpha * x + beta, 0, 1)


def hard_swish(x: np.ndarray) -> np.ndarray:
    return x * np.clip(x / 6 + 0.5, 0, 1)


def clamp(x: np.ndarray, *, low: float, high: float) -> np.ndarray:
    return np.minimum(np.maximum(x, x.dtype.type(low)), x.dtype.type(high))


def softmax(x: np.ndarray, *, axis: int, beta: float) -> np.ndarray:
    exponentials = np.exp(beta * (x - x.max(axis, keepdims=True)))
    return exponentials / exponentials.sum(axis, keepdims=True)


def mean(x: np.ndarray, *, axes: tuple[int, ...]) -> np.ndarray:
    """That of integers is exact, and truncated. That of nothing is NaN, or 0 for integers."""
    count = np.prod([x.shape[axis] for axis in axes])
    if x.dtype.kind == "f":
        return x.sum(axes, np.float64) / count
    total, count = np.asarray(x.sum(axes, object), object), max(int(count), 1)
    return np.asarray((total + (total < 0) * (count - 1)) // count)


def argmax(x: np.ndarray, *, axis: int, last: bool) -> np.ndarray:
    return np.asarray(x.shape[axis] - 1 - np.flip(x, axis).argmax(axis) if last else x.argmax(axis))


UNARY: dict[str, Callable[..., np.ndarray]] = {
    "exp": np.exp,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "sigmoid": sigmoid,
    "leaky_relu": leaky_relu,
    "hard_sigmoid": hard_sigmoid,
    "hard_swish": hard_swish,
}

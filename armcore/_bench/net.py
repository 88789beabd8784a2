"""A layer or a small network in a neutral form, which each peer translates into its own."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armcore.graph.builtin import layers

Pair = tuple[int, int]  # for rows, and for columns


def pair(value: int | Pair) -> Pair:
    return (value, value) if isinstance(value, int) else value


@dataclass(frozen=True)
class Step:
    """One operation on NHWC data. Its output tensor is called `name`."""

    kind: str  # "conv", "add", "max_pool", "mean" or "fully_connected"
    name: str
    inputs: tuple[str, ...]
    weights: Any = None  # (KH, KW, Cin / groups, Cout), or (K, N)
    bias: Any = None
    stride: Pair = (1, 1)
    padding: tuple[Pair, Pair] = ((0, 0), (0, 0))  # before and after, on each axis
    dilation: Pair = (1, 1)
    groups: int = 1
    window: int = 1
    activation: str | None = None

    @property
    def oihw_weights(self) -> np.ndarray:
        return np.ascontiguousarray(self.weights.transpose(3, 2, 0, 1))


@dataclass(frozen=True)
class Scales:
    input: float
    weights: np.ndarray
    output: float


@dataclass(frozen=True)
class Net:
    """Steps in execution order, reading `x` as "input". A quantised one is one convolution."""

    steps: tuple[Step, ...]
    x: np.ndarray
    scales: Scales | None = None

    @property
    def zero_point(self) -> int:
        """Quantised activations are those that follow a ReLU: real 0 is the lowest code, so
        saturation is the activation, and the peers that prefer uint8 get a zero point of 0."""
        return int(np.iinfo(self.x.dtype).min)

    @property
    def weight_zero_point(self) -> int:
        return self.zero_point + 128


def to_unsigned(x: np.ndarray) -> np.ndarray:
    return x.view(np.uint8) ^ 0x80


def to_signed(x: np.ndarray) -> np.ndarray:
    return (x ^ 0x80).view(np.int8)


def builtin_steps(name: str) -> tuple[Step, ...]:
    """One of armcore's built-in networks, each activation folded into the step before it."""
    steps: list[Step] = []
    for layer in layers(name):
        if layer.kind in ("relu", "relu6"):
            steps[-1] = replace(steps[-1], name=layer.name, activation=layer.kind)
            continue
        steps.append(
            Step(
                layer.kind,
                layer.name,
                layer.inputs,
                layer.weights,
                layer.bias,
                stride=pair(layer.stride),
                padding=(pair(layer.padding), pair(layer.padding)),
                groups=layer.groups,
                window=layer.window,
            )
        )
    return tuple(steps)

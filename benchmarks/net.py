"""A layer or a small network in a neutral form, which each peer translates into its own."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

# Quantised activations are those that follow a ReLU: real 0 is the lowest code, so saturation
# is the activation, and the peers that prefer uint8 get a zero point of 0.
ZERO_POINT = -128


@dataclass(frozen=True)
class Step:
    """One operation on NHWC data. Its output tensor is called `name`."""

    kind: str  # "conv", "add", "max_pool", "mean" or "fully_connected"
    name: str
    inputs: tuple[str, ...]
    weights: np.ndarray | None = None  # (KH, KW, Cin / groups, Cout), or (K, N)
    bias: np.ndarray | None = None
    stride: int = 1
    padding: tuple[int, int] = (0, 0)  # before and after, on both axes
    dilation: int = 1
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


def to_unsigned(x: np.ndarray) -> np.ndarray:
    return x.view(np.uint8) ^ 0x80


def to_signed(x: np.ndarray) -> np.ndarray:
    return (x ^ 0x80).view(np.int8)


def builtin_steps(name: str) -> tuple[Step, ...]:
    """One of armcore's built-in networks, each activation folded into the step before it."""
    from armcore.graph.builtin import layers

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
                stride=layer.stride,
                padding=(layer.padding, layer.padding),
                groups=layer.groups,
                window=layer.window,
            )
        )
    return tuple(steps)

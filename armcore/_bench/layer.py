"""One convolution with seeded data, as a case."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import armcore as ac
from armcore._bench.cases import TOLERANCES, Case
from armcore._bench.net import Net, Pair, Scales, Step, pair, to_unsigned
from armcore.runtime.tensor import Array, Shape

DTYPES = ("float32", "float16", "int8", "uint8")


def _text(value: int | Pair) -> str:
    return "x".join(map(str, dict.fromkeys(pair(value))))


@dataclass(frozen=True)
class Layer(Case):
    """It has a bias and a ReLU. int8 weights have a scale per channel, and uint8 weights one."""

    size: int | Pair
    channels: int
    outputs: int
    kernel: int | Pair
    stride: int | Pair = 1
    dilation: int | Pair = 1
    depthwise: bool = False
    dtype: str = "float32"
    batch: int = 1
    groups: int = 1
    padding: str | int | Pair = "same"
    precision: str = "highest"

    def __post_init__(self) -> None:
        if self.channels % self.group_count or self.outputs % self.group_count:
            raise ValueError(
                f"{self.group_count} groups do not divide {self.channels} input channels "
                f"and {self.outputs} output channels"
            )
        if min(self.output_shape) < 1:
            raise ValueError(f"the filter of {self.label} is larger than its padded input")

    @property
    def label(self) -> str:  # type: ignore[override]
        words = [f"{_text(self.size)}x{self.channels}", f"k{_text(self.kernel)}"]
        words.append(f"s{_text(self.stride)}")
        if pair(self.dilation) != (1, 1):
            words.append(f"d{_text(self.dilation)}")
        if not self.depthwise:
            words[0] += f"-{self.outputs}"
        elif self.outputs > self.channels:
            words.append(f"m{self.outputs // self.channels}")
        words += [f"g{self.groups}"] * (self.groups > 1)
        if self.padding != "same":
            words.append(
                self.padding if isinstance(self.padding, str) else f"p{_text(self.padding)}"
            )
        words += [f"batch {self.batch}"] * (self.batch > 1)
        return " ".join(["dw", *words] if self.depthwise else words)

    @property
    def group_count(self) -> int:
        return self.channels if self.depthwise else self.groups

    @property
    def input_shape(self) -> Shape:
        return (self.batch, *pair(self.size), self.channels)

    @property
    def output_shape(self) -> Shape:
        sizes = [
            (size + sum(pads) - extent) // step + 1 for size, extent, step, pads in self._axes()
        ]
        return (self.batch, *sizes, self.outputs)

    @property
    def weight_shape(self) -> Shape:
        return (*pair(self.kernel), self.channels // self.group_count, self.outputs)

    @property
    def flops(self) -> int:
        return 2 * math.prod(self.output_shape[:3]) * math.prod(self.weight_shape)

    @property
    def bytes(self) -> int:
        shapes = (self.input_shape, self.weight_shape, self.output_shape)
        return sum(map(math.prod, shapes)) * np.dtype(self.dtype).itemsize

    def _axes(self) -> list[tuple[int, int, int, Pair]]:
        """For rows and for columns: the size, the filter's extent, the stride and the padding."""
        axes = []
        for axis, size in enumerate(pair(self.size)):
            extent = (pair(self.kernel)[axis] - 1) * pair(self.dilation)[axis] + 1
            stride = pair(self.stride)[axis]
            if isinstance(self.padding, str):
                same = max((size - 1) // stride * stride + extent - size, 0)
                total = same if self.padding == "same" else 0
            else:
                total = 2 * pair(self.padding)[axis]
            axes.append((size, extent, stride, (total // 2, total - total // 2)))
        return axes

    def net(self) -> Net:
        rng = np.random.default_rng(0)
        depth = math.prod(self.weight_shape[:3])
        x: Array
        weights: Array
        bias: Array
        if np.dtype(self.dtype).kind == "f":
            x = rng.standard_normal(self.input_shape, np.float32).astype(self.dtype)
            weights = rng.standard_normal(self.weight_shape, np.float32) / math.sqrt(depth)
            weights = weights.astype(self.dtype)
            bias = rng.standard_normal(self.outputs).astype(self.dtype)
            scales = None
        else:
            # One code is left unused, since ncnn has only 255.
            x = rng.integers(-128, 127, self.input_shape, dtype=np.int8)
            weights = rng.integers(-127, 128, self.weight_shape, dtype=np.int8)
            bias = rng.integers(-2000, 2000, self.outputs, dtype=np.int32)
            spread = rng.uniform(0.5, 1.0, self.outputs)  # the sums then fill the output's range
            if self.dtype == "uint8":
                x, weights, spread = to_unsigned(x), to_unsigned(weights), spread[:1]
            scales = Scales(0.02, (spread / (100 * math.sqrt(depth))).astype(np.float32), 0.025)
        down, across = (axis[3] for axis in self._axes())
        step = Step(
            "conv",
            "output",
            ("input",),
            weights,
            bias,
            stride=pair(self.stride),
            padding=(down, across),
            dilation=pair(self.dilation),
            groups=self.group_count,
            activation=None if scales else "relu",
        )
        return Net((step,), x, scales)

    def operator(self, *, rounding: str = "float", **options: Any) -> tuple[Any, Array]:
        """The layer as armcore's operator, and its input."""
        net = self.net()
        (step,) = net.steps
        options |= {"stride": step.stride, "padding": step.padding, "dilation": step.dilation}
        if scales := net.scales:
            weight_scale = scales.weights if len(scales.weights) > 1 else scales.weights[0]
            options |= {
                "input_quant": ac.Quantization(scales.input, net.zero_point),
                "weight_quant": ac.Quantization(weight_scale, net.weight_zero_point),
                "output_quant": ac.Quantization(scales.output, net.zero_point),
                "rounding": rounding,
            }
        else:
            options["activation"] = step.activation
        if self.depthwise:
            return ac.DepthwiseConv2d(step.weights[:, :, 0], step.bias, **options), net.x
        options.setdefault("precision", self.precision)
        return ac.Conv2d(step.weights, step.bias, groups=self.groups, **options), net.x

    def expected(self) -> Array:
        from armcore import reference

        net = self.net()
        (step,) = net.steps
        # Integer sums of this depth are exact in float64, where NumPy multiplies them quickly.
        x, weights, bias = (a.astype(np.float64) for a in (net.x, step.weights, step.bias))
        if net.scales:
            x, weights = x - net.zero_point, weights - net.weight_zero_point
        geometry: Any = {"stride": step.stride, "padding": step.padding, "dilation": step.dilation}
        if step.groups == self.channels:
            sums = reference.depthwise_conv2d(x, weights[:, :, 0], bias, **geometry)
        else:
            sums = reference.conv2d(x, weights, bias, groups=step.groups, **geometry)
        if not net.scales:
            return np.maximum(sums, 0).astype(self.dtype)
        codes = np.rint(sums * net.scales.input * net.scales.weights / net.scales.output)
        return (np.clip(codes, 0, 255) + net.zero_point).astype(self.dtype)

    def tolerance(self, expected: Array, *, exact: bool) -> float:
        if expected.dtype.kind != "f":
            return 1  # the rounding rules differ by that much
        # One step of float16 is up to 1e-3 of the value.
        share = max(TOLERANCES[self.precision], 1e-3 * (self.dtype == "float16"))
        return share * float(np.abs(expected).max())

"""The kinds of work that are raced: their seeded data, and the answer that every contender owes.

Cases are small and pickle, so each contender's process makes the same data for itself.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.net import ZERO_POINT, Net, Scales, Step, builtin_steps

MODELS = Path(__file__).resolve().parents[2] / "shared" / "models"


class UnavailableError(Exception):
    """A library or a file that is absent, or a case that a library has no way to run."""


class Case:
    label: str

    def expected(self) -> np.ndarray:
        raise NotImplementedError

    def tolerance(self, expected: np.ndarray, *, exact: bool) -> float:
        """The largest difference from `expected` that still counts as the right answer."""
        if expected.dtype.kind != "f":
            return 0
        return 1e-4 * float(np.abs(expected).max())


@dataclass(frozen=True)
class Layer(Case):
    """A square convolution with bias and ReLU: batch 1, "same" padding."""

    size: int
    channels: int
    outputs: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    depthwise: bool = False
    dtype: str = "float32"

    @property
    def label(self) -> str:
        words = [f"{self.size}x{self.channels}", f"k{self.kernel}", f"s{self.stride}"]
        if self.dilation > 1:
            words.append(f"d{self.dilation}")
        if not self.depthwise:
            words[0] += f"-{self.outputs}"
        elif self.outputs > self.channels:
            words.append(f"m{self.outputs // self.channels}")
        return " ".join(["dw", *words] if self.depthwise else words)

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (1, self.size, self.size, self.channels)

    @property
    def output_shape(self) -> tuple[int, ...]:
        size = -(-self.size // self.stride)
        return (1, size, size, self.outputs)

    @property
    def weight_shape(self) -> tuple[int, ...]:
        return (self.kernel, self.kernel, 1 if self.depthwise else self.channels, self.outputs)

    @property
    def flops(self) -> int:
        return 2 * math.prod(self.output_shape[:3]) * math.prod(self.weight_shape)

    @property
    def bytes(self) -> int:
        shapes = (self.input_shape, self.weight_shape, self.output_shape)
        return sum(map(math.prod, shapes)) * np.dtype(self.dtype).itemsize

    def net(self) -> Net:
        rng = np.random.default_rng(0)
        depth = math.prod(self.weight_shape[:3])
        if self.dtype == "int8":
            # One code is left unused, since ncnn has only 255.
            x = rng.integers(-128, 127, self.input_shape, dtype=np.int8)
            weights = rng.integers(-127, 128, self.weight_shape, dtype=np.int8)
            bias = rng.integers(-2000, 2000, self.outputs, dtype=np.int32)
            spread = rng.uniform(0.5, 1.0, self.outputs)  # the sums then fill the output's range
            scales = Scales(0.02, (spread / (100 * math.sqrt(depth))).astype(np.float32), 0.025)
        else:
            x = rng.standard_normal(self.input_shape, np.float32).astype(self.dtype)
            weights = rng.standard_normal(self.weight_shape, np.float32) / math.sqrt(depth)
            weights = weights.astype(self.dtype)
            bias = rng.standard_normal(self.outputs).astype(self.dtype)
            scales = None
        reach = (self.output_shape[1] - 1) * self.stride + (self.kernel - 1) * self.dilation + 1
        padding = max(reach - self.size, 0)
        step = Step(
            "conv",
            "output",
            ("input",),
            weights,
            bias,
            stride=self.stride,
            padding=(padding // 2, padding - padding // 2),
            dilation=self.dilation,
            groups=self.channels if self.depthwise else 1,
            activation=None if scales else "relu",
        )
        return Net((step,), x, scales)

    def expected(self) -> np.ndarray:
        from armcore import reference

        net = self.net()
        (step,) = net.steps
        # Integer sums of this depth are exact in float64, where NumPy multiplies them quickly.
        x, weights, bias = (a.astype(np.float64) for a in (net.x, step.weights, step.bias))
        if net.scales:
            x -= ZERO_POINT
        geometry = {"stride": self.stride, "padding": "same", "dilation": self.dilation}
        if self.depthwise:
            sums = reference.depthwise_conv2d(x, weights[:, :, 0], bias, **geometry)
        else:
            sums = reference.conv2d(x, weights, bias, **geometry)
        if not net.scales:
            return np.maximum(sums, 0).astype(self.dtype)
        codes = np.rint(sums * net.scales.input * net.scales.weights / net.scales.output)
        return np.clip(codes + ZERO_POINT, -128, 127).astype(np.int8)

    def tolerance(self, expected: np.ndarray, *, exact: bool) -> float:
        if self.dtype == "int8":
            return 1  # the rounding rules differ by that much
        # One step of float16 is up to 1e-3 of the value.
        return super().tolerance(expected, exact=exact) * (10 if self.dtype == "float16" else 1)


@dataclass(frozen=True)
class BuiltinNetwork(Case):
    label: str

    def input(self) -> np.ndarray:
        return np.random.default_rng(0).standard_normal((1, 224, 224, 3), np.float32)

    def net(self) -> Net:
        return Net(builtin_steps(self.label), self.input())

    def expected(self) -> np.ndarray:
        import armcore as ac
        from armcore.graph.evaluate import reference_outputs

        outputs = reference_outputs(ac.builtin_model(self.label), {"input": self.input()})
        return outputs["logits"]


@dataclass(frozen=True)
class NetworkFile(Case):
    """A published model, with a recorded input and first output in an .npz beside it."""

    name: str

    @property
    def label(self) -> str:
        return Path(self.name).stem

    def path(self, *suffixes: str) -> Path:
        """The model's file, for a library that reads files ending in `suffixes`."""
        path = MODELS / self.name
        if path.suffix not in suffixes:
            raise UnavailableError(f"does not read {path.suffix} files")
        return path

    def input(self) -> np.ndarray:
        return self._recorded("input")

    def expected(self) -> np.ndarray:
        return self._recorded("output")

    def tolerance(self, expected: np.ndarray, *, exact: bool) -> float:
        if expected.dtype.kind != "f" and not exact:
            return 32  # other rounding rules drift by about 20 codes over MobileNetV2
        return super().tolerance(expected, exact=exact)

    def _recorded(self, key: str) -> np.ndarray:
        path = (MODELS / self.name).with_suffix(".npz")
        if not path.exists():
            raise UnavailableError(f"../shared/models/{path.name} is absent")
        with np.load(path) as arrays:
            return arrays[key][0]


@dataclass(frozen=True)
class Padding(Case):
    """An NHWC image padded on its rows and columns."""

    size: int
    channels: int
    width: int
    mode: str = "constant"
    dtype: str = "float32"

    @property
    def label(self) -> str:
        return f"{self.size}x{self.channels} {self.dtype} {self.mode} {self.width}"

    @property
    def pad_width(self) -> tuple[tuple[int, int], ...]:
        return ((0, 0), (self.width,) * 2, (self.width,) * 2, (0, 0))

    def input(self) -> np.ndarray:
        shape = (1, self.size, self.size, self.channels)
        return np.random.default_rng(0).integers(1, 128, shape, np.uint8).astype(self.dtype)

    def expected(self) -> np.ndarray:
        return np.pad(self.input(), self.pad_width, self.mode)

    def tolerance(self, expected: np.ndarray, *, exact: bool) -> float:
        return 0


@dataclass(frozen=True)
class Stage(Case):
    """The offset contributions, bias and fixed-point output stage, from int32 to uint8."""

    rows: int
    columns: int
    per_channel: bool = False

    K, A_ZERO_POINT, B_ZERO_POINT, OFFSET = 64, 3, 5, 128

    @property
    def label(self) -> str:
        return f"{self.rows}x{self.columns} per {'channel' if self.per_channel else 'tensor'}"

    def arrays(self) -> dict[str, np.ndarray]:
        rng = np.random.default_rng(0)
        stages = self.columns if self.per_channel else 1
        ranges = {
            "mm": (-(2**15), 2**15, (self.rows, self.columns)),
            "sum_col": (-1000, 1000, self.columns),
            "sum_row": (-1000, 1000, self.rows),
            "bias": (-1000, 1000, self.columns),
            "multipliers": (2**30, 2**31, stages),
            "shifts": (7, 10, stages),
        }
        return {name: rng.integers(*span, dtype=np.int32) for name, span in ranges.items()}

    def formula(self, mm, sum_col, sum_row, bias, multipliers, shifts) -> np.ndarray:
        """The stage in NumPy, with as few passes over the matrix as we could find."""
        constant = self.K * self.A_ZERO_POINT * self.B_ZERO_POINT
        sums = mm + (bias + constant - self.A_ZERO_POINT * sum_col)
        sums -= self.B_ZERO_POINT * sum_row[:, None]
        wide = sums * multipliers.astype(np.int64)
        wide += 2**30
        wide >>= 31
        high = wide.astype(np.int32)
        high += high >> 31  # so that ties go away from zero
        high += (1 << (shifts - 1)) + (self.OFFSET << shifts)
        high >>= shifts
        return np.clip(high, 0, 255, out=high).astype(np.uint8)

    def expected(self) -> np.ndarray:
        return self.formula(**self.arrays())

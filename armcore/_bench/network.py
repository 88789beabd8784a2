"""A whole network and its inputs, as a case."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import armcore as ac
from armcore._bench.cases import Case, UnavailableError
from armcore._bench.net import Net, builtin_steps
from armcore.runtime.tensor import Array

Tensors = dict[str, Array]

# Relative L2 errors. Peers keep float16 layers in float16, and LiteRT quantises the activations of
# a file with compressed weights. In an 8-bit network, one code early on grows to a tenth or more.
FLOAT_ERROR, ROUNDED_ERROR, QUANTIZED_ERROR = 1e-2, 1e-1, 0.3
_EIGHT_BITS = re.compile(r"_[us]8_")


class Answer(NamedTuple):
    outputs: Tensors
    zero_points: dict[str, Any]
    allowed: float


class Network(Case):
    """The answer is armcore's, at the highest precision and with its default kernels."""

    format: str  # "onnx", "tflite" or "builtin"
    signature: str | None = None
    is_resized = False  # whether the inputs have other sizes than those that the file fixes

    def source(self) -> Path | bytes:
        raise NotImplementedError

    def inputs(self) -> Tensors:
        """In the model's order."""
        raise NotImplementedError

    def file(self, *formats: str) -> Path | bytes:
        """The source, for a library that reads these formats."""
        if self.format not in formats:
            raise self._unreadable()
        return self.source()

    def _unreadable(self) -> UnavailableError:
        return UnavailableError(f"does not read .{self.format} files")

    def net(self) -> Net:
        if self.format != "builtin":
            raise self._unreadable()
        return Net(builtin_steps(self.label), self.inputs()["input"])

    def load(self, *, rounding: str | None = None, **options: Any) -> ac.Model:
        if self.format == "builtin":
            return ac.builtin_model(self.label, **options)
        shapes = {name: x.shape for name, x in self.inputs().items()} if self.is_resized else None
        return ac.load(self.source(), rounding, signature=self.signature, shapes=shapes, **options)

    def expected(self) -> Any:
        model = self.load(rounding="float")  # which is how the peers round
        with ac.profile() as profile:
            outputs = model.run(self.inputs())
        is_quantized = any(_EIGHT_BITS.search(layer["kernel"]) for layer in profile.records())
        zero_points = {x.name: x.quantization.zero_point for x in model.outputs if x.quantization}
        return Answer(outputs, zero_points, QUANTIZED_ERROR if is_quantized else FLOAT_ERROR)

    def error(self, output: Any, expected: Any) -> float:
        """The relative L2 error of the worst output. Outputs go by name, or else by position."""
        if not isinstance(expected, Answer):
            return super().error(output, expected)
        if not expected.outputs.keys() <= output.keys():
            if len(output) != len(expected.outputs):
                raise ValueError(f"wrong output: got {list(output)} for {list(expected.outputs)}")
            output = dict(zip(expected.outputs, output.values(), strict=True))
        errors = (
            _relative_error(name, output[name], wanted, expected.zero_points.get(name, 0))
            for name, wanted in expected.outputs.items()
        )
        return max(errors)

    def tolerance(self, expected: Any, *, exact: bool) -> float:
        if not isinstance(expected, Answer):
            return super().tolerance(expected, exact=exact)
        return expected.allowed


def _relative_error(name: str, actual: Array, wanted: Array, zero: Any) -> float:
    if np.squeeze(actual).shape != np.squeeze(wanted).shape:
        raise ValueError(f"wrong output: {name!r} has shape {actual.shape}, not {wanted.shape}")
    wide = np.result_type(wanted, np.float64)
    actual, wanted = (np.ravel(y).astype(wide) for y in (actual, wanted))
    differs = (actual != wanted) & ~(np.isnan(actual) & np.isnan(wanted))
    distance, size = (
        math.sqrt(np.square(np.abs(y)).sum())
        for y in (actual[differs] - wanted[differs], wanted[np.isfinite(wanted)] - zero)
    )
    return math.inf if math.isnan(distance) else distance / (size or 1)


@dataclass(frozen=True, eq=False)
class GivenNetwork(Network):
    """A user's file, or with the format "builtin" the network of that name."""

    label: str
    format: str
    feed: Tensors = field(repr=False)
    signature: str | None = None
    is_resized: bool = False

    def source(self) -> Path:
        return Path(self.label)

    def inputs(self) -> Tensors:
        return self.feed

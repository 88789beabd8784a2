"""Nearest and bilinear resizing of NHWC images."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from armcore._fixed_point import round_away
from armcore._native.planning import Banded
from armcore.ops.codes import LAYER_TYPES, check_choice, check_dtype
from armcore.ops.conv.geometry import LARGEST_EXTENT, Pair
from armcore.ops.movement.copy import check_element_size
from armcore.ops.op import Configure, Fact, KernelOp, Openness
from armcore.ops.walk import (
    Walker,
    check_image,
    kernel_name,
    vector_cycles,
)
from armcore.runtime.cpu import kernels
from armcore.runtime.kernel import Kernel
from armcore.runtime.tensor import Array, TensorInfo, address_of

_TFLITE_COORDINATES = ("half_pixel", "align_corners", "asymmetric")
_COORDINATES = (
    *_TFLITE_COORDINATES,
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
)
NEAREST: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda positions: np.ceil(positions - 0.5),
    "round_prefer_ceil": lambda positions: np.floor(positions + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_SAMPLE = np.dtype([("low", np.int64), ("high", np.int64), ("weight", np.float64)])


def _exact_positions(length: int, size: int, scale: float | None, coordinates: str) -> Array:
    """Without a given scale, each is one division of whole numbers, so ties are exact."""
    index = np.arange(size, dtype=np.float64)
    inputs, outputs = (length, size) if scale is None else (1, scale)
    if size == 1 and coordinates in ("align_corners", "pytorch_half_pixel"):
        return index
    if coordinates == "align_corners":
        return index * (length - 1) / (size - 1)
    if coordinates == "asymmetric":
        return index * inputs / outputs
    centres = (index + 0.5) * inputs / outputs
    if coordinates == "half_pixel_symmetric":
        centres += (length - size * inputs / outputs) / 2
    return centres if coordinates == "tf_half_pixel_for_nn" else centres - 0.5


def snapped(positions: Array, length: int) -> Array:
    """Dividing by a scale such as 0.7 misses a pixel, or a tie, by a last bit."""
    halves = np.rint(2 * positions) / 2
    return np.where(np.abs(positions - halves) < length * 2.0**-48, halves, positions)


def unclipped_positions(length: int, size: int, scale: float | None, coordinates: str) -> Array:
    """Where each of `size` outputs lies on an input axis of `length`, or just beyond it."""
    check_choice("coordinates", coordinates, _COORDINATES)
    positions = _exact_positions(length, size, scale, coordinates)
    return positions if scale is None else snapped(positions, length)


def _tflite_positions(length: int, size: int, coordinates: str, mode: str, dtype: Any) -> Array:
    """LiteRT steps in float32, or in 1024ths when it interpolates int8."""
    corners, half = coordinates == "align_corners", coordinates == "half_pixel"
    inputs, outputs = (length - 1, size - 1) if corners and size > 1 else (length, size)
    if mode == "linear" and dtype == np.int8:
        step = (1024 * inputs + outputs // 2) // outputs
        return (np.arange(size) * step + half * (step // 2 - 512)) / 1024
    offset, scale = np.float32(half / 2), np.float32(inputs) / np.float32(outputs)
    positions = (np.arange(size, dtype=np.float32) + offset) * scale
    if mode == "linear":
        return np.asarray(positions - offset)
    return np.asarray(round_away(positions) if corners else np.floor(positions))


@dataclass(frozen=True)
class Resize(KernelOp):
    """Resizes to `size`. `scales`, if given, place the samples; they and the other fields are
    those of ONNX's Resize. `rule="tflite"` uses LiteRT's arithmetic, and ignores `nearest`."""

    size: Pair
    mode: str = "nearest"
    scales: tuple[float, float] | None = None
    coordinates: str = "half_pixel"
    nearest: str = "round_prefer_floor"
    rule: str = "onnx"

    takes_half = False

    def infer(self, *inputs: Fact) -> tuple[Fact, ...]:
        (x,), scales = inputs, self.scales
        check_choice("mode", self.mode, ("nearest", "linear"))
        check_choice("rule", self.rule, ("onnx", "tflite"))
        check_choice("nearest", self.nearest, NEAREST)
        known = _COORDINATES if self.rule == "onnx" else _TFLITE_COORDINATES
        check_choice("coordinates", self.coordinates, known)
        if scales is not None and not (len(scales) == 2 and all(0 < s < math.inf for s in scales)):
            raise ValueError(f"scales must be two positive numbers, got {scales!r}")
        if not all(1 <= size <= LARGEST_EXTENT for size in self.size):
            raise ValueError(f"size must be 1 to {LARGEST_EXTENT}, got {self.size}")
        if self.mode == "linear":
            check_dtype("x", x.dtype, LAYER_TYPES)
        check_element_size(x.dtype)
        check_image(x)
        return (Fact((x.shape[0], *self.size, x.shape[3]), x.dtype, x.quant),)

    def prepare(self, output: Fact, inputs: Sequence[Fact], openness: Openness) -> Configure:
        return Banded(self._configure)

    def _samples(self, x: TensorInfo, axis: int, size: int) -> Array:
        length = x.shape[axis]
        if self.rule == "tflite":
            positions = _tflite_positions(length, size, self.coordinates, self.mode, x.dtype)
        else:
            scale = self.scales[axis - 1] if self.scales else None
            positions = unclipped_positions(length, size, scale, self.coordinates)
            positions = np.minimum(np.maximum(positions, 0), length - 1)
        samples = np.zeros(size, _SAMPLE)

        def pixels(rounded: Array) -> Array:
            return np.minimum(np.maximum(rounded, 0), length - 1).astype(np.int64)

        if self.mode == "nearest":
            offsets = pixels(NEAREST[self.nearest](positions)) * x.strides[axis]
            samples["low"] = samples["high"] = offsets
            return samples
        low, high = pixels(np.floor(positions)), pixels(np.ceil(positions))
        samples["low"], samples["high"] = low * x.strides[axis], high * x.strides[axis]
        # Beyond an edge both samples are one pixel. Only uint8's float rounding sees the weight.
        weights = positions - low.astype(positions.dtype)
        samples["weight"] = np.where((low < high) | (x.dtype == np.uint8), weights, 0)
        if self.rule == "onnx" and x.dtype == np.float32:
            # Two halves of a pixel are that pixel even if it is infinite, where 0 of it is NaN.
            samples["weight"][low == high] = 0.5
        return samples

    def _configure(self, output: TensorInfo, x: TensorInfo) -> Kernel:
        down, across = (self._samples(x, axis, output.shape[axis]) for axis in (1, 2))
        is_linear, interpolations = self.mode == "linear", kernels("movement").interpolations
        arguments = {
            "down": address_of(down),
            "across": address_of(across),
            "interpolation": interpolations[f"linear_{x.dtype}" if is_linear else "nearest"],
            "size": x.dtype.itemsize,
        }
        return Walker(
            kernel_name(x.dtype, f"resize_{self.mode}"),
            kernels("movement").resize,
            arguments,
            cycles=vector_cycles(8 if is_linear else 3) + 4 / x.shape[3],
            flops=9 * is_linear,
            keep=(down, across),
        ).image(output, x)

"""Nearest and bilinear resizing of NHWC images."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from armcore._fixed_point import round_away
from armcore.ops.codes import LAYER_TYPES, check_choice, check_dtype
from armcore.ops.conv.geometry import as_pair
from armcore.ops.movement.copy import check_element_size
from armcore.ops.operator import Operator
from armcore.ops.walk import check_image, image_axes, kernel_name, vector_cycles, walking_kernel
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
_NEAREST: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda positions: np.ceil(positions - 0.5),
    "round_prefer_ceil": lambda positions: np.floor(positions + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_SAMPLE = np.dtype([("low", np.int64), ("high", np.int64), ("weight", np.float64)])


def _unclipped_positions(length: int, size: int, scale: float | None, coordinates: str) -> Array:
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


def onnx_positions(length: int, size: int, scale: float | None, coordinates: str) -> Array:
    """Where each of `size` outputs lies on an input axis of `length`."""
    check_choice("coordinates", coordinates, _COORDINATES)
    positions = _unclipped_positions(length, size, scale, coordinates)
    halves = np.rint(2 * positions) / 2
    # Dividing by a scale such as 0.7 misses a pixel, or a tie, by a last bit.
    positions = np.where(np.abs(positions - halves) < length * 2.0**-48, halves, positions)
    return np.asarray(np.clip(positions, 0, length - 1))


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


class Resize(Operator):
    """Resizes to `size`, or by `scales`. The other arguments are those of ONNX's Resize.

    `rule="tflite"` places samples with LiteRT's arithmetic, and ignores `nearest`.
    """

    def __init__(
        self,
        size: Any = None,
        *,
        scales: tuple[float, float] | None = None,
        mode: str = "nearest",
        coordinates: str = "half_pixel",
        nearest: str = "round_prefer_floor",
        rule: str = "onnx",
    ) -> None:
        check_choice("mode", mode, ("nearest", "linear"))
        check_choice("rule", rule, ("onnx", "tflite"))
        check_choice("nearest", nearest, _NEAREST)
        known = _COORDINATES if rule == "onnx" else _TFLITE_COORDINATES
        check_choice("coordinates", coordinates, known)
        if size is None and scales is None:
            raise ValueError("size and scales are both missing; expected at least one")
        if scales is not None and not (len(scales) == 2 and all(0 < s < math.inf for s in scales)):
            raise ValueError(f"scales must be two positive numbers, got {scales!r}")
        self._size = None if size is None else as_pair(size, "size")
        self._scales = () if scales is None else tuple(map(float, scales))
        self._mode, self._coordinates, self._nearest, self._rule = mode, coordinates, nearest, rule

    def _infer(self, x: TensorInfo) -> TensorInfo:
        if self._mode == "linear":
            check_dtype("x", x.dtype, LAYER_TYPES)
        check_element_size(x)
        check_image(x)
        size = self._size or [int(n * s) for n, s in zip(x.shape[1:3], self._scales, strict=True)]
        return TensorInfo.dense((x.shape[0], *size, x.shape[3]), x.dtype)

    def _samples(self, x: TensorInfo, axis: int, size: int) -> Array:
        length = x.shape[axis]
        if self._rule == "tflite":
            positions = _tflite_positions(length, size, self._coordinates, self._mode, x.dtype)
        else:
            scale = self._scales[axis - 1] if self._scales else None
            positions = onnx_positions(length, size, scale, self._coordinates)
        if self._mode == "nearest":
            positions = _NEAREST[self._nearest](positions)
        low, high = (np.clip(f(positions), 0, length - 1) for f in (np.floor, np.ceil))
        samples = np.empty(size, _SAMPLE)
        samples["low"] = low.astype(np.int64) * x.strides[axis]
        samples["high"] = high.astype(np.int64) * x.strides[axis]
        # Beyond an edge both samples are one pixel. Only uint8's float rounding sees the weight.
        samples["weight"] = np.where((low < high) | (x.dtype == np.uint8), positions - low, 0)
        if self._rule == "onnx" and x.dtype == np.float32:
            # Two halves of a pixel are that pixel even if it is infinite, where 0 of it is NaN.
            samples["weight"][low == high] = 0.5
        return samples

    def _configure(self, output: TensorInfo, x: TensorInfo) -> Kernel:
        down, across = (self._samples(x, axis, output.shape[axis]) for axis in (1, 2))
        is_linear = self._mode == "linear"
        arguments = {
            "down": address_of(down),
            "across": address_of(across),
            "interpolation": kernels("movement").interpolations[
                f"linear_{x.dtype}" if is_linear else "nearest"
            ],
            "size": x.dtype.itemsize,
        }
        return walking_kernel(
            kernel_name(x.dtype, f"resize_{self._mode}"),
            kernels("movement").resize,
            image_axes(output, x),
            arguments,
            cycles=vector_cycles(8 if is_linear else 3) + 4 / x.shape[3],
            flops=9 * is_linear,
            keep=(down, across),
        )

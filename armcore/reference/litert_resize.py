"""RESIZE_NEAREST_NEIGHBOR and RESIZE_BILINEAR, by the rules of LiteRT's reference kernels."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from armcore.reference.fixed_point import halved
from armcore.reference.layers import Array, Pair

_UNIT = 1024  # int8 is interpolated in these parts of a pixel.


def _ratio(length: int, size: int, coordinates: str) -> Pair:
    """The distance between outputs, as a fraction."""
    return (length - 1, size - 1) if coordinates == "align_corners" and size > 1 else (length, size)


def _float_position(index: int, length: int, size: int, coordinates: str) -> np.float32:
    """Of the output's centre for "half_pixel", and of its corner otherwise."""
    numerator, denominator = map(np.float32, _ratio(length, size, coordinates))
    return np.float32(index + 0.5 * (coordinates == "half_pixel")) * (numerator / denominator)


def _nearest_pixel(index: int, length: int, size: int, coordinates: str) -> int:
    position = float(_float_position(index, length, size, coordinates))
    return min(math.floor(position + 0.5 * (coordinates == "align_corners")), length - 1)


def _neighbours(
    index: int, length: int, size: int, coordinates: str, in_units: bool
) -> tuple[int, int, Any]:
    """The pixels on either side, and the second one's share."""
    centred = coordinates == "half_pixel"
    if in_units:
        numerator, denominator = _ratio(length, size, coordinates)
        step = (_UNIT * numerator + denominator // 2) // denominator
        units = index * step + (step // 2 - _UNIT // 2 if centred else 0)
        position: Any = units / _UNIT
    else:
        position = _float_position(index, length, size, coordinates) - np.float32(0.5 * centred)
    low, high = (min(max(side(position), 0), length - 1) for side in (math.floor, math.ceil))
    return low, high, units - low * _UNIT if in_units else position - np.float32(low)


def resize(x: Array, size: Pair, mode: str, coordinates: str) -> Array:
    """NHWC. `coordinates` is "asymmetric", "align_corners" or "half_pixel"."""
    axes = list(zip(x.shape[1:3], size, strict=True))
    if mode == "nearest":
        rows, columns = ([_nearest_pixel(i, n, m, coordinates) for i in range(m)] for n, m in axes)
        return x[:, rows][:, :, columns]

    in_units = x.dtype == np.int8
    whole = np.int64(_UNIT) if in_units else np.float32(1)
    sides = []
    for length, count in axes:
        samples = (_neighbours(i, length, count, coordinates, in_units) for i in range(count))
        low, high, share = map(np.array, zip(*samples, strict=True))
        sides.append([(low, whole - share), (high, share)])
    y = np.zeros((), whole.dtype)
    for across, column_share in sides[1]:
        for down, row_share in sides[0]:
            y = y + x[:, down][:, :, across] * row_share[:, None, None] * column_share[:, None]
    if in_units:
        return np.asarray(halved(y, 20).astype(np.int8))
    return (y + np.float32(0.5)).astype(np.uint8) if x.dtype == np.uint8 else y

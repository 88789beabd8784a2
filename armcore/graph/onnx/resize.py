"""Resize and Upsample, over any axes."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from armcore.graph.ir.builder import Builder
from armcore.graph.ir.nodes import Tensor
from armcore.graph.ir.sizes import computed, pinned
from armcore.graph.onnx.operands import Operands, distinct_axes, lowers, rounded_once
from armcore.graph.onnx.quantize import BYTES
from armcore.ops.in_numpy import numpy_step
from armcore.ops.movement.resize import onnx_positions
from armcore.quantization import Quantization

_DENOMINATORS = np.arange(1, 4097)


def _meant(scale: float) -> float:
    """The simplest fraction that rounds to a float32 scale: 0.2 picks every fifth pixel."""
    fractions = np.rint(scale * _DENOMINATORS) / _DENOMINATORS
    matches = fractions[fractions.astype(np.float32) == scale]
    return float(matches[0]) if matches.size else scale


class _Target(NamedTuple):
    """An axis's old length and new size. Ties are exact where those two can stand for the scale,
    which is then None."""

    length: int
    size: int
    scale: float | None = None

    @property
    def shrinks(self) -> bool:
        return self.size < self.length if self.scale is None else self.scale < 1


Targets = dict[int, _Target]  # For each axis that changes.


def _scaled(length: int, scale: float, meant: float) -> tuple[int, bool]:
    """Rounded to float32 first, 0.7 of 10 is 7, as exporters mean it."""
    size = int(np.multiply(length, scale, dtype=np.float32))
    return size, size / length == meant


def _by_scale(length: int, scale: float) -> _Target:
    if float(scale).is_integer() and length * int(scale) <= 2**24:
        return _Target(length, length * int(scale))
    meant = _meant(scale)
    size, is_exact = computed(_scaled, length, scale, meant)
    return _Target(length, size, None if pinned(is_exact) else meant)


def _by_sizes(lengths: list[int], sizes: list[int], policy: str) -> list[_Target]:
    if policy == "stretch":
        return list(map(_Target, lengths, sizes))
    if policy not in ("not_larger", "not_smaller"):
        raise ValueError(f"keep_aspect_ratio_policy {policy!r} is unknown")
    scales = [size / length for size, length in zip(sizes, lengths, strict=True)]
    scale = min(scales) if policy == "not_larger" else max(scales)
    kept = ((length, int(scale * length + 0.5)) for length in lengths)
    return [_Target(old, new, None if new / old == scale else scale) for old, new in kept]


def _targets(op: Operands) -> Targets:
    shape = op[0].shape
    axes = distinct_axes(op.attribute("axes") or range(len(shape)), len(shape))
    scales, sizes = (op.numbers(2), op.numbers(3)) if op.version >= 11 else (op.numbers(1), [])
    lengths, given = [shape[axis] for axis in axes], sizes or scales
    if (sizes and scales) or len(given) != len(axes):
        raise ValueError(f"scales are {scales} and sizes {sizes}; expected {len(axes)} of either")
    if not all(0 < value < 2**31 for value in (*given, *lengths)):
        raise ValueError(f"cannot resize axes of {lengths} by or to {given}")
    policy = op.attribute("keep_aspect_ratio_policy", "stretch")
    targets = map(_by_scale, lengths, scales) if scales else _by_sizes(lengths, sizes, policy)
    pairs = zip(axes, targets, strict=True)
    return {axis: to for axis, to in pairs if to.scale is not None or to.size != to.length}


def _coordinates(op: Operands) -> str:
    """Before opset 11 the standard names no rule, and the defaults are ONNX Runtime's."""
    return op.attribute("coordinate_transformation_mode", "asymmetric")


@numpy_step
def interpolate(x: np.ndarray, *, size: int, scale: float | None, coordinates: str) -> np.ndarray:
    """Linear resizing of an NHWC image's rows."""
    positions = onnx_positions(x.shape[2], size, scale, coordinates)
    low, high = (x[:, :, f(positions).astype(np.int64)] for f in (np.floor, np.ceil))
    weights = (positions % 1)[:, None]
    return np.where(weights == 0, low, low * (1 - weights) + high * weights)


@numpy_step
def round_to_even(x: np.ndarray) -> np.ndarray:
    return np.asarray(np.rint(x))


def _resize_image(b: Builder, op: Operands, x: Tensor, rows: _Target, columns: _Target) -> Tensor:
    size, shrinks = (rows.size, columns.size), rows.shrinks or columns.shrinks
    mode, coordinates = op.attribute("mode"), _coordinates(op)
    if mode == "linear" and op.attribute("antialias") and shrinks:
        raise ValueError("shrinking with antialias is not supported")
    scales = None
    if (rows.scale or columns.scale) and coordinates != "align_corners":
        scales = tuple(to.scale or to.size / to.length for to in (rows, columns))
    if mode == "linear" and x.dtype == np.float64:
        b.reserve((size[1], 8), np.float64)
        settings = {"size": size[1], "scale": scales and scales[1], "coordinates": coordinates}
        return b.numpy(interpolate, [x], (x.shape[0], *size, x.shape[3]), x.dtype, **settings)
    nearest = op.attribute("nearest_mode", "ceil" if shrinks else "floor")
    return b.resize(x, size, mode, scales=scales, coordinates=coordinates, nearest=nearest)


def _resize_axes(b: Builder, op: Operands, x: Tensor, targets: Targets) -> Tensor:
    one_direction = len({target.shrinks for target in targets.values()}) == 1
    # This rule alone would shift an axis that keeps its size.
    shifts = _coordinates(op) == "tf_half_pixel_for_nn" and len(targets) < 2
    on_kernel = x.dtype != np.float64 or op.attribute("mode") != "linear"
    if x.ndim == 4 and set(targets) <= {2, 3} and one_direction and on_kernel and not shifts:
        rows, columns = (
            targets.get(axis, _Target(x.shape[axis], x.shape[axis])) for axis in (2, 3)
        )
        image = _resize_image(b, op, b.transpose(x, (0, 2, 3, 1)), rows, columns)
        return b.transpose(image, (0, 3, 1, 2))
    for axis, target in targets.items():
        outer, inner = x.shape[:axis], x.shape[axis + 1 :]
        row = b.reshape(x, (math.prod(outer), 1, x.shape[axis], math.prod(inner)))
        x = b.reshape(
            _resize_image(b, op, row, _Target(1, 1), target), (*outer, target.size, *inner)
        )
    return x


@lowers("Resize", "Upsample")
@rounded_once
def _resize(b: Builder, op: Operands) -> Tensor:
    x, targets = op[0], _targets(op)
    shape = [targets[axis].size if axis in targets else size for axis, size in enumerate(x.shape)]
    if 0 in shape:
        return b.tensor(shape, x.dtype)
    if op.attribute("mode") != "linear" or x.dtype.kind == "f" or not targets:
        return _resize_axes(b, op, x, targets)
    # Integers are rounded once, after the last axis.
    if x.dtype in BYTES:
        unit = Quantization(1.0)
        real = _resize_axes(b, op, b.dequantize(b.with_quant(x, unit)), targets)
        return b.quantize(real, unit, x.dtype)
    return b.numpy(
        round_to_even, [_resize_axes(b, op, b.cast(x, np.float64), targets)], shape, x.dtype
    )

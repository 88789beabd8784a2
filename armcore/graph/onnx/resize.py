"""Resize and Upsample, over any axes."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from armcore.graph.ir.builder import Builder
from armcore.graph.ir.nodes import Tensor
from armcore.graph.onnx.operands import Operands, distinct_axes, lowers, rounded_once
from armcore.graph.onnx.quantize import BYTES
from armcore.ops.movement.resize import onnx_positions
from armcore.quantization import Quantization

Targets = dict[int, tuple[int, float]]  # The new size and the scale of each axis that changes.
_DENOMINATORS = np.arange(1, 4097)


def _meant(scale: float) -> float:
    """The simplest fraction that rounds to a float32 scale: 0.2 picks every fifth pixel."""
    fractions = np.rint(scale * _DENOMINATORS) / _DENOMINATORS
    matches = fractions[fractions.astype(np.float32) == scale]
    return float(matches[0]) if matches.size else scale


def _targets(op: Operands) -> Targets:
    shape = op[0].shape
    axes = distinct_axes(op.attribute("axes") or range(len(shape)), len(shape))
    scales, sizes = (op.numbers(2), op.numbers(3)) if op.version >= 11 else (op.numbers(1), [])
    lengths, given = [shape[axis] for axis in axes], sizes or scales
    if (sizes and scales) or len(given) != len(axes):
        raise ValueError(f"scales are {scales} and sizes {sizes}; expected {len(axes)} of either")
    if not all(0 < value < 2**31 for value in (*given, *lengths)):
        raise ValueError(f"cannot resize axes of {lengths} by or to {given}")
    if scales:
        # Rounded to float32 first, 0.7 of 10 is 7, as exporters mean it.
        sizes = np.multiply(lengths, scales, dtype=np.float32).astype(np.int64).tolist()
        scales = list(map(_meant, scales))
    else:
        scales = [size / length for size, length in zip(sizes, lengths, strict=True)]
        policy = op.attribute("keep_aspect_ratio_policy", "stretch")
        if policy in ("not_larger", "not_smaller"):
            scale = min(scales) if policy == "not_larger" else max(scales)
            scales, sizes = [scale] * len(axes), [int(scale * length + 0.5) for length in lengths]
        elif policy != "stretch":
            raise ValueError(f"keep_aspect_ratio_policy {policy!r} is unknown")
    targets = zip(axes, sizes, scales, strict=True)
    return {axis: (size, scale) for axis, size, scale in targets if scale != 1}


def _coordinates(op: Operands) -> str:
    """Before opset 11 the standard names no rule, and the defaults are ONNX Runtime's."""
    return op.attribute("coordinate_transformation_mode", "asymmetric")


def interpolate(x: np.ndarray, *, size: int, scale: float | None, coordinates: str) -> np.ndarray:
    """Linear resizing of an NHWC image's rows."""
    positions = onnx_positions(x.shape[2], size, scale, coordinates)
    low, high = (x[:, :, f(positions).astype(np.int64)] for f in (np.floor, np.ceil))
    weights = (positions % 1)[:, None]
    return np.where(weights == 0, low, low * (1 - weights) + high * weights)


def _resize_image(
    b: Builder, op: Operands, x: Tensor, rows: tuple[int, float], columns: tuple[int, float]
) -> Tensor:
    size, scales = (rows[0], columns[0]), (rows[1], columns[1])
    mode, coordinates = op.attribute("mode"), _coordinates(op)
    if mode == "linear" and op.attribute("antialias") and min(scales) < 1:
        raise ValueError("shrinking with antialias is not supported")
    # Ties are exact where the two sizes can stand for the scale.
    ratios = tuple(new / old for new, old in zip(size, x.shape[1:3], strict=True))
    given = None if scales == ratios or coordinates == "align_corners" else scales
    if mode == "linear" and x.dtype == np.float64:
        b.reserve((size[1], 8), np.float64)
        step = partial(interpolate, size=size[1], scale=given and given[1], coordinates=coordinates)
        return b.numpy(step, [x], (x.shape[0], *size, x.shape[3]), x.dtype)
    nearest = op.attribute("nearest_mode", "ceil" if min(scales) < 1 else "floor")
    return b.resize(x, size, mode, scales=given, coordinates=coordinates, nearest=nearest)


def _resize_axes(b: Builder, op: Operands, x: Tensor, targets: Targets) -> Tensor:
    one_direction = len({scale < 1 for _, scale in targets.values()}) == 1
    # This rule alone would shift an axis that keeps its size.
    shifts = _coordinates(op) == "tf_half_pixel_for_nn" and len(targets) < 2
    on_kernel = x.dtype != np.float64 or op.attribute("mode") != "linear"
    if x.ndim == 4 and set(targets) <= {2, 3} and one_direction and on_kernel and not shifts:
        rows, columns = (targets.get(axis, (x.shape[axis], 1.0)) for axis in (2, 3))
        image = _resize_image(b, op, b.transpose(x, (0, 2, 3, 1)), rows, columns)
        return b.transpose(image, (0, 3, 1, 2))
    for axis, target in targets.items():
        outer, inner = x.shape[:axis], x.shape[axis + 1 :]
        row = b.reshape(x, (math.prod(outer), 1, x.shape[axis], math.prod(inner)))
        x = b.reshape(_resize_image(b, op, row, (1, 1.0), target), (*outer, target[0], *inner))
    return x


@lowers("Resize", "Upsample")
@rounded_once
def _resize(b: Builder, op: Operands) -> Tensor:
    x, targets = op[0], _targets(op)
    shape = [targets[axis][0] if axis in targets else size for axis, size in enumerate(x.shape)]
    if 0 in shape:
        return b.tensor(shape, x.dtype)
    if op.attribute("mode") != "linear" or x.dtype.kind == "f" or not targets:
        return _resize_axes(b, op, x, targets)
    # Integers are rounded once, after the last axis.
    if x.dtype in BYTES:
        unit = Quantization(1.0)
        real = _resize_axes(b, op, b.dequantize(b.with_quant(x, unit)), targets)
        return b.quantize(real, unit, x.dtype)
    return b.numpy(np.rint, [_resize_axes(b, op, b.cast(x, np.float64), targets)], shape, x.dtype)

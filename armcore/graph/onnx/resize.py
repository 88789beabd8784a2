"""Resize and Upsample, over any axes."""

from __future__ import annotations

import math

import numpy as np

from armcore.graph.ir.builder import Builder
from armcore.graph.ir.nodes import Tensor
from armcore.graph.onnx.operands import Operands, distinct_axes, lowers
from armcore.graph.onnx.quantize import BYTES
from armcore.quantization import Quantization


def _targets(op: Operands) -> dict[int, tuple[int, float]]:
    """The new size and the scale of each axis that changes."""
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


def _resize_image(
    b: Builder, op: Operands, x: Tensor, rows: tuple[int, float], columns: tuple[int, float]
) -> Tensor:
    size, scales = (rows[0], columns[0]), (rows[1], columns[1])
    mode = op.attribute("mode")
    if mode == "linear" and x.dtype in BYTES:
        unit = Quantization(1.0)
        real = _resize_image(b, op, b.dequantize(b.with_quant(x, unit)), rows, columns)
        return b.quantize(real, unit, x.dtype)
    if mode == "linear" and x.dtype.kind != "f":
        raise ValueError(f"linear resizing of {x.dtype} is not supported")
    if mode == "linear" and op.attribute("antialias") and min(scales) < 1:
        raise ValueError("shrinking with antialias is not supported")
    # Before opset 11 the standard names no rule, and these defaults are ONNX Runtime's.
    coordinates = op.attribute("coordinate_transformation_mode", "asymmetric")
    nearest = op.attribute("nearest_mode", "ceil" if min(scales) < 1 else "floor")
    # Ties are exact where the two sizes can stand for the scale.
    ratios = tuple(new / old for new, old in zip(size, x.shape[1:3], strict=True))
    given = None if scales == ratios or coordinates == "align_corners" else scales
    return b.resize(x, size, mode, scales=given, coordinates=coordinates, nearest=nearest)


@lowers("Resize", "Upsample")
def _resize(b: Builder, op: Operands) -> Tensor:
    x, targets = op[0], _targets(op)
    one_direction = len({scale < 1 for _, scale in targets.values()}) == 1
    if x.ndim == 4 and set(targets) <= {2, 3} and one_direction:
        rows, columns = (targets.get(axis, (x.shape[axis], 1.0)) for axis in (2, 3))
        image = _resize_image(b, op, b.transpose(x, (0, 2, 3, 1)), rows, columns)
        return b.transpose(image, (0, 3, 1, 2))
    for axis, target in targets.items():
        outer, inner = x.shape[:axis], x.shape[axis + 1 :]
        row = b.reshape(x, (math.prod(outer), 1, x.shape[axis], math.prod(inner)))
        x = b.reshape(_resize_image(b, op, row, (1, 1.0), target), (*outer, target[0], *inner))
    return x

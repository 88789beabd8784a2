"""How int32 sums become 8-bit codes under each rounding rule, in int64 and float64."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from armcore.reference.fixed_point import nearest
from armcore.reference.layers import Array
from armcore.reference.lowp import _rescale

if TYPE_CHECKING:
    from armcore.quantization import Quantization


def fixed_point_multipliers(ratios: Any) -> tuple[Array, Array]:
    """Q31 multipliers and right shifts. A ratio that would shift by over 31 bits gives (0, 0)."""
    fractions, exponents = np.frexp(np.asarray(ratios, np.float64))
    multipliers = nearest(fractions * 2**31).astype(np.int64)
    carried = multipliers == 2**31
    multipliers, shifts = multipliers >> carried, -exponents.astype(np.int64) - carried
    return np.where(shifts > 31, 0, multipliers), np.where(shifts > 31, 0, shifts)


def requantize(
    sums: Array,
    dtype: Any,
    quants: tuple[Quantization, Quantization, Quantization],
    rounding: str,
    limits: tuple[float, float] = (-np.inf, np.inf),
    *,
    fully_connected: bool = False,
) -> Array:
    """`quants` describes input, weights and output; `limits` are real. Channels come last."""
    input_scale, weight_scale, output_scale = (np.asarray(q.scale, np.float32) for q in quants)
    with np.errstate(over="ignore"):
        ratios = input_scale * weight_scale / output_scale
        bounds = np.asarray(limits, np.float32) / output_scale
        if rounding == "tflite":
            ratios = float(input_scale) * weight_scale.astype(np.float64) / float(output_scale)
        if rounding == "float":
            steps = np.rint(sums.astype(np.float32) * ratios).astype(np.float64)
        elif rounding == "tflite" and fully_connected:
            steps = nearest(sums * ratios)
        else:
            steps = _rescale(sums.astype(np.int64), *fixed_point_multipliers(ratios))
    low, high = np.rint(bounds) if rounding == "float" else nearest(bounds)
    codes = np.clip(steps, low, high) + quants[2].zero_point
    return np.asarray(np.clip(codes, np.iinfo(dtype).min, np.iinfo(dtype).max)).astype(dtype)

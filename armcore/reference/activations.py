"""`activation=`, on floats and on codes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from armcore.reference.layers import Array, unary

if TYPE_CHECKING:
    from armcore.quantization import Quantization

_LIMITS = {None: (-np.inf, np.inf), "relu": (0, np.inf), "relu6": (0, 6)}


def limits_of(activation: Any) -> tuple[float, float] | None:
    """None if it is no clamp."""
    if isinstance(activation, str | None):
        return _LIMITS.get(activation)
    low, high = activation
    return -np.inf if low is None else low, np.inf if high is None else high


def _nearest_codes(reals: Array, quant: Quantization, dtype: np.dtype[Any]) -> Array:
    codes = np.rint(reals / quant.scale) + quant.zero_point
    return np.asarray(np.clip(codes, np.iinfo(dtype).min, np.iinfo(dtype).max)).astype(dtype)


def activate(
    x: Array,
    activation: Any,
    *,
    input_quant: Quantization | None = None,
    output_quant: Quantization | None = None,
) -> Array:
    """Codes give the code nearest to the function of their real value."""
    reals = x.astype(np.float64)
    if input_quant is not None:
        reals = (reals - input_quant.zero_point) * input_quant.scale
    limits = limits_of(activation)
    y = unary(reals, activation) if limits is None else unary(reals, "clamp", *limits)
    return y if output_quant is None else _nearest_codes(y, output_quant, x.dtype)


def quantization_before(function: str, output: Quantization, dtype: np.dtype[Any]) -> Quantization:
    """Of the codes between a layer's sums and its function. They are no finer than the output's,
    and span 0 and the six-bit numbers between which the result changes."""
    positive = [mantissa * 2.0**power for power in range(-25, 20) for mantissa in range(32, 64)]
    points = np.sort([*positive, *np.negative(positive)])
    codes = _nearest_codes(unary(points, function), output, dtype)
    differs = codes[:-1] != codes[1:]
    low, high = points[:-1][differs].min(initial=0), points[1:][differs].max(initial=0)
    scale = float(np.float32(max((high - low) / 254, output.scale)))
    return type(output)(scale, np.iinfo(dtype).min - int(np.floor(low / scale)))

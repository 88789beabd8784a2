"""The types that operators take, and checks of their arguments.

The kernels of layers other than convolutions see int8 as uint8 codes, raised by 128.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from armcore._fixed_point import round_away
from armcore.quantization import Quantization
from armcore.runtime.tensor import Shape

FLOAT32 = np.dtype(np.float32)
BYTE_TYPES = (np.dtype(np.uint8), np.dtype(np.int8))
LAYER_TYPES = (FLOAT32, *BYTE_TYPES)
# Beyond this many codes, a sum could overflow int32.
MOST_SUMMED_CODES = 2**23


def check_dtype(name: str, dtype: np.dtype[Any], expected: Collection[np.dtype[Any]]) -> None:
    if dtype not in expected:
        raise TypeError(f"{name} has dtype {dtype}; expected {' or '.join(map(str, expected))}")


def check_array(name: str, array: Any, dtype: Any, *shapes: Shape) -> None:
    """Checks for `dtype`, in either byte order, and for one of `shapes` if any are given."""
    if array.dtype not in (dtype, np.dtype(dtype).newbyteorder()):
        raise TypeError(f"{name} has dtype {array.dtype}; expected {np.dtype(dtype)}")
    if shapes and tuple(array.shape) not in shapes:
        expected = " or ".join(map(str, dict.fromkeys(shapes)))
        raise ValueError(f"{name} has shape {tuple(array.shape)}; expected {expected}")


def check_choice(name: str, value: Any, expected: Collection[str]) -> None:
    if not isinstance(value, str) or value not in expected:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, expected))}, got {value!r}")


def check_summed_codes(count: int) -> None:
    if count > MOST_SUMMED_CODES:
        raise ValueError(f"cannot average {count} codes; expected at most {MOST_SUMMED_CODES}")


def flip_of(dtype: np.dtype[Any]) -> int:
    return 128 if dtype == np.int8 else 0


def check_zero_point(name: str, quant: Quantization, dtype: np.dtype[Any]) -> None:
    limits = np.iinfo(dtype)
    if not limits.min <= quant.zero_point <= limits.max:
        raise ValueError(
            f"{name} has zero point {quant.zero_point}; "
            f"expected {limits.min} to {limits.max} for {dtype}"
        )


def checked_quant(
    name: str,
    quant: Quantization | None,
    dtype: np.dtype[Any] | None,
    *,
    channels: int = 1,
    may_be_zero: bool = False,
) -> Quantization:
    """Checks that `quant` has one scale or one per channel, and suits `dtype` if that is known."""
    if quant is None:
        raise ValueError(f"{name} is missing; integer data needs a Quantization")
    if not isinstance(quant, Quantization):
        raise TypeError(f"{name} must be a Quantization, got {type(quant).__name__}")
    if dtype is not None:
        check_zero_point(name, quant, dtype)
    count = np.size(quant.scale)
    if count not in (1, channels):
        expected = "1" if channels == 1 else f"1, or {channels} (one per channel)"
        raise ValueError(f"{name} has {count} scales; expected {expected}")
    if count == 1 and quant.scale == 0 and not may_be_zero:
        raise ValueError(f"{name} has scale 0; expected a positive scale")
    return quant


def quantized_bounds(
    bounds: tuple[float, float], quant: Quantization, dtype: np.dtype[Any], rounding: str = "tflite"
) -> tuple[int, int]:
    """An activation's real bounds as a clamp on quantised values."""
    with np.errstate(over="ignore", under="ignore"):
        steps = np.array(bounds, np.float32) / np.float32(quant.scale)
    rounded = np.rint(steps) if rounding == "float" else round_away(steps)
    low, high = np.clip(rounded + quant.zero_point, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return int(low), int(high)


def code_bounds(
    limits: tuple[float, float], quant: Quantization, dtype: np.dtype[Any]
) -> tuple[int, int]:
    """An activation's real limits, as unsigned codes."""
    low, high = quantized_bounds(limits, quant, dtype)
    return low + flip_of(dtype), high + flip_of(dtype)

"""The types that layers take. Their kernels see int8 as uint8, raised by 128."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from armcore._fixed_point import round_away
from armcore.quantization import Quantization

FLOAT32 = np.dtype(np.float32)
BYTE_TYPES = (np.dtype(np.uint8), np.dtype(np.int8))
LAYER_TYPES = (FLOAT32, *BYTE_TYPES)
# Beyond this many codes, a sum could overflow int32.
MOST_SUMMED_CODES = 2**23


def check_dtype(name: str, dtype: np.dtype[Any], expected: Collection[np.dtype[Any]]) -> None:
    if dtype not in expected:
        raise TypeError(f"{name} has dtype {dtype}; expected {' or '.join(map(str, expected))}")


def check_choice(name: str, value: Any, expected: Collection[str]) -> None:
    if not isinstance(value, str) or value not in expected:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, expected))}, got {value!r}")


def check_summed_codes(count: int) -> None:
    if count > MOST_SUMMED_CODES:
        raise ValueError(f"cannot average {count} codes; expected at most {MOST_SUMMED_CODES}")


def flip_of(dtype: np.dtype[Any]) -> int:
    return 128 if dtype == np.int8 else 0


def checked_quant(
    name: str, quant: Quantization | None, dtype: np.dtype[Any], *, per_channel: bool = False
) -> Quantization:
    """Checks that `quant` can describe data of `dtype`."""
    if quant is None:
        raise ValueError(f"{name} is missing; {dtype} data needs a Quantization")
    if not isinstance(quant, Quantization):
        raise TypeError(f"{name} must be a Quantization, got {type(quant).__name__}")
    limits = np.iinfo(dtype)
    if not limits.min <= quant.zero_point <= limits.max:
        raise ValueError(f"{name} has zero point {quant.zero_point}, which {dtype} cannot hold")
    if not (per_channel if np.ndim(quant.scale) else quant.scale > 0):
        raise ValueError(f"{name} has scale {quant.scale}; expected one positive number")
    return quant


def code_bounds(
    limits: tuple[float, float], quant: Quantization, dtype: np.dtype[Any]
) -> tuple[int, int]:
    """An activation's real limits, as unsigned codes."""
    with np.errstate(over="ignore"):
        steps = round_away(np.array(limits, np.float32) / np.float32(quant.scale))
    low, high = np.clip(steps + quant.zero_point + flip_of(dtype), 0, 255)
    return int(low), int(high)

"""From 32-bit accumulators to 8-bit results: the tables that requantize.pxi reads."""

from __future__ import annotations

from typing import Any, Final, NamedTuple

import numpy as np

from armcore.quantization import Quantization, quantized_multiplier
from armcore.runtime.cpu import LANES
from armcore.runtime.kernel import round_up
from armcore.runtime.tensor import Array, address_of, aligned_copy

# As `output_quant`, asks for the int32 sums themselves.
ACCUMULATORS: Final = "accumulators"
ROUNDINGS = ("acl", "tflite", "float")

# In the order of the kernels' enums.
_KINDS = (
    "bounded_float",
    "bounded_fixedpoint",
    "raw",
    "float",
    "fixedpoint",
    "integer",
    "double",
    "saturating",
)
_BIAS, _MULTIPLIER, _LEFT, _RIGHT, _ROUND, _NEGATIVE, _PLANES = range(7)
# Above this, the zero point no longer fits beside the rounding term.
_LARGEST_BOUNDED_SHIFT = 20


class Rescaling(NamedTuple):
    """As OutputStage, with two more kinds: "raw" keeps the int32 sums, and "double" multiplies in
    float64 and rounds ties away from zero."""

    kind: str
    multipliers: Any = 0
    shifts: Any = 0
    offset: int = 0
    bounds: tuple[int, int] = (0, 0)
    dtype: np.dtype[Any] = np.dtype(np.int32)


def scale_ratios(x: Quantization, w: Quantization, output: Quantization, rounding: str) -> Array:
    real: Any = np.float64 if rounding == "tflite" else np.float32
    with np.errstate(over="ignore", under="ignore"):
        ratios: Array = real(x.scale) * np.atleast_1d(w.scale).astype(real) / real(output.scale)
    if not (ratios < 2**31).all():
        raise ValueError(
            f"input scale * weight scale / output scale is {ratios.max()}; expected under 2**31"
        )
    return ratios


def fixed_point(ratios: Array) -> tuple[Array, Array]:
    multipliers, shifts = np.array([quantized_multiplier(ratio) for ratio in ratios.flat]).T
    return multipliers.reshape(ratios.shape), shifts.reshape(ratios.shape)


class PackedStage(NamedTuple):
    struct: dict[str, int]
    table: Array


def _bounded_kind(stage: Any, largest: Any) -> str:
    """A cheaper kind with the same results, if sums up to `largest` cannot overflow in it."""
    if largest is None or abs(stage.offset) > 256:
        return str(stage.kind)
    shifts = np.asarray(stage.shifts, np.int64)
    if stage.kind == "float":
        reach = np.minimum(largest, 2.0**31) * np.abs(stage.multipliers, dtype=np.float64)
        return "bounded_float" if np.all(reach < 2**30) else "float"
    if (
        stage.kind == "fixedpoint"
        and np.all(largest * 2.0 ** np.maximum(-shifts, 0) < 2**29)
        and np.all(shifts <= _LARGEST_BOUNDED_SHIFT)
        and np.all(np.asarray(stage.multipliers) >= 0)
    ):
        return "bounded_fixedpoint"
    return str(stage.kind)


def pack_stage(stage: Any, bias: Array, largest: Any = None) -> PackedStage:
    """Packs an OutputStage or Rescaling by vector of channels, each group starting on a vector.

    `bias` is (groups, channels), and wraps to int32. `largest` bounds each sum, if known.
    """
    kind = _bounded_kind(stage, largest)
    recentre = 128 if stage.dtype == np.uint8 else 0  # Kernels narrow to signed bytes.
    shifts = np.asarray(stage.shifts, np.int64)
    left, right = np.maximum(-shifts, 0), np.maximum(shifts, 0)
    groups, width = bias.shape
    padded = np.zeros((_PLANES, groups, round_up(width, LANES)), np.int64)
    planes = padded[..., :width]
    planes[_BIAS], planes[_LEFT], planes[_RIGHT] = bias, left, right
    if kind == "double":
        bits = np.asarray(stage.multipliers, np.float64).view(np.int64)
        planes[_MULTIPLIER], planes[_LEFT] = bits, bits >> 32
    elif kind.endswith("float"):
        planes[_MULTIPLIER] = np.asarray(stage.multipliers, np.float32).view(np.int32)
    else:
        planes[_MULTIPLIER] = stage.multipliers
    if kind == "fixedpoint":
        planes[_RIGHT], planes[_NEGATIVE] = np.maximum(right - 1, 0), -1 * (right > 0)
        kind = "saturating" if np.min(stage.multipliers) == -(2**31) else kind
    if kind == "bounded_fixedpoint":
        planes[_LEFT], planes[_RIGHT] = left + 2, right + 1
        planes[_ROUND] = 1 + (right > 0) * (1 << right) + (stage.offset - recentre) * (2 << right)
        planes[_NEGATIVE] = -2 * (right > 0)
    table = aligned_copy(padded.reshape(_PLANES, -1, LANES).transpose(1, 0, 2), np.int32)
    struct = {
        "kind": _KINDS.index(kind),
        "table": address_of(table),
        "offset": stage.offset,
        "low": stage.bounds[0],
        "high": stage.bounds[1],
        "recentre": recentre,
    }
    return PackedStage(struct, table)


NO_STAGE = dict.fromkeys(("kind", "table", "offset", "low", "high", "recentre"), 0)

"""From 32-bit accumulators to 8-bit results: the tables that requantize.pxi reads."""

from __future__ import annotations

from typing import Any, Final, NamedTuple

import numpy as np

from armcore.quantization import Quantization
from armcore.runtime.cpu import LANES, kernels
from armcore.runtime.kernel import ceil_div
from armcore.runtime.tensor import Array, address_of, aligned_empty

# As `output_quant`, asks for the int32 sums themselves.
ACCUMULATORS: Final = "accumulators"
ROUNDINGS = ("acl", "tflite", "float")

# requantize_table.pxi's struct.
_CHANNEL = np.dtype([("bias", "i8"), ("shift", "i8"), ("multiplier", "f8"), ("largest", "f8")])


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
        ratios: Array = real(x.scale) * np.array(w.scale, real, ndmin=1) / real(output.scale)
    if not ratios.max() < 2**31:
        raise ValueError(
            f"input scale * weight scale / output scale is {ratios.max()}; expected under 2**31"
        )
    return ratios


class PackedStage(NamedTuple):
    struct: dict[str, int]
    table: Array


def _packed(stage: Any, channels: Array, is_bounded: bool) -> PackedStage:
    native, (groups, width) = kernels("packing"), channels.shape
    recentre = 128 if stage.dtype == np.uint8 else 0  # Kernels narrow to signed bytes.
    table = aligned_empty((groups * ceil_div(width, LANES), native.STAGE_PLANES, LANES), np.int32)
    kind = native.fill_stage(
        address_of(table),
        address_of(channels),
        groups,
        width,
        native.STAGE_KINDS[stage.kind],
        is_bounded and abs(stage.offset) <= 256,
        stage.offset - recentre,
    )
    struct = {
        "kind": kind,
        "table": address_of(table),
        "offset": stage.offset,
        "low": stage.bounds[0],
        "high": stage.bounds[1],
        "recentre": recentre,
    }
    return PackedStage(struct, table)


def pack_stage(stage: Any, bias: Array, largest: Any = None) -> PackedStage:
    """Packs an OutputStage or Rescaling by vector of channels, each group starting on a vector.

    `bias` is (groups, channels), and wraps to int32. `largest` bounds each sum, if known.
    """
    channels = np.empty(bias.shape, _CHANNEL)
    channels["bias"], channels["largest"] = bias, 0 if largest is None else largest
    channels["multiplier"], channels["shift"] = stage.multipliers, stage.shifts
    return _packed(stage, channels, largest is not None)


class Accumulators(NamedTuple):
    """What decides a layer's sums besides its input: dense rows, with a value for each channel."""

    bias: Array  # int32
    weight_sums: Array  # These two are int64, and of centred weights.
    magnitudes: Array

    def _bounding(self, reach: int) -> tuple[int, int, int, int]:
        return len(self.bias), address_of(self.bias), address_of(self.magnitudes), reach

    def largest(self, reach: int) -> tuple[int, int]:
        """The channel whose sum can be largest, and that bound, if no input is further than
        `reach` from its zero point."""
        found: tuple[int, int] = kernels("packing").first_largest_sum(*self._bounding(reach))
        return found

    def pack(self, stage: Rescaling, zero_point: int, reach: int, groups: int) -> PackedStage:
        """As `pack_stage`, with the input's zero point folded into the bias.

        The stage's multipliers are real ratios, of every kind: one, or one for each channel.
        """
        native, ratios = kernels("packing"), np.ascontiguousarray(stage.multipliers, np.float64)
        channels = np.empty((groups, len(self.bias) // groups), _CHANNEL)
        native.describe_layer(
            address_of(channels),
            *self._bounding(reach),
            address_of(self.weight_sums),
            zero_point,
            address_of(ratios),
            ratios.size > 1,
            native.STAGE_KINDS[stage.kind],
        )
        return _packed(stage, channels, True)

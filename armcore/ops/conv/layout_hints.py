"""Why a layer's arrays may not fit each other: some of them are in the other layout."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from armcore.quantization import Quantization
from armcore.runtime.tensor import as_array

LAYOUTS = "NHWC", "NCHW"


class Reading(NamedTuple):
    """A shape of weights, as one layout takes it."""

    taps: int
    filters: int
    channels: int | None  # The input's. None is any divisor of the filters.

    def takes(self, channels: int) -> bool:
        if self.channels is None:
            return channels > 0 and self.filters % channels == 0
        return channels == self.channels


def filter_counts(bias: Any, weight_quant: Any) -> frozenset[int]:
    """The lengths of the arguments that hold a value for each output channel."""
    shapes = [] if bias is None else [as_array(bias, "bias").shape]
    if isinstance(weight_quant, Quantization):
        shapes.append(np.shape(weight_quant.scale))
    return frozenset(shape[0] for shape in shapes if len(shape) == 1)


def layout_hint(
    own: str,
    readings: Mapping[str, Reading | None],
    channels: tuple[int, int] | None,
    filters: frozenset[int],
) -> str:
    """A sentence to end a refusal with, or nothing. `channels` are the input's, if there is one
    yet, in the layout `own` and in the other."""
    other = LAYOUTS[own == "NHWC"]

    def taps_if_fitting(layout: str, is_x_swapped: bool) -> int | None:
        reading = readings[layout]
        if reading is None or filters - {reading.filters}:
            return None
        return reading.taps if not channels or reading.takes(channels[is_x_swapped]) else None

    if taps_if_fitting(own, False) is not None:
        return ""
    hints = {
        f'The arrays would fit layout="{other}"': taps_if_fitting(other, True),
        f'x looks like {other}, but layout is "{own}": transpose it': taps_if_fitting(own, True),
        f'The weights look like those of layout="{other}": transpose them': taps_if_fitting(
            other, False
        ),
    }
    # (3, 3, 3, 64) also reads as three filters of 3 by 64, but the smaller window is the likelier.
    fitting = {hint: taps for hint, taps in hints.items() if taps is not None}
    return min(fitting, key=fitting.__getitem__, default="")

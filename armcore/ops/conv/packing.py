"""Weights in the order that the kernels read them.

`values` has the output channel last, and any strides and alignment. `taps` is 1 for floats, else
the number of 8-bit values that share a lane.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from armcore._native.scheduler import Task
from armcore.ops.conv.geometry import Pair
from armcore.ops.conv.winograd_matrices import weight_transform
from armcore.runtime.cpu import LANES, kernels
from armcore.runtime.kernel import Kernel, Routine, ceil_div, round_up
from armcore.runtime.sharing import mws_for
from armcore.runtime.tensor import Array, address_of, aligned_empty
from armcore.runtime.threads import get_num_threads
from armcore.runtime.window import Triple

_CYCLES_PER_VECTOR = 6


class _Job(NamedTuple):
    routine: Routine
    window: list[Triple]
    split_dimension: int
    mws: int
    working_size: int

    def run(self, *tensors: Array) -> None:
        """On the scheduler's threads, but unseen by a profile, which shows a layer's own work."""
        routine, window, dimension, mws, working_size = self
        task = Task(
            routine, window, dimension, False, 0, mws, True, working_size, 0, "pack", None, 0
        )
        task.launch(tensors, get_num_threads())


def _job(layout: str, stack: Array, vectors: int, depth: int, **fields: int) -> _Job:
    """From the last axes of (matrices, height, width, channels, columns) to panels of `depth`."""
    routine, window, moved, working_size = kernels("packing").configure(
        layout, stack, vectors, depth, **fields
    )
    panels, matrices = window[0][1] // window[0][2], window[1][1]
    mws = mws_for(_CYCLES_PER_VECTOR * moved, max(matrices, panels)).alone
    return _Job(routine, window, int(matrices > panels), mws, working_size)


def _pack_panels(stack: Array, vectors: int, taps: int, centre: int) -> Array:
    depth = ceil_div(math.prod(stack.shape[1:-1]), taps)
    shape = len(stack), depth * round_up(stack.shape[-1], LANES)
    packed = aligned_empty(shape, np.float32 if taps == 1 else np.int32)
    layout = "floats" if taps == 1 else "integers"
    _job(layout, stack, vectors, depth, taps=taps, centre=centre).run(packed, stack)
    return packed


def pack_bias(bias: Array, groups: int = 1) -> Array:
    """As float32, with each group starting on a vector."""
    width = len(bias) // groups
    packed = aligned_empty((groups, round_up(width, LANES)), np.float32)
    packed[:, :width], packed[:, width:] = bias.reshape(groups, width), 0
    return packed


def pack_matrices(stack: Array, vectors: int, taps: int = 1, centre: int = 0) -> Array:
    """(count, depth, columns), less `centre`, as panels of up to `vectors` in depth order."""
    return _pack_panels(stack[:, None, None], vectors, taps, centre)


class Panels(NamedTuple):
    """Their width, and the multiples to which zeros extend a matrix's units and columns."""

    vectors: int
    depth_multiple: int = 1
    column_multiple: int = LANES


def summing_packer(
    name: str, stack: Array, form: Panels, taps: int, centre: int
) -> tuple[Kernel, Array, Array]:
    """`pack_matrices` of integers, for a caller to launch on (panels, stack, sums).

    Returns the kernel, the panels, and the wrapped sums of their columns.
    """
    units, columns = ceil_div(stack.shape[1], taps), round_up(stack.shape[2], form.column_multiple)
    depth = round_up(units, form.depth_multiple)
    panels = aligned_empty((len(stack), depth * columns), np.int32)
    if depth > units:
        panels.reshape(-1, depth, form.vectors * LANES)[:, units:] = 0
    sums = np.zeros((len(stack), columns), np.int32)
    fields = {"taps": taps, "centre": centre, "all_vectors": columns // LANES}
    job = _job("summed_integers", stack[:, None, None], form.vectors, depth, **fields)
    return Kernel(name, **job._asdict()), panels, sums


def pack_gemm(values: Array, groups: int, vectors: int, taps: int = 1, centre: int = 0) -> Array:
    """(KH, KW, Cin, Cout) as `pack_matrices` would pack each group's matrix."""
    stack = values.reshape(*values.shape[:3], groups, -1).transpose(3, 0, 1, 2, 4)
    return _pack_panels(stack, vectors, taps, centre)


def pack_depthwise_floats(values: Array, bias: Array) -> Array:
    """(KH, KW, C) by vector of channels: the bias, and then each tap."""
    values = values.reshape(*values.shape[:2], -1)
    depth = 1 + values.shape[0] * values.shape[1]
    packed = aligned_empty((ceil_div(len(bias), LANES), depth, LANES), np.float32)
    packed[:, 0] = pack_bias(bias).reshape(-1, LANES)
    _job("floats", values, 1, depth).run(packed[:, 1:], values)
    return packed


def pack_depthwise_integers(
    values: Array, centre: int, taps: int, tile_rows: int, stride: int, row_groups: int
) -> Array:
    """(KH, KW, C), less `centre`, for a tile that reads `row_groups` lanes of input rows.

    Each output row of the tile gets the filter shifted down to the rows that it reads.
    """
    values = values.reshape(*values.shape[:2], -1)
    units = row_groups, tile_rows, values.shape[1]
    packed = aligned_empty((ceil_div(values.shape[2], LANES), *units, LANES), np.int32)
    tile = {"row_groups": row_groups, "tile_rows": tile_rows, "stride": stride}
    stack = values[:, :, None]
    _job("shifted", stack, 1, math.prod(units), taps=taps, centre=centre, **tile).run(packed, stack)
    return packed


def pack_triples(values: Array, centre: int, is_factored: bool) -> Array | None:
    """(3, 3, C), less `centre`, as rows of a lane for each channel; triple_weights.pxi says how.

    None if they cannot be factored.
    """
    filters = np.subtract(values.reshape(9, -1), centre, dtype=np.int16, order="C")
    lanes = np.empty((6 if is_factored else 3, filters.shape[1]), np.int32)
    fill = kernels("packing").fill_triples
    return lanes if fill(*map(address_of, (lanes, filters)), lanes.shape[1], is_factored) else None


def pack_winograd(values: Array, tile: Pair, width: int, multiple: int = LANES) -> Array:
    """(KH, KW, Cin, Cout), transformed in float64, as panels of (points, Cin, up to `width`).

    Cout is extended with zeros to a `multiple`.
    """
    transform = weight_transform(tile, values.shape[:2])
    depth, outputs = len(transform) * values.shape[2], round_up(values.shape[3], multiple)
    packed = aligned_empty(outputs * depth, np.float32)
    fields = {"all_vectors": outputs // LANES, "points": len(transform)}
    _job("transformed", values, width // LANES, depth, **fields).run(packed, values, transform)
    return packed


class ChannelTotals(NamedTuple):
    """One int64 for each output channel, of its weights less their zero point."""

    sums: Array
    magnitudes: Array
    least: Array
    greatest: Array


def channel_totals(values: Array, zero_points: Any = 0) -> ChannelTotals:
    """Of 8-bit weights that are not empty, with one zero point or one for each channel."""
    channels = values.shape[-1]
    stack = values if values.ndim <= 4 else values.reshape(-1, *values.shape[-3:])
    centres = np.zeros(round_up(channels, LANES), np.int32)
    centres[:channels] = zero_points
    totals = np.empty((4, len(centres)), np.int64)
    _job("totals", stack, 1, 0).run(totals, stack, centres)
    planes = totals[:, :channels]
    return ChannelTotals(planes[0], planes[1], planes[2], planes[3])

"""Weights in the order that the kernels read them.

`values` has the output channel last, and any strides. `taps` is 1 for floats, else the number of
8-bit values that share a lane.
"""

from __future__ import annotations

import numpy as np

from armcore.ops.conv.geometry import Pair
from armcore.ops.conv.weights import zero_extended
from armcore.ops.conv.winograd_matrices import matrices
from armcore.runtime.cpu import LANES, TARGET
from armcore.runtime.kernel import round_up
from armcore.runtime.tensor import Array, aligned_copy, aligned_empty


def _lanes(weights: Array) -> Array:
    """(..., LANES, taps) integers as (..., LANES) lanes."""
    taps = weights.shape[-1]
    if taps == 2 and not TARGET.pairs_are_interleaved:
        weights = weights.swapaxes(-1, -2)
    narrow = np.ascontiguousarray(weights, np.int8 if taps == 4 else np.int16)
    return narrow.reshape(*weights.shape[:-2], 4 * LANES // narrow.itemsize).view(np.int32)


def _panels(lanes: Array, vectors: int) -> Array:
    groups, depth, total, _ = lanes.shape
    packed = aligned_empty((groups, total * depth * LANES), lanes.dtype)
    for first in range(0, total, vectors):
        panel = lanes[:, :, first : first + vectors]
        start = first * depth * LANES
        packed[:, start : start + panel[0].size].reshape(panel.shape)[...] = panel
    return packed


def pack_bias(bias: Array, groups: int = 1) -> Array:
    """As float32, with each group starting on a vector."""
    return aligned_copy(zero_extended(bias.reshape(groups, -1), LANES), np.float32)


def pack_matrices(stack: Array, vectors: int, taps: int = 1, centre: int = 0) -> Array:
    """(count, depth, columns), less `centre`, as panels of up to `vectors` in depth order."""
    padded = zero_extended(stack if taps == 1 else stack.astype(np.int16) - centre, taps, LANES)
    units = padded.reshape(len(stack), -1, taps, padded.shape[-1] // LANES, LANES)
    if taps == 1:
        return _panels(units[:, :, 0].astype(np.float32, copy=False), vectors)
    return _panels(_lanes(units.transpose(0, 1, 3, 4, 2)), vectors)


def pack_gemm(values: Array, groups: int, vectors: int, taps: int = 1, centre: int = 0) -> Array:
    """(KH, KW, Cin, Cout) as `pack_matrices` would pack each group's matrix."""
    stack = values.reshape(-1, groups, values.shape[-1] // groups).transpose(1, 0, 2)
    return pack_matrices(stack, vectors, taps, centre)


def pack_depthwise_floats(values: Array, bias: Array) -> Array:
    """(KH, KW, C) by vector of channels: the bias, and then each tap."""
    planes = np.concatenate([bias[None], values.reshape(-1, len(bias))])
    blocks = zero_extended(planes, LANES).reshape(len(planes), -1, LANES)
    return aligned_copy(blocks.transpose(1, 0, 2), np.float32)


def pack_depthwise_integers(
    values: Array, centre: int, taps: int, tile_rows: int, stride: int, row_groups: int
) -> Array:
    """(KH, KW, C), less `centre`, for a tile that reads `row_groups` lanes of input rows.

    Each output row of the tile gets the filter shifted down to the rows that it reads.
    """
    centred = zero_extended(values.astype(np.int16) - centre, LANES)
    height, width, _ = centred.shape
    shifted = np.zeros((tile_rows, row_groups * taps, *centred.shape[1:]), np.int16)
    for row in range(tile_rows):
        shifted[row, row * stride :][:height] = centred
    blocks = shifted.reshape(tile_rows, row_groups, taps, width, -1, LANES)
    return aligned_copy(_lanes(blocks.transpose(4, 1, 0, 3, 5, 2)))


def pack_winograd(values: Array, tile: Pair, width: int, multiple: int = LANES) -> Array:
    """(KH, KW, Cin, Cout), transformed in float64, as panels of (points, Cin, up to `width`).

    Cout is extended with zeros to a `multiple`.
    """
    down, across = (
        np.array(matrices(*axis).g, np.float64) for axis in zip(tile, values.shape[:2], strict=True)
    )
    transform, channels = np.kron(down, across), values.shape[2]
    outputs, points = round_up(values.shape[3], multiple), len(transform)
    packed = aligned_empty(outputs * points * channels, np.float32)
    for first in range(0, outputs, width):
        panel = zero_extended(values[..., first : first + width], multiple)
        taps = panel.reshape(-1, panel[0, 0].size).astype(np.float64)
        # Not a matrix product, whose BLAS would start threads of its own and vary in its bits.
        panel = np.einsum("pt,tc->pc", transform, taps)
        with np.errstate(under="ignore"):
            packed[first * points * channels :][: panel.size] = panel.ravel()
    return packed

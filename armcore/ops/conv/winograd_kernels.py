"""The Winograd rows of the convolution table."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from armcore.ops.conv.base import Problem
from armcore.ops.conv.geometry import Geometry, Pair
from armcore.ops.conv.packing import pack_bias, pack_winograd
from armcore.ops.conv.weights import zero_extended
from armcore.ops.conv.winograd_matrices import Matrix, matrices
from armcore.ops.epilogue import NO_EPILOGUE
from armcore.ops.matmul.gemm_kernels import GemmTile, gemm_table
from armcore.runtime.cpu import LANES, SHARED_CACHE_BYTES, kernels, l2_size
from armcore.runtime.kernel import Kernel, ceil_div, round_up
from armcore.runtime.sharing import Extent, rereading_cycles, shared_out
from armcore.runtime.tensor import address_of

# Deeper than this, F(6x6, 3x3) comes too near the accuracy promised of a default kernel.
_DEEPEST_DEFAULT_6X6 = 128
# What one core streams, in bytes a cycle, from the last cache and from memory.
_CACHE_RATE, _MEMORY_RATE = 10, 7


def _streaming_cycles(size: int) -> float:
    """The time to read weights that do not stay in L2."""
    return (
        size
        / (_CACHE_RATE if size < SHARED_CACHE_BYTES else _MEMORY_RATE)
        * (size > l2_size() // 2)
    )


def _flat(matrix: Matrix, rows: int) -> list[float]:
    padded = zero_extended(np.array(matrix, np.float64), rows, 8)
    return list(padded.ravel())


class WinogradForm(NamedTuple):
    tile: Pair
    kernel: Pair

    @property
    def name(self) -> str:
        return "winograd_{}x{}_{}x{}".format(*self.tile, *self.kernel)

    @property
    def method(self) -> str:
        return "winograd"

    @property
    def points(self) -> int:
        return (self.tile[0] + self.kernel[0] - 1) * (self.tile[1] + self.kernel[1] - 1)

    def tiles(self, geometry: Geometry) -> int:
        down = ceil_div(geometry.rows.out_size, self.tile[0])
        return geometry.batches * down * ceil_div(geometry.columns.out_size, self.tile[1])

    def supports(self, problem: Problem) -> bool:
        axes = problem.geometry.rows, problem.geometry.columns
        return (
            not problem.weights.is_quantized
            and problem.operator._groups == 1
            and all(
                (axis.kernel, axis.stride, axis.reach(1)) == (size, 1, size)
                for axis, size in zip(axes, self.kernel, strict=True)
            )
        )

    def _gemm_tile(self, geometry: Geometry) -> GemmTile:
        """With few tiles, a panel must be narrow for the next one to be fetched in time."""
        count = max(1, min(self.tiles(geometry), 48))
        tiles = [tile for tile in gemm_table() if tile.taps == 1]
        lines = ceil_div(count, 8)
        tiles = [tile for tile in tiles if tile.vectors * LANES <= max(32, 16 * lines)]
        return min(tiles, key=lambda t: t.cycles(count, geometry.channels, geometry.out_channels))

    def _block_tiles(self, geometry: Geometry, gemm: GemmTile) -> int:
        """As many as half of L2 holds, but enough to pay for streaming the weights."""
        per_tile = 4 * self.points * (geometry.channels + gemm.vectors * LANES)
        weights = 4 * self.points * geometry.channels * geometry.out_channels
        least = 12 if weights < 0.75 * l2_size() else 24 if weights < 2 * l2_size() else 48
        tiles = min(max(l2_size() // 2 // per_tile, least), 48, max(1, self.tiles(geometry)))
        return round_up(tiles, gemm.rows)

    def _transform_cycles(self, geometry: Geometry, channels: int) -> float:
        per_vector = (2 + 0.9 * max(self.tile)) * (1 if LANES == 16 else 0.6)
        return self.tiles(geometry) * self.points * (ceil_div(channels, LANES) * per_vector + 2)

    def estimate(self, problem: Problem) -> float:
        geometry = problem.geometry
        channels, outputs = geometry.channels, geometry.out_channels
        gemm, tiles = self._gemm_tile(geometry), self.tiles(geometry)
        blocks = ceil_div(tiles, self._block_tiles(geometry, gemm))
        products = self.points * gemm.cycles(tiles, channels, outputs)
        # Threads share out the tiles, and in a network the first pass finds the weights cold.
        streaming = max(blocks, 1 + (tiles > 24)) * _streaming_cycles(
            4 * self.points * channels * outputs
        )
        transforms = sum(self._transform_cycles(geometry, n) for n in (channels, outputs))
        too_deep = self.tile == (6, 6) and channels > _DEEPEST_DEFAULT_6X6
        overlapped = max(products, streaming) + 0.3 * min(products, streaming)
        return (overlapped + transforms) * (2 if too_deep else 1)

    def args(self, geometry: Geometry, itemsize: int, **fields: Any) -> dict[str, Any]:
        """The kernels' struct; a stage leaves the fields that it does not read at 0."""
        transforms, along_axis = kernels("winograd").transforms, max(self.tile)
        at, _, bt = matrices(along_axis, max(self.kernel))
        unused = ("weights", "bias", "multiply", "block_tiles", "gemm_rows", "vectors")
        no_matrices = {"offset": 0, "row": 0, "plane": 0}
        return {
            **dict.fromkeys(unused, 0),
            "geometry": geometry.struct(),
            "tiles": self.tiles(geometry),
            "transformed": no_matrices,
            "products": no_matrices,
            "input_transform": transforms[self.points, 0],
            "output_transform": transforms[self.points, along_axis],
            "zeros_size": round_up(4 * geometry.channels, 64),
            "tile_rows": self.tile[0],
            "tile_columns": self.tile[1],
            "itemsize": itemsize,
            "epilogue": NO_EPILOGUE.struct()[0],
            "bt": _flat(bt, 8),
            "at": _flat(at, 6),
            **fields,
        }

    def build(self, problem: Problem, name: str) -> Kernel:
        geometry, weights, pack_once = (
            problem.geometry,
            problem.weights,
            problem.operator._pack_once,
        )
        gemm, tiles = self._gemm_tile(geometry), self.tiles(geometry)
        block, width = self._block_tiles(geometry, gemm), gemm.vectors * LANES
        packed = pack_once((self, width), lambda: pack_winograd(weights.values, self.tile, width))
        bias = pack_once("bias", lambda: pack_bias(weights.bias))
        epilogue, kept = problem.epilogue.struct(problem.slopes)
        args = self.args(
            geometry,
            problem.dtype.itemsize,
            weights=address_of(packed),
            bias=address_of(bias),
            multiply=kernels("gemm").multiply_address,
            block_tiles=block,
            gemm_rows=gemm.rows,
            vectors=gemm.vectors,
            epilogue=epilogue,
        )
        offset = args["zeros_size"] + round_up(16 * block, 64)
        for field, row in (
            ("transformed", 4 * round_up(geometry.channels, LANES)),
            ("products", 4 * width),
        ):
            # An odd number of cache lines, so that a tile's points fall in different sets.
            plane = round_up(block * row, 128) + 64
            args[field] = {"offset": offset, "row": row, "plane": plane}
            offset += self.points * plane
        # Threads that split the tiles each read all the weights; those that split the channels
        # each transform all the input.
        cycles = self.estimate(problem)
        window, hints, mws = shared_out(
            cycles,
            Extent(
                geometry.out_channels,
                width,
                overhead=2 * self._transform_cycles(geometry, geometry.channels),
            ),
            Extent(tiles, overhead=rereading_cycles(packed.nbytes, cycles)),
            allow_blocks=True,
        )
        return Kernel(
            name,
            kernels("winograd").configure("fused", args),
            window,
            hints=hints,
            mws=mws,
            working_size=offset,
            keep=(packed, bias, kept),
            flops=problem.flops,
        )


WINOGRAD_TABLE = [
    *(WinogradForm((tile, tile), (size, size)) for tile, size in ((2, 3), (4, 3), (6, 3), (2, 5))),
    *(WinogradForm((1, 9 - size), (1, size)) for size in (3, 5, 7)),
    *(WinogradForm((9 - size, 1), (size, 1)) for size in (3, 5, 7)),
]

"""The Winograd rows of the convolution table. pyx/planning/winograd.pxi has cost and blocks."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cache

from armcore._native.planning import Operands, WinogradRow
from armcore.ops.conv.layer import Layer
from armcore.ops.conv.packing import pack_winograd
from armcore.ops.conv.winograd_matrices import Matrix, matrices
from armcore.ops.matmul.gemm_kernels import gemm_table
from armcore.runtime.cpu import LANES, kernels

# Each form's tile of outputs, and the size of its filter.
_FORMS = [
    *(((tile, tile), (size, size)) for tile, size in ((2, 3), (4, 3), (6, 3), (2, 5))),
    *(((1, 9 - size), (1, size)) for size in (3, 5, 7)),
    *(((9 - size, 1), (size, 1)) for size in (3, 5, 7)),
]


def _flat(matrix: Matrix, rows: int) -> list[float]:
    """Extended with zeros to `rows` by 8."""
    values = [float(value) for row in matrix for value in (*row, *[0] * (8 - len(row)))]
    return values + [0.0] * (8 * rows - len(values))


class WinogradForm(WinogradRow):
    method = "winograd"

    @property
    def name(self) -> str:
        return "winograd_{}x{}_{}x{}".format(*self.tile, *self.size)

    @property
    def packing(self) -> Hashable:
        return "winograd", self.tile

    def supports(self, layer: Layer) -> bool:
        size, stride, dilation, _ = layer.window
        return (
            (size, stride, layer.groups) == (self.size, (1, 1), 1)
            and not layer.is_quantized
            and all(taps == 1 or step == 1 for taps, step in zip(size, dilation, strict=True))
        )

    def transforms(self) -> tuple[int, int, int, list[float], list[float]]:
        """The input transform, the output transform and the multiplication, then Bt and At."""
        functions, along_axis = kernels("winograd").transforms, max(self.tile)
        at, _, bt = matrices(along_axis, max(self.size))
        addresses = functions[self.points, 0], functions[self.points, along_axis]
        return *addresses, kernels("gemm").multiply_address, _flat(bt, 8), _flat(at, 6)

    def operands(self, layer: Layer, panel: int) -> Operands:
        packed = layer.packed(pack_winograd, self.tile, panel * LANES)
        return layer.operands(kernels("winograd").run_address, packed, bias=layer.packed_bias())


@cache
def winograd_table() -> list[WinogradForm]:
    floats = [tile for tile in gemm_table() if tile.taps == 1]
    return [WinogradForm(tile, size, floats) for tile, size in _FORMS]

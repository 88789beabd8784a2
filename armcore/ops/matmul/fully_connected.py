"""A matrix product with constant weights."""

from __future__ import annotations

from collections.abc import Sequence

from armcore.ops.conv.layer import Filter, TableRow
from armcore.ops.conv.weighted import Weighted
from armcore.ops.matmul.gemm_kernels import gemm_table
from armcore.runtime.tensor import Shape, TensorInfo


class FullyConnect(Weighted):
    """(..., K) times weights of (K, N)."""

    weight_axes = "K", "N"
    is_matrix = True

    def table(self) -> Sequence[TableRow]:
        return gemm_table()

    def window(self, weights: Shape) -> Filter:
        return Filter((1, 1))

    def output_shape(self, x: Shape, weights: Shape) -> Shape:
        if not x:
            raise ValueError("x has shape (); expected at least one dimension")
        if x[-1] != weights[0]:
            raise ValueError(f"x has {x[-1]} values in its last axis; expected {weights[0]}")
        return (*x[:-1], weights[1])

    def accepts(self, info: TensorInfo) -> bool:
        return info.has_dense_rows if len(info.shape) <= 4 else info.is_dense

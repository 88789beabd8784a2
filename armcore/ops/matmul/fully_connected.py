"""A matrix product with constant weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from armcore.ops.conv.layer import Filter, TableRow
from armcore.ops.conv.weighted import Weighted
from armcore.ops.epilogue import NO_EPILOGUE, Epilogue
from armcore.ops.matmul.gemm_kernels import gemm_table
from armcore.quantization import Quantization
from armcore.runtime.tensor import Shape, TensorInfo


@dataclass(frozen=True)
class FullyConnect(Weighted):
    """(..., K) times weights of (K, N)."""

    output_quant: Quantization | str | None = None
    rounding: str = "acl"
    epilogue: Epilogue = NO_EPILOGUE
    kernel: str = ""
    method: str | None = None
    lenient: bool = False
    table_dtype: np.dtype[Any] | None = None
    table_quant: Quantization | None = None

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

"""A table of 256 bytes, which is what any function of one quantised tensor comes to."""

from __future__ import annotations

from typing import Any

from armcore.ops.codes import BYTE_TYPES, check_dtype
from armcore.ops.epilogue import Epilogue
from armcore.ops.operator import Operator
from armcore.ops.walk import elementwise_axes, kernel_name, walking_kernel
from armcore.runtime.cpu import kernels
from armcore.runtime.kernel import Kernel
from armcore.runtime.tensor import Array, TensorInfo, aligned_copy, as_array


def lookup_kernel(table: Array, output: TensorInfo, x: TensorInfo) -> Kernel:
    epilogue, keep = Epilogue(table=table.tobytes()).struct()
    return walking_kernel(
        kernel_name(x.dtype, "lookup"),
        kernels("elementwise").unary,
        elementwise_axes(output, x),
        {"epilogue": epilogue},
        cycles=0.5,
        keep=keep,
    )


class Lookup(Operator):
    """table[x.view(uint8)], for uint8 or int8 on either side."""

    def __init__(self, table: Any) -> None:
        self._table = aligned_copy(as_array(table, "table"))
        check_dtype("table", self._table.dtype, BYTE_TYPES)
        if self._table.shape != (256,):
            raise ValueError(f"table has shape {self._table.shape}; expected (256,)")

    def _infer(self, x: TensorInfo) -> TensorInfo:
        check_dtype("x", x.dtype, BYTE_TYPES)
        return TensorInfo.dense(x.shape, self._table.dtype)

    def _configure(self, output: TensorInfo, x: TensorInfo) -> Kernel:
        return lookup_kernel(self._table, output, x)

"""A table of 256 bytes, which is what any function of one quantised tensor comes to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from armcore.ops.codes import BYTE_TYPES, check_dtype
from armcore.ops.epilogue import Epilogue
from armcore.ops.op import Axes, Configure, Fact, KernelOp, Openness
from armcore.ops.walk import Walker, kernel_name
from armcore.quantization import Quantization
from armcore.runtime.cpu import kernels


@dataclass(frozen=True)
class Lookup(KernelOp):
    """The byte of `table` that each raw input byte picks, for uint8 or int8 on either side."""

    table: bytes
    dtype: np.dtype[Any]
    output_quant: Quantization | None = None

    axes = Axes.POINTWISE

    def infer(self, *inputs: Fact) -> tuple[Fact, ...]:
        (x,) = inputs
        check_dtype("x", x.dtype, BYTE_TYPES)
        check_dtype("table", self.dtype, BYTE_TYPES)
        if len(self.table) != 256:
            raise ValueError(f"table has shape ({len(self.table)},); expected (256,)")
        return (Fact(x.shape, self.dtype, self.output_quant),)

    def prepare(self, output: Fact, inputs: Sequence[Fact], openness: Openness) -> Configure:
        epilogue, keep = Epilogue(table=self.table).struct()
        name, routine = kernel_name(inputs[0].dtype, "lookup"), kernels("elementwise").unary
        return Walker(name, routine, {"epilogue": epilogue}, cycles=0.5, keep=keep).elementwise

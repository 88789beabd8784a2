"""Calls any kernel's Op on arrays, as folding a constant needs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from armcore.ops.op import Fact, KernelOp
from armcore.ops.operator import Operator
from armcore.quantization import Quantization
from armcore.runtime.tensor import Array, TensorInfo


class Standalone(Operator):
    """`quants` describe the arrays of a call, and `constants` are the Op's inputs after those."""

    def __new__(cls, *args: Any, **keywords: Any) -> Any:
        return super().__new__(cls)  # It is never pickled, so its arguments need no copy.

    def __init__(
        self,
        op: KernelOp,
        quants: Sequence[Quantization | None] = (None,),
        constants: Sequence[Fact] = (),
    ) -> None:
        self._op, self._quants, self._constants = op, quants, constants

    def _facts(self, *inputs: TensorInfo) -> Sequence[Fact]:
        described = zip(inputs, self._quants, strict=True)
        return [*(Fact(x.shape, x.dtype, quant) for x, quant in described), *self._constants]

    def __call__(self, *arrays: Any, out: Any = None, **scheduling: Any) -> Array:  # type: ignore[override]
        """The inputs, and then perhaps the output."""
        count = len(self._quants)
        return self._run(arrays[:count], *(arrays[count:] or [out]), **scheduling)

"""The origins of constants: hashable functions of their parents' arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from armcore.ops.constants import Constant
from armcore.ops.in_numpy import InNumPy
from armcore.ops.op import Fact, KernelOp
from armcore.ops.standalone import Standalone
from armcore.quantization import Quantization
from armcore.runtime.tensor import Array, Shape


class View(NamedTuple):
    """`argument` is a permutation, a shape, or for "index" a Run along each axis."""

    method: str
    argument: tuple[Any, ...]

    def __call__(self, array: Array) -> Array:
        if self.method == "transpose":
            return array.transpose(self.argument)
        if self.method == "reshape":
            return array.reshape(self.argument)
        if self.method == "broadcast":
            return np.broadcast_to(array, self.argument)
        starts: Any = (*(slice(start, None, step) for start, _, step in self.argument), ...)
        lengths: Any = (*(slice(length) for _, length, _ in self.argument), ...)
        return array[starts][lengths]


class OnKernel(NamedTuple):
    op: KernelOp
    quants: tuple[Quantization | None, ...]
    signs: tuple[float, ...]  # Of the Op's floats, since 0.0 and -0.0 compare as equal.

    @classmethod
    def of(cls, op: KernelOp, inputs: Sequence[Fact]) -> OnKernel:
        signs = [math.copysign(1, value) for value in vars(op).values() if type(value) is float]
        return cls(op, tuple([x.quant for x in inputs]), tuple(signs))

    def __call__(self, *arrays: Array) -> Array:
        return Standalone(self.op, self.quants)(*arrays)


@dataclass(frozen=True)
class OnNumbers:
    """A step on constants, and on formulas of a given shape and type, whose numbers it is given."""

    step: InNumPy
    inputs: tuple[Constant | tuple[Shape, np.dtype[Any]], ...]

    def __call__(self, *numbers: Any) -> list[Any]:
        remaining = iter(numbers)

        def array(x: Constant | tuple[Shape, np.dtype[Any]]) -> Array:
            if isinstance(x, Constant):
                return x.value
            shape, dtype = x
            return (
                np.array([next(remaining) for _ in np.ndindex(shape)]).astype(dtype).reshape(shape)
            )

        values: list[Any] = self.step(*map(array, self.inputs)).ravel().tolist()
        return values

"""Steps that NumPy computes between kernels: rare operators, and types that no kernel takes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from armcore.ops.op import Emitter, Fact, Op
from armcore.runtime.tensor import Array, Shape, TensorInfo

Function = TypeVar("Function", bound=Callable[..., Any])

STEPS: dict[str, Callable[..., Any]] = {}


def numpy_step(function: Function) -> Function:
    """Names a function of arrays as a step. Its settings are keywords, and hold no arrays."""
    if STEPS.setdefault(function.__name__, function) is not function:
        raise ValueError(f"two NumPy steps are named {function.__name__!r}")
    return function


@dataclass(frozen=True)
class InNumPy(Op):
    """The step of that `name`, whose result is cast and reshaped. It shows as kernel "numpy"."""

    name: str
    settings: tuple[tuple[str, Any], ...]
    shape: Shape
    dtype: np.dtype[Any]

    def infer(self, *inputs: Fact) -> tuple[Fact, ...]:
        return (Fact(self.shape, self.dtype),)

    def accepts(self, info: TensorInfo) -> bool:
        return True

    def emit(self, emitter: Emitter, outputs: Sequence[Fact], inputs: Sequence[Fact]) -> None:
        emitter.call(self._write, *outputs, *inputs)

    def __call__(self, *inputs: Array) -> Array:
        with np.errstate(all="ignore"):
            result = np.asarray(STEPS[self.name](*inputs, **dict(self.settings)))
            return result.astype(self.dtype, copy=False).reshape(self.shape)

    def _write(self, output: Array, *inputs: Array) -> None:
        output[...] = self(*inputs)

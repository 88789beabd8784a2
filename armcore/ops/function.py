"""What stands behind a public function that has no weights, and so no class."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache, partial
from numbers import Real
from typing import Any, ParamSpec

import numpy as np

from armcore._native.scheduler import aligned_empty
from armcore.ops.codes import FLOAT32
from armcore.ops.op import KernelOp
from armcore.ops.operator import CACHED_CONFIGURATIONS, Operator, written_to
from armcore.ops.pointwise.cast import Cast
from armcore.runtime.kernel import Kernel
from armcore.runtime.recording import recording
from armcore.runtime.tensor import Array, Shape, TensorInfo
from armcore.runtime.threads import get_num_threads
from armcore.runtime.window import MAX_DIMENSIONS

FLOAT16 = np.dtype(np.float16)
FLOAT_TYPES = (FLOAT32, FLOAT16)
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
# The kernel, if there is one and it needs no copies, and the output's shape and type.
_Launch = tuple[Kernel | None, Shape, np.dtype[Any]]
_Options = ParamSpec("_Options")


def as_real(value: Any, name: str, least: float = -math.inf) -> float:
    if type(value) is not float and not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not (abs(number := float(value)) <= _LARGEST_FLOAT32 and number >= least):
        bound = f" and at least {least}" * (least > -math.inf)
        raise ValueError(f"{name} must be finite{bound}, got {value!r}")
    return number


class Function(Operator):
    """A function keeps one for each set of its options, and that keeps a kernel for each shape."""

    def __new__(cls, *args: Any, **keywords: Any) -> Any:
        return super().__new__(cls)  # It is never pickled, so its arguments need no copy.

    def __init__(self, name: str, op: KernelOp) -> None:
        self._name, self._op = name, op
        self._launches: dict[Any, _Launch] = {}  # By the layouts of several inputs.

    def _accepts(self, info: TensorInfo) -> bool:
        return self._op.accepts(info) and (len(info.shape) <= MAX_DIMENSIONS or info.is_dense)

    def apply(self, *arrays: Array, out: Any) -> Array:
        """They have been through `as_array`, and have one floating type if any."""
        if arrays[0].dtype == FLOAT16 and not self._op.takes_half:
            return self._through_float32(arrays, out)
        if len(arrays) == 1:
            return self(arrays[0], out)
        key = tuple([(x.shape, x.strides, x.dtype) for x in arrays])
        kernel, shape, dtype = self._launches.get(key) or self._new_launch(key)
        if kernel is not None and out is recording.get() is None:
            result: Array = aligned_empty(shape, dtype)
            kernel.launch((result, *arrays), get_num_threads())
            return result
        # Products read matrices along either axis, but write only rows.
        return written_to(out, shape, dtype, arrays, partial(self._run, arrays))

    def _new_launch(self, key: Any) -> _Launch:
        configuration = self._configuration(tuple(TensorInfo(*x) for x in key), None)
        kernel = None if any(configuration.copied_inputs) else configuration.kernel
        if len(self._launches) >= CACHED_CONFIGURATIONS:
            self._launches = {}
        known = self._launches[key] = kernel, configuration.output.shape, configuration.output.dtype
        return known

    def _through_float32(self, arrays: tuple[Array, ...], out: Any) -> Array:
        wide = self.apply(*[_WIDEN(x) for x in arrays], out=None)
        return _NARROW(wide, out)


def remembered(make: Callable[_Options, Function]) -> Callable[_Options, Function]:
    """Keeps the Functions of recent options."""
    kept: Callable[..., Function] = lru_cache(64)(make)

    def find(*options: _Options.args, **named: _Options.kwargs) -> Function:
        try:
            return kept(*options, **named)
        except TypeError:
            pass  # An option may be unhashable, and `make` says which is wrong.
        return make(*options, **named)

    return find


_WIDEN, _NARROW = Function("Cast", Cast(FLOAT32)), Function("Cast", Cast(FLOAT16))

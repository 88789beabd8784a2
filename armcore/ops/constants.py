"""Arrays that are known before any call: computed on first use, and packed once."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from armcore.runtime.locks import ProcessLock
from armcore.runtime.recording import timed
from armcore.runtime.tensor import Array, Shape

Packed = TypeVar("Packed")

# Larger results are computed again when needed, since mostly only their packed form is.
_KEPT_BYTES = 16 << 10
_MOST_COMPUTATIONS = 4
# Bounds the recursion through a long chain of constants.
_DEEPEST = 24


class Origin(NamedTuple):
    """`function` is hashable, and takes the parents' arrays."""

    function: Any
    parents: tuple[Constant, ...]


@timed("packing")
def _made(pack: Callable[[], Packed]) -> Packed:
    return pack()


class Constant:
    """Nothing may write to its array. Constants compare by identity."""

    __slots__ = (
        "__weakref__",
        "_array",
        "_computations",
        "_depth",
        "_lock",
        "_packed",
        "dtype",
        "origin",
        "shape",
    )

    def __init__(self, shape: Shape, dtype: np.dtype[Any], source: Array | Origin) -> None:
        self.shape, self.dtype = shape, dtype
        self._packed: dict[Hashable, Any] = {}
        self._lock = ProcessLock()
        self._computations = self._depth = 0
        self._array: Array | None = None
        self.origin: Origin | None = None
        if isinstance(source, Origin):
            self.origin = source
            self._depth = 1 + max((parent._depth for parent in source.parents), default=0)
            if self._depth > _DEEPEST:
                self._array, self._depth = self.value, 0
        else:
            self._array = source

    @classmethod
    def of(cls, array: Array) -> Constant:
        return cls(array.shape, array.dtype, array)

    @property
    def value(self) -> Array:
        """It may be computed for each use, so hold it only while working on it."""
        if self._array is not None:
            return self._array
        assert self.origin is not None
        array: Array = self.origin.function(*(parent.value for parent in self.origin.parents))
        self._computations += 1
        if array.nbytes <= _KEPT_BYTES or self._computations > _MOST_COMPUTATIONS:
            self._array = array
        return array

    def packed(self, key: Hashable, pack: Callable[[], Packed]) -> Packed:
        """What `pack` gives, made once for all plans and callers. `key` must tell apart all else
        that it depends on, and may hold other constants."""
        if key not in self._packed:
            with self._lock.held(), np.errstate(under="ignore"):
                if key not in self._packed:
                    self._packed[key] = _made(pack)
        packed: Packed = self._packed[key]
        return packed


class ConstantStore:
    """One model's constants, by where they came from. Each lives while some build uses it."""

    def __init__(self) -> None:
        self._known: WeakValueDictionary[Hashable, Constant] = WeakValueDictionary()

    def held(self, array: Array) -> Constant:
        """For an array of the file, which is the same object in every build."""
        return self._known.get(id(array)) or self._known.setdefault(id(array), Constant.of(array))

    def literal(self, array: Array) -> Constant:
        key = (array.shape, array.dtype, array.tobytes())
        return self._known.get(key) or self._known.setdefault(key, Constant.of(array))

    def derived(self, shape: Shape, dtype: np.dtype[Any], origin: Origin) -> Constant:
        known = self._known.get(origin)
        return known or self._known.setdefault(origin, Constant(shape, dtype, origin))

"""Arrays as kernels see them: a shape, byte strides and a type."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from armcore._native.scheduler import address_of, dense_strides, is_dense
from armcore._native.scheduler import aligned_empty as _aligned_empty

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"
Shape: TypeAlias = tuple[int, ...]

__all__ = ["Array", "Shape", "TensorInfo", "address_of", "aligned_empty", "as_array"]


class TensorInfo(NamedTuple):
    shape: Shape
    strides: Shape
    dtype: np.dtype[Any]

    @classmethod
    def dense(cls, shape: Iterable[int], dtype: Any) -> TensorInfo:
        shape, dtype = tuple(shape), np.dtype(dtype)
        return tuple.__new__(cls, (shape, dense_strides(shape, dtype.itemsize), dtype))

    @classmethod
    def of(cls, array: Array) -> TensorInfo:
        return cls(array.shape, array.strides, array.dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def has_dense_rows(self) -> bool:
        """Whether elements are adjacent along the last axis."""
        return not self.shape or self.shape[-1] <= 1 or self.strides[-1] == self.dtype.itemsize

    @property
    def is_dense(self) -> bool:
        return is_dense(self.shape, self.strides, self.dtype.itemsize)

    def transposed(self, axes: Shape) -> TensorInfo:
        return TensorInfo(
            tuple(self.shape[a] for a in axes), tuple(self.strides[a] for a in axes), self.dtype
        )


def aligned_empty(shape: int | Iterable[int], dtype: Any) -> Array:
    """Like numpy.empty, but starting on a cache line."""
    return _aligned_empty(
        tuple(shape) if isinstance(shape, Iterable) else (shape,), np.dtype(dtype)
    )


def aligned_copy(array: Array, dtype: Any = None) -> Array:
    copy = aligned_empty(array.shape, dtype or array.dtype.newbyteorder("="))
    copy[...] = array
    return copy


def view_array(value: Any, name: str) -> Array:
    """An ndarray over the value's own memory, through the buffer protocol or DLPack."""
    if isinstance(value, np.ndarray | np.generic) or hasattr(value, "__array_interface__"):
        return np.asarray(value)
    try:
        if hasattr(value, "__dlpack__"):
            return np.from_dlpack(value)
        return np.asarray(memoryview(value))
    except (TypeError, BufferError, RuntimeError) as error:
        reason = f" of {value.dtype}" if hasattr(value, "dtype") else ""
        reason += f": {error}" if hasattr(value, "__dlpack__") else ""
        raise TypeError(
            f"{name} must be an array in CPU memory (NumPy, buffer protocol or DLPack), "
            f"got {type(value).__name__}{reason}"
        ) from error


def as_array(value: Any, name: str) -> Array:
    """An aligned array in native byte order, which is a copy only if the value is neither."""
    if type(value) is np.ndarray and value.flags.aligned and value.dtype.isnative:
        return value
    try:
        array = np.asarray(value) if isinstance(value, list | tuple) else view_array(value, name)
    except ValueError as error:
        raise ValueError(f"{name} does not form an array: {error}") from None
    return array if array.flags.aligned and array.dtype.isnative else aligned_copy(array)


def as_integer(value: Any, name: str, least: int | None = None, most: int = 2**62) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {value!r}") from None
    least = -most if least is None else least
    if not least <= number <= most:
        bound = f"at least {least}" if number < least else f"at most {most}"
        raise ValueError(f"{name} must be {bound}, got {number}")
    return number


def as_shape(value: Any, name: str, least: int = 0) -> Shape:
    if not isinstance(value, Iterable) or getattr(value, "ndim", 1) != 1:
        came = f"an array of shape {value.shape}" if getattr(value, "ndim", 0) else repr(value)
        raise TypeError(f"{name} must be a sequence of sizes, got {came}")
    return tuple(as_integer(size, f"a size in {name}", least) for size in value)

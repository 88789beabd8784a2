"""The arrays of an operator's call: checking the caller's, and allocating the others."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import numpy as np

from armcore._native.scheduler import aligned_empty
from armcore.ops.codes import check_array
from armcore.runtime.kernel import round_up
from armcore.runtime.tensor import Array, Shape, TensorInfo, as_array, view_array

_CACHE_LINE = 64
_LARGEST_SPARE = 64 << 20
# The last block of temporaries is kept, since fresh pages cost more than most layers.
_spare: deque[Array] = deque(maxlen=1)


def snapshot(value: Any) -> Any:
    """A copy that the caller's later writes cannot change."""
    if type(value) in (list, tuple):
        return type(value)(snapshot(item) for item in value)
    if value is None or isinstance(value, int | float | str | bytes | type | np.generic):
        return value
    try:
        return np.array(as_array(value, "an argument"))
    except (TypeError, ValueError):
        return value  # If it should have been an array, the constructor says so by its name.


def is_plain(array: Array) -> bool:
    return array.flags.aligned and array.dtype.isnative


def _overlaps_itself(array: Array) -> bool:
    """Conservatively: whether some stride is shorter than the span of the smaller ones."""
    span = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < span:
            return array.size > 0
        span += stride * (size - 1)
    return False


def checked_out(out: Any, shape: Shape, dtype: np.dtype[Any]) -> Array:
    array = view_array(out, "out")
    check_array("out", array, dtype, shape)
    if not array.flags.writeable:
        raise ValueError("out is read-only; expected a writable array")
    if not array.flags.c_contiguous and _overlaps_itself(array):
        raise ValueError(f"out has strides {array.strides}, so its elements overlap each other")
    return array


def checked_working_space(value: Any, tensors: tuple[Array, ...]) -> Array:
    space = view_array(value, "working_space")
    if space.itemsize != 1:
        raise TypeError(f"working_space has dtype {space.dtype}; expected bytes (uint8)")
    if not (space.flags.writeable and space.flags.c_contiguous):
        raise ValueError("working_space must be writable and contiguous")
    if any(np.may_share_memory(space, tensor) for tensor in tensors):
        raise ValueError("working_space overlaps an input or the output")
    return space


def inverse(axes: Shape) -> Shape:
    return tuple(axes.index(axis) for axis in range(len(axes)))


def dense_in_order(info: TensorInfo, axes: Shape) -> TensorInfo:
    """With no gaps, and with `axes` from the outermost in memory to the innermost."""
    return TensorInfo.dense(info.transposed(axes).shape, info.dtype).transposed(inverse(axes))


def is_channels_last(x: TensorInfo) -> bool:
    """Of (N, H, W, C). As in PyTorch, even the stride of a single channel tells."""
    row, pixel, channel = map(abs, x.strides[1:])
    return 0 < channel <= pixel and channel < max(row, pixel)


@contextmanager
def temporaries(like: Sequence[Array]) -> Iterator[list[Array]]:
    """Dense arrays of these shapes and types, in native byte order, until the block ends."""
    *starts, size = accumulate((round_up(x.nbytes, _CACHE_LINE) for x in like), initial=0)
    try:
        block = _spare.pop()
    except IndexError:
        block = None
    if block is None or block.size < size:
        block = aligned_empty((size,), np.dtype(np.uint8))
    yield [
        np.ndarray(x.shape, x.dtype.newbyteorder("="), block, at)
        for x, at in zip(like, starts, strict=True)
    ]
    if size <= _LARGEST_SPARE:
        _spare.append(block)

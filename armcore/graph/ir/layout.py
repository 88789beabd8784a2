"""Where the elements of a view lie in a dense tensor.

An axis is a sequence of (size, stride) factors, outermost first, where NumPy allows only one.
Reshapes of a transposed tensor then stay views, so an NCHW channel shuffle on NHWC data comes
down to at most one copy, which never leaves NHWC.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

Factor = tuple[int, int]
Axis = tuple[Factor, ...]


def inverse(permutation: Sequence[int]) -> list[int]:
    return [permutation.index(axis) for axis in range(len(permutation))]


def _merged(factors: Iterable[Factor]) -> Axis:
    merged: list[Factor] = []
    for size, stride in factors:
        if size == 1:
            continue
        if merged and merged[-1][1] == size * stride:
            merged[-1] = (merged[-1][0] * size, stride)
        else:
            merged.append((size, stride))
    return tuple(merged)


@dataclass(frozen=True)
class Layout:
    """Strides and the offset count elements. An axis of size 1 has no factors; none has size 0."""

    axes: tuple[Axis, ...]
    offset: int = 0

    @staticmethod
    def dense(shape: Sequence[int]) -> Layout:
        return Layout(
            tuple(_merged([(size, math.prod(shape[i + 1 :]))]) for i, size in enumerate(shape))
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(math.prod(size for size, _ in axis) for axis in self.axes)

    @property
    def factors(self) -> Axis:
        return tuple(factor for axis in self.axes for factor in axis)

    @property
    def is_strided(self) -> bool:
        """Whether one stride per axis describes it."""
        return all(len(axis) <= 1 for axis in self.axes)

    @property
    def is_contiguous(self) -> bool:
        return [stride for _, stride in _merged(self.factors)] in ([], [1])

    @property
    def strides(self) -> tuple[int, ...]:
        """Those of a strided layout. Axes of size 1 get what a dense tensor would have."""
        strides, extent = [], 1
        for axis in reversed(self.axes):
            size, stride = axis[0] if axis else (1, extent)
            strides.append(stride)
            extent = max(size * abs(stride), extent)
        return tuple(reversed(strides))

    def transposed(self, permutation: Sequence[int]) -> Layout:
        return Layout(tuple(self.axes[axis] for axis in permutation), self.offset)

    def broadcast(self, shape: Sequence[int]) -> Layout:
        axes = (axis or _merged([(size, 0)]) for axis, size in zip(self.axes, shape, strict=True))
        return Layout(tuple(axes), self.offset)

    def reshaped(self, shape: Sequence[int]) -> Layout | None:
        """None where the new axes cut across a factor."""
        left = list(reversed(_merged(self.factors)))
        axes = []
        for wanted in shape:
            axis = []
            while wanted > 1:
                size, stride = left.pop()
                if wanted % size:
                    if size % wanted:
                        return None
                    left.append((size // wanted, stride))
                    size, stride = wanted, stride * (size // wanted)
                axis.append((size, stride))
                wanted //= size
            axes.append(tuple(axis))
        return Layout(tuple(axes), self.offset)

    def sliced(self, axis: int, indices: range) -> Layout | None:
        """None for part of an axis that has several factors, unless it only cuts the outermost."""
        factors = self.axes[axis]
        if indices == range(self.shape[axis]):
            return self
        (_, outer_stride), *inner = factors
        if inner and len(indices) > 1:
            block = math.prod(size for size, _ in inner)
            if indices.step != 1 or indices.start % block or len(indices) % block:
                return None
            kept = _merged([(len(indices) // block, outer_stride), *inner])
        else:
            kept = _merged([(len(indices), outer_stride * indices.step)])
        offset, index = self.offset, indices[0]
        for size, stride in reversed(factors):
            index, position = divmod(index, size)
            offset += position * stride
        return Layout((*self.axes[:axis], kept, *self.axes[axis + 1 :]), offset)

    def memory_order(self, base_shape: Sequence[int]) -> tuple[int, ...]:
        """The axes from outermost in memory to innermost.

        Axes of size 1 could go anywhere. They go where the base has its own, so that undoing a
        transpose gives back the base itself.
        """
        reach = [max((abs(stride) for _, stride in axis), default=0) for axis in self.axes]
        free = [axis for axis, stride in enumerate(reach) if not stride]
        slots = [axis for axis, size in enumerate(base_shape) if size == 1]
        if len(base_shape) != len(reach) or len(slots) != len(free):
            slots = free
        order = sorted(set(range(len(reach))) - set(free), key=lambda axis: (-reach[axis], axis))
        for slot, axis in zip(slots, free, strict=True):
            order.insert(slot, axis)
        return tuple(order)

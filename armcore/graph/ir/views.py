"""The half of the builder that moves data: constants, views, gathers and concatenation."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from armcore.graph.ir.layout import Layout, inverse
from armcore.graph.ir.nodes import Node, Tensor, layer_errors
from armcore.graph.limits import Limits
from armcore.quantization import Quantization

MAX_RANK = 32  # NumPy 1's.


def checked_axis(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise ValueError(f"axis is {axis}; expected one of a tensor with {ndim} dimensions")
    return int(axis) % ndim


def memory_order(*tensors: Tensor) -> tuple[int, ...]:
    """The axis order in which the largest transposed one of `tensors` lies in memory."""
    natural = tuple(range(tensors[0].ndim))
    for tensor in sorted(tensors, key=lambda tensor: -tensor.size):
        if tensor.view and (order := tensor.layout.memory_order(tensor.base.shape)) != natural:
            return order
    return natural


class ViewBuilder:
    """Collects nodes. Views add none: they compose, so a transpose and its inverse cancel."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.nodes: list[Node] = []
        self._layer = ""
        self._constant_bytes = 0
        self._copies: dict[tuple[Tensor, Layout], Tensor] = {}

    def layer(self, name: str) -> AbstractContextManager[None]:
        """Names the nodes made inside, and the errors raised there."""
        self._layer = name
        return layer_errors(name)

    def reserve(self, shape: Sequence[int], dtype: DTypeLike) -> None:
        """Counts a constant against the memory limit, before it is allocated."""
        self._constant_bytes += self.tensor(shape, dtype).nbytes
        self.limits.check_bytes(self._constant_bytes, "the model's constants")

    def tensor(
        self, shape: Sequence[int], dtype: DTypeLike, quant: Quantization | None = None
    ) -> Tensor:
        """A new tensor within the limits. An empty one is a constant, so nothing computes it."""
        sizes, dtype = tuple(int(size) for size in shape), np.dtype(dtype)
        if len(sizes) > MAX_RANK or min(sizes, default=0) < 0:
            raise ValueError(f"{sizes} is not a valid shape")
        nbytes = math.prod(size for size in sizes if size) * dtype.itemsize
        self.limits.check_bytes(nbytes, f"a tensor of shape {sizes}")
        return Tensor(sizes, dtype, quant, np.empty(sizes, dtype) if 0 in sizes else None)

    def constant(self, value: ArrayLike, quant: Quantization | None = None) -> Tensor:
        data = np.asarray(value)
        return Tensor(data.shape, data.dtype, quant, data)

    def with_quant(self, x: Tensor, quant: Quantization | None) -> Tensor:
        if x.data is not None:
            return replace(x, quant=quant)
        return replace(x, quant=quant, view=(x.base, x.layout))

    def transpose(self, x: Tensor, permutation: Sequence[int]) -> Tensor:
        axes = [checked_axis(axis, x.ndim) for axis in permutation]
        if sorted(axes) != list(range(x.ndim)):
            raise ValueError(f"{axes} is not a permutation of the axes of shape {x.shape}")
        if x.data is not None:
            return self.constant(x.data.transpose(axes), x.quant)
        return x.viewed(x.layout.transposed(axes))

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        sizes = [int(size) for size in shape]
        if sizes.count(-1) == 1 and 0 not in sizes:
            sizes[sizes.index(-1)] = x.size // -math.prod(sizes)
        if min(sizes, default=0) < 0 or math.prod(sizes) != x.size or len(sizes) > MAX_RANK:
            raise ValueError(f"cannot reshape {x.shape} to {tuple(map(int, shape))}")
        if x.data is not None:
            if not x.data.flags.c_contiguous:
                self.reserve(x.shape, x.dtype)
            return self.constant(x.data.reshape(sizes), x.quant)
        layout = x.layout.reshaped(sizes)
        if layout is None:
            return self._copy(x).viewed(Layout.dense(sizes))
        return x.viewed(layout)

    def broadcast(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        result = self.tensor(shape, x.dtype, x.quant)
        if np.broadcast_shapes(x.shape, result.shape) != result.shape:
            raise ValueError(f"cannot broadcast {x.shape} to {result.shape}")
        if x.data is not None:
            return self.constant(np.broadcast_to(x.data, result.shape), x.quant)
        if not result.size:
            return result
        x = self._with_rank(x, result.ndim)
        return x.viewed(x.layout.broadcast(result.shape))

    def index(self, x: Tensor, key: Sequence[int | slice]) -> Tensor:
        """NumPy's basic indexing, without ellipses and new axes."""
        if len(key) > x.ndim:
            raise ValueError(f"{len(key)} indices are too many for shape {x.shape}")
        key = (*key, *[slice(None)] * (x.ndim - len(key)))
        ranges, shape = [], []
        for size, item in zip(x.shape, key, strict=True):
            if isinstance(item, slice):
                ranges.append(range(size)[item])
                shape.append(len(ranges[-1]))
            elif -size <= item < size:
                ranges.append(range(item % size, item % size + 1))
            else:
                raise ValueError(f"index {item} is outside an axis of size {size}")
        if x.data is not None:
            return self.constant(x.data[key], x.quant)
        if 0 in shape:
            return self.tensor(shape, x.dtype, x.quant)
        for axis, indices in enumerate(ranges):
            if x.layout.sliced(axis, indices) is None:
                order = memory_order(x)
                x = self._from_order(self._copy(self.transpose(x, order)), order)
            layout = x.layout.sliced(axis, indices)
            assert layout is not None
            x = x.viewed(layout)
        return self.reshape(x, shape)

    def gather(self, x: Tensor, indices: np.ndarray, axis: int) -> Tensor:
        """`numpy.take` with constant indices: a view, if they are evenly spaced."""
        axis = checked_axis(axis, x.ndim)
        size, flat = x.shape[axis], np.ravel(indices)
        if flat.dtype.kind not in "iu":
            raise ValueError(f"indices are {flat.dtype}; expected integers")
        if flat.size and not -size <= int(flat.min()) <= int(flat.max()) < size:
            raise ValueError(f"an index is outside an axis of size {size}")
        flat = flat.astype(np.int64) % max(size, 1)
        shape = (*x.shape[:axis], *np.shape(indices), *x.shape[axis + 1 :])
        steps = set(np.diff(flat).tolist()) or {1}
        if flat.size and len(steps) == 1 and (step := steps.pop()):
            stop = int(flat[-1]) + step
            run = slice(int(flat[0]), stop if stop >= 0 else None, step)
            return self.reshape(self.index(x, (*[slice(None)] * axis, run)), shape)
        taken = self.numpy(lambda array: array.take(flat, axis).reshape(shape), [x], shape, x.dtype)
        return self.with_quant(taken, x.quant)

    def take(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        """As `gather`, with indices that may be computed, and are then checked on each call."""
        if indices.data is not None:
            return self.gather(x, indices.data, axis)
        if indices.dtype.kind != "i":
            raise ValueError(f"indices are {indices.dtype}; expected integers")
        axis, name = checked_axis(axis, x.ndim), self._layer
        size = x.shape[axis]

        def take(array: np.ndarray, positions: np.ndarray) -> np.ndarray:
            if not -size <= positions.min() <= positions.max() < size:
                raise ValueError(f"layer {name!r}: an index is outside an axis of size {size}")
            return array.take(positions, axis)

        shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
        return self.numpy(take, [x, indices], shape, x.dtype)

    def concat(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        if not tensors:
            raise ValueError("there is nothing to concatenate")
        first = tensors[0]
        axis = checked_axis(axis, first.ndim)
        if len({(x.dtype, x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in tensors}) > 1:
            found = ", ".join(f"{x.dtype} {x.shape}" for x in tensors)
            raise ValueError(f"cannot concatenate {found} on axis {axis}")
        tensors = [x for x in tensors if x.shape[axis]] or [first]
        if len(tensors) == 1:
            return self.with_quant(tensors[0], first.quant)
        order = memory_order(*tensors)
        parts, axis = [self.transpose(x, order) for x in tensors], order.index(axis)
        shape = list(parts[0].shape)
        shape[axis] = sum(x.shape[axis] for x in parts)
        if all(x.data is not None for x in parts):
            joined = self.numpy(lambda *all: np.concatenate(all, axis), parts, shape, first.dtype)
            return self.with_quant(joined, first.quant)
        output = self.tensor(shape, first.dtype, first.quant)
        return self._from_order(self._add("concat", parts, output, axis=axis), order)

    def numpy(
        self,
        function: Callable[..., ArrayLike],
        inputs: Sequence[Tensor],
        shape: Sequence[int],
        dtype: DTypeLike,
    ) -> Tensor:
        """A step that NumPy computes between kernels, or at once if its inputs are constant."""
        output = self.tensor(shape, dtype)

        def quietly(*arrays: np.ndarray) -> np.ndarray:
            with np.errstate(all="ignore"):
                return np.asarray(function(*arrays)).astype(dtype, copy=False).reshape(output.shape)

        if output.size and all(x.data is not None for x in inputs):
            self.reserve(shape, dtype)
            return self.constant(quietly(*(x.data for x in inputs if x.data is not None)))
        return self._add("numpy", inputs, output, function=quietly)

    def cast(self, x: Tensor, dtype: DTypeLike) -> Tensor:
        if x.dtype == dtype:
            return x
        order = memory_order(x)
        x = self.transpose(x, order)
        return self._from_order(self.numpy(np.asarray, [x], x.shape, dtype), order)

    def _add(
        self, kind: str, inputs: Sequence[Tensor], output: Tensor, /, **options: Any
    ) -> Tensor:
        if output.size:
            plain = tuple(x.plain for x in inputs)
            self.nodes.append(Node(kind, self._layer, plain, output, options))
        return output

    def _copy(self, x: Tensor) -> Tensor:
        """One for each view, however many slices are then cut from it."""
        key = (x.base, x.layout)
        if key not in self._copies:
            self._copies[key] = self._add("copy", [x], self.tensor(x.shape, x.dtype, x.quant))
        return self.with_quant(self._copies[key], x.quant)

    def _with_rank(self, x: Tensor, rank: int) -> Tensor:
        return self.reshape(x, (1,) * (rank - x.ndim) + x.shape)

    def _from_order(self, x: Tensor, order: Sequence[int]) -> Tensor:
        """Undoes `transpose(..., order)`."""
        return self.transpose(x, inverse(order))

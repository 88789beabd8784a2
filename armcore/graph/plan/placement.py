"""Decides where each tensor lies, and turns nodes into steps over those places.

Views are read where they are, and the parts of a concatenation are written straight into it.
A copy is added only where an operator cannot take the strides that this would give it.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from armcore.graph.ir.layout import Layout
from armcore.graph.ir.nodes import Node, Tensor
from armcore.ops.movement.copy import Copy
from armcore.ops.operator import Operator
from armcore.runtime.kernel import Kernel
from armcore.runtime.tensor import TensorInfo

_MAX_COPY_RANK = 6


@dataclass(frozen=True, eq=False)
class Storage:
    """A block of memory: an input, an output, a constant (`data` is set), or part of the arena."""

    nbytes: int
    data: np.ndarray | None = None


@dataclass(frozen=True)
class Place:
    storage: Storage
    offset: int
    info: TensorInfo

    def moved(self, offset: int, shape: Sequence[int], strides: Sequence[int]) -> Place:
        info = TensorInfo(tuple(shape), tuple(strides), self.info.dtype)
        return Place(self.storage, self.offset + offset, info)

    def as_dense(self, shape: tuple[int, ...]) -> Place:
        return Place(self.storage, self.offset, TensorInfo.dense(shape, self.info.dtype))


@dataclass(frozen=True)
class Step:
    name: str
    work: Operator | Kernel | Callable[..., np.ndarray]  # An operator until it is configured.
    output: Place
    inputs: tuple[Place, ...]

    @property
    def places(self) -> tuple[Place, ...]:
        return (self.output, *self.inputs)


def _new_place(x: Tensor) -> Place:
    return Place(Storage(x.nbytes, x.data), 0, TensorInfo.dense(x.shape, x.dtype))


def _is_whole(x: Tensor) -> bool:
    """Whether it is its base, at most reshaped."""
    return x.size == x.base.size and x.layout.is_contiguous


def _has_residual(node: Node) -> bool:
    return node.kind == "conv2d" and len(node.inputs) > 1


class Placement:
    """`steps` compute the graph, from the places in `inputs` to those in `outputs`."""

    def __init__(
        self,
        nodes: Sequence[Node],
        operators: Mapping[Node, Operator],
        inputs: Sequence[Tensor],
        outputs: Sequence[tuple[str, Tensor]],
    ) -> None:
        self._operators = operators
        self._producers = {node.output: node for node in nodes}
        self._readers: defaultdict[Tensor, list[Node]] = defaultdict(list)
        self._viewed = {x.base for _, x in outputs if x.plain.view}
        for node in nodes:
            for x in node.inputs:
                self._readers[x.base].append(node)
                if x.view:
                    self._viewed.add(x.base)
        self._homes = {x: _new_place(x) for x in inputs}
        self._copies: dict[tuple[Tensor, Layout], Place] = {}
        self.inputs = [self._homes[x] for x in inputs]
        self.outputs = [
            Place(Storage(x.nbytes), 0, TensorInfo.dense(x.shape, x.dtype)) for _, x in outputs
        ]
        self.steps: list[Step] = []

        for (_, x), place in zip(outputs, self.outputs, strict=True):
            self._settle(x, place)
        for node in reversed(nodes):
            self._homes.setdefault(node.output, _new_place(node.output))
            for x, slot in self._slots(node):
                self._settle(x, slot)
        for node in nodes:
            self._emit(node)
        for (name, x), place in zip(outputs, self.outputs, strict=True):
            self._copy(name, x.plain, place)

    def _slots(self, node: Node) -> Iterator[tuple[Tensor, Place]]:
        """Where each part of a concatenation must end up."""
        if node.kind == "concat":
            whole, axis, start = self._homes[node.output], node.options["axis"], 0
            for x in node.inputs:
                yield x, whole.moved(start * whole.info.strides[axis], x.shape, whole.info.strides)
                start += x.shape[axis]

    def _settle(self, x: Tensor, place: Place) -> None:
        """Has `x` computed in `place`, if it has no home yet and all that touch it can cope."""
        base = x.base
        if base in self._homes or base not in self._producers:
            return
        if place.info.is_dense and _is_whole(x):
            self._homes[base] = place.as_dense(base.shape)
        elif base not in self._viewed:
            users = (self._producers[base], *self._readers[base])
            if all(self._accepts(node, base, place) for node in users):
                self._homes[base] = place

    def _accepts(self, node: Node, x: Tensor, place: Place) -> bool:
        if _has_residual(node) and x in (node.output, node.inputs[1]):
            return place.info.is_dense  # The residual and the output must share their strides.
        return node not in self._operators or self._operators[node]._accepts(place.info)

    def _locate(self, x: Tensor) -> Place:
        """A tensor with a strided layout. The base of a view is always contiguous."""
        if x.base not in self._homes:
            self._homes[x.base] = _new_place(x.base)  # A constant.
        home, itemsize = self._homes[x.base], x.dtype.itemsize
        if not x.view:
            return home
        strides = [stride * itemsize for stride in x.layout.strides]
        return home.moved(x.layout.offset * itemsize, x.shape, strides)

    def _read(self, node: Node, x: Tensor) -> Place:
        if not x.view or x.layout.is_strided:
            place = self._locate(x)
            if not x.view or self._accepts(node, x, place):
                return place
        key = (x.base, x.layout)
        if key not in self._copies:
            self._copies[key] = _new_place(x)
            self._copy(f"{node.name} (input)", x, self._copies[key])
        return self._copies[key]

    def _emit(self, node: Node) -> None:
        output = self._homes[node.output]
        if node.kind == "concat":
            for x, slot in self._slots(node):
                self._copy(node.name, x, slot)
        elif node.kind == "copy":
            self._copy(node.name, node.inputs[0], output)
        else:
            inputs = tuple(self._read(node, x) for x in node.inputs)
            operator = self._operators.get(node) or node.options["function"]
            self.steps.append(Step(node.name, operator, output, inputs))

    def _copy(self, name: str, x: Tensor, target: Place) -> None:
        """Copies `x` unless it is there already. Each factor of its layout becomes an axis."""
        if not x.size:
            return
        if x.layout.is_strided:
            source = self._locate(x)
        else:
            sizes, strides = zip(*x.layout.factors, strict=True)
            itemsize = x.dtype.itemsize
            in_bytes = [stride * itemsize for stride in strides]
            source = self._locate(x.base).moved(x.layout.offset * itemsize, sizes, in_bytes)
            target_strides = [
                stride * math.prod(size for size, _ in axis[position + 1 :])
                for axis, stride in zip(x.layout.axes, target.info.strides, strict=True)
                for position in range(len(axis))
            ]
            target = target.moved(0, sizes, target_strides)
        if (source.storage, source.offset) != (target.storage, target.offset):
            operator = Copy() if len(x.layout.factors) <= _MAX_COPY_RANK else np.asarray
            self.steps.append(Step(name, operator, target, (source,)))

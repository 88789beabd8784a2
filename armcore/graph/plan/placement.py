"""Decides where each tensor lies, and has each Op emit its steps over those places.

Views are read where they are, and the parts of a concatenation are written straight into it.
A copy is added only where an Op cannot take the strides that this would give it.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from armcore.graph.ir.nodes import Graph, LayerErrors, Node, Tensor
from armcore.graph.plan.emission import Work, emitted
from armcore.graph.plan.labels import Label, TensorNames, operator_name
from armcore.ops.constants import Constant
from armcore.ops.movement.copy import Concat, Copy, copying
from armcore.ops.op import Fact, Openness
from armcore.runtime.tensor import Shape, TensorInfo


class Storage:
    """A block of memory. A preset one follows from constants and sizes, so a plan fills it once."""

    __slots__ = ("constant", "is_preset", "nbytes")

    def __init__(self, nbytes: int, constant: Constant | None, is_preset: bool) -> None:
        self.nbytes, self.constant, self.is_preset = nbytes, constant, is_preset


class Place(NamedTuple):
    storage: Storage
    offset: int
    info: TensorInfo

    def moved(self, offset: int, shape: Sequence[int], strides: Sequence[int]) -> Place:
        info = TensorInfo(tuple(shape), tuple(strides), self.info.dtype)
        return Place(self.storage, self.offset + offset, info)

    def as_dense(self, shape: Shape) -> Place:
        return Place(self.storage, self.offset, _dense(shape, self.info.dtype))


class Step(NamedTuple):
    """The first `written` places are outputs. `node` is None for a copy that placement adds."""

    label: Label
    work: Callable[..., Any]
    is_kernel: bool
    places: tuple[Place, ...]
    written: int = 1
    node: Node | None = None

    @property
    def name(self) -> str:
        return self.label.name


def _dense(shape: Shape, dtype: np.dtype[Any]) -> TensorInfo:
    strides, stride = [], dtype.itemsize
    for size in reversed(shape):
        strides.append(stride)
        stride = stride * size
    return TensorInfo(shape, tuple(strides[::-1]), dtype)


def _new_place(x: Fact, is_preset: bool = False) -> Place:
    return Place(Storage(x.nbytes, x.constant, is_preset), 0, _dense(x.shape, x.dtype))


class Placement:
    """`steps` compute the graph, from the places in `inputs` to those in `outputs`."""

    def __init__(
        self, graph: Graph, names: Sequence[str], openness: Openness, tensor_names: TensorNames
    ) -> None:
        self._openness, self._tensor_names = openness, tensor_names
        self._producers = {x: node for node in graph.nodes for x in node.outputs}
        self._readers: defaultdict[Tensor, list[Node]] = defaultdict(list)
        self._viewed = {x.base for x in graph.outputs if x.plain.is_view}
        self._results = {x.base for x in graph.outputs}
        self._varying = set(graph.inputs)
        for node in graph.nodes:
            for x in node.inputs:
                if x.constant is None:
                    self._note_read(node, x.plain)
        self._homes: dict[Fact, Place] = {x: _new_place(x) for x in graph.inputs}
        self._copies: dict[tuple[Tensor, Hashable], Place] = {}
        self.inputs = [self._homes[x] for x in graph.inputs]
        self.outputs = [_new_place(Fact(x.shape, x.dtype)) for x in graph.outputs]
        self.steps: list[Step] = []

        for x, place in zip(graph.outputs, self.outputs, strict=True):
            self._settle(x.plain, place)
        for node in reversed(graph.nodes):
            for x in node.outputs:
                if x not in self._homes:
                    self._homes[x] = _new_place(x, x not in self._varying)
            if type(node.op) is Concat:
                for x, slot in self._slots(node):
                    self._settle(x, slot)
            elif node.op.works_in_place and self._is_used_up(node.inputs[0].plain, node):
                self._settle(node.inputs[0].plain, self._homes[node.output])
        for node in graph.nodes:
            with LayerErrors(node.name):
                self._emit(node)
        for name, x, place in zip(names, graph.outputs, self.outputs, strict=True):
            self._copy(Label(name, "Copy", (name,) * (name in tensor_names)), x.plain, place)

    def _note_read(self, node: Node, x: Tensor) -> None:
        self._readers[x.base].append(node)
        if x.is_view:
            self._viewed.add(x.base)
        if x.base in self._varying:
            self._varying.update(node.outputs)

    def _is_used_up(self, x: Tensor, node: Node) -> bool:
        """Whether the node's output may take its place."""
        info = self._homes[node.output].info
        fits = x.is_whole and info.is_dense and info.dtype == x.dtype
        return fits and self._readers[x.base] == [node] and x.base not in self._results

    def _slots(self, node: Node) -> Iterator[tuple[Tensor, Place]]:
        """Where each part of a concatenation must end up."""
        whole, axis, start = self._homes[node.output], node.op.axis, 0
        strides = whole.info.strides
        for x in node.inputs:
            yield x.plain, whole.moved(start * strides[axis], x.shape, strides)
            start += x.shape[axis]

    def _settle(self, x: Tensor, place: Place) -> None:
        """Has `x` computed in `place`, if it has no home yet and all that touch it can cope."""
        base = x.base
        if base in self._homes or base not in self._producers:
            return
        if place.storage.is_preset == (base in self._varying):
            return
        if place.info.is_dense and x.is_whole:
            self._homes[base] = place.as_dense(base.shape)
        elif base not in self._viewed:
            users = (self._producers[base], *self._readers[base])
            if all(_accepts(node, base, place) for node in users):
                self._homes[base] = place

    def _locate(self, x: Tensor) -> Place:
        """A tensor with a strided layout. The base of a view is always contiguous."""
        if x.base not in self._homes:
            self._homes[x.base] = _new_place(x.base)  # A constant.
        home, itemsize = self._homes[x.base], x.dtype.itemsize
        if not x.is_view:
            return home
        strides = [stride * itemsize for stride in x.layout.strides]
        return home.moved(x.layout.offset * itemsize, x.shape, strides)

    def _read(self, node: Node, x: Tensor) -> Place:
        if not x.is_view or x.layout.is_strided:
            place = self._locate(x)
            if not x.is_view or _accepts(node, x, place):
                return place
        key = (x.base, x.layout.key)
        if key not in self._copies:
            self._copies[key] = _new_place(x, x.base not in self._varying)
            self._copy(Label(f"{node.name} (input)", "Copy", ()), x, self._copies[key])
        return self._copies[key]

    def _emit(self, node: Node) -> None:
        if type(node.op) is Concat:
            for x, slot in self._slots(node):
                self._copy(self._label(node, node.outputs), x, slot)
        elif type(node.op) is Copy:
            label = self._label(node, node.outputs)
            self._copy(label, node.inputs[0].plain, self._homes[node.output])
        else:
            for work in emitted(node, self._openness):
                self._add_step(node, work)

    def _add_step(self, node: Node, work: Work) -> None:
        places = []
        for x in work.operands:
            if isinstance(x, Tensor):
                places.append(self._read(node, x.plain))
            else:  # A temporary.
                is_preset = node.output not in self._varying
                places.append(self._homes.setdefault(x, _new_place(x, is_preset)))
        outputs = [x for x in work.operands[: len(node.outputs)] if x in node.outputs]
        label, written = self._label(node, outputs), max(1, len(outputs))
        self.steps.append(Step(label, work.function, work.is_kernel, (*places,), written, node))

    def _label(self, node: Node, outputs: Sequence[Fact]) -> Label:
        tensors = [name for x in outputs for name in self._names(x)]
        return Label(node.name, operator_name(node.op), tuple(tensors))

    def _names(self, x: Any) -> list[str]:
        """A part that is requantised for a concatenation has no name but that of the whole."""
        if names := self._tensor_names.of(x):
            return names
        wholes = (node.output for node in self._readers.get(x, ()) if type(node.op) is Concat)
        return [name for whole in dict.fromkeys(wholes) for name in self._names(whole)]

    def _copy(self, label: Label, x: Tensor, target: Place) -> None:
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
        if source.storage is not target.storage or source.offset != target.offset:
            self.steps.append(Step(label, *copying(len(x.layout.factors)), (target, source)))


def _accepts(node: Node, x: Tensor, place: Place) -> bool:
    epilogue = getattr(node.op, "epilogue", None)
    if epilogue and epilogue.residual and (x is node.output or x.base is node.inputs[3].base):
        return place.info.is_dense  # The residual and the output must share their strides.
    return bool(node.op.accepts(place.info))

"""Collects the launches and calls that a node's Op emits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from armcore.graph.ir.nodes import Node
from armcore.graph.ir.sizes import Size, sizes_in
from armcore.ops.op import Configure, Fact, Openness
from armcore.runtime.tensor import Shape

MOST_OPERANDS = 16


class Work(NamedTuple):
    """`function` configures a kernel, or else is called on the operands' arrays."""

    function: Callable[..., Any]
    is_kernel: bool
    operands: tuple[Fact, ...]


class _Emitter:
    def __init__(self, openness: Openness) -> None:
        self.openness = openness
        self.works: list[Work] = []

    def launch(self, configure: Configure, *operands: Fact) -> None:
        if len(operands) > MOST_OPERANDS:
            raise ValueError(f"a kernel takes at most {MOST_OPERANDS} tensors, got {len(operands)}")
        self.works.append(Work(configure, True, operands))

    def call(self, function: Callable[..., None], *operands: Fact) -> None:
        self.works.append(Work(function, False, operands))

    def temporary(self, shape: Shape, dtype: np.dtype[Any]) -> Fact:
        return Fact(shape, dtype)


def _bound(value: Any, resolve: Callable[[Size], Any]) -> Any:
    if type(value) is tuple:
        return tuple([_bound(item, resolve) for item in value])
    return resolve(value) if type(value) is Size else value


class Sized:
    """The function of an Op whose own fields follow from the inputs' sizes, as a Resize's may.
    Such an Op emits again for each shape."""

    def __init__(self, node: Node, openness: Openness, index: int) -> None:
        self._op, self._openness, self._index = node.op, openness, index
        self._outputs, self._inputs = (
            [Fact(x.shape, x.dtype, x.quant, x.constant) for x in tensors]
            for tensors in (node.outputs, node.inputs)
        )
        shapes = (x.shape for x in (*node.outputs, *node.inputs))
        for size in sizes_in((*vars(node.op).values(), *shapes)):
            size.program.slot(size)

    def bound(self, values: Sequence[Any]) -> Callable[..., Any]:
        def resolve(size: Any) -> Any:
            return values[size.place]

        outputs, inputs = (
            [Fact(_bound(x.shape, resolve), x.dtype, x.quant, x.constant) for x in facts]
            for facts in (self._outputs, self._inputs)
        )
        emitter = _Emitter(self._openness)
        _with_values(self._op, resolve).emit(emitter, outputs, inputs)
        return emitter.works[self._index].function


def _with_values(op: Any, resolve: Callable[[Size], Any]) -> Any:
    return replace(op, **{name: _bound(value, resolve) for name, value in vars(op).items()})


def emitted(node: Node, openness: Openness) -> Sequence[Work]:
    emitter = _Emitter(openness)
    if openness is Openness.NONE or not sizes_in(vars(node.op).values()):
        node.op.emit(emitter, node.outputs, node.inputs)
        return emitter.works
    _with_values(node.op, lambda size: size.example).emit(emitter, node.outputs, node.inputs)
    return [
        work._replace(function=Sized(node, openness, index))  # type: ignore[arg-type]
        for index, work in enumerate(emitter.works)
    ]

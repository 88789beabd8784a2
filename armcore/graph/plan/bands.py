"""Finds runs of layers that may be computed together, a band of rows at a time.

Whether they are depends on the sizes, so that is left to each plan.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from armcore.graph.ir.nodes import Graph, Node, Tensor
from armcore.graph.plan.placement import Place, Step
from armcore.graph.rewrite.patterns import CONVOLUTIONS
from armcore.ops.movement.resize import Resize
from armcore.ops.pointwise.binary import Binary
from armcore.ops.pointwise.unary import Unary
from armcore.ops.reduce.pool import Pool

_WINDOWED = (*CONVOLUTIONS, Pool)


class Link(NamedTuple):
    """A step of a run. `operand` is the place at which the step before it hands over, or 0 if it
    is the first."""

    step: int
    operand: int
    is_elementwise: bool


def _may_lead(node: Node) -> bool:
    return type(node.op) in _WINDOWED and not node.op.epilogue.residual


def with_runs_gathered(graph: Graph) -> Graph:
    """Delays a layer until the one that it alone feeds."""
    reads = (*graph.outputs, *(x for node in graph.nodes for x in node.inputs))
    readers = Counter(x.base for x in reads)
    feeding = {node.inputs[0].plain for node in graph.nodes if type(node.op) in _WINDOWED}
    delayed: dict[Tensor, list[Node]] = {}
    ordered = []
    for node in graph.nodes:
        run = delayed.pop(node.inputs[0].plain, []) if node.inputs else []
        run.append(node)
        if _may_lead(node) and node.output in feeding and readers[node.output] == 1:
            delayed[node.output] = run
        else:
            ordered += run
    return graph._replace(nodes=ordered)


def _is_elementwise(step: Step) -> bool:
    """A step without a node is a copy, such as the one that puts an image's channels last."""
    is_simple = step.node is None or type(step.node.op) in (Binary, Unary)
    return is_simple and step.is_kernel and len(step.places[0].info.shape) == 4


def runs(
    steps: Sequence[Step], outputs: Sequence[Place], alone: Collection[str]
) -> list[list[Link]]:
    """The steps that each pass a private tensor to the next. Those named in `alone` never do."""
    uses = Counter(place.storage for step in steps for place in step.places)
    uses.update(place.storage for place in outputs)
    found: list[list[Link]] = []
    private = None
    for index, step in enumerate(steps):
        is_elementwise = _is_elementwise(step)
        is_windowed = step.node is not None and type(step.node.op) in (*_WINDOWED, Resize)
        if step.name in alone or not (is_elementwise or is_windowed):
            private = None
            continue
        inputs = enumerate(step.places[1 : 3 if is_elementwise else 2], 1)
        operand = next((number for number, place in inputs if place is private), 0)
        if not operand:
            found.append([])
        found[-1].append(Link(index, operand, is_elementwise))
        private = step.places[0] if uses[step.places[0].storage] == 2 else None
    return [run for run in found if len(run) > 1]

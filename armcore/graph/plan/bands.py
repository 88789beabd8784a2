"""Finds runs of convolutions and pools that may be computed together, a band of rows at a time.

Whether they are depends on the sizes, so that is left to each plan.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from armcore.graph.ir.nodes import Graph, Node, Tensor
from armcore.graph.plan.placement import Place, Step
from armcore.graph.rewrite.patterns import CONVOLUTIONS
from armcore.ops.reduce.pool import Pool

_LINKS = (*CONVOLUTIONS, Pool)


def _may_lead(node: Node) -> bool:
    return type(node.op) in _LINKS and not node.op.epilogue.residual


def with_runs_gathered(graph: Graph) -> Graph:
    """Delays a layer until the one that it alone feeds."""
    reads = (*graph.outputs, *(x for node in graph.nodes for x in node.inputs))
    readers = Counter(x.base for x in reads)
    feeding = {node.inputs[0].plain for node in graph.nodes if type(node.op) in _LINKS}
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


def runs(steps: Sequence[Step], outputs: Sequence[Place], alone: Collection[str]) -> list[range]:
    """The steps that each pass a private tensor to the next. Those named in `alone` never do."""
    uses = Counter(place.storage for step in steps for place in step.places)
    uses.update(place.storage for place in outputs)

    def feeds(writer: Step, reader: Step) -> bool:
        if not (reader.node and type(reader.node.op) in _LINKS):
            return False
        if writer.name in alone or reader.name in alone or uses[writer.places[0].storage] != 2:
            return False
        if writer.node is None:  # A copy, which may be what puts an image's channels last.
            return writer.places[0] is reader.places[1]
        return _may_lead(writer.node) and reader.node.inputs[0].plain is writer.node.output

    cuts = [i for i in range(len(steps)) if not (i and feeds(steps[i - 1], steps[i]))]
    spans = map(range, cuts, [*cuts[1:], len(steps)])
    return [span for span in spans if len(span) > 1]

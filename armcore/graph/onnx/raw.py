"""A graph's nodes as the file has them, unchecked, and which of them lead to which."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from armcore.graph.onnx.tensors import text

STANDARD_DOMAINS = ("", "ai.onnx")
FLOAT, INT, STRING, TENSOR, GRAPH, FLOATS, INTS, GRAPHS = 1, 2, 3, 4, 5, 6, 7, 10
_SINGLE_FIELDS = {FLOAT: "f", INT: "i", STRING: "s", TENSOR: "t", GRAPH: "g"}
_LIST_FIELDS = {FLOATS: "floats", INTS: "ints", GRAPHS: "graphs"}

Attribute = tuple[int, Any]  # Its type, and its value. Tensors and graphs are still messages.


@dataclass
class RawNode:
    """`kind` starts with its domain, unless that is the standard's."""

    name: str
    kind: str
    opset: int
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Attribute]
    typed_like: str = ""  # For a QuantizeLinear that we add: a tensor of its output's type.

    def subgraphs(self) -> Iterator[Any]:
        for kind, value in self.attributes.values():
            if kind in (GRAPH, GRAPHS):
                yield from value if kind == GRAPHS else [value]

    def reads(self) -> list[str]:
        """A subgraph may read the tensors around it by name."""
        names = list(filter(None, self.inputs))
        for graph in self.subgraphs():
            names += (text(x.name) for x in graph.output)
            names += (name for node in raw_nodes(graph, self.opset) for name in node.reads())
        return names


def raw_nodes(graph: Any, opset: int) -> list[RawNode]:
    return [
        RawNode(
            text(node.name),
            _kind(node),
            opset,
            list(map(text, node.input)),
            list(map(text, node.output)),
            {text(x.name): _attribute(x) for x in node.attribute},
        )
        for node in graph.node
    ]


def _kind(node: Any) -> str:
    domain, kind = text(node.domain), text(node.op_type)
    return kind if domain in STANDARD_DOMAINS else f"{domain}.{kind}"


def _attribute(message: Any) -> Attribute:
    kind = message.type
    if kind in _SINGLE_FIELDS:
        return kind, getattr(message, _SINGLE_FIELDS[kind])
    return kind, list(getattr(message, _LIST_FIELDS[kind])) if kind in _LIST_FIELDS else None


def upstream(nodes: Sequence[RawNode], names: Iterable[str]) -> set[str]:
    """`names`, and every tensor that they are computed from."""
    writers = {name: node for node in nodes for name in node.outputs}
    pending, found = list(names), set()
    while pending:
        found.add(name := pending.pop())
        if node := writers.get(name):
            pending += node.reads()
            for output in node.outputs:
                writers.pop(output, None)
    return found


def downstream(
    nodes: Sequence[RawNode], names: Iterable[str], ignored: Sequence[str] = ()
) -> set[int]:
    """The nodes that depend on `names`, other than through nodes of the `ignored` kinds."""
    pending, readers, found = list(names), defaultdict(list), set()
    for index, node in enumerate(nodes if pending else ()):
        if node.kind not in ignored:
            for name in node.reads():
                readers[name].append(index)
    while pending:
        for index in readers.pop(pending.pop(), ()):
            if index not in found:
                found.add(index)
                pending += nodes[index].outputs
    return found

"""Applies rules to a graph. The driver owns commutation, views, outside readers and names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any, NamedTuple

from armcore.graph.ir.builder import Builder
from armcore.graph.ir.nodes import Graph, Node, Tensor, needed_nodes
from armcore.graph.rewrite.patterns import Match, Operation

# Builds the tensor that replaces the pattern's. It returns None to decline.
Rewrite = Callable[["Rewriter", Match], Tensor | None]


class Rule(NamedTuple):
    patterns: tuple[Operation, ...]
    rewrite: Rewrite
    named_after: Operation | None
    shared: bool


def rule(
    *patterns: Operation, named_after: Operation | None = None, shared: bool = False
) -> Callable[[Rewrite], Rule]:
    """Its layers get the name of the pattern's last node, or that of the node `named_after`.

    It applies only if nothing else needs the pattern's inner tensors, unless they may be `shared`,
    and then stay for those other readers.
    """
    return lambda rewrite: Rule(patterns, rewrite, named_after, shared)


ByKind = dict[type, list[tuple[Operation, Rule]]]


class Rules:
    """Those of these modules, tried on each node in their order, and again on what they make."""

    def __init__(self, *modules: ModuleType) -> None:
        self._by_kind: ByKind = {}
        for found in (x for module in modules for x in vars(module).values() if type(x) is Rule):
            for pattern in found.patterns:
                for kind in pattern.kinds:
                    self._by_kind.setdefault(kind, []).append((pattern, found))

    def applied(self, graph: Graph, builder: Builder) -> Graph:
        if self._by_kind.keys().isdisjoint([type(node.op) for node in graph.nodes]):
            return graph
        return Rewriter(self._by_kind, graph, builder).rewritten()


class Rewriter:
    """One sweep, in execution order. A replacement runs where the pattern's last node did.

    Rules build with `builder`, and may keep what they work out in `memo`.
    """

    def __init__(self, rules: ByKind, graph: Graph, builder: Builder) -> None:
        self.builder = builder
        self.memo: dict[Any, Any] = {}
        self._rules, self._graph = rules, graph
        self._readers = Counter([x.base for node in graph.nodes for x in node.inputs])
        self._readers.update([x.base for x in graph.outputs])
        self._nodes: list[Node] = []
        self._producers: dict[Tensor, Node] = {}
        self._positions: dict[Tensor, int] = {}
        self._replacements: dict[Tensor, Tensor] = {}

    def producer(self, x: Tensor) -> Node | None:
        return self._producers.get(x.plain)

    def position(self, x: Tensor) -> int:
        return self._positions.get(x.base, -1)

    def rewritten(self) -> Graph:
        self.builder.take_nodes()
        for node in self._graph.nodes:
            self._visit(node)
        outputs = self._current(self._graph.outputs)
        self.builder.replaced.update(self._replacements)
        return Graph(self._graph.inputs, needed_nodes(self._nodes, outputs), outputs)

    def _visit(self, node: Node) -> None:
        if not self._replacements.keys().isdisjoint([x.base for x in node.inputs]):
            with self.builder.layer(f"{node.name} (input)"):
                node = Node(node.op, node.name, self._current(node.inputs), node.outputs)
        for pattern, rule in self._rules.get(type(node.op), ()):
            for match in pattern.matches_node(node, self):
                if (rule.shared or self._is_private(match, node)) and self._try(rule, match, node):
                    return
        self._keep(node)

    def _keep(self, node: Node) -> None:
        self._nodes.append(node)
        for x in node.outputs:
            self._producers[x], self._positions[x] = node, len(self._nodes)

    def _is_private(self, match: Match, root: Node) -> bool:
        nodes = set(match.nodes.values())
        reads = [x.base for node in nodes for x in node.inputs]
        inner = (x for node in nodes - {root} for x in node.outputs)
        return all(self._readers[x] == reads.count(x) for x in inner)

    def _try(self, rule: Rule, match: Match, root: Node) -> bool:
        with self.builder.layer((match.nodes[rule.named_after] if rule.named_after else root).name):
            result = rule.rewrite(self, match)
        made = self.builder.take_nodes()
        self._readers.update([x.base for node in made for x in node.inputs])
        if result is not None:
            self._replacements[root.output] = result
            self._readers[result.base] += self._readers[root.output]
            self._release(root.inputs)
        for node in made:
            self._visit(node)
        return result is not None

    def _release(self, tensors: Iterable[Tensor]) -> None:
        """Drops one read of each, and the reads of any node that is then unused."""
        pending = [x.base for x in tensors]
        while pending:
            x = pending.pop()
            self._readers[x] -= 1
            node = self._producers.get(x)
            if node and not any(self._readers[y] for y in node.outputs):
                pending += [y.base for y in node.inputs]

    def _current(self, tensors: Iterable[Tensor]) -> tuple[Tensor, ...]:
        """The same elements, of the tensors that have replaced these."""
        current = []
        for x in tensors:
            while x.base in self._replacements:
                x = self.builder.rebased(x, self._replacements[x.base], x.quant)
                for copy in self.builder.take_nodes():
                    self._readers.update([copy.output, copy.inputs[0].base])
                    self._visit(copy)
            current.append(x)
        return tuple(current)

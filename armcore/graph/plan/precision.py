"""Hands a model's `precision` to the layers that multiply."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from armcore.graph.ir.nodes import Graph, Node
from armcore.graph.rewrite import WEIGHTED
from armcore.ops.conv.ops import ConvolveDepthwise
from armcore.ops.matmul.engines import PRECISIONS

# Activation functions bend within a few units of zero, and most biases are about 1 or less.
_LARGE_BIAS = 3.0
_FEWEST_OFFSET_LAYERS = 4


def _carries_offsets(graph: Graph) -> bool:
    """Whether most layers add a large bias. The signal then rides on offsets that later layers take
    away again, and which leave behind rounding errors in proportion to themselves."""
    layers = [x for x in graph.nodes if type(x.op) in WEIGHTED and x.output.dtype == np.float32]
    biases = [x.inputs[2].constant for x in layers if type(x.op) is not ConvolveDepthwise]
    squares = (np.square(bias.value, dtype=np.float64).mean() for bias in biases if bias)
    large = sum(bool(square > _LARGE_BIAS**2) for square in squares)
    return large >= _FEWEST_OFFSET_LAYERS and 2 * large > len(biases)


def at_precision(graph: Graph, precision: str) -> Graph:
    """A network that magnifies errors is held to the next stricter setting."""
    if precision != "highest" and _carries_offsets(graph):
        precision = PRECISIONS[PRECISIONS.index(precision) - 1]
    return with_precision(graph, precision)


def with_precision(graph: Graph, precision: str) -> Graph:
    if precision == "highest":
        return graph

    def permitted(node: Node) -> Node:
        if not hasattr(node.op, "precision"):
            return node
        return Node(replace(node.op, precision=precision), node.name, node.inputs, node.outputs)

    return graph._replace(nodes=list(map(permitted, graph.nodes)))

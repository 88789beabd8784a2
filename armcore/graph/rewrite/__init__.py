"""Rules that make a graph cheaper to run. None removes a tensor that was asked for."""

from __future__ import annotations

from armcore.graph.ir.builder import Builder
from armcore.graph.ir.nodes import Graph
from armcore.graph.rewrite import activations, epilogues, folds, qdq, tables
from armcore.graph.rewrite.driver import Rules
from armcore.graph.rewrite.patterns import WEIGHTED
from armcore.graph.rewrite.shuffles import dissolve_shuffles

__all__ = ["WEIGHTED", "optimized", "with_integer_layers"]

_INTEGER_LAYERS = Rules(qdq)
_FUSIONS = Rules(activations, folds, epilogues, tables)


def with_integer_layers(graph: Graph, builder: Builder) -> Graph:
    return _INTEGER_LAYERS.applied(graph, builder)


def optimized(graph: Graph, builder: Builder) -> Graph:
    return dissolve_shuffles(_FUSIONS.applied(graph, builder), builder)

"""Activations that files spell out in smaller operators."""

from __future__ import annotations

from armcore.graph.ir.nodes import Tensor
from armcore.graph.rewrite.driver import Rewriter, rule
from armcore.graph.rewrite.patterns import Match, Pattern, binary, is_float, unary
from armcore.ops.epilogue import Epilogue

X = Pattern(is_float)
HARD_SIGMOID = unary("hard_sigmoid", X)
GATE = binary("add", X, 3, Epilogue(0, 6))  # The clip has become the addition's epilogue by now.


@rule(X * unary("sigmoid", X))
def silu(graph: Rewriter, match: Match) -> Tensor:
    return graph.builder.unary(match[X], "silu")


@rule(X * HARD_SIGMOID)
def hard_gate(graph: Rewriter, match: Match) -> Tensor:
    return graph.builder.unary(match[X], "hard_gate", *match.nodes[HARD_SIGMOID].op.parameters)


@rule(X * GATE / 6, X * GATE * (1 / 6), X * (GATE / 6), X * (GATE * (1 / 6)), X / 6 * GATE)
def hard_swish(graph: Rewriter, match: Match) -> Tensor:
    return graph.builder.unary(match[X], "hard_swish")

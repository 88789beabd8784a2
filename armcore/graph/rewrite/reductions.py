"""Fusions with the layers that work along axes."""

from __future__ import annotations

from armcore.graph.ir.nodes import Node, Tensor
from armcore.graph.rewrite.driver import Rewriter, rule
from armcore.graph.rewrite.patterns import Match, Operation
from armcore.ops.codes import FLOAT32
from armcore.ops.epilogue import NO_EPILOGUE
from armcore.ops.pointwise.unary import Unary
from armcore.ops.reduce.mean import Mean
from armcore.ops.reduce.normalize import NormalizeColumns, NormalizeRows
from armcore.ops.reduce.pool import Pool

# Up to this many channels, threads could hardly share a mean by them.
_FEW_CHANNELS, _MANY_PIXELS = 256, 512

NORMALIZED = Operation((NormalizeRows, NormalizeColumns), viewed=True)
ACTIVATED = Operation(Unary, NORMALIZED)


@rule(ACTIVATED)
def activation_of_groups(graph: Rewriter, match: Match) -> Tensor | None:
    """It moves before the reshape from groups to channels, and can then become an epilogue."""
    b, y = graph.builder, match[NORMALIZED]
    if y.plain is y.base or not y.is_whole:
        return None
    return b.reshape(b.add(match.nodes[ACTIVATED].op, y.base)[0], y.shape)


def _averages_a_narrow_image(node: Node) -> bool:
    """An open size is taken to be large, since asking would cost a build on each side of it."""
    op, x = node.op, node.inputs[0]
    if x.ndim != 4 or x.dtype != FLOAT32 or x.shape[3] > _FEW_CHANNELS:
        return False
    is_fixed = all(type(size) is int for size in x.shape[1:3])
    if is_fixed and (min(x.shape[1:3]) == 1 or x.shape[1] * x.shape[2] < _MANY_PIXELS):
        return False
    if type(op) is Mean:
        return op.reduced == (1, 2) and op.keepdims
    is_plain = op.kind == "average" and op.epilogue == NO_EPILOGUE and op.dilation == (1, 1)
    is_whole = is_fixed and (op.size, node.output.shape[1:3]) == (x.shape[1:3], (1, 1))
    return is_plain and is_whole and op.padding in ("same", ((0, 0), (0, 0)))


AVERAGED = Operation((Mean, Pool), test=_averages_a_narrow_image)


@rule(AVERAGED)
def mean_of_rows(graph: Rewriter, match: Match) -> Tensor:
    """Each thread then sums the rows that it has just written."""
    b, (x,) = graph.builder, match.nodes[AVERAGED].inputs
    return b.add(Mean((1,)), b.add(Mean((2,)), x)[0])[0]

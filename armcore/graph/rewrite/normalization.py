"""Normalisations spelled out in smaller operators, and the scales and biases after them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from armcore.graph.ir.builder import Builder
from armcore.graph.ir.layout import Layout
from armcore.graph.ir.nodes import Node, Tensor
from armcore.graph.ir.normalization import in_place, normalize, parted
from armcore.graph.rewrite.driver import Rewriter, rule
from armcore.graph.rewrite.patterns import Match, Operation, Pattern, is_linear
from armcore.graph.rewrite.statistics import Divisor, Reader, Seen, operands
from armcore.ops.codes import FLOAT32
from armcore.ops.pointwise.binary import Binary
from armcore.ops.pointwise.unary import Unary
from armcore.ops.reduce.mean import Mean, Reduce
from armcore.ops.reduce.normalize import NormalizeColumns, NormalizeRows

# A larger operand, such as a table of positions, would make the scale as large as itself.
_LARGEST_FOLDED = 1 << 16


def _step(*operations: str, of: Sequence[Pattern] = ()) -> Operation:
    def test(node: Node) -> bool:
        is_plain = node.output.dtype == FLOAT32 and node.op.epilogue.function is None
        return is_plain and node.op.operation in operations

    return Operation(Binary, *of, test=test)


def _is_computed(x: Tensor) -> bool:
    return x.constant is None


def _is_small_constant(x: Tensor) -> bool:
    return x.constant is not None and x.size <= _LARGEST_FOLDED


QUOTIENT = _step("div", "mul", of=(Pattern(_is_computed), Pattern(_is_computed)))
SUM = _step("add", "sub", of=(Pattern(_is_computed), Pattern(_is_computed)))
NORMALIZED = Operation((NormalizeRows, NormalizeColumns), test=is_linear, viewed=True)
OPERAND = Pattern(_is_small_constant)
AFFINE = _step("mul", "div", "add", "sub", of=(NORMALIZED, OPERAND))


def _follows_a_total(graph: Rewriter, root: Node) -> bool:
    """Whether only arithmetic lies between it and some reduction. Most products and sums fail this,
    and it is far cheaper than following their layouts."""
    barren = graph.memo.setdefault(_follows_a_total, set())
    pending, seen = [root], {root}
    while pending:
        for node in [graph.producer(x.base) for x in pending.pop().inputs]:
            if node and type(node.op) in (Mean, Reduce):
                return True
            if node and type(node.op) in (Binary, Unary) and not (node in seen or node in barren):
                seen.add(node)
                pending.append(node)
    barren.update(seen)
    return False


def _as_operand(b: Builder, constant: Seen) -> Tensor | None:
    """One that broadcasts as it is seen. None unless all of it is seen, with its axes whole."""
    axes = [tuple(factor for factor in axis if factor[1] != 0) for axis in constant.layout.axes]
    sizes = [math.prod([size for size, _ in axis]) for axis in axes]
    order = sorted(range(len(axes)), key=lambda i: axes[i][0][1] if axes[i] else 0, reverse=True)
    moved = Layout(tuple(axes), tuple(sizes)).transposed(order)
    is_whole = moved.is_contiguous and math.prod(sizes) == constant.base.size
    if not is_whole or any(
        mine not in ((), its) for mine, its in zip(axes, constant.layout.axes, strict=True)
    ):
        return None
    return b.from_order(b.reshape(constant.base, moved.shape), order)


def _clamped(b: Builder, y: Tensor, node: Node) -> Tensor:
    """As TFLite's last step may be."""
    return y if is_linear(node) else b.clamp(y, node.op.epilogue.low, node.op.epilogue.high)


def _built(
    b: Builder, root: Node, found: Divisor, scales: Sequence[Seen], bias: Seen | None = None
) -> Tensor | None:
    factors = [_as_operand(b, scale) for scale in scales]
    offset = bias and _as_operand(b, bias)
    if found.x.base.is_known or None in factors or (bias and not offset):
        return None
    scale = None
    for factor in factors:
        scale = b.binary(scale, factor, "mul") if scale and factor else factor
    x = found.x.base.viewed(found.x.layout, None)
    return _clamped(b, normalize(b, x, found.axes, found.norm, scale, offset), root)


@rule(QUOTIENT, shared=True)
def quotient(graph: Rewriter, match: Match) -> Tensor | None:
    """x, or x less its mean, over a divisor or times its inverse."""
    root, read = match.nodes[QUOTIENT], Reader(graph)
    if not _follows_a_total(graph, root):
        return None
    first, second = operands(root)
    inverse: tuple[Divisor, list[Seen]] | None
    if root.op.operation == "div":
        divisor = read.divisor(second)
        above, inverse = first, divisor and (divisor, [])
    elif inverse := read.inverse(second):
        above = first
    else:
        above, inverse = second, read.inverse(first)
    if not inverse:
        return None
    found, scales = inverse
    for y, more in ((above, []), read.scaled(above)):
        x = read.centred(y, found.axes) if found.norm.centred else y
        if x and x.is_same_as(found.x):
            return _built(graph.builder, root, found, [*scales, *more])
    return None


def _subtracted(read: Reader, root: Node) -> list[tuple[Seen, Seen, Seen | None]]:
    """The ways to see it as one tensor less another, plus any constant."""
    a, b = operands(root)
    if root.op.operation == "sub":
        return [(a, b, None)]
    ways: list[tuple[Seen, Seen, Seen | None]] = []
    for first, second in ((a, b), (b, a)):
        ways += [(first, y, bias) for bias, y in read.pairs(second, "sub") if bias.base.constant]
        ways += [(first, y, None) for y, sign in read.pairs(second, "mul") if sign.number == -1]
    return ways


@rule(SUM, shared=True)
def distributed(graph: Rewriter, match: Match) -> Tensor | None:
    """x * inverse + (bias - mean * inverse), as Keras has it."""
    root, read = match.nodes[SUM], Reader(graph)
    for first, second, bias in _subtracted(read, root) if _follows_a_total(graph, root) else ():
        for mean, factor in read.pairs(second, "mul"):
            inverse = read.inverse(factor)
            if not inverse or not inverse[0].norm.centred:
                continue
            found, scales = inverse
            if read.is_mean(mean, found.x, found.axes) and any(
                x.is_same_as(found.x) and other.is_same_as(factor)
                for x, other in read.pairs(first, "mul")
            ):
                return _built(graph.builder, root, found, scales, bias)
    return None


@rule(AFFINE)
def affine(graph: Rewriter, match: Match) -> Tensor | None:
    """Also after a reshape, as where groups become channels again."""
    b, node, layer = graph.builder, match.nodes[AFFINE], match.nodes[NORMALIZED]
    (x, scale, bias), y, operand = layer.inputs, match[NORMALIZED], match[OPERAND]
    if not (scale.constant and bias.constant and y.is_whole and y.shape == node.output.shape):
        return None
    if not (seen := operand.layout.broadcast(y.shape).reshaped(x.shape)):
        return None
    reduced, (x, scale, bias) = parted(b, seen, layer.op.reduced, x, scale, bias)
    sizes = [size if stride != 0 else 1 for axis in seen.axes for size, stride in axis or [(1, 0)]]
    factor = b.reshape(operand, sizes)
    scale = (
        b.binary(scale, factor, node.op.operation) if node.op.operation in ("mul", "div") else scale
    )
    bias = b.binary(bias, factor, node.op.operation)
    if not (np.isfinite(scale.elements).all() and np.isfinite(bias.elements).all()):
        return None  # Infinity would meet a bias of 0, and give NaN.
    result = in_place(b, reduced, layer.op.norm, x, scale, bias)
    return result and _clamped(b, b.reshape(result, y.shape), node)

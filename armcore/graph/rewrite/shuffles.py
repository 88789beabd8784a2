"""Turns ShuffleNet's channel shuffles into views.

Such a network concatenates two branches, convolves the odd channels, and passes the even ones to
the next concatenation. Done as written, a channel is copied at every block until one reads it.
Here each convolution's filters are sorted by the block that reads them. The next block then reads
the newest channels where they lie, and only the older ones are copied in front of them, once.
Every layer sees its input in the same order as before, so no result changes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from armcore.graph.ir.builder import Builder
from armcore.graph.ir.layout import Run
from armcore.graph.ir.nodes import Graph, Node, Tensor
from armcore.graph.ir.sizes import key_of
from armcore.ops.conv.ops import Convolve
from armcore.ops.movement.copy import Concat
from armcore.quantization import Quantization

# A convolution's output, and one of its channels.
Channel = tuple[Tensor, int]


def _spaced_channels(x: Tensor) -> range:
    """The channels that `x` takes, if it is its base with only some, evenly spaced. Else none."""
    axes, start = x.layout.axes, x.layout.offset
    if x.ndim != 4 or len(axes[3]) != 1 or key_of(axes[:3]) != key_of(x.base.layout.axes[:3]):
        return range(0)
    ((count, step),) = axes[3]
    return range(start, start + count * step, step) if step > 1 else range(0)


def _channel_slice(x: Tensor, start: int, stop: int) -> Tensor:
    layout = x.layout.sliced(3, Run(start, stop - start))
    assert layout is not None
    return x.viewed(layout, x.quant)


def _joins_channels(node: Node) -> bool:
    return type(node.op) is Concat and node.output.ndim == 4 and node.op.axis == 3


def _is_plain_convolution(node: Node) -> bool:
    return type(node.op) is Convolve and node.op.groups == 1 and not node.op.epilogue.residual


def _find_shuffles(nodes: Sequence[Node], outputs: Sequence[Tensor]) -> dict[Tensor, list[Channel]]:
    """Where the channels come from, for each concatenation that is only dealt out again."""
    wanted = {x.base for x in outputs}
    reads = defaultdict(list)
    for node in nodes:
        for x in node.inputs:
            reads[x.base].append((node, x))
    sortable = {node.output for node in nodes if _is_plain_convolution(node)} - wanted
    shuffles: dict[Tensor, list[Channel]] = {}
    for node in filter(_joins_channels, nodes):
        readers = reads[node.output]
        if not all(_joins_channels(n) or _is_plain_convolution(n) for n, _ in readers):
            continue
        if not all(
            x.base in shuffles or (x.plain in sortable and len(reads[x.base]) == 1)
            for x in node.inputs
        ):
            continue
        hands = [_spaced_channels(x) for _, x in readers]
        if node.output in wanted or not all(hands) or sum(map(len, hands)) != node.output.shape[3]:
            continue
        if len(set().union(*hands)) == node.output.shape[3]:
            shuffles[node.output] = [c for x in node.inputs for c in _origins(x, shuffles)]
    return shuffles


def _origins(x: Tensor, shuffles: dict[Tensor, list[Channel]]) -> list[Channel]:
    if x.base in shuffles:
        return [shuffles[x.base][index] for index in _spaced_channels(x)]
    return [(x.plain, index) for index in range(x.shape[3])]


def _with_sorted_filters(b: Builder, node: Node, order: list[int]) -> Node:
    """The weights, the bias and any slopes all have the output channel last."""
    indices, inputs = b.constant(np.array(order)), [node.inputs[0]]
    for x in node.inputs[1:]:
        quant = x.quant
        if quant and np.size(quant.scale) > 1:
            quant = Quantization(quant.scale[order], quant.zero_point)
        inputs.append(b.with_quant(b.take(x, indices, -1), quant) if x.shape[-1] > 1 else x)
    return Node(node.op, node.name, inputs, node.outputs)


def dissolve_shuffles(graph: Graph, builder: Builder) -> Graph:
    """One pass over the whole graph, since a filter's place depends on every later block."""
    nodes = graph.nodes
    if not any(map(_joins_channels, nodes)) or not (
        shuffles := _find_shuffles(nodes, graph.outputs)
    ):
        return graph
    orders: defaultdict[Tensor, list[int]] = defaultdict(list)
    homes: dict[Tensor, Tensor] = {}  # Where a convolution's output lies inside a wider tensor.

    def pieces(x: Tensor) -> list[Tensor]:
        """Gives this reader the next run of each convolution's sorted channels."""
        runs = []
        for source, channels in groupby(_origins(x, shuffles), key=lambda channel: channel[0]):
            start = len(orders[source])
            orders[source] += [index for _, index in channels]
            runs.append(_channel_slice(homes.get(source, source), start, len(orders[source])))
        return runs

    rewritten = []
    for node in nodes:
        if node.output in shuffles:
            continue
        if type(node.op) is Concat and any(x.base in shuffles for x in node.inputs):
            parts = (pieces(x) if x.base in shuffles else [x] for x in node.inputs)
            node = Node(node.op, node.name, [x for part in parts for x in part], node.outputs)
        elif node.inputs and (x := node.inputs[0]).base in shuffles:
            newest = _origins(x, shuffles)[-1][0]
            in_place = newest not in orders
            *older, last = pieces(x)
            joined = (*older, newest if in_place else last)
            width = sum(part.shape[3] for part in joined)
            wide = Tensor((*x.shape[:3], width), x.dtype, x.quant)
            rewritten.append(Node(Concat(3), f"{node.name} (input)", joined, [wide]))
            if in_place:
                homes[newest] = _channel_slice(wide, width - newest.shape[3], width)
            inputs = _channel_slice(wide, 0, x.shape[3]), *node.inputs[1:]
            node = Node(node.op, node.name, inputs, node.outputs)
        rewritten.append(node)
    return graph._replace(
        nodes=[
            _with_sorted_filters(builder, n, orders[n.output]) if n.output in orders else n
            for n in rewritten
        ]
    )

"""Rewrites that fold a node into a neighbour. None removes a tensor that was asked for."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from armcore.graph.ir.layout import inverse
from armcore.graph.ir.nodes import Node, Tensor, needed_nodes
from armcore.graph.rewrite.shuffles import dissolve_shuffles

CONVOLUTIONS = ("conv2d", "depthwise")
WEIGHTED = (*CONVOLUTIONS, "fully_connected")
_ACTIVATED = (*WEIGHTED, "binary", "max_pool", "average_pool")

# Given a node and the producer of one of its inputs, the one node that does the work of both.
Fold = Callable[[Node, Node], Node | None]


def count_readers(nodes: Sequence[Node], outputs: Sequence[Tensor]) -> Counter[Tensor]:
    """How often each tensor is read, through a view or not. Being asked for counts."""
    return Counter(x.base for x in (*outputs, *(x for node in nodes for x in node.inputs)))


def optimize(nodes: list[Node], outputs: Sequence[Tensor]) -> list[Node]:
    nodes = needed_nodes(list(_fold_padding(nodes)), outputs)
    nodes = _fold_into_producers(nodes, outputs, (_fold_affine, _fold_residual, _fold_activation))
    return _gather_chains(dissolve_shuffles(nodes, outputs), outputs)


def _gather_chains(nodes: list[Node], outputs: Sequence[Tensor]) -> list[Node]:
    """Delays a convolution until the one that it alone feeds, so that the two can be fused."""
    readers = count_readers(nodes, outputs)
    feeding = {node.inputs[0] for node in nodes if node.kind in CONVOLUTIONS}
    delayed: dict[Tensor, list[Node]] = {}
    ordered = []
    for node in nodes:
        chain = delayed.pop(node.inputs[0], [])
        chain.append(node)
        private = node.output in feeding and readers[node.output] == 1
        if node.kind in CONVOLUTIONS and len(node.inputs) == 1 and private:
            delayed[node.output] = chain
        else:
            ordered += chain
    return ordered


def _fold_padding(nodes: list[Node]) -> Iterator[Node]:
    pads = {node.output: node for node in nodes if node.kind == "pad"}
    for node in nodes:
        while node.kind in CONVOLUTIONS and (pad := pads.get(node.inputs[0].base)):
            if (folded := _absorb_pad(node, pad)) is None:
                break
            node = folded
        yield node


def _absorb_pad(node: Node, pad: Node) -> Node | None:
    """A convolution of the pad's input, if the pad only adds a border of zeros.

    The two may have a transpose between them, as they do on an NCHW input.
    """
    x, source, quant = node.inputs[0], pad.inputs[0], node.options.get("input_quant")
    axes = inverse(x.layout.memory_order(x.base.shape))
    if x.base.ndim != x.ndim or x.base.layout.transposed(axes) != x.layout:
        return None
    batch, rows, columns, channels = (pad.options["pad_width"][axis] for axis in axes)
    zero = quant.zero_point if quant else 0
    if any(batch + channels) or pad.options.get("constant_values") != zero:
        return None
    padding = tuple(map(tuple, np.add(node.options["padding"], (rows, columns)).tolist()))
    source = source.viewed(source.layout.transposed(axes)).plain
    return replace(node, inputs=(source,), options={**node.options, "padding": padding})


def _fold_into_producers(
    nodes: list[Node], outputs: Sequence[Tensor], folds: Sequence[Fold]
) -> list[Node]:
    """A folded pair runs where its second node did, when all of its inputs are ready."""
    readers = count_readers(nodes, outputs)
    producers: dict[Tensor, Node] = {}
    position = {node.output: index for index, node in enumerate(nodes)}
    for node in nodes:
        private = [x for x in node.inputs if x in producers and readers[x] == 1]
        for x in sorted(private, key=position.__getitem__, reverse=True):
            if folded := next(filter(None, (fold(node, producers[x]) for fold in folds)), None):
                del producers[x]
                node = folded
                break
        producers[node.output] = node
    return list(producers.values())


def _is_linear(node: Node) -> bool:
    return (
        node.kind in WEIGHTED
        and node.output.dtype.kind == "f"
        and len(node.inputs) == 1
        and node.options["activation"] is None
    )


def _fold_affine(node: Node, producer: Node) -> Node | None:
    """Per-channel arithmetic with a constant, as batch normalisation lowers to."""
    if node.kind != "binary" or not _is_linear(producer) or node.inputs[0] is not producer.output:
        return None
    operand, operation = node.inputs[1].data, node.options["operation"]
    if operand is None or node.output.shape != producer.output.shape:
        return None
    if operand.size != operand.shape[-1] or operation not in ("add", "sub", "mul", "div"):
        return None
    weights, bias = producer.options["weights"], producer.options["bias"]
    if bias is None:
        bias = np.zeros(weights.shape[-1], weights.dtype)
    operand = operand.reshape(-1)
    with np.errstate(all="ignore"):
        if operation in ("add", "sub"):
            bias = bias + operand if operation == "add" else bias - operand
        elif operation == "mul":
            weights, bias = weights * operand, bias * operand
        else:
            weights, bias = weights / operand, bias / operand
    if not (np.isfinite(weights).all() and np.isfinite(bias).all()):
        return None  # Infinite weights would turn an infinite result into NaN.
    folded = {"weights": weights, "bias": bias, "activation": node.options["activation"]}
    return replace(producer, output=node.output, options={**producer.options, **folded})


def _fold_residual(node: Node, producer: Node) -> Node | None:
    if node.kind != "binary" or node.options["operation"] != "add":
        return None
    if producer.kind != "conv2d" or not _is_linear(producer):
        return None
    if any(x.shape != node.output.shape for x in node.inputs):
        return None
    (residual,) = (x for x in node.inputs if x is not producer.output)
    options = {**producer.options, "activation": node.options["activation"]}
    return replace(
        producer, inputs=(*producer.inputs, residual), output=node.output, options=options
    )


def _fold_activation(node: Node, producer: Node) -> Node | None:
    if node.kind != "unary" or node.options["function"] != "clamp":
        return None
    if producer.kind not in _ACTIVATED or producer.options.get("activation") is not None:
        return None
    if not producer.output.quant == node.options["input_quant"] == node.options["output_quant"]:
        return None
    low, high = node.options["alpha"], node.options["beta"]
    bounds = (-math.inf if low is None else low, math.inf if high is None else high)
    return replace(producer, output=node.output, options={**producer.options, "activation": bounds})

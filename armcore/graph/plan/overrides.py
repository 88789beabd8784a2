"""Hands a model's `kernels` to its layers. A key is a layer's name, or else a pattern."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from armcore.graph.ir.nodes import Graph, Node
from armcore.graph.rewrite import WEIGHTED
from armcore.ops.conv.choice import compatible
from armcore.ops.conv.dynamic import DynamicLayer
from armcore.ops.conv.transposed import ConvolveTransposed
from armcore.ops.op import Fact


def similar(name: str, names: Sequence[str], cutoff: float) -> list[str]:
    import difflib  # Only errors need it.

    return difflib.get_close_matches(str(name), names, cutoff=cutoff)


def weighted(node: Node) -> Any:
    """The Op that picks the node's kernel from a table, if it has one."""
    op = node.op.layer if type(node.op) is DynamicLayer else node.op
    return op if type(op) in WEIGHTED else None


def kernel_names(node: Node) -> list[str]:
    """Those that can run a weighted node. A transposed convolution has only its parts' kernels."""
    op = weighted(node)
    inputs: Sequence[Fact] = node.inputs
    if type(op) is ConvolveTransposed:
        return []
    if type(node.op) is DynamicLayer:
        inputs = node.op._uncentred(inputs)
    (output,) = op.infer(*inputs)
    return list(compatible(op.layer(output, inputs), op.table()))


def with_kernel(node: Node, kernel: str, lenient: bool = False) -> Node:
    op = replace(weighted(node), kernel=kernel, lenient=lenient)
    op = replace(node.op, layer=op) if type(node.op) is DynamicLayer else op
    return Node(op, node.name, node.inputs, node.outputs)


def is_pattern(key: str) -> bool:
    return isinstance(key, str) and ("*" in key or "?" in key)


def matching(key: str, names: Iterable[str]) -> list[str]:
    """Brackets stand for themselves, since exporters put them in names."""
    names = list(names)
    if key in names or not is_pattern(key):
        return [key] * (key in names)
    return [name for name in names if fnmatchcase(name, key.replace("[", "[[]"))]


def check_names(kernels: Iterable[str], nodes: Sequence[Node], bypassed: Collection[str]) -> None:
    for key in kernels:
        names = {node.name for node in nodes if weighted(node)}
        if not matching(key, [*names, *bypassed]):
            fault = "matches no" if is_pattern(key) else "is not a"
            raise ValueError(
                f"kernels names {key!r}, which {fault} convolution or matrix product; "
                f"the nearest names of those are {similar(key, list(names), 0)}"
            )


def with_overrides(
    graph: Graph, kernels: Mapping[str, str], *, lenient: bool, is_whole: bool
) -> tuple[Graph, set[str]]:
    """The graph, and the names of the layers that were forced.

    A layer takes the filter under its own name, or else that of the last pattern that it has a
    kernel for. In the whole network, a pattern must find such a layer, or warn if `lenient`.
    """
    if not kernels:
        return graph, set()
    layers = [node for node in graph.nodes if weighted(node)]
    names = {node.name for node in layers}
    forced: dict[Node, str] = {}
    for key in [key for key in kernels if is_pattern(key) and key not in names]:
        kernel, matches = kernels[key], set(matching(key, names))
        choices = {node: kernel_names(node) for node in layers if node.name in matches}
        able = [node for node, own in choices.items() if any(kernel in name for name in own)]
        forced |= dict.fromkeys(able, kernel)
        if choices and not able and is_whole:
            listed = ", ".join(sorted({name for own in choices.values() for name in own}))
            message = f"no layer that matches {key!r} has a kernel like {kernel!r}, only {listed}"
            if not lenient:
                raise ValueError(message)
            warnings.warn(f"{message}; taking the defaults", RuntimeWarning, stacklevel=2)
    forced |= {node: kernels[node.name] for node in layers if node.name in kernels}
    nodes = [with_kernel(x, forced[x], lenient) if x in forced else x for x in graph.nodes]
    return graph._replace(nodes=nodes), {*kernels, *(node.name for node in forced)}

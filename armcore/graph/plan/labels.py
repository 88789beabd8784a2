"""What a profile says of a step: its kind of operator, and the file's tensors that it writes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from armcore.graph.ir.nodes import Graph, Node, Tensor
from armcore.graph.ir.sizes import Size
from armcore.ops.conv.dynamic import DynamicLayer
from armcore.ops.op import Fact
from armcore.ops.pointwise.cast import Cast

# Where an Op's class is not the word that users know. The fields fill the braces.
_OPERATORS = {
    "Attend": "attention",
    "Binary": "{operation}",
    "CodedBinary": "{operation}",
    "CodedMean": "mean",
    "CodedPool": "average_pool",
    "Convolve": "conv2d",
    "ConvolveDepthwise": "depthwise_conv2d",
    "ConvolveTransposed": "conv_transpose2d",
    "FloatRecurrence": "{kind}",
    "FullyConnect": "linear",
    "InNumPy": "{name}",
    "IntegerBinary": "{operation}",
    "IntegerLstm": "lstm",
    "Multiply": "mat_mul",
    "NormalizeColumns": "normalization",
    "NormalizeRows": "normalization",
    "Padding": "pad",
    "Pool": "{kind}_pool",
    "Reduce": "reduce_{kind}",
    "Suppress": "non_max_suppression",
    "Unary": "{function}",
}


class Label(NamedTuple):
    name: str
    operator: str
    tensors: tuple[str, ...]


def joined(labels: Sequence[Label]) -> Label:
    """Of a chain, whose inner tensors never exist whole."""
    names, operators, tensors = zip(*labels, strict=True)
    return Label(" + ".join(names), " + ".join(operators), tensors[-1])


def operator_name(op: Any) -> str:
    """The same for both formats and every type, and spelled as the public classes are."""
    op = op.layer if type(op) is DynamicLayer else op
    kind = type(op).__name__
    return _camel_case(_OPERATORS[kind].format_map(vars(op))) if kind in _OPERATORS else kind


@cache
def _camel_case(words: str) -> str:
    return "".join([word.capitalize() for word in words.split("_")])


def _elements(x: Tensor) -> int:
    """For the build's first shape. Comparing symbolic sizes would add to its conditions."""
    return math.prod([size.example if type(size) is Size else size for size in x.shape])


def unrounded(lowered: Iterable[Node], graph: Graph) -> dict[Tensor, Tensor]:
    """The float32 tensor that `graph` holds in the place of each float16 one that it skips."""
    casts = [node for node in lowered if type(node.op) is Cast and node.output.dtype == np.float16]
    kept = {node.output for node in graph.nodes} if casts else ()
    return {node.output: node.inputs[0] for node in casts if node.output not in kept}


class TensorNames:
    """The names that `Model.run` has for the tensors of a rewritten graph."""

    def __init__(self, named: Mapping[str, Tensor], replaced: Mapping[Tensor, Tensor]) -> None:
        self._named = named
        self._by_base: dict[Fact, list[str]] = {}
        for name, x in self._named.items():
            if x.constant is None:
                base = x.base
                while base in replaced:
                    base = replaced[base].base
                self._by_base.setdefault(base, []).append(name)

    def __contains__(self, name: str) -> bool:
        return name in self._named

    def of(self, x: Any) -> list[str]:
        """Those for all of a node's output, however reshaped; or else those for parts of it."""
        names = self._by_base.get(x, [])
        if len(names) > 1:
            count = _elements(x)
            return [name for name in names if _elements(self._named[name]) == count] or names
        return names

"""The graph: tensors of known shape, and nodes that each write one of them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from armcore.graph.ir.layout import Layout
from armcore.quantization import Quantization


@dataclass(frozen=True, eq=False)
class Tensor:
    """A constant (`data` is set), a view (`view` is set), or else an input or a node's output.

    A view is its base, which is never itself a view, and where its elements lie in that base.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    quant: Quantization | None = None
    data: np.ndarray | None = field(default=None, repr=False)
    view: tuple[Tensor, Layout] | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def base(self) -> Tensor:
        return self.view[0] if self.view else self

    @property
    def layout(self) -> Layout:
        return self.view[1] if self.view else Layout.dense(self.shape)

    @property
    def plain(self) -> Tensor:
        """The base, if this views all of it unchanged; otherwise this tensor."""
        if self.view and self.layout == self.base.layout:
            return self.base
        return self

    def viewed(self, layout: Layout) -> Tensor:
        """Another view of the same base."""
        return Tensor(layout.shape, self.dtype, self.quant, view=(self.base, layout))


@dataclass(frozen=True, eq=False)
class Node:
    """One operator. `options` are the keywords of its class in `operators.OPERATORS`.

    Two kinds have no class: "concat" has an `axis`, and "numpy" a `function` of arrays.
    A convolution's second input is a residual, added before the activation.
    """

    kind: str
    name: str
    inputs: tuple[Tensor, ...]
    output: Tensor
    options: Mapping[str, Any]


@dataclass(frozen=True)
class Graph:
    """Nodes in execution order, and the tensors that have a name in the file."""

    inputs: tuple[Tensor, ...]
    nodes: list[Node]
    named: dict[str, Tensor]


@contextmanager
def layer_errors(name: str) -> Iterator[None]:
    """Whatever an operator refuses, the fault is in the file's values."""
    try:
        yield
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"layer {name!r}: {error}") from error


def needed_nodes(nodes: list[Node], outputs: Iterable[Tensor]) -> list[Node]:
    """The nodes that `outputs` depend on."""
    needed = {tensor.base for tensor in outputs}
    kept = []
    for node in reversed(nodes):
        if node.output in needed:
            kept.append(node)
            needed.update(tensor.base for tensor in node.inputs)
    return kept[::-1]

"""Any arithmetic on one 8-bit tensor comes to a table of 256 bytes, with the very same results."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from armcore.graph.ir.builder import Builder
from armcore.graph.ir.nodes import Node, Tensor
from armcore.graph.rewrite.driver import Rewriter, rule
from armcore.graph.rewrite.patterns import WEIGHTED, Match, Operation, Pattern
from armcore.ops.codes import BYTE_TYPES
from armcore.ops.pointwise.binary import Binary
from armcore.ops.pointwise.lookup import Lookup
from armcore.ops.pointwise.unary import Unary

ALL_BYTES = np.arange(256, dtype=np.uint8)
_KINDS = (Unary, Lookup, Binary)


def all_codes(b: Builder, dtype: np.dtype) -> Tensor:
    """In the order of their raw bytes."""
    return b.constant(ALL_BYTES.view(dtype))


def tabulated(b: Builder, node: Node, tables: dict[Tensor, Tensor]) -> Tensor:
    """The node's kernel, run on the table that stands for each input but its scalar constants."""
    inputs = (
        b.reshape(x, (1,)) if x.constant else b.with_quant(tables[x], x.quant) for x in node.inputs
    )
    return b.apply(node.op, *inputs)


def _of(*operands: Pattern) -> Operation:
    def test(node: Node) -> bool:
        constants = [x for x in node.inputs if x.constant]
        return (
            node.output.dtype in BYTE_TYPES
            and len(node.inputs) == len(operands) + len(constants)
            and all(x.size == 1 for x in constants)
        )

    return Operation(_KINDS, *operands, test=test, commutes=True)


X = Pattern(lambda x: x.constant is None)
F, G = _of(X), _of(X)
LAYER = Operation(WEIGHTED, test=lambda node: node.op.epilogue.function is None)
AFTER_LAYER = _of(LAYER)


@rule(_of(F), _of(F, X), _of(F, G))
def composition(graph: Rewriter, match: Match) -> Tensor:
    """As SiLU and hard-swish are spelled in quantised files."""
    b, source = graph.builder, match[X]
    root, *inner = match.nodes.values()
    codes = all_codes(b, source.dtype)
    results = {node.output: tabulated(b, node, dict.fromkeys(node.inputs, codes)) for node in inner}
    table = tabulated(b, root, {x: results.get(x.base, codes) for x in root.inputs})
    return b.lookup(source, table.elements, root.output.quant)


@rule(AFTER_LAYER, named_after=LAYER)
def epilogue_table(graph: Rewriter, match: Match) -> Tensor | None:
    b, node, layer = graph.builder, match.nodes[AFTER_LAYER], match.nodes[LAYER]
    epilogue = layer.op.epilogue
    codes = b.constant(np.frombuffer(epilogue.table or ALL_BYTES, layer.output.dtype))
    table = tabulated(b, node, dict.fromkeys(node.inputs, codes))
    op = layer.op.with_epilogue(replace(epilogue, table=table.elements.tobytes()))
    return b.add(
        replace(op, table_dtype=table.dtype, table_quant=node.output.quant), *layer.inputs
    )[0]

"""Parses and checks an ONNX file, into plain data that no longer refers to protobuf."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from armcore._extras import require
from armcore.graph.limits import Limits
from armcore.graph.onnx.contrib import spell_out_quantized
from armcore.graph.onnx.operands import FileNode
from armcore.graph.onnx.schemas import schema_of
from armcore.graph.onnx.support import check_support, checked_opset
from armcore.graph.onnx.tensors import DTYPES, TensorReader, onnx, text
from armcore.graph.ordering import execution_order
from armcore.graph.source import TensorSpec


@dataclass(frozen=True)
class File:
    """`nodes` are in an order that can run."""

    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    constants: dict[str, np.ndarray]
    nodes: list[FileNode]


def parse(data: bytes, tensors: TensorReader, limits: Limits) -> File:
    try:
        return _parse(onnx.ModelProto.FromString(data), tensors, limits)
    except (require("google.protobuf.message", "models").DecodeError, UnicodeError) as error:
        raise ValueError(f"the file is cut off, corrupt or not ONNX ({error})") from error


def _parse(model: Any, tensors: TensorReader, limits: Limits) -> File:
    if not model.HasField("graph"):
        raise ValueError("the file is cut off or not ONNX: it holds no graph")
    graph = model.graph
    limits.check_nodes(len(graph.node))
    opset = checked_opset(model)
    spell_out_quantized(graph, opset)
    check_support(graph, opset)

    constants = {text(x.name): tensors.read(x) for x in graph.initializer}
    # Old files list their weights among the inputs.
    inputs = tuple(_spec(x) for x in graph.input if x.name not in constants)
    given = {*constants, *(spec.name for spec in inputs)}
    if "" in given or len(given) < len(graph.initializer) + len(inputs):
        raise ValueError("the name of an input or of a weight is empty or repeated")

    nodes = _nodes(graph, opset, tensors)
    reads = [list(filter(None, node.inputs)) for node in nodes]
    writes = [list(filter(None, node.outputs)) for node in nodes]
    order = execution_order(reads, writes, given)
    outputs = tuple(map(_spec, graph.output))
    if missing := {spec.name for spec in outputs}.difference(given, *writes):
        raise ValueError(f"output {min(missing)!r} is never written")
    return File(inputs, outputs, constants, [nodes[index] for index in order])


def _nodes(graph: Any, opset: int, tensors: TensorReader) -> list[FileNode]:
    """A node without a name takes its output's, and a repeated name gets the node's index."""
    nodes: dict[str, FileNode] = {}
    for index, node in enumerate(graph.node):
        inputs, outputs = tuple(map(text, node.input)), tuple(map(text, node.output))
        name = text(node.name) or "".join(outputs[:1])
        while not name or name in nodes:
            name += f"#{index}"
        schema = schema_of(node.op_type, opset)
        assert schema is not None
        try:
            attributes = schema.attributes(node, tensors)
        except ValueError as error:
            raise ValueError(f"layer {name!r}: {error}") from error
        nodes[name] = FileNode(name, schema, inputs, outputs, attributes)
    return list(nodes.values())


def _spec(value: Any) -> TensorSpec:
    """Some exporters write a dynamic axis as -1. The default shape has a batch of one."""
    tensor = value.type.tensor_type
    if not tensor.HasField("shape"):
        return TensorSpec(text(value.name), None, DTYPES[tensor.elem_type])
    shape = tuple(
        axis.dim_value if axis.HasField("dim_value") and axis.dim_value >= 0 else None
        for axis in tensor.shape.dim
    )
    open_batch = shape[:1] == (None,) and None not in shape[1:]
    default: Any = (1, *shape[1:]) if open_batch else None
    return TensorSpec(text(value.name), shape, DTYPES[tensor.elem_type], None, default)

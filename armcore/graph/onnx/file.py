"""Parses and checks an ONNX file, into plain data that no longer refers to protobuf."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from armcore.graph.limits import Limits
from armcore.graph.onnx.inference import infer_types
from armcore.graph.onnx.messages import DecodeError, ModelProto
from armcore.graph.onnx.operands import FileNode
from armcore.graph.onnx.raw import RawNode
from armcore.graph.onnx.schemas import schema_of
from armcore.graph.onnx.support import supported_nodes
from armcore.graph.onnx.tensors import DTYPES, TensorReader
from armcore.graph.ordering import execution_order
from armcore.graph.source import TensorSpec

_LENGTH_BYTES = 8


class File(NamedTuple):
    """`nodes` are in an order that can run. `needed` names what the outputs depend on.

    Joined, `chunks` are what `parse` takes without a path: a file's length, the file, and then its
    external weights. All of its weights are made external, so that the arrays are their one copy.
    """

    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    constants: dict[str, np.ndarray]
    nodes: list[FileNode]
    needed: set[str]
    chunks: list[Any]


def parse(stream: io.BytesIO, path: Path | None, limits: Limits) -> File:
    """Closes `stream`. Protobuf copies the file, so its bytes go before the weights are copied."""
    try:
        with stream:
            length = -1 if path else int.from_bytes(stream.read(_LENGTH_BYTES), "little")
            model = ModelProto.FromString(stream.read(length))
            if path:
                stream.close()
            return _parse(model, TensorReader(path, stream, limits), limits)
    except (DecodeError, UnicodeError) as error:
        raise ValueError(f"the file is cut off, corrupt or not ONNX ({error})") from error


def _parse(model: Any, tensors: TensorReader, limits: Limits) -> File:
    if not model.HasField("graph"):
        raise ValueError("the file is cut off or not ONNX: it holds no graph")
    graph = model.graph
    limits.check_nodes(len(graph.node))
    survey = supported_nodes(model)

    constants = _constants(survey.weights, tensors)
    # Old files list their weights among the inputs.
    weights = dict(survey.weights)
    inputs = tuple(_spec(x, {}) for x in graph.input if x.name not in weights)
    given = {name: x.dtype for name, x in constants.items()} | {x.name: x.dtype for x in inputs}
    if "" in given or len(given) < len(constants) + len(inputs):
        raise ValueError("the name of an input or of a weight is empty or repeated")

    nodes = _nodes(survey.nodes, tensors)
    pairs = zip(nodes, survey.nodes.values(), strict=True)
    typed_like = {node.name: raw.typed_like for node, raw in pairs if raw.typed_like}
    reads = [list(filter(None, node.inputs)) for node in nodes]
    writes = [list(filter(None, node.outputs)) for node in nodes]
    nodes = [nodes[index] for index in execution_order(reads, writes, given)]
    if missing := {x.name for x in graph.output}.difference(given, *writes):
        raise ValueError(f"output {min(missing)!r} is never written")
    if typed_like or not all(x.type.tensor_type.elem_type for x in graph.output):
        given = infer_types(nodes, given, typed_like)
    outputs = tuple(_spec(x, given) for x in graph.output)
    data = model.SerializeToString()
    chunks = [len(data).to_bytes(_LENGTH_BYTES, "little"), data, *tensors.arrays]
    return File(inputs, outputs, constants, nodes, survey.needed, chunks)


def _constants(weights: list[tuple[str, Any]], tensors: TensorReader) -> dict[str, np.ndarray]:
    """Those of other types are left out: the outputs do not depend on them."""
    constants: dict[str, np.ndarray] = {}
    for name, tensor in weights:
        if tensor.data_type in DTYPES:
            array = tensors.read(tensor)
            first = constants.setdefault(name, array)
            if first is not array and _contents(first) != _contents(array):
                raise ValueError(f"weight {name!r} is repeated with another value")
    return constants


def _contents(array: np.ndarray) -> tuple[Any, ...]:
    return array.dtype, array.shape, array.tobytes()


def _nodes(raw: dict[int, RawNode], tensors: TensorReader) -> list[FileNode]:
    """A node without a name takes its output's, and a repeated name gets the node's index."""
    nodes: dict[str, FileNode] = {}
    for index, node in raw.items():
        name = node.name or "".join(node.outputs[:1])
        while not name or name in nodes:
            name += f"#{index}"
        schema = schema_of(node.kind, node.opset)
        assert schema is not None
        try:
            attributes = schema.attributes(node, tensors)
        except ValueError as error:
            raise ValueError(f"layer {name!r}: {error}") from error
        nodes[name] = FileNode(name, schema, tuple(node.inputs), tuple(node.outputs), attributes)
    return list(nodes.values())


def _spec(value: Any, inferred: dict[str, np.dtype]) -> TensorSpec:
    """Some exporters write a dynamic axis as -1. The default shape has a batch of one."""
    name, tensor = value.name, value.type.tensor_type
    dtype = DTYPES.get(tensor.elem_type, inferred.get(name))
    if dtype is None:
        raise ValueError(f"input {name!r} does not declare its type")
    if not tensor.HasField("shape"):
        return TensorSpec(name, None, dtype)
    shape = tuple(
        axis.dim_value if axis.HasField("dim_value") and axis.dim_value >= 0 else None
        for axis in tensor.shape.dim
    )
    open_batch = shape[:1] == (None,) and None not in shape[1:]
    default: Any = (1, *shape[1:]) if open_batch else None
    return TensorSpec(name, shape, dtype, None, default)

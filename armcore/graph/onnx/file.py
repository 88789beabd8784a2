"""Parses and checks an ONNX file, into plain data that no longer refers to protobuf."""

from __future__ import annotations

import io
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from armcore.graph.limits import Limits
from armcore.graph.onnx.declarations import Declarations, axes_of, declarations, text
from armcore.graph.onnx.inference import infer_types
from armcore.graph.onnx.messages import DecodeError, ModelProto
from armcore.graph.onnx.operands import Branch, FileNode
from armcore.graph.onnx.schemas import schema_of
from armcore.graph.onnx.support import Survey, supported_nodes
from armcore.graph.onnx.tensors import DTYPES, TensorReader
from armcore.graph.ordering import execution_order
from armcore.graph.source import TensorSpec

_LENGTH_BYTES = 8


class File(NamedTuple):
    """`nodes` are in an order that can run. `needed` names what the outputs depend on.

    Joined, `chunks` are the stored form: a file's length, the file, and then its external
    weights. All of its weights are made external, so that the arrays are their one copy.
    """

    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    constants: dict[str, np.ndarray]
    nodes: list[FileNode]
    needed: set[str]
    metadata: dict[str, str]
    chunks: list[Any]
    declarations: Declarations


def parse(stream: io.BytesIO, path: Path | None, limits: Limits, is_stored: bool = False) -> File:
    """Closes `stream`. Protobuf copies the file, so its bytes go before the weights are copied."""
    try:
        with stream:
            length = int.from_bytes(stream.read(_LENGTH_BYTES), "little") if is_stored else -1
            model = ModelProto.FromString(stream.read(length))
            if not is_stored:
                stream.close()
            return _parse(model, TensorReader(path, stream if is_stored else None, limits), limits)
    except (DecodeError, UnicodeError) as error:
        raise ValueError(f"the file is cut off, corrupt or not ONNX ({error})") from error


def _parse(model: Any, tensors: TensorReader, limits: Limits) -> File:
    if not model.HasField("graph"):
        raise ValueError("the file is cut off or not ONNX: it holds no graph")
    graph, survey = model.graph, supported_nodes(model, limits)

    constants = _constants(survey.graph.weights, tensors)
    # Old files list their weights among the inputs.
    weights = dict(survey.graph.weights)
    inputs = tuple(_spec(x, {}) for x in graph.input if x.name not in weights)
    given = {name: x.dtype for name, x in constants.items()} | {x.name: x.dtype for x in inputs}
    if "" in given or len(given) < len(constants) + len(inputs):
        raise ValueError("the name of an input or of a weight is empty or repeated")

    reader = _NodeReader(tensors)
    nodes = _ordered(reader.nodes(survey), given)
    if missing := {x.name for x in graph.output}.difference(given, *(x.outputs for x in nodes)):
        raise ValueError(f"output {min(missing)!r} is never written")
    if reader.typed_like or not all(x.type.tensor_type.elem_type for x in graph.output):
        given = infer_types(nodes, given, reader.typed_like)
    outputs = tuple(_spec(x, given) for x in graph.output)
    metadata = {text(x.key): text(x.value) for x in model.metadata_props}
    data = model.SerializeToString()
    chunks = [len(data).to_bytes(_LENGTH_BYTES, "little"), data, *tensors.arrays]
    declared = declarations(model, tensors.has_read_files)
    return File(inputs, outputs, constants, nodes, survey.needed, metadata, chunks, declared)


def _ordered(nodes: list[FileNode], given: Collection[str]) -> list[FileNode]:
    writes = [list(filter(None, node.outputs)) for node in nodes]
    return [nodes[i] for i in execution_order([node.reads for node in nodes], writes, given)]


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


class _NodeReader:
    """A node without a name takes its output's, and a repeated name gets the node's index."""

    def __init__(self, tensors: TensorReader) -> None:
        self._tensors, self._names = tensors, set[str]()
        self.typed_like: dict[str, str] = {}

    def nodes(self, survey: Survey) -> list[FileNode]:
        nodes = []
        for index, node in survey.nodes.items():
            name = node.name or "".join(node.outputs[:1])
            while not name or name in self._names:
                name += f"#{index}"
            self._names.add(name)
            if node.typed_like:
                self.typed_like[name] = node.typed_like
            schema = schema_of(node.kind, node.opset)
            assert schema is not None
            try:
                attributes = schema.attributes(node, self._tensors)
                branches = tuple(
                    self._branch(survey.branches[id(attributes.pop(key))], len(node.outputs))
                    for key in ("then_branch", "else_branch") * (node.kind == "If")
                )
            except ValueError as error:
                raise ValueError(f"layer {name!r}: {error}") from error
            operands = tuple(node.inputs), tuple(node.outputs)
            nodes.append(FileNode(name, schema, *operands, attributes, branches))
        return nodes

    def _branch(self, survey: Survey, outputs: int) -> Branch:
        graph = survey.graph
        if len(graph.outputs) != outputs or set(graph.inputs).difference(dict(graph.weights)):
            raise ValueError(f"a branch must have no inputs, and {outputs} outputs as its If has")
        constants = _constants(graph.weights, self._tensors)
        nodes = [x for x in self.nodes(survey) if not survey.needed.isdisjoint(x.outputs)]
        reads = dict.fromkeys([name for node in nodes for name in node.reads] + graph.outputs)
        own = set(constants).union(*(node.outputs for node in nodes))
        captured = [name for name in reads if name not in own]
        return Branch(_ordered(nodes, {*constants, *captured}), constants, graph.outputs, captured)


def _spec(value: Any, inferred: dict[str, np.dtype]) -> TensorSpec:
    """The default shape has a batch of one."""
    name, tensor = value.name, value.type.tensor_type
    dtype = DTYPES.get(tensor.elem_type, inferred.get(name))
    if dtype is None:
        raise ValueError(f"input {name!r} does not declare its type")
    if (axes := axes_of(value)) is None:
        return TensorSpec(name, None, dtype)
    shape = tuple(axis.size for axis in axes)
    open_batch = shape[:1] == (None,) and None not in shape[1:]
    default: Any = (1, *shape[1:]) if open_batch else None
    return TensorSpec(name, shape, dtype, None, default)

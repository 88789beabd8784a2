"""Finds all that a file uses and armcore lacks, so that one error can name it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from armcore.graph.onnx.contrib import spell_out_quantized
from armcore.graph.onnx.operands import LOWERINGS
from armcore.graph.onnx.raw import (
    INT,
    INTS,
    STANDARD_DOMAINS,
    TENSOR,
    RawNode,
    downstream,
    raw_nodes,
    upstream,
)
from armcore.graph.onnx.schemas import schema_of
from armcore.graph.onnx.shapes import CONSTANT_ONLY
from armcore.graph.onnx.tensors import DTYPES, onnx, text, type_name

_OLDEST_OPSET = 9
_NEWEST_KNOWN_VERSION = 29  # An operator that a later opset changes may mean something else.


@dataclass(frozen=True)
class Survey:
    """`nodes` are by their index in the file. They leave out what armcore lacks, and its readers.

    `needed` names the tensors that the outputs depend on.
    """

    nodes: dict[int, RawNode]
    needed: set[str]
    lacking: set[str]


def supported_nodes(model: Any) -> Survey:
    """Refuses the model if its outputs need anything that armcore lacks."""
    graph, newest = model.graph, onnx.defs.onnx_opset_version()
    versions = [x.version for x in model.opset_import if x.domain in STANDARD_DOMAINS]
    uses_standard = any(x.domain in STANDARD_DOMAINS for x in graph.node)
    if not model.opset_import or (uses_standard and not versions):
        raise ValueError("the file is cut off, or names no opset of the standard operators")
    opset = max(versions, default=newest)
    survey = _survey(graph, min(max(opset, _OLDEST_OPSET), newest), set())
    faults = []
    if not _OLDEST_OPSET <= opset <= newest:
        faults.append(f"the opset is {opset}; expected {_OLDEST_OPSET} to {newest}")
    if lacking := survey.lacking.union(_lacking_at_edges(graph)):
        faults.append(f"the model uses what armcore lacks: {', '.join(sorted(lacking))}")
    if faults:
        raise ValueError("; and ".join(faults))
    return survey


def _survey(graph: Any, opset: int, outer_activations: set[str]) -> Survey:
    nodes = raw_nodes(graph, opset)
    spell_out_quantized(nodes)
    needed = upstream(nodes, (text(x.name) for x in graph.output))
    fed = {text(x.name) for x in graph.input} - {text(x.name) for x in graph.initializer}
    computed = downstream(nodes, fed | outer_activations, ignored=("Shape", "Size"))
    activations = fed.union(outer_activations, *(nodes[index].outputs for index in computed))

    lacking, absent, dropped = set(), set(), set()
    for name, what in _lacking_weights(graph):
        absent.add(name)
        lacking.update([what] if name in needed else [])
    for index, node in enumerate(nodes):
        found = set(_lacking(node, needed))
        if node.kind in CONSTANT_ONLY and index in computed:
            found.add(f"{node.kind} of activations")
        for subgraph in node.subgraphs():
            found |= _survey(subgraph, opset, activations).lacking
        if found:
            dropped.add(index)
            absent.update(node.outputs)
            lacking.update(() if needed.isdisjoint(node.outputs) else found)
        elif node.kind == "MaxPool":
            absent.update(node.outputs[1:])
    dropped |= downstream(nodes, absent)
    return Survey({i: node for i, node in enumerate(nodes) if i not in dropped}, needed, lacking)


def _lacking_weights(graph: Any) -> Iterator[tuple[str, str]]:
    for x in graph.initializer:
        yield from ((text(x.name), what) for what in _lacking_type(x.data_type))
    for x in graph.sparse_initializer:
        yield text(x.values.name), "sparse tensors"


def _lacking_at_edges(graph: Any) -> Iterator[str]:
    """An output may leave its type out, and so may a weight that is listed among the inputs."""
    weights = {x.name for x in graph.initializer}
    fed = [x for x in graph.input if x.name not in weights]
    for value in (*fed, *graph.output):
        if value.type.WhichOneof("value") not in ("tensor_type", None):
            yield "inputs or outputs that are not tensors"
        elif code := value.type.tensor_type.elem_type:
            yield from _lacking_type(code)


def _lacking_type(code: int) -> list[str]:
    return [] if code in DTYPES else [f"{type_name(code)} tensors"]


def _lacking(node: RawNode, needed: set[str]) -> Iterator[str]:
    kind = node.kind
    if kind not in LOWERINGS:
        yield kind
        return
    schema = schema_of(kind, node.opset)
    if schema is None or schema.version > _NEWEST_KNOWN_VERSION:
        yield f"{kind} in opset {node.opset}"
    if kind == "MaxPool" and needed.intersection(node.outputs[1:]):
        yield "MaxPool's indices"
    if kind == "BatchNormalization" and any(node.outputs[1:]):
        yield "BatchNormalization in training mode"
    for name, (form, value) in node.attributes.items():
        if form == TENSOR:
            yield from _lacking_type(value.data_type)
        elif form == INT and (name == "to" or (name in ("output_dtype", "precision") and value)):
            yield from _lacking_type(value)
        elif name == "kernel_shape" and form == INTS and len(value) > 2:
            yield f"{kind} in {len(value)} dimensions"
        elif name == "training_mode" and value:
            yield f"{kind} in training mode"
        elif name in ("sparse_value", "value_string", "value_strings"):
            yield f"{kind} with {name}"
        elif value in (b"cubic", b"tf_crop_and_resize"):
            yield f"{kind} with {value.decode()}"

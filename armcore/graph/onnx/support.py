"""Finds all that a file uses and armcore lacks, so that one error can name it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from armcore.graph.onnx.operands import LOWERINGS
from armcore.graph.onnx.schemas import schema_of
from armcore.graph.onnx.shapes import CONSTANT_ONLY
from armcore.graph.onnx.tensors import DTYPES, onnx, type_name

STANDARD_DOMAINS = ("", "ai.onnx")
_OLDEST_OPSET = 9
_NEWEST_KNOWN_VERSION = 29  # An operator that a later opset changes may mean something else.


def checked_opset(model: Any) -> int:
    versions = [x.version for x in model.opset_import if x.domain in STANDARD_DOMAINS]
    if not versions:
        raise ValueError("the file is cut off, or names no opset of the standard operators")
    newest = onnx.defs.onnx_opset_version()
    if not _OLDEST_OPSET <= versions[0] <= newest:
        raise ValueError(
            f"the opset is {versions[0]}; expected {_OLDEST_OPSET} to {newest}, "
            "the newest that the installed onnx package knows"
        )
    return versions[0]


def check_support(graph: Any, opset: int) -> None:
    read = {name for node in graph.node for name in node.input}
    read.update(x.name for x in graph.output)
    read.discard("")
    lacking = {what for node in graph.node for what in _lacking(node, opset, read)}
    lacking.update(f"{kind} of activations" for kind in _run_time_kinds(graph) & {*CONSTANT_ONLY})
    lacking.update(_lacking_types(*(x.data_type for x in graph.initializer)))
    for value in (*graph.input, *graph.output):
        if value.type.HasField("tensor_type"):
            lacking.update(_lacking_types(value.type.tensor_type.elem_type))
        else:
            lacking.add("inputs or outputs that are not tensors")
    if graph.sparse_initializer:
        lacking.add("sparse tensors")
    if lacking:
        raise ValueError(f"the model uses what armcore lacks: {', '.join(sorted(lacking))}")


def _run_time_kinds(graph: Any) -> set[str]:
    """The operators that read more of an input than its shape."""
    nodes = dict(enumerate(node for node in graph.node if node.op_type not in ("Shape", "Size")))
    readers = defaultdict(list)
    for index, node in nodes.items():
        for name in filter(None, node.input):
            readers[name].append(index)
    pending = list({x.name for x in graph.input} - {x.name for x in graph.initializer})
    kinds = set()
    while pending:
        for index in readers.pop(pending.pop(), ()):
            if node := nodes.pop(index, None):
                kinds.add(node.op_type)
                pending += node.output
    return kinds


def _lacking_types(*codes: int) -> list[str]:
    return [f"{type_name(code)} tensors" for code in codes if code not in DTYPES]


def _lacking(node: Any, opset: int, read: set[str]) -> Iterator[str]:
    kind = node.op_type
    if node.domain not in STANDARD_DOMAINS:
        yield f"{node.domain}.{kind}"
        return
    if kind not in LOWERINGS:
        yield f"{kind}"
        return
    schema = schema_of(kind, opset)
    if schema is None or schema.version > _NEWEST_KNOWN_VERSION:
        yield f"{kind} in opset {opset}"
    if kind == "MaxPool" and read.intersection(node.output[1:]):
        yield "MaxPool's indices"
    if kind == "BatchNormalization" and any(node.output[1:]):
        yield "BatchNormalization in training mode"
    for attribute in node.attribute:
        name = attribute.name
        if attribute.type == onnx.AttributeProto.TENSOR:
            yield from _lacking_types(attribute.t.data_type)
        elif name == "to" or (name in ("output_dtype", "precision") and attribute.i):
            yield from _lacking_types(attribute.i)
        elif name == "kernel_shape" and len(attribute.ints) > 2:
            yield f"{kind} in {len(attribute.ints)} dimensions"
        elif name == "training_mode" and attribute.i:
            yield f"{kind} in training mode"
        elif name in ("sparse_value", "value_string", "value_strings"):
            yield f"{kind} with {name}"
        elif attribute.s in (b"cubic", b"tf_crop_and_resize"):
            yield f"{kind} with {attribute.s.decode()}"

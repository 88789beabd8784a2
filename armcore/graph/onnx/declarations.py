"""What an ONNX file says about itself, beyond what running it takes."""

from __future__ import annotations

from typing import Any, NamedTuple


class Axis(NamedTuple):
    """Its name and its denotation are empty where the file gives none."""

    size: int | None
    name: str
    denotation: str


class Declarations(NamedTuple):
    """`axes` has the inputs and outputs whose rank is declared. `defaulted` names the weights that
    are listed among the inputs, and so only stand in for one that is not given."""

    producer_name: str
    domain: str
    version: int | None
    description: str
    graph_name: str
    graph_description: str
    axes: dict[str, tuple[Axis, ...]]
    defaulted: tuple[str, ...]
    has_external_weights: bool


def text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def _axis(axis: Any) -> Axis:
    """Some exporters write a dynamic axis as -1."""
    size = axis.dim_value if axis.HasField("dim_value") and axis.dim_value >= 0 else None
    return Axis(size, text(axis.dim_param), text(axis.denotation))


def axes_of(value: Any) -> tuple[Axis, ...] | None:
    tensor = value.type.tensor_type
    return tuple(map(_axis, tensor.shape.dim)) if tensor.HasField("shape") else None


def declarations(model: Any, has_external_weights: bool) -> Declarations:
    graph = model.graph
    weights = {text(x.name) for x in graph.initializer}
    return Declarations(
        text(model.producer_name),
        text(model.domain),
        model.model_version if model.HasField("model_version") else None,
        text(model.doc_string),
        text(graph.name),
        text(graph.doc_string),
        {x.name: axes for x in (*graph.output, *graph.input) if (axes := axes_of(x)) is not None},
        # Before version 4, every weight had to be listed.
        tuple(x.name for x in graph.input if x.name in weights and model.ir_version >= 4),
        has_external_weights,
    )

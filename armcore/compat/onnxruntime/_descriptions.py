"""What a session says of its model, in ONNX Runtime's words."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from armcore.graph.source import TensorSpec

Axes = list[int | str | None]

_TYPE_NAMES = {"float32": "float", "float64": "double"}


def type_string(dtype: np.dtype) -> str:
    return f"tensor({_TYPE_NAMES.get(dtype.name, dtype.name)})"


class NodeArg:
    """An input or an output. An axis of its `shape` is a size, a name, or None."""

    def __init__(self, name: str, dtype: np.dtype, axes: Callable[[str], Axes]) -> None:
        self.name, self.type, self._axes = name, type_string(dtype), axes

    @property
    def shape(self) -> Axes:
        return self._axes(self.name)

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


def described(specs: Iterable[TensorSpec], axes: Callable[[str], Axes]) -> list[NodeArg]:
    return [NodeArg(spec.name, spec.dtype, axes) for spec in specs]


@dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]

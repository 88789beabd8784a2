"""The TFLite reader."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from armcore.graph.ir.builder import Builder
from armcore.graph.ir.cuts import PlanEnd
from armcore.graph.ir.nodes import Tensor
from armcore.graph.limits import Limits
from armcore.graph.source import TensorSpec, is_fixed
from armcore.graph.tflite.file import parse
from armcore.graph.tflite.metadata import Labels, output_labels, read_metadata
from armcore.graph.tflite.routine import routines_of
from armcore.graph.tflite.state import Bundle, bundles
from armcore.graph.tflite.variables import assignments, initial_values
from armcore.graph.tflite.walk import Overrides, Walk
from armcore.quantization import Quantization
from armcore.runtime.tensor import Array


class TFLiteSource:
    format = "tflite"
    rounding = "tflite"
    overrides: Overrides | None = None

    def __init__(self, data: bytes, limits: Limits, signature: str | int | None = None) -> None:
        file = parse(data, limits, signature)
        self._data, self._limits, self._number = data, limits, file.main_index
        self._routines = routines_of(file, limits)
        self._main = main = self._routines[self._number]
        self.inputs = tuple(map(self._spec, main.graph.inputs))
        self.outputs = tuple(map(self._spec, main.graph.outputs))
        self.tensor_names = tuple(
            main.names[i] for i in sorted(main.computable) if not main.graph.tensors[i].is_handle
        )

        self.shares_variables = False  # Whether other subgraphs may change any between calls.
        self._initial = initial_values(self._routines, self._number, limits)
        self._bundles: list[Bundle] = []
        # Where a walk keeps each tensor that may be asked for.
        self._keys = {name: main.variables.get(i, i) for i, name in main.names.items()}

    def add_state(self) -> list[Array]:
        assigned = assignments(self._routines, self._number, self._initial)
        if self.shares_variables:
            assigned = {name: [] for name in self._initial}
        initial = {name: self._initial[name] for name in assigned}
        fixed = {
            name
            for name, tensors in assigned.items()
            if {x.signature or x.shape for x in tensors} == {initial[name].shape}
        }
        self._bundles = bundles(
            initial, fixed if all(map(is_fixed, self.inputs)) else (), self._keys
        )
        self.inputs += tuple(bundle.spec for bundle in self._bundles)
        return [bundle.initial for bundle in self._bundles]

    @cached_property
    def metadata(self) -> dict[str, Any]:
        return read_metadata(self._data, self._limits)

    def labels(self) -> dict[str, Labels]:
        """Those that the file embeds, by the name of their output."""
        found = output_labels(self.metadata, self._number, len(self.outputs))
        return {self.outputs[position].name: labels for position, labels in found.items()}

    def quantizations(self) -> dict[str, Quantization | None]:
        """By the name of their tensor."""
        return {name: self._main.graph.tensors[i].quant for i, name in self._main.names.items()}

    def serialize(self) -> bytes:
        return self._data

    def lower(self, builder: Builder, inputs: list[Tensor]) -> dict[str, Tensor]:
        count = len(self._main.graph.inputs)
        variables = {name: builder.file_constant(x) for name, x in self._initial.items()}
        for bundle, x in zip(self._bundles, inputs[count:], strict=True):
            variables.update(bundle.split(builder, x))
        names = builder.cuts.wanted
        state = [bundle for bundle in self._bundles if bundle.spec.name in names]
        wanted = [self._keys[name] for name in names if name in self._keys]
        wanted += [name for bundle in state for name in bundle.members]
        walk = Walk(builder, self._routines, variables, self.overrides)
        try:
            walk.lower(self._number, inputs[:count], wanted)
        except PlanEnd:
            builder.named = self._named(walk)
            raise
        named = self._named(walk)
        for bundle in state:
            named[bundle.spec.name] = bundle.joined(
                builder, [walk.values[x] for x in bundle.members]
            )
        return named

    def _named(self, walk: Walk) -> dict[str, Tensor]:
        return {name: walk.values[key] for name, key in self._keys.items() if key in walk.values}

    def _spec(self, index: int) -> TensorSpec:
        tensor = self._main.graph.tensors[index]
        if (signature := tensor.signature) is None:
            # Older converters wrote a scalar in the same way.
            unknown = any(other.has_rank for other in self._main.graph.tensors)
        else:
            # Converters write an open image size as 1 x 1, which is no size to default to.
            unknown = (None, 1) in zip(signature[1:], tensor.shape[1:], strict=False)
        default = None if unknown else tensor.shape
        return TensorSpec(self._main.names[index], signature, tensor.dtype, tensor.quant, default)

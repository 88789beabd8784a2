"""Checks nodes against the standard's own description of each operator and version."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from armcore.graph.onnx.raw import TENSOR, RawNode
from armcore.graph.onnx.tensors import DTYPES, TensorReader, onnx, text, type_name

Parameter = tuple[str, str, frozenset[np.dtype]]


@dataclass(frozen=True)
class Schema:
    """`operands` holds a name, a type variable and its types for each input, and `results`
    for each output."""

    kind: str
    version: int
    operands: tuple[Parameter, ...]
    results: tuple[Parameter, ...]
    input_counts: range
    output_counts: range
    attribute_types: dict[str, int]
    required: frozenset[str]
    defaults: dict[str, Any]

    def operand_name(self, position: int) -> str:
        return f"input {self._operand(position)[0]!r} of {self.kind}"

    def attributes(self, node: RawNode, tensors: TensorReader) -> dict[str, Any]:
        """The node's attributes over the defaults. Also checks its numbers of operands."""
        for what, found, counts in (
            ("inputs", len(node.inputs), self.input_counts),
            ("outputs", len(node.outputs), self.output_counts),
        ):
            if found not in counts:
                raise ValueError(f"{self.kind} cannot have {found} {what}")
        values = dict(self.defaults)
        for name, (kind, value) in node.attributes.items():
            if name not in self.attribute_types:
                raise ValueError(f"{self.kind}-{self.version} has no attribute {name!r}")
            if kind != self.attribute_types[name]:
                raise ValueError(f"attribute {name!r} of {self.kind} has the wrong type")
            if kind == TENSOR:
                value = tensors.read(value)
            values[name] = text(value) if isinstance(value, bytes) else value
        if missing := self.required - set(values):
            raise ValueError(f"{self.kind} lacks its attribute {min(missing)!r}")
        return values

    def check_types(self, dtypes: Sequence[np.dtype | None]) -> None:
        bound: dict[str, np.dtype] = {}
        for position, dtype in enumerate(dtypes):
            _, variable, allowed = self._operand(position)
            if dtype is None:
                continue
            if dtype not in allowed or bound.setdefault(variable, dtype) != dtype:
                expected = bound.get(variable, " or ".join(sorted(map(str, allowed))))
                raise ValueError(f"{self.operand_name(position)} is {dtype}; expected {expected}")

    def result_type(self, position: int, dtypes: Sequence[np.dtype | None]) -> np.dtype | None:
        """An output's type, if the types of the inputs settle it."""
        _, variable, allowed = self.results[min(position, len(self.results) - 1)]
        for index, dtype in enumerate(dtypes):
            if dtype is not None and self._operand(index)[1] == variable:
                return dtype
        return next(iter(allowed)) if len(allowed) == 1 else None

    def _operand(self, position: int) -> Parameter:
        return self.operands[min(position, len(self.operands) - 1)]  # The last may repeat.


def _value(attribute: Any) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    return text(value) if isinstance(value, bytes) else value


@functools.cache
def schema_of(kind: str, opset: int) -> Schema | None:
    """None if the opset has no such operator."""
    try:
        found = onnx.defs.get_schema(kind, opset)
    except onnx.defs.SchemaError:
        return None
    by_name = {f"tensor({type_name(code)})": dtype for code, dtype in DTYPES.items()}
    operands, results = (
        tuple(
            (x.name, x.type_str, frozenset(by_name[name] for name in x.types if name in by_name))
            for x in parameters
        )
        for parameters in (found.inputs, found.outputs)
    )
    attributes = found.attributes.items()
    return Schema(
        kind,
        found.since_version,
        operands,
        results,
        range(found.min_input, found.max_input + 1),
        range(found.min_output, found.max_output + 1),
        {name: int(x.type) for name, x in attributes},
        frozenset(name for name, x in attributes if x.required),
        {name: _value(x.default_value) for name, x in attributes if x.default_value.type},
    )

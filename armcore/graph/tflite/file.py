"""Copies what a TFLite flatbuffer holds into plain, checked records."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from armcore.graph.limits import MAX_RANK, Limits
from armcore.graph.tflite.root import Root, check_index, reporting_damage
from armcore.graph.tflite.schema import OPERATORS, OPTIONS, TABLES, TENSOR_TYPES
from armcore.graph.tflite.sparsity import Sparsity
from armcore.quantization import Quantization

ABSENT = -1  # The index of an optional input that is left out.

# Real models average under three, so a file with more counts as having more nodes.
_TENSORS_PER_NODE = 8
_DTYPES = {np.dtype(code).name.upper(): np.dtype(np.dtype(code).str) for code in "?bBhHiIqQefdF"}
_DTYPES["RESOURCE"] = _DTYPES["INT32"]  # A variable's handle is its number.
_NO_BYTES = np.empty(0, np.uint8)
_UNQUANTIZED = {"Scale": np.empty(0), "ZeroPoint": np.empty(0), "QuantizedDimension": 0}


class FileTensor:
    def __init__(self, fields: dict[str, Any], quantization: dict[str, Any]) -> None:
        self.name: str = fields["Name"]
        self.shape: tuple[int, ...] = tuple(fields["Shape"].tolist())
        if len(self.shape) > MAX_RANK or min(self.shape, default=0) < 0:
            shown = self.shape[: MAX_RANK + 1]
            raise ValueError(f"tensor {self.name!r} has the invalid shape {shown}")
        self.has_rank = bool(fields["HasRank"])  # Only newer converters write it.
        self._signature: np.ndarray = fields["ShapeSignature"]
        self.scales: np.ndarray = quantization["Scale"]
        self.zero_points: np.ndarray = quantization["ZeroPoint"]
        self.quantized_dimension: int = quantization["QuantizedDimension"]
        self.type_name = TENSOR_TYPES.get(fields["Type"]) or f"type {fields['Type']}"
        self.dtype = _DTYPES.get(self.type_name, np.dtype(np.void))
        self.is_variable = bool(fields["IsVariable"])
        self.is_sparse = bool(fields["Sparsity"])  # In the file: `data` is dense.
        self.sparsity: Sparsity | None = None
        self.data: np.ndarray | None = None

    @property
    def is_handle(self) -> bool:
        return self.type_name == "RESOURCE"

    @property
    def has_signature(self) -> bool:
        return bool(self._signature.size)

    @property
    def signature(self) -> tuple[int | None, ...] | None:
        """The shape, with None on each open axis. None itself if the rank is open."""
        if not self.shape and not self.has_rank:
            return None
        if self._signature.size != len(self.shape):
            return self.shape
        sizes = zip(self._signature.tolist(), self.shape, strict=True)
        return tuple(None if declared < 0 else size for declared, size in sizes)

    @cached_property
    def quant(self) -> Quantization | None:
        """None also where a Quantization cannot say it: its scales run along the last axis."""
        if not self.scales.size or self.dtype not in (np.int8, np.uint8):
            return None
        zero_points = set(self.zero_points.tolist()) or {0}
        along_last = len(self.shape) == 1 or self.quantized_dimension == len(self.shape) - 1
        if len(zero_points) > 1 or (self.scales.size > 1 and not along_last):
            return None
        return Quantization(self.scales, zero_points.pop())

    def channel_axis(self, shape: tuple[int, ...]) -> int:
        """The axis that per-channel scales run along, when the tensor has this shape."""
        # Old converters gave a bias the quantized_dimension of its four-dimensional weights.
        axis = 0 if len(shape) == 1 else self.quantized_dimension
        if not 0 <= axis < len(shape) or shape[axis] != self.scales.size:
            raise ValueError(
                f"tensor {self.name!r} of shape {shape} has {self.scales.size} scales "
                f"along axis {axis}"
            )
        return axis

    def affine(self, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
        """`scales` and `zero_points`, to broadcast against the tensor when it has this shape."""
        if not self.scales.size:
            raise ValueError(f"tensor {self.name!r} is {self.dtype} but has no quantisation")
        if self.zero_points.size not in (0, 1, self.scales.size):
            raise ValueError(
                f"tensor {self.name!r} has {self.scales.size} scales "
                f"and {self.zero_points.size} zero points"
            )
        axes = [1] * len(shape)
        if self.scales.size > 1:
            axes[self.channel_axis(shape)] = -1
        zero_points = self.zero_points if self.zero_points.size else np.zeros(1, np.int64)
        return {"scales": self.scales.reshape(axes), "zero_points": zero_points.reshape(axes)}


class FileOperator(NamedTuple):
    kind: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: dict[str, Any]  # By the schema's accessor names, such as "StrideW".
    intermediates: tuple[int, ...]  # Tensors that only state the scales of its inner results.

    @property
    def calls(self) -> list[int]:
        """The subgraphs that it runs."""
        return [index for name, index in self.options.items() if name.endswith("SubgraphIndex")]


class Subgraph(NamedTuple):
    tensors: list[FileTensor]
    operators: list[FileOperator]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class File(NamedTuple):
    main_index: int
    subgraphs: dict[int, Subgraph]  # The main one, and all that it can reach.

    @property
    def main(self) -> Subgraph:
        return self.subgraphs[self.main_index]


def parse(data: bytes, limits: Limits, signature: str | int | None = None) -> File:
    """A `signature` that is a number is that of a subgraph."""
    with reporting_damage():
        return _Parser(data, limits).file(signature)


def _indices(vector: np.ndarray, count: int, optional: bool = False) -> tuple[int, ...]:
    indices = tuple(vector.tolist())
    for index in indices:
        if not (optional and index == ABSENT):
            check_index(index, count, "tensor")
    return indices


class _Parser:
    def __init__(self, data: bytes, limits: Limits) -> None:
        self._limits = limits
        self._root = Root(data, limits)
        self._tables = self._root.tables
        self._kinds: dict[int, str] = {}
        self._operator_count = self._tensor_count = self._input_count = self._dense_bytes = 0

    def file(self, signature: str | int | None) -> File:
        if not self._root.fields["Subgraphs"].size:
            raise ValueError("the TFLite file holds no graph")
        main, subgraphs = self._main_index(signature), {}
        waiting = [main]
        while waiting:
            if (index := waiting.pop()) not in subgraphs:
                subgraphs[index] = self._subgraph(index)
                waiting += (called for op in subgraphs[index].operators for called in op.calls)
        return File(main, subgraphs)

    def _main_index(self, signature: str | int | None) -> int:
        """By default that of "serving_default"; else the first that has a signature; else 0."""
        if isinstance(signature, int):
            return signature
        signatures = self._root.signatures()
        indices: dict[str, int] = {key: x["SubgraphIndex"] for key, x in signatures.items()}
        if signature is None:
            return indices.get("serving_default", min(indices.values(), default=0))
        if signature not in indices:
            expected = f"expected one of {list(indices)}" if indices else "the file has none"
            raise ValueError(f"signature is {signature!r}; {expected}")
        return indices[signature]

    def _subgraph(self, index: int) -> Subgraph:
        fields = self._root.element("Subgraphs", index, "SubGraph", "subgraph")
        count = fields["Tensors"].size
        self._operator_count += fields["Operators"].size
        self._tensor_count += count
        self._limits.check_nodes(self._operator_count)
        self._limits.check_nodes(self._tensor_count // _TENSORS_PER_NODE)
        operators = [self._operator(position, count) for position in fields["Operators"].tolist()]
        self._input_count += sum(len(op.inputs) for op in operators)
        self._limits.check_nodes(self._input_count // _TENSORS_PER_NODE)
        written = {index for op in operators for index in op.outputs}
        positions = enumerate(fields["Tensors"].tolist())
        return Subgraph(
            [self._tensor(position, index in written) for index, position in positions],
            operators,
            _indices(fields["Inputs"], count),
            _indices(fields["Outputs"], count),
        )

    def _tensor(self, position: int, is_written: bool) -> FileTensor:
        fields, quantization = self._tables.read(position, TABLES["Tensor"]), _UNQUANTIZED
        if fields["Quantization"]:
            quantization = self._tables.read(
                fields["Quantization"], TABLES["QuantizationParameters"]
            )
        tensor = FileTensor(fields, quantization)
        is_readable = tensor.type_name == "INT4" or tensor.dtype.kind != "V"
        if is_written or tensor.is_handle or not is_readable:
            return tensor
        if tensor.is_sparse:
            tensor.data = self._densified(tensor, fields)
        elif (
            values := self._values(tensor, fields["Buffer"], math.prod(tensor.shape))
        ) is not None:
            tensor.data = values.reshape(tensor.shape)
        return tensor

    def _densified(self, tensor: FileTensor, fields: dict[str, Any]) -> np.ndarray:
        try:
            sparsity = Sparsity(self._tables, fields["Sparsity"], tensor.shape)
        except ValueError as error:
            raise ValueError(f"sparse tensor {tensor.name!r} is corrupt: {error}") from error
        if (values := self._values(tensor, fields["Buffer"], sparsity.count)) is None:
            raise ValueError(f"sparse tensor {tensor.name!r} is not a constant")
        self._dense_bytes += math.prod(filter(None, tensor.shape)) * values.itemsize
        self._limits.check_bytes(self._dense_bytes, "the sparse weights, made dense,")
        tensor.sparsity = sparsity
        return sparsity.dense(values)

    def _values(self, tensor: FileTensor, buffer: int, count: int) -> np.ndarray | None:
        """Those of a constant. int4, two to a byte with the low half first, becomes int8."""
        is_packed = tensor.type_name == "INT4"
        size = (count + 1) // 2 if is_packed else count * tensor.dtype.itemsize
        raw = self._root.buffer(buffer)
        if raw is None and size:
            return None
        raw = _NO_BYTES if raw is None else raw[:size]
        if raw.size < size:
            raise ValueError(
                f"the buffer of tensor {tensor.name!r} is too short: {raw.size} bytes, "
                f"where {tensor.type_name.lower()} of shape {tensor.shape} takes {size}"
            )
        if not is_packed:
            return raw.view(tensor.dtype)
        self._tables.spend(count)
        tensor.dtype = np.dtype(np.int8)
        return (np.stack([raw << 4, raw], axis=1).view(np.int8) >> 4).reshape(-1)[:count]

    def _kind(self, index: int) -> str:
        if index not in self._kinds:
            code = self._root.element("OperatorCodes", index, "OperatorCode", "operator code")
            # Writers fill the old one-byte field, the new one, or both.
            number = max(code["BuiltinCode"], code["DeprecatedBuiltinCode"])
            kind = OPERATORS.get(number, f"builtin operator {number}")
            custom = f"custom operator {code['CustomCode']!r}"
            self._kinds[index] = custom if kind == "CUSTOM" else kind
        return self._kinds[index]

    def _operator(self, position: int, tensor_count: int) -> FileOperator:
        fields, options = self._tables.read(position, TABLES["Operator"]), {}
        for union, members in OPTIONS.items():
            if fields[union] and (member := members.get(fields[f"{union}Type"])):
                for name, value in self._tables.read(fields[union], member).items():
                    options[name] = value.tolist() if isinstance(value, np.ndarray) else value
        if fields["CustomOptions"].size:
            self._tables.spend(fields["CustomOptions"].size)
            options["Custom"] = fields["CustomOptions"].tobytes()
        return FileOperator(
            self._kind(fields["OpcodeIndex"]),
            _indices(fields["Inputs"], tensor_count, optional=True),
            _indices(fields["Outputs"], tensor_count),
            options,
            _indices(fields["Intermediates"], tensor_count),
        )

"""Copies what a TFLite flatbuffer holds into plain, checked records."""

from __future__ import annotations

import inspect
import math
import struct
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from armcore._extras import require
from armcore.graph.ir.views import MAX_RANK
from armcore.graph.limits import Limits
from armcore.quantization import Quantization

IDENTIFIER = b"TFL3"
ABSENT = -1  # The index of an optional input that is left out.

# Real models average under three, so a file with more counts as having more nodes.
_TENSORS_PER_NODE = 8
_DTYPES = {np.dtype(code).name.upper(): np.dtype(np.dtype(code).str) for code in "?bBhHiIqQefd"}


@dataclass(frozen=True)
class FileTensor:
    name: str
    shape: tuple[int, ...]
    signature: tuple[int | None, ...]
    dtype: np.dtype
    unsupported: str | None  # What about it we cannot run, should an operator use it.
    data: np.ndarray | None
    scales: np.ndarray
    zero_points: np.ndarray
    quantized_dimension: int

    @cached_property
    def quant(self) -> Quantization | None:
        if self.dtype not in (np.int8, np.uint8) or not self.scales.size:
            return None
        zero_points = set(self.zero_points.tolist()) or {0}
        if len(zero_points) > 1:
            raise ValueError(f"tensor {self.name!r} has several zero points; expected one")
        scale = float(self.scales[0]) if self.scales.size == 1 else self.scales
        return Quantization(scale, zero_points.pop())

    def channel_axis(self) -> int:
        """The axis that per-channel scales run along."""
        # Old converters gave a bias the quantized_dimension of its four-dimensional weights.
        axis = 0 if len(self.shape) == 1 else self.quantized_dimension
        if not 0 <= axis < len(self.shape) or self.shape[axis] != self.scales.size:
            raise ValueError(
                f"tensor {self.name!r} of shape {self.shape} has {self.scales.size} scales "
                f"along axis {axis}"
            )
        return axis


@dataclass(frozen=True)
class FileOperator:
    kind: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: dict[str, Any]  # By the schema's accessor names, such as "StrideW".


@dataclass(frozen=True)
class File:
    tensors: list[FileTensor]
    operators: list[FileOperator]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


def parse(data: bytes, limits: Limits) -> File:
    try:
        return _Parser(data, limits).file()
    except (struct.error, TypeError, IndexError, OverflowError) as error:
        raise ValueError(f"the TFLite file is cut off or corrupt ({error})") from error


def _enum_names(enum: type) -> dict[int, str]:
    return {value: name for name, value in vars(enum).items() if not name.startswith("_")}


def _check_index(index: int, count: int, what: str) -> int:
    if not 0 <= index < count:
        raise ValueError(f"{what} index {index} is out of range; the file has {count}")
    return index


class _Parser:
    def __init__(self, data: bytes, limits: Limits) -> None:
        self._schema = require("tflite", "models")
        self._data = data
        self._limits = limits
        self._model = self._schema.Model.GetRootAs(data)
        self._type_names = _enum_names(self._schema.TensorType)
        self._operator_names = _enum_names(self._schema.BuiltinOperator)
        self._option_names = _enum_names(self._schema.BuiltinOptions)
        # Tables may share their contents, so a small file could describe an enormous graph.
        self._budget = 16 * len(data)

    def file(self) -> File:
        if self._model.SubgraphsLength() < 1:
            raise ValueError("the TFLite file holds no graph")
        graph = self._model.Subgraphs(0)
        count = graph.TensorsLength()
        self._limits.check_nodes(graph.OperatorsLength())
        self._limits.check_nodes(count // _TENSORS_PER_NODE)
        operators = [
            self._operator(graph.Operators(i), count) for i in range(graph.OperatorsLength())
        ]
        self._limits.check_nodes(sum(len(op.inputs) for op in operators) // _TENSORS_PER_NODE)
        return File(
            [self._tensor(graph.Tensors(i)) for i in range(count)],
            operators,
            self._indices(graph.InputsAsNumpy, count),
            self._indices(graph.OutputsAsNumpy, count),
        )

    def _spend(self, count: int) -> None:
        self._budget -= count
        if self._budget < 0:
            raise ValueError("the TFLite file is corrupt (its tables overlap)")

    def _array(self, accessor: Any) -> np.ndarray:
        try:
            vector = accessor()
        except ValueError as error:
            raise IndexError("a vector runs past the end") from error
        return vector if isinstance(vector, np.ndarray) else np.empty(0, np.uint8)

    def _vector(self, accessor: Any) -> np.ndarray:
        vector = self._array(accessor)
        self._spend(vector.size)
        return vector

    def _text(self, text: bytes | None) -> str:
        self._spend(len(text or b""))
        return (text or b"").decode(errors="replace")

    def _indices(self, accessor: Any, count: int, optional: bool = False) -> tuple[int, ...]:
        return tuple(
            index if optional and index == ABSENT else _check_index(index, count, "tensor")
            for index in self._vector(accessor).tolist()
        )

    def _tensor(self, table: Any) -> FileTensor:
        name = self._text(table.Name())
        shape = tuple(self._vector(table.ShapeAsNumpy).tolist())
        if len(shape) > MAX_RANK or min(shape, default=0) < 0:
            raise ValueError(f"tensor {name!r} has the invalid shape {shape[: MAX_RANK + 1]}")
        signature = self._vector(table.ShapeSignatureAsNumpy).tolist()
        if len(signature) != len(shape):
            signature = shape

        scales = zero_points = np.empty(0)
        dimension = 0
        if (quantization := table.Quantization()) is not None:
            scales = self._vector(quantization.ScaleAsNumpy)
            zero_points = self._vector(quantization.ZeroPointAsNumpy)
            dimension = quantization.QuantizedDimension()

        type_name = self._type_names.get(table.Type(), f"type {table.Type()}")
        dtype = _DTYPES.get(type_name, np.dtype(np.void))
        unsupported = None
        if type_name not in _DTYPES or (type_name == "INT16" and scales.size):
            unsupported = f"{type_name} tensors"
        elif table.Sparsity() is not None:
            unsupported = "sparse tensors"
        data = None if unsupported else self._constant(table.Buffer(), name, shape, dtype)
        dynamic = tuple(None if s < 0 else size for s, size in zip(signature, shape, strict=True))
        return FileTensor(
            name, shape, dynamic, dtype, unsupported, data, scales, zero_points, dimension
        )

    def _constant(
        self, index: int, name: str, shape: tuple[int, ...], dtype: np.dtype
    ) -> np.ndarray | None:
        buffer = self._model.Buffers(_check_index(index, self._model.BuffersLength(), "buffer"))
        raw = self._array(buffer.DataAsNumpy)
        if start := buffer.Offset() if buffer.Offset() > 1 else 0:  # Stored after the flatbuffer.
            raw = np.frombuffer(self._data, np.uint8)[start : start + buffer.Size()]
        expected = math.prod(shape) * dtype.itemsize
        if expected and not raw.size and not start:
            return None
        if raw.size < expected:
            raise ValueError(
                f"the buffer of tensor {name!r} is too short: {raw.size} bytes, "
                f"where {dtype} of shape {shape} takes {expected}"
            )
        return raw[:expected].view(dtype).reshape(shape)

    def _operator(self, table: Any, tensor_count: int) -> FileOperator:
        index = _check_index(
            table.OpcodeIndex(), self._model.OperatorCodesLength(), "operator code"
        )
        code = self._model.OperatorCodes(index)
        number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
        kind = self._operator_names.get(number, f"builtin operator {number}")
        if kind == "CUSTOM":
            kind = f"custom operator {self._text(code.CustomCode())!r}"
        return FileOperator(
            kind,
            self._indices(table.InputsAsNumpy, tensor_count, optional=True),
            self._indices(table.OutputsAsNumpy, tensor_count),
            self._options(table),
        )

    def _options(self, table: Any) -> dict[str, Any]:
        union = table.BuiltinOptions()
        name = self._option_names.get(table.BuiltinOptionsType(), "NONE")
        if union is None or name == "NONE":
            return {}
        options = getattr(self._schema, name)()
        options.Init(union.Bytes, union.Pos)
        found = {}
        for field, accessor in vars(type(options)).items():
            if field.endswith("AsNumpy"):
                found[field.removesuffix("AsNumpy")] = self._vector(
                    getattr(options, field)
                ).tolist()
            elif inspect.isfunction(accessor) and accessor.__code__.co_argcount == 1:
                found[field] = accessor(options)
        return found

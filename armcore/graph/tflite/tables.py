"""Reads chosen fields of a flatbuffer's tables, through the FlatBuffers runtime."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from armcore._extras import require

_NO_ELEMENTS = np.empty(0, np.uint8)


class Field(NamedTuple):
    """`kind` is a number type of the runtime's, "string", "table", or one of those in brackets.

    A table is read as its position. One that is absent is 0, and an absent vector is empty.
    """

    slot: int
    kind: str
    default: int = 0


class _Shape(NamedTuple):
    """What all tables with one vtable share: the absent fields' values, and where the rest lie."""

    absent: dict[str, Any]
    present: list[tuple[str, str, Any, int]]  # Name, kind, a dtype or a packer, and the offset.


class TableReader:
    """Damage gives struct.error, TypeError, IndexError, or a ValueError that names it."""

    def __init__(self, data: bytes) -> None:
        flatbuffers = require("flatbuffers", "models")
        self._data = data
        self._types = flatbuffers.number_types
        # Table's own methods check each argument again, which takes longer than the reading.
        self._number, self._array = flatbuffers.encode.Get, flatbuffers.encode.GetVectorAsNumpy
        self._signed, self._unsigned = flatbuffers.packer.soffset, flatbuffers.packer.uoffset
        self._table = flatbuffers.Table(data, 0)
        self._shapes: dict[tuple[int, int], _Shape] = {}
        # Tables may share their contents, so a small file could describe an enormous graph.
        self._budget = 16 * len(data)
        self.root: int = self._table.Indirect(0)

    def spend(self, count: int) -> None:
        """Counts elements that are about to be copied or visited."""
        self._budget -= count
        if self._budget < 0:
            raise ValueError("the TFLite file is corrupt (its tables overlap)")

    def read(self, position: int, fields: Mapping[str, Field]) -> dict[str, Any]:
        """`fields` must outlive the reader. Vectors of numbers are views of the file's bytes."""
        # Finding a field costs three reads, and writers give like tables one vtable.
        key = position - self._number(self._signed, self._data, position), id(fields)
        if key not in self._shapes:
            self._shapes[key] = self._shape(position, fields)
        absent, present = self._shapes[key]
        values = absent.copy()
        for name, kind, element, offset in present:
            if kind == "table":
                values[name] = self._table.Indirect(position + offset)
            elif kind == "string":
                text = self._table.String(position + offset)
                self.spend(len(text))
                values[name] = text.decode(errors="replace")
            elif kind[0] == "[":
                values[name] = self._vector(kind, element, position + offset)
            else:
                values[name] = self._number(element, self._data, position + offset)
        return values

    def _shape(self, position: int, fields: Mapping[str, Field]) -> _Shape:
        shape, self._table.Pos = _Shape({}, []), position
        for name, (slot, kind, default) in fields.items():
            is_vector = kind[0] == "["
            if offset := self._table.Offset(4 + 2 * slot):
                flags = getattr(self._types, f"{kind.strip('[]')}Flags", self._types.UOffsetTFlags)
                element = self._types.to_numpy_type(flags) if is_vector else flags.packer_type
                shape.present.append((name, kind, element, offset))
            elif is_vector:
                shape.absent[name] = _NO_ELEMENTS
            else:
                shape.absent[name] = "" if kind == "string" else default
        return shape

    def _vector(self, kind: str, dtype: np.dtype, field: int) -> np.ndarray:
        head = field + self._number(self._unsigned, self._data, field)
        count, start = self._number(self._unsigned, self._data, head), head + 4
        try:
            vector: np.ndarray = self._array(dtype, self._data, count, start)
        except ValueError as error:
            raise IndexError("a vector runs past the end") from error
        if kind != "[Uint8]":  # Weights, which are not visited, and which tensors may share.
            self.spend(count)
        if kind == "[table]":  # Each offset counts from where it lies.
            return np.asarray(np.arange(start, start + 4 * count, 4) + vector)
        return vector

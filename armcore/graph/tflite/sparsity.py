"""Where a sparse tensor's stored values lie in its dense form.

The tensor's axes, some of them cut into blocks, are walked as a tree with a level for each axis and
each block. A dense level has every index under each node, and a compressed (CSR) one lists them.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from armcore.graph.limits import MAX_RANK
from armcore.graph.tflite.schema import TABLES
from armcore.graph.tflite.tables import TableReader
from armcore.runtime.tensor import Array, Shape

_DENSE, _CSR = range(2)
_INDEX_VECTORS = {1: "Int32Vector", 2: "Uint16Vector", 3: "Uint8Vector"}


class Level(NamedTuple):
    """A compressed one has `children`, the count under each node above, and their `indices`."""

    size: int
    stride: int
    children: Array | None = None
    indices: Any = None


class Sparsity:
    """Checks the metadata, and allocates nothing larger than it. `count` values are stored."""

    def __init__(self, tables: TableReader, position: int, shape: Shape) -> None:
        self._tables, self._shape = tables, shape
        fields = tables.read(position, TABLES["SparsityParameters"])
        order, blocked = fields["TraversalOrder"].tolist(), fields["BlockMap"].tolist()
        self.order, self.blocked = order, blocked
        rank, depth = len(shape), len(shape) + len(blocked)
        if len(blocked) != len(set(blocked).intersection(range(rank))):
            raise ValueError(f"its block map {blocked[:MAX_RANK]} does not fit shape {shape}")
        if sorted(order) != [*range(depth)] or fields["DimMetadata"].size != depth:
            raise ValueError(f"its traversal order and metadata do not each list {depth} axes")
        positions = zip(order, fields["DimMetadata"].tolist(), strict=True)
        metadata = {axis: tables.read(at, TABLES["DimensionMetadata"]) for axis, at in positions}

        sizes, strides = [*shape], [math.prod(shape[axis + 1 :]) for axis in range(rank)]
        for number, axis in enumerate(blocked):
            block = metadata[rank + number]["DenseSize"]
            if block < 1 or shape[axis] % block:
                raise ValueError(f"blocks of {block} do not fit axis {axis} of shape {shape}")
            sizes.append(block)
            strides.append(strides[axis])
            sizes[axis], strides[axis] = shape[axis] // block, strides[axis] * block
        self.count = 1
        self.levels = [self._level(metadata[axis], sizes[axis], strides[axis]) for axis in order]

    def dense(self, values: Array) -> Array:
        """The rest are stored zeros, as in LiteRT, whatever the zero point."""
        result = np.zeros(math.prod(self._shape), values.dtype)
        if self.count:
            offsets = np.zeros(1, np.int64)
            for size, stride, children, indices in self.levels:
                if children is None:
                    offsets = np.add.outer(offsets, np.arange(size) * stride).ravel()
                else:
                    offsets = offsets.repeat(children) + indices.astype(np.int64) * stride
            result[offsets] = values
        return result.reshape(self._shape)

    def _level(self, fields: dict[str, Any], size: int, stride: int) -> Level:
        if fields["Format"] == _DENSE:
            if fields["DenseSize"] != size:
                raise ValueError(f"a dense axis has size {fields['DenseSize']}; expected {size}")
            self.count *= size
            return Level(size, stride)
        if fields["Format"] != _CSR:
            raise ValueError(f"an axis has the unknown format {fields['Format']}")
        segments, indices = (self._vector(fields, x) for x in ("ArraySegments", "ArrayIndices"))
        children = np.diff(segments.astype(np.int64))
        if (
            segments.size != self.count + 1
            or (segments[0], segments[-1]) != (0, indices.size)
            or not 0 <= children.min(initial=0) <= children.max(initial=0) <= size
        ):
            raise ValueError(
                f"its segments do not divide {indices.size} indices "
                f"among {self.count} rows of {size}"
            )
        if indices.size and not 0 <= int(indices.min()) <= int(indices.max()) < size:
            raise ValueError(f"an index is outside an axis of size {size}")
        self.count = indices.size
        return Level(size, stride, children, indices)

    def _vector(self, fields: dict[str, Any], name: str) -> Array:
        if not fields[name] or (table := _INDEX_VECTORS.get(fields[f"{name}Type"])) is None:
            raise ValueError("a compressed axis lacks its segments or its indices")
        values: Array = self._tables.read(fields[name], TABLES[table])["Values"]
        return values

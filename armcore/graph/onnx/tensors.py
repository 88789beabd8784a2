"""Turns a file's tensors into arrays, wherever their bytes are kept."""

from __future__ import annotations

import io
import math
from pathlib import Path
from typing import Any

import numpy as np

from armcore.graph.limits import MAX_RANK, Limits

_EXTERNAL = 1
# Each type's code, and the field that lists its values where a tensor has no raw bytes.
_TYPES = {
    1: ("float32", "float_data"),
    2: ("uint8", "int32_data"),
    3: ("int8", "int32_data"),
    4: ("uint16", "int32_data"),
    5: ("int16", "int32_data"),
    6: ("int32", "int32_data"),
    7: ("int64", "int64_data"),
    9: ("bool", "int32_data"),
    10: ("float16", "int32_data"),
    11: ("float64", "double_data"),
    12: ("uint32", "uint64_data"),
    13: ("uint64", "uint64_data"),
}
DTYPES: dict[int, np.dtype] = {code: np.dtype(name) for code, (name, _) in _TYPES.items()}


class TensorReader:
    """Takes the values out of tensors' messages, which it leaves marked as external.

    External bytes are read from `stored`, which holds them end to end, or else beside `model`.
    `arrays` holds every tensor's values, in the order in which to store them.
    """

    def __init__(self, model: Path | None, stored: io.BytesIO | None, limits: Limits) -> None:
        self.arrays: list[np.ndarray] = []
        self._model = model
        self._stored = stored
        self._limits = limits
        self._total = 0
        self._paths: dict[str, Path] = {}
        self._read: dict[int, tuple[Any, np.ndarray]] = {}  # Each call of a function asks again.

    @property
    def has_read_files(self) -> bool:
        return bool(self._paths)

    def read(self, tensor: Any) -> np.ndarray:
        try:
            if id(tensor) not in self._read:
                self._read[id(tensor)] = tensor, self._array(tensor)
            return self._read[id(tensor)][1]
        except (ValueError, OSError, RuntimeError) as error:  # The last is a loop of links.
            name = tensor.name.decode(errors="replace")
            raise ValueError(f"tensor {name!r}: {error}") from error

    def _array(self, tensor: Any) -> np.ndarray:
        shape, dtype = tuple(tensor.dims[:]), DTYPES[tensor.data_type]
        if shape and (len(shape) > MAX_RANK or min(shape) < 0):
            raise ValueError(f"{shape} is not a valid shape")
        nbytes = math.prod(shape) * dtype.itemsize
        self._total += nbytes
        self._limits.check_bytes(self._total, "the model's weights")
        raw: Any
        if tensor.data_location == _EXTERNAL:
            raw = self._external_bytes(tensor, nbytes)
        elif tensor.HasField("raw_data"):
            raw = tensor.raw_data
            tensor.ClearField("raw_data")
        else:
            raw = _listed_values(tensor, shape).view(np.uint8)
        _check_length(len(raw), nbytes, "bytes", shape)
        tensor.data_location = _EXTERNAL
        self.arrays.append(np.ndarray(shape, dtype, raw))
        return self.arrays[-1]

    def _external_bytes(self, tensor: Any, nbytes: int) -> bytes:
        if self._stored is not None:
            return self._stored.read(nbytes)
        if self._model is None:
            raise ValueError("its weights are in another file, so load the model by its path")
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        if location not in self._paths:
            self._paths[location] = _weights_path(self._model, location)
        path = self._paths[location]
        offset, size = int(entries.get("offset", 0)), path.stat().st_size
        _check_length(int(entries.get("length", nbytes)), nbytes, "bytes", tuple(tensor.dims))
        if not 0 <= offset <= size - nbytes:
            raise ValueError(
                f"{location!r} is too short: {size} bytes, for {nbytes} at offset {offset}"
            )
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(nbytes)


def _listed_values(tensor: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Empties the tensor's list. Narrow types, float16 among them, are listed as their bits."""
    dtype, field = DTYPES[tensor.data_type], _TYPES[tensor.data_type][1]
    values = getattr(tensor, field)
    _check_length(len(values), math.prod(shape), "values", shape)
    if field == "int32_data":
        array = np.array(values, np.int32).astype(f"u{dtype.itemsize}")
    else:
        array = np.array(values, np.uint64 if field == "uint64_data" else dtype)
        array = array.astype(dtype, copy=False)
    tensor.ClearField(field)
    return array


def _weights_path(model: Path, location: str) -> Path:
    path = (model.parent / location).resolve()
    if not any(map(path.is_relative_to, _weight_folders(model))):
        raise ValueError(f"its external weights {location!r} are outside the model's folder")
    if not path.is_file():  # Opening a pipe would block.
        raise ValueError(f"its external weights {location!r} are missing, or not a plain file")
    with path.open("rb") as file:
        if file.read(23) == b"version https://git-lfs":
            raise ValueError(f"{location!r} is a Git LFS pointer; run `git lfs pull`")
    return path


def _weight_folders(model: Path) -> list[Path]:
    """The model's folder, and if the model is a link, the folder that it leads to.

    Hugging Face's cache links a model's files into its repository's blobs, or the cache's.
    """
    folder = model.parent.resolve()
    for snapshots in folder.parents:
        if snapshots.name == "snapshots" and model.is_symlink():
            stores = [snapshots.parent / "blobs", snapshots.parent.parent / "blobs"]
            if any(map(model.resolve().is_relative_to, stores)):
                return [folder, *stores]
    return [folder, model.resolve().parent]


def _check_length(found: int, expected: int, unit: str, shape: tuple[int, ...]) -> None:
    if found != expected:
        raise ValueError(
            f"its buffer is too {'short' if found < expected else 'long'}: {found} {unit}, "
            f"where shape {shape} needs {expected}"
        )

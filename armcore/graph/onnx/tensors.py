"""Turns a file's tensors into arrays, wherever their bytes are kept."""

from __future__ import annotations

import io
import math
from pathlib import Path
from typing import Any

import numpy as np

from armcore._extras import require
from armcore.graph.limits import MAX_RANK, Limits

onnx = require("onnx", "models")

DTYPES: dict[int, np.dtype] = {
    code: np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code))
    for name, code in onnx.TensorProto.DataType.items()
    if name in ("FLOAT", "FLOAT16", "DOUBLE", "BOOL")
    or name.removeprefix("U") in ("INT8", "INT16", "INT32", "INT64")
}


def type_name(code: int) -> str:
    types = onnx.TensorProto.DataType
    return types.Name(code).lower() if code in types.values() else f"type {code}"


def text(value: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    return value if isinstance(value, str) else value.decode()


class TensorReader:
    """Reads external bytes beside `model`, or else from `stored`, which holds them end to end."""

    def __init__(self, model: Path | None, stored: io.BytesIO, limits: Limits) -> None:
        self.external: list[bytes] = []
        self._model = model
        self._stored = stored
        self._limits = limits
        self._total = 0

    def read(self, tensor: Any) -> np.ndarray:
        try:
            return self._array(tensor)
        except (ValueError, OSError, RuntimeError) as error:  # The last is a loop of links.
            raise ValueError(f"tensor {tensor.name!r}: {error}") from error

    def _array(self, tensor: Any) -> np.ndarray:
        shape, dtype = tuple(tensor.dims), DTYPES[tensor.data_type]
        if len(shape) > MAX_RANK or min(shape, default=0) < 0:
            raise ValueError(f"{shape} is not a valid shape")
        count = math.prod(shape)
        self._total += count * dtype.itemsize
        self._limits.check_bytes(self._total, "the model's weights")
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            raw = self._external_bytes(tensor, count * dtype.itemsize)
            self.external.append(raw)
        elif tensor.HasField("raw_data"):
            raw = tensor.raw_data
        else:
            values = getattr(tensor, onnx.helper.tensor_dtype_to_field(tensor.data_type))
            _check_length(len(values), count, "values", shape)
            return onnx.numpy_helper.to_array(tensor)
        _check_length(len(raw), count * dtype.itemsize, "bytes", shape)
        return np.frombuffer(raw, dtype).reshape(shape)

    def _external_bytes(self, tensor: Any, nbytes: int) -> bytes:
        if self._model is None:
            return self._stored.read(nbytes)
        entries = {entry.key: text(entry.value) for entry in tensor.external_data}
        location = entries.get("location", "")
        path = (self._model.parent / location).resolve()
        if not any(map(path.is_relative_to, _weight_folders(self._model))):
            raise ValueError(f"its external weights {location!r} are outside the model's folder")
        if not path.is_file():  # Opening a pipe would block.
            raise ValueError(f"its external weights {location!r} are missing, or not a plain file")
        offset, size = int(entries.get("offset", 0)), path.stat().st_size
        _check_length(int(entries.get("length", nbytes)), nbytes, "bytes", tuple(tensor.dims))
        with path.open("rb") as file:
            if file.read(23) == b"version https://git-lfs":
                raise ValueError(f"{location!r} is a Git LFS pointer; run `git lfs pull`")
            if not 0 <= offset <= size - nbytes:
                raise ValueError(
                    f"{location!r} is too short: {size} bytes, for {nbytes} at offset {offset}"
                )
            file.seek(offset)
            return file.read(nbytes)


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

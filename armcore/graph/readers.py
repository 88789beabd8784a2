"""From whatever holds a model's file, or from a pickle's bytes, to that format's reader.

Each reader is imported when it is first needed.
"""

from __future__ import annotations

import io
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from armcore.graph.limits import Limits
from armcore.graph.source import Source

if TYPE_CHECKING:
    from armcore.graph.onnx import OnnxSource

_CHUNK_BYTES = 16 << 20
_BYTES = (bytes, bytearray, memoryview)


def _is_proto(source: Any) -> bool:
    return getattr(getattr(source, "DESCRIPTOR", None), "full_name", None) == "onnx.ModelProto"


def path_of(source: Any) -> Path | None:
    """Where the file lies on disk, if it does. A member of an archive has a name, but no place."""
    if isinstance(source, str | os.PathLike):
        return Path(source)
    if isinstance(name := getattr(source, "name", None), str):
        with suppress(OSError, ValueError, AttributeError):
            if os.path.samestat(os.fstat(source.fileno()), os.stat(name)):
                return Path(name)
    return None


def _contents(source: Any, limits: Limits) -> bytes:
    """Bytes that the caller cannot change afterwards."""
    if isinstance(source, str | os.PathLike):
        limits.check_bytes(os.stat(source).st_size, "the file")
        return Path(source).read_bytes()
    if _is_proto(source):
        source = source.SerializeToString()
    if isinstance(source, _BYTES):
        limits.check_bytes(memoryview(source).nbytes, "the file")
        return bytes(source)
    if isinstance(source, io.IOBase) and source.writable() and not source.readable():
        raise ValueError("the file is not open for reading")
    if not hasattr(source, "read") or not isinstance(source.read(0), _BYTES):
        raise TypeError(
            f"source is a {type(source).__name__}; "
            "expected a path, bytes, a binary file or an onnx.ModelProto"
        )
    gathered = io.BytesIO()
    while chunk := source.read(min(_CHUNK_BYTES, limits.max_bytes + 1)):
        limits.check_bytes(gathered.tell() + len(chunk), "the file")
        gathered.write(chunk)
    return gathered.getvalue()


def _detect_format(data: bytes, path: Path | None) -> str:
    if not data:
        raise ValueError("the file is empty")
    if data.startswith(b"version https://git-lfs"):
        raise ValueError("the file is a Git LFS pointer, not the model; run `git lfs pull`")
    if data[4:8] == b"TFL3":
        return "tflite"
    # ONNX has no signature, but its first field is the IR version, whose protobuf tag is 8.
    if data[0] == 8 or (path and path.suffix.lower() == ".onnx"):
        return "onnx"
    raise ValueError("the file is neither a TFLite nor an ONNX model")


def read(source: Any, path: Path | None, limits: Limits, signature: str | None) -> Source:
    """`path` is what `path_of` gave."""
    # The ONNX reader copies what it keeps, and frees the file's bytes by closing the stream.
    stream = io.BytesIO(_contents(source, limits))
    if not _is_proto(source) and _detect_format(stream.getvalue(), path) == "tflite":
        return restore("tflite", stream.getvalue(), limits, signature)
    if signature is not None:
        raise ValueError(f"signature is {signature!r}, but only TFLite files have signatures")
    from armcore.graph import onnx

    return onnx.read(stream, path, limits)


def read_onnx(source: Any, path: Path | None, limits: Limits) -> OnnxSource:
    """As `read`, for a caller that takes no other format."""
    from armcore.graph import onnx

    return onnx.read(io.BytesIO(_contents(source, limits)), path, limits)


def tflite_contents(source: Any, limits: Limits) -> bytes:
    """For a caller that takes no other format."""
    data = _contents(source, limits)
    if _detect_format(data, None) != "tflite":
        raise ValueError("the file is not a TFLite model")
    return data


def restore(format: str, data: bytes, limits: Limits, signature: str | None) -> Source:
    """From what `Source.serialize` gave."""
    if format == "tflite":
        from armcore.graph.tflite import TFLiteSource

        return TFLiteSource(data, limits, signature)
    if format == "onnx":
        from armcore.graph import onnx

        return onnx.restore(data, limits)
    from armcore.graph import builtin

    return builtin.restore(data)

"""A tensor's description, as the dict that LiteRT gives."""

from __future__ import annotations

from typing import Any

import numpy as np

from armcore.graph.tflite.file import FileTensor
from armcore.graph.tflite.sparsity import Level, Sparsity
from armcore.runtime.tensor import Shape

Details = dict[str, Any]


def _level(level: Level) -> dict[str, Any]:
    if level.children is None:
        return {"format": 0, "dense_size": level.size}
    segments = np.concatenate([[0], level.children.cumsum()]).astype(np.int32)
    return {
        "format": 1,
        "array_segments": segments,
        "array_indices": level.indices.astype(np.int32),
    }


def _sparsity(sparsity: Sparsity) -> dict[str, Any]:
    blocks = {"block_map": np.array(sparsity.blocked, np.int32)} if sparsity.blocked else {}
    levels = list(map(_level, sparsity.levels))
    return {"traversal_order": np.array(sparsity.order, np.int32), **blocks, "dim_metadata": levels}


def details(tensor: FileTensor, index: int, shape: Shape, compress_zero_points: bool) -> Details:
    """`shape` is the one that the tensor has now."""
    scales, zero_points = tensor.scales.astype(np.float32), tensor.zero_points.astype(np.int32)
    if not scales.size or (compress_zero_points and len(set(zero_points.tolist())) == 1):
        zero_points = zero_points[: min(scales.size, 1)]
    is_per_tensor = scales.size == 1
    signature = tensor.signature if tensor.has_signature else shape
    return {
        "name": tensor.name,
        "index": index,
        "shape": np.array(shape, np.int32),
        "shape_signature": np.array([-1 if n is None else n for n in signature or ()], np.int32),
        "dtype": np.object_ if tensor.is_handle or tensor.dtype.kind == "V" else tensor.dtype.type,
        "quantization": (scales.item(), int(zero_points[:1].sum())) if is_per_tensor else (0.0, 0),
        "quantization_parameters": {
            "scales": scales,
            "zero_points": zero_points,
            "quantized_dimension": tensor.quantized_dimension if scales.size else 0,
            "block_size": 0,
        },
        "sparsity_parameters": _sparsity(tensor.sparsity) if tensor.sparsity else {},
    }

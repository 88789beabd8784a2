"""Operators that exporters emit to work out sizes, grids and masks. None has a kernel, so they
are accepted only on constants and shapes, and computed while planning."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from armcore.graph.ir.builder import Builder
from armcore.graph.ir.nodes import Tensor
from armcore.graph.onnx.operands import Operands, lowers

_ARITHMETIC: dict[str, Callable[..., np.ndarray]] = {
    "Abs": np.abs,
    "Ceil": np.ceil,
    "Floor": np.floor,
    "Round": np.rint,
}
_LOGIC: dict[str, Callable[..., np.ndarray]] = {
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Not": np.logical_not,
    "And": np.logical_and,
    "Or": np.logical_or,
}
CONSTANT_ONLY = (*_ARITHMETIC, *_LOGIC, "Mod", "Where", "Range", "Tile", "ReduceProd")


def _folded(
    b: Builder, op: Operands, function: Callable[..., np.ndarray], dtype: np.dtype
) -> Tensor:
    return b.numpy(function, op.inputs, np.broadcast_shapes(*(x.shape for x in op.inputs)), dtype)


@lowers(*_ARITHMETIC)
def _arithmetic(b: Builder, op: Operands) -> Tensor:
    return _folded(b, op, _ARITHMETIC[op.kind], op[0].dtype)


@lowers(*_LOGIC)
def _logic(b: Builder, op: Operands) -> Tensor:
    return _folded(b, op, _LOGIC[op.kind], np.dtype(bool))


@lowers("Mod")
def _mod(b: Builder, op: Operands) -> Tensor:
    return _folded(b, op, np.fmod if op.attribute("fmod") else np.mod, op[0].dtype)


@lowers("Where")
def _where(b: Builder, op: Operands) -> Tensor:
    return _folded(b, op, np.where, op[1].dtype)


@lowers("Range")
def _range(b: Builder, op: Operands) -> Tensor:
    start, limit, delta = (op.scalar(position) for position in range(len(op.inputs)))
    if not delta or not math.isfinite(steps := (limit - start) / delta):
        raise ValueError(f"cannot count from {start} to {limit} in steps of {delta}")
    count = max(-((start - limit) // delta) if isinstance(delta, int) else math.ceil(steps), 0)
    b.reserve((count,), np.int64)
    return b.cast(b.constant(start + np.arange(count) * delta), op[0].dtype)


@lowers("Tile")
def _tile(b: Builder, op: Operands) -> Tensor:
    x, repeats = op[0], op.numbers(1)
    if len(repeats) != x.ndim or min(repeats, default=0) < 0:
        raise ValueError(f"repeats are {repeats}; expected a count for each axis of {x.shape}")
    shape = [size * count for size, count in zip(x.shape, repeats, strict=True)]
    return b.numpy(partial(np.tile, reps=tuple(repeats)), [x], shape, x.dtype)


def product(x: np.ndarray, *, axes: tuple[int, ...]) -> np.ndarray:
    return x.prod(axes, np.float32 if x.dtype == np.float16 else x.dtype)


@lowers("ReduceProd")
def _reduce_prod(b: Builder, op: Operands) -> Tensor:
    axes, keepdims = tuple(op.reduced_axes()), bool(op.attribute("keepdims"))
    sizes = [1 if axis in axes else size for axis, size in enumerate(op[0].shape)]
    shape = [size for axis, size in enumerate(sizes) if keepdims or axis not in axes]
    return b.numpy(partial(product, axes=axes), [op[0]], shape, op[0].dtype)

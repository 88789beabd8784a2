"""Operators that exporters emit to work out sizes, grids and masks. None has a kernel, so they
are accepted only on constants and shapes, and computed while planning."""

from __future__ import annotations

import math

import numpy as np

from armcore.graph.ir.builder import Builder, reduced_shape
from armcore.graph.ir.nodes import Tensor
from armcore.graph.ir.sizes import computed
from armcore.graph.onnx.operands import Operands, lowers
from armcore.ops.in_numpy import numpy_step
from armcore.ops.op import broadcast_shapes

_ARITHMETIC = {"Abs": "abs", "Ceil": "ceil", "Floor": "floor", "Round": "rint"}
_LOGIC = {
    "Equal": "equal",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "Not": "logical_not",
    "And": "logical_and",
    "Or": "logical_or",
}
CONSTANT_ONLY = (*_ARITHMETIC, *_LOGIC, "Mod", "Where", "Range", "Tile", "ReduceProd")


@numpy_step
def elementwise(*arrays: np.ndarray, function: str) -> np.ndarray:
    """NumPy's function of that name."""
    return np.asarray(getattr(np, function)(*arrays))


def _folded(b: Builder, op: Operands, function: str, dtype: np.dtype) -> Tensor:
    shape = broadcast_shapes(*(x.shape for x in op.inputs))
    return b.numpy(elementwise, op.inputs, shape, dtype, function=function)


@lowers(*_ARITHMETIC)
def _arithmetic(b: Builder, op: Operands) -> Tensor:
    return _folded(b, op, _ARITHMETIC[op.kind], op[0].dtype)


@lowers(*_LOGIC)
def _logic(b: Builder, op: Operands) -> Tensor:
    return _folded(b, op, _LOGIC[op.kind], np.dtype(bool))


@lowers("Mod")
def _mod(b: Builder, op: Operands) -> Tensor:
    return _folded(b, op, "fmod" if op.attribute("fmod") else "mod", op[0].dtype)


@lowers("Where")
def _where(b: Builder, op: Operands) -> Tensor:
    return _folded(b, op, "where", op[1].dtype)


@numpy_step
def count_from(*, start: float, count: int, delta: float) -> np.ndarray:
    return np.asarray(start + np.arange(count) * delta)


@numpy_step
def tile(x: np.ndarray, *, repeats: tuple[int, ...]) -> np.ndarray:
    return np.tile(x, repeats)


def _count(start: float, limit: float, delta: float) -> list[int]:
    if not delta or not math.isfinite(steps := (limit - start) / delta):
        raise ValueError(f"cannot count from {start} to {limit} in steps of {delta}")
    return [
        max(int(-((start - limit) // delta)) if isinstance(delta, int) else math.ceil(steps), 0)
    ]


@lowers("Range")
def _range(b: Builder, op: Operands) -> Tensor:
    start, limit, delta = map(op.symbol, range(len(op.inputs)))
    (count,) = computed(_count, start, limit, delta)
    b.reserve((count,), np.int64)
    return b.numpy(count_from, [], (count,), op[0].dtype, start=start, count=count, delta=delta)


@lowers("Tile")
def _tile(b: Builder, op: Operands) -> Tensor:
    x, repeats = op[0], op.numbers(1)
    if len(repeats) != x.ndim or min(repeats, default=0) < 0:
        raise ValueError(f"repeats are {repeats}; expected a count for each axis of {x.shape}")
    shape = [size * count for size, count in zip(x.shape, repeats, strict=True)]
    return b.numpy(tile, [x], shape, x.dtype, repeats=tuple(repeats))


@numpy_step
def product(x: np.ndarray, *, axes: tuple[int, ...]) -> np.ndarray:
    return x.prod(axes, np.float32 if x.dtype == np.float16 else x.dtype)


@lowers("ReduceProd")
def _reduce_prod(b: Builder, op: Operands) -> Tensor:
    axes, keepdims = tuple(op.reduced_axes()), bool(op.attribute("keepdims"))
    shape = reduced_shape(op[0].shape, axes, keepdims)
    return b.numpy(product, [op[0]], shape, op[0].dtype, axes=axes)

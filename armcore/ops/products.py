"""Matrix products and attention, as functions of arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, SupportsFloat

import numpy as np

from armcore.ops.codes import BYTE_TYPES, FLOAT32, check_choice, check_dtype
from armcore.ops.function import FLOAT_TYPES, Function, as_real, remembered
from armcore.ops.keywords import Precision, explained
from armcore.ops.matmul.attention import Attend
from armcore.ops.matmul.batches import batch_axes
from armcore.ops.matmul.engines import PRECISIONS
from armcore.ops.matmul.product import Multiply
from armcore.ops.op import Fact
from armcore.ops.operator import written_to
from armcore.ops.walk import Axis, kernel_name, merged, vector_cycles, walking_kernel
from armcore.runtime.cpu import kernels
from armcore.runtime.kernel import Kernel
from armcore.runtime.tensor import Array, TensorInfo, as_array


def _with_axis(info: TensorInfo, at: int) -> TensorInfo:
    """With one more axis, of size 1, which is axis `at` of the result, counted from the end."""
    shape, strides, dtype = info
    at += len(shape) + 1
    return TensorInfo(
        (*shape[:at], 1, *shape[at:]), (*strides[:at], dtype.itemsize, *strides[at:]), dtype
    )


class _Product(Function):
    """A vector is a row on the left and a column on the right, and the result loses that axis."""

    def _accepts(self, info: TensorInfo) -> bool:
        """A lone column must be dense, as a vector must."""
        is_column = len(info.shape) > 1 and info.shape[-1] == 1 < info.shape[-2]
        return info.strides[-2] == info.dtype.itemsize if is_column else super()._accepts(info)

    @staticmethod
    def _matrices(a: TensorInfo, b: TensorInfo) -> tuple[TensorInfo, TensorInfo]:
        return (
            _with_axis(a, -2) if len(a.shape) == 1 else a,
            _with_axis(b, -1) if len(b.shape) == 1 else b,
        )

    def _facts(self, *inputs: TensorInfo) -> Sequence[Fact]:
        return super()._facts(*self._matrices(*inputs))

    def _infer(self, *inputs: TensorInfo) -> TensorInfo:
        a, b = inputs
        _check_operands(a, b)
        *batch, rows, columns = super()._infer(a, b).shape
        kept = [rows] * (len(a.shape) > 1) + [columns] * (len(b.shape) > 1)
        return TensorInfo.dense(batch + kept, a.dtype)

    def _configure(self, output: TensorInfo, *inputs: TensorInfo) -> Kernel:
        a, b = inputs
        output = _with_axis(output, -1) if len(b.shape) == 1 else output
        output = _with_axis(output, -2) if len(a.shape) == 1 else output
        a, b = self._matrices(a, b)
        if output.shape[-2:] == (1, 1) and a.dtype == FLOAT32:
            return _dot_kernel(output, a, b)
        return super()._configure(output, a, b)


def _dot_kernel(output: TensorInfo, a: TensorInfo, b: TensorInfo) -> Kernel:
    axes = [Axis(size, tuple(strides)) for size, strides in batch_axes(output, a, b)]
    length = a.shape[-1]
    return walking_kernel(
        kernel_name(a.dtype, "dot"),
        kernels("reduction").dot,
        merged(axes) or [Axis(1, (0, 0, 0))],
        {"length": length},
        cycles=vector_cycles(2) * length + 20,
        steps=(1,),
        flops=2 * length,
    )


def _check_operands(a: Array | TensorInfo, b: Array | TensorInfo) -> None:
    if a.dtype in BYTE_TYPES:
        raise TypeError(f"a has dtype {a.dtype}; expected float32 or float16, or use gemmlowp")
    check_dtype("a", a.dtype, FLOAT_TYPES)
    check_dtype("b", b.dtype, (a.dtype,))
    if not (a.shape and b.shape and a.shape[-1] == b.shape[-2:][0]):
        raise ValueError(
            f"a and b have shapes {a.shape} and {b.shape}; "
            "expected (..., M, K) or (K,), and (..., K, N) or (K,)"
        )


@remembered
def _product(precision: str) -> Function:
    check_choice("precision", precision, PRECISIONS)
    return _Product("matmul", Multiply(precision=precision))


def _stacked(product: Function, a: Array, b: Array, out: Any) -> Array:
    """A batch as one tall matrix, so that `b` is packed once."""
    _check_operands(a, b)
    tall, shape = a.reshape(math.prod(a.shape[:-1]), len(b)), (*a.shape[:-1], b.shape[1])
    if out is None:
        return product.apply(tall, b, out=None).reshape(shape)

    def compute(result: Array) -> None:
        product.apply(tall, b, out=result.reshape(len(tall), -1))

    return written_to(out, shape, a.dtype, (a, b), compute)


@explained(
    a="(..., M, K) or a vector of (K,), of float32 or float16.",
    b="(..., K, N) or a vector of (K,), of the same dtype. The batch axes broadcast.",
)
def matmul(a: Any, b: Any, *, precision: Precision = "highest", out: Any = None) -> Array:
    """a @ b, as `numpy.matmul`. `Linear` is quicker where `b` stays the same."""
    a, b, product = as_array(a, "a"), as_array(b, "b"), _product(precision)
    if a.ndim > 2 and b.ndim == 2:
        return _stacked(product, a, b, out)
    result = product.apply(a, b, out=out)
    return result if result.ndim or out is not None else result[()]


@remembered
def _attention(scale: float, is_causal: bool, precision: str) -> Function:
    check_choice("precision", precision, PRECISIONS)
    after = 0 if is_causal else None
    return Function(
        "attention", Attend(scale, after=after, zeroed="masked_rows", precision=precision)
    )


def _fitted_mask(mask: Array, queries: int, keys: int) -> Array:
    """The Op broadcasts every axis but that of the keys."""
    rows, columns = (1, 1, *mask.shape)[-2:]
    if rows not in (1, queries) or columns not in (1, keys):
        raise ValueError(
            f"mask has shape {mask.shape}; expected one that broadcasts to (..., {queries}, {keys})"
        )
    if mask.ndim > 1 and columns == keys:
        return mask
    return np.broadcast_to(mask, (*mask.shape[:-2], rows, keys))


@explained(
    q="The queries, (..., L, D), of float32 or float16. The batch axes of all arrays broadcast.",
    k="The keys, (..., S, D).",
    v="The values, (..., S, E).",
    mask="None, or an array that broadcasts to (..., L, S). A boolean one is true where a query "
    "may see a key, and one of the queries' dtype is added to the scores.",
    scale="The scores' factor. None is 1 / sqrt(D).",
    is_causal="Whether query i sees only keys 0 to i, besides what the mask hides.",
)
def attention(
    q: Any,
    k: Any,
    v: Any,
    mask: Any = None,
    *,
    scale: SupportsFloat | None = None,
    is_causal: bool = False,
    precision: Precision = "highest",
    out: Any = None,
) -> Array:
    """softmax(scale * q @ k.T + mask) @ v, as PyTorch's `scaled_dot_product_attention`.

    The result is (..., L, E). A query that sees no key gives zeros.
    """
    arrays = [as_array(q, "q"), as_array(k, "k"), as_array(v, "v")]
    queries, keys = arrays[0].shape, arrays[1].shape
    if mask is not None and min(len(queries), len(keys)) > 1:  # Otherwise the Op refuses them.
        arrays.append(_fitted_mask(as_array(mask, "mask"), queries[-2], keys[-2]))
    depth = max((*queries[-1:], 1))
    factor = 1 / math.sqrt(depth) if scale is None else as_real(scale, "scale")
    return _attention(factor, bool(is_causal), precision).apply(*arrays, out=out)

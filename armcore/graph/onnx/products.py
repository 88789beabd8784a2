"""Matrix products: on the GEMM kernels where the right side is a constant matrix."""

from __future__ import annotations

import numpy as np

from armcore.graph.ir import steps
from armcore.graph.ir.builder import Builder
from armcore.graph.ir.nodes import Tensor
from armcore.graph.onnx.operands import Operands, lowers, rounded_once
from armcore.ops.op import broadcast_shapes


def is_weight_matrix(x: Tensor) -> bool:
    return x.constant is not None and x.ndim == 2 and x.size > 0


def numpy_matmul(b: Builder, left: Tensor, right: Tensor) -> Tensor:
    inner = right.shape[-2:][:1]
    if not inner or left.shape[-1:] != inner:
        raise ValueError(f"cannot multiply matrices of shapes {left.shape} and {right.shape}")
    batch = broadcast_shapes(left.shape[:-2], right.shape[:-2])
    shape = (*batch, *left.shape[-2:-1], *right.shape[1:][-1:])
    return b.numpy(steps.matmul, [left, right], shape, left.dtype)


def _runs_on_kernel(left: Tensor, right: Tensor) -> bool:
    return (
        is_weight_matrix(right) and left.constant is None and left.dtype in (np.float32, np.float16)
    )


def _matmul(b: Builder, left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    if _runs_on_kernel(left, right):
        if bias and _is_row(bias, right.shape[1]):
            row = b.broadcast(b.reshape(bias, (-1,)), right.shape[1:])
            return b.fully_connected(left, right, row)
        product = b.fully_connected(left, right)
    else:
        product = numpy_matmul(b, left, right)
    if bias and broadcast_shapes(bias.shape, product.shape) != product.shape:
        raise ValueError(f"a bias of shape {bias.shape} does not fit a product of {product.shape}")
    return b.binary(product, bias, "add") if bias else product


def _is_row(bias: Tensor, columns: int) -> bool:
    """Whether it is constant, and the same for every row."""
    return bias.constant is not None and bias.shape in ((), (1,), (1, 1), (columns,), (1, columns))


def _matrix(b: Builder, op: Operands, position: int, x: Tensor) -> Tensor:
    """`x` as the left (0) or right (1) side of a Gemm or MatMul."""
    if op.kind == "Gemm" and x.ndim != 2 and (position == 1 or op.version < 29):
        raise ValueError(f"Gemm has an input of shape {x.shape}; expected a matrix")
    if x.ndim < 2 or not op.attribute(("transA", "transB")[position]):
        return x
    return b.transpose(x, (*range(x.ndim - 2), -1, -2))


def _scaled(b: Builder, x: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return x
    if x.dtype.kind != "f" and not factor.is_integer():
        raise ValueError(f"alpha or beta is {factor}; expected a whole number for {x.dtype}")
    return b.binary(x, b.cast(b.constant(factor), x.dtype), "mul")


def _product(b: Builder, op: Operands) -> Tensor:
    left, right = (_matrix(b, op, position, op[position]) for position in range(2))
    beta = op.attribute("beta")
    bias = _scaled(b, op[2], beta) if op.optional(2) and beta else None
    return _matmul(b, left, _scaled(b, right, op.attribute("alpha", 1)), bias)


def _is_one_step(b: Builder, op: Operands) -> bool:
    bias = op.optional(2) if op.attribute("beta") else None
    if op.attribute("alpha", 1) != 1 or (bias and op.attribute("beta") != 1):
        return False
    right = _matrix(b, op, 1, op[1])
    return not bias or (_runs_on_kernel(op[0], right) and _is_row(bias, right.shape[1]))


@lowers("Gemm", "MatMul")
def _gemm(b: Builder, op: Operands) -> Tensor:
    return (_product if _is_one_step(b, op) else rounded_once(_product))(b, op)

"""The quantised matrix product, with both operands given at the call."""

from __future__ import annotations

from typing import Any

import numpy as np

from armcore._native.planning import Operands
from armcore.ops.conv.packing import summing_packer
from armcore.ops.conv.weights import TYPE_NAMES, Form
from armcore.ops.epilogue import NO_EPILOGUE
from armcore.ops.keywords import explained
from armcore.ops.matmul.engines import cheapest_product_tile
from armcore.ops.matmul.gemm_kernels import GemmTile
from armcore.ops.matmul.lowp_validation import GemmProblem, validate_gemmlowp, wrap_int32
from armcore.ops.matmul.requantize import Rescaling, pack_stage
from armcore.ops.operator import launch, written_to
from armcore.ops.output_stage import OutputStage
from armcore.runtime.cpu import ISA
from armcore.runtime.tensor import Array, TensorInfo, as_array


def _matrices(operand: Array, shape: tuple[int, ...], batch_shape: tuple[int, ...]) -> Array:
    """As (batches, rows, columns), copied only if no such view exists."""
    stack = np.broadcast_to(operand.reshape(shape), batch_shape + shape[-2:])
    return stack.reshape(int(np.prod(batch_shape)), *shape[-2:])


def _pack(b: Array, tile: GemmTile, shift: int) -> tuple[Array, Array]:
    """The panels of each matrix plus `shift`, and the sums of their columns."""
    name = f"{ISA}_{TYPE_NAMES[b.dtype]}_pack"
    kernel, panels, sums = summing_packer(name, b, tile.panels, tile.taps, -shift)
    launch("gemmlowp (packing b)", kernel, (panels, b, sums))
    return tile.taken(panels, b.shape[2]), sums[:, : b.shape[2]].astype(np.int64)


def _multiply(
    output: Array, a: Array, b: Array, problem: GemmProblem, bias: Any, stage: OutputStage | None
) -> None:
    # One b for every batch is packed once; otherwise each batch is a group with its own.
    shared = all(size == 1 for size in problem.b_shape[:-2])
    a = _matrices(a, problem.a_shape, problem.batch_shape)
    a = a if TensorInfo.of(a).has_dense_rows else np.ascontiguousarray(a)
    b = _matrices(b, problem.b_shape, problem.b_shape[:-2] if shared else problem.batch_shape)
    rows, columns, depth = problem.rows, problem.columns, problem.depth
    output = output.reshape(-1, rows, columns)
    tile = cheapest_product_tile(len(a) * rows if shared else rows, depth, columns, a.dtype)

    # Quads take signed weights and pairs unsigned ones; the zero points move with the values.
    form = Form.of(tile.taps, a.dtype)
    b_shift = 128 * (int(b.dtype == np.int8) - int(tile.taps == 4))
    a_zero, b_zero = problem.a_zero_point + form.shift, problem.b_zero_point + b_shift
    panels, column_sums = _pack(b, tile, b_shift)
    bias = np.zeros(columns, np.int64) if bias is None else bias.astype(np.int64)
    column_terms = bias + wrap_int32(a_zero * b_zero * depth) - a_zero * column_sums
    reach = (128 + abs(a_zero - 128 * (not form.is_signed))) * (
        128 + abs(b_zero - 128 * (tile.taps == 2))
    )
    packed = pack_stage(stage or Rescaling("raw"), column_terms, abs(bias) + float(reach * depth))

    operands = Operands(
        tile.native.run_address,
        panels,
        NO_EPILOGUE.struct(),
        stage=packed,
        flip=form.flip,
        row_sum_factor=wrap_int32(-b_zero) if depth else 0,
    )
    name = f"{ISA}_{TYPE_NAMES[a.dtype]}_{tile.name}"
    kernel = tile.product_kernel(name, operands, TensorInfo.of(output), TensorInfo.of(a), shared)
    launch("gemmlowp", kernel, (output, a))


@explained(
    a="(..., M, K) codes: uint8 or int8.",
    b="(..., K, N) codes: of the same type, or int8.",
    bias="None, or int32 of (N,).",
    stage="None, or the OutputStage that scales the sums down to 8 bits.",
)
def gemmlowp(
    a: Any,
    b: Any,
    *,
    a_zero_point: int = 0,
    b_zero_point: int = 0,
    bias: Any = None,
    stage: OutputStage | None = None,
    out: Any = None,
) -> Array:
    """(a - a_zero_point) @ (b - b_zero_point) + bias, exactly and batched as `numpy.matmul`.

    The result is int32, or what `stage` makes of it.
    """
    a, b = as_array(a, "a"), as_array(b, "b")
    bias = None if bias is None else as_array(bias, "bias")
    problem = validate_gemmlowp(
        a, b, a_zero_point=a_zero_point, b_zero_point=b_zero_point, bias=bias, stage=stage
    )
    return written_to(
        out,
        problem.output_shape,
        problem.output_dtype,
        (a, b),
        lambda output: _multiply(output, a, b, problem, bias, stage),
    )

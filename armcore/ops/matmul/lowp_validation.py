"""Validation of the quantised GEMM and its output stage, shared by the CPU and OpenCL.

Only shapes and dtypes are read, so an operand may be a NumPy array, a device array or a
`TensorInfo`. Byte order and strides are left to the back end.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from armcore.ops.codes import check_array
from armcore.ops.output_stage import INT32_RANGE, OutputStage
from armcore.runtime.tensor import Shape, as_integer

_OPERAND_TYPES = ((np.uint8, np.uint8), (np.int8, np.int8), (np.uint8, np.int8))


class Operand(Protocol):
    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...


class StageProblem(NamedTuple):
    """Accumulators seen as (batches, rows, columns), to which wrapping arithmetic adds

    k_term - a_zero_point * sum_col[column] - b_zero_point * sum_row[batch, row] + bias[column].
    """

    batches: int
    rows: int
    columns: int
    a_zero_point: int
    b_zero_point: int
    k_term: int
    uses_sum_col: bool
    uses_sum_row: bool
    batched_sum_col: bool
    output_shape: Shape
    output_dtype: np.dtype[Any]


class GemmProblem(NamedTuple):
    """A product of a (..., rows, depth) and b (..., depth, columns), as `numpy.matmul` forms it.

    `a_shape` and `b_shape` have the rank of `batch_shape` plus two: reshaping the operands to them
    promotes 1-D ones, and leaves a size of 1 on each axis that is broadcast.
    """

    batch_shape: Shape
    rows: int
    columns: int
    depth: int
    a_shape: Shape
    b_shape: Shape
    a_zero_point: int
    b_zero_point: int
    k_term: int
    output_shape: Shape
    output_dtype: np.dtype[Any]

    @property
    def batches(self) -> int:
        return math.prod(self.batch_shape)


def validate_output_stage(
    mm: Operand,
    stage: OutputStage,
    *,
    k: int,
    a_zero_point: int = 0,
    b_zero_point: int = 0,
    sum_col: Operand | None = None,
    sum_row: Operand | None = None,
    bias: Operand | None = None,
    out: Operand | None = None,
) -> StageProblem:
    """Check the arguments of `offset_contribution_output_stage`."""
    check_array("mm", mm, np.int32)
    shape = tuple(mm.shape)
    if not shape:
        raise ValueError("mm has shape (); expected at least one dimension")
    columns, splits = shape[-1], _batches_and_rows(shape)
    k = as_integer(k, "k", 0, INT32_RANGE[1])
    a_zero_point = as_integer(a_zero_point, "a_zero_point", *INT32_RANGE)
    b_zero_point = as_integer(b_zero_point, "b_zero_point", *INT32_RANGE)
    _check_stage(stage, columns)
    _check_if_given("bias", bias, np.int32, (columns,))

    if sum_row is None and b_zero_point:
        raise ValueError(f"sum_row is missing; b_zero_point={b_zero_point} needs a's row sums")
    if sum_row is not None:
        splits = [_collapsed("sum_row", sum_row, splits)]

    if sum_col is None and a_zero_point:
        raise ValueError(f"sum_col is missing; a_zero_point={a_zero_point} needs b's column sums")
    sum_col_batches = 1
    if sum_col is not None:
        stacks = [(count, columns) for count in (1, *(batches for batches, _ in splits))]
        sum_col_batches, _ = _collapsed("sum_col", sum_col, stacks)
    batches, rows = next((split for split in splits if split[0] == sum_col_batches), splits[0])

    _check_if_given("out", out, stage.dtype, shape)
    return StageProblem(
        batches,
        rows,
        columns,
        a_zero_point,
        b_zero_point,
        k_term=wrap_int32(a_zero_point * b_zero_point * k),
        uses_sum_col=a_zero_point != 0,
        uses_sum_row=b_zero_point != 0,
        batched_sum_col=a_zero_point != 0 and sum_col_batches != 1,
        output_shape=shape,
        output_dtype=stage.dtype,
    )


def validate_gemmlowp(
    a: Operand,
    b: Operand,
    *,
    a_zero_point: int = 0,
    b_zero_point: int = 0,
    bias: Operand | None = None,
    stage: OutputStage | None = None,
    out: Operand | None = None,
) -> GemmProblem:
    """Check the arguments of `gemmlowp`."""
    if (a.dtype, b.dtype) not in _OPERAND_TYPES:
        raise TypeError(
            f"a has dtype {a.dtype} and b has dtype {b.dtype}; "
            "expected uint8 and uint8, int8 and int8, or uint8 and int8"
        )
    came = f"a has shape {tuple(a.shape)} and b has shape {tuple(b.shape)}"
    if not a.shape or not b.shape:
        raise ValueError(f"{came}; expected at least one dimension in each")
    a_shape = tuple(a.shape) if len(a.shape) > 1 else (1, *a.shape)
    b_shape = tuple(b.shape) if len(b.shape) > 1 else (*b.shape, 1)
    rows, depth, columns = a_shape[-2], a_shape[-1], b_shape[-1]
    if b_shape[-2] != depth:
        raise ValueError(f"{came}; expected b to have {depth} rows, one per column of a")
    try:
        batch_shape = np.broadcast_shapes(a_shape[:-2], b_shape[:-2])
    except ValueError:
        raise ValueError(f"{came}; expected batch dimensions that broadcast") from None
    a_zero_point = as_integer(a_zero_point, "a_zero_point", *INT32_RANGE)
    b_zero_point = as_integer(b_zero_point, "b_zero_point", *INT32_RANGE)
    _check_if_given("bias", bias, np.int32, (columns,))
    if stage is not None:
        _check_stage(stage, columns)

    output_shape = batch_shape + (rows,) * (len(a.shape) > 1) + (columns,) * (len(b.shape) > 1)
    output_dtype = np.dtype(np.int32) if stage is None else stage.dtype
    _check_if_given("out", out, output_dtype, output_shape)
    rank = len(batch_shape) + 2
    return GemmProblem(
        batch_shape,
        rows,
        columns,
        depth,
        a_shape=(1,) * (rank - len(a_shape)) + a_shape,
        b_shape=(1,) * (rank - len(b_shape)) + b_shape,
        a_zero_point=a_zero_point,
        b_zero_point=b_zero_point,
        k_term=wrap_int32(a_zero_point * b_zero_point * depth),
        output_shape=output_shape,
        output_dtype=output_dtype,
    )


def wrap_int32(value: int) -> int:
    return (value + 2**31) % 2**32 - 2**31


def _batches_and_rows(shape: Shape) -> list[tuple[int, int]]:
    """ACL's two readings of mm, the usual one first: a batch's rows span one axis, or two."""
    spans = (2, 1) if len(shape) > 3 else (1, 2)
    return [(math.prod(shape[: -1 - n]), math.prod(shape[-1 - n : -1])) for n in spans]


def _collapsed(name: str, sums: Operand, expected: list[tuple[int, int]]) -> tuple[int, int]:
    """The shape of `sums` with its batch axes merged into one, which must be among `expected`."""
    check_array(name, sums, np.int32)
    shape = tuple(sums.shape)
    if shape and (merged := (math.prod(shape[:-1]), shape[-1])) in expected:
        return merged
    choices = dict.fromkeys(str(choice[1:] if choice[0] == 1 else choice) for choice in expected)
    raise ValueError(
        f"{name} has shape {shape}; expected {' or '.join(choices)} once its batch axes are merged"
    )


def _check_stage(stage: object, columns: int) -> None:
    if not isinstance(stage, OutputStage):
        raise TypeError(f"stage is a {type(stage).__name__}; expected an OutputStage")
    if len(stage.multipliers) not in (1, columns):
        raise ValueError(
            f"stage has {len(stage.multipliers)} multipliers and shifts; "
            f"expected 1, or {columns} for one per column"
        )


def _check_if_given(name: str, operand: Operand | None, dtype: Any, *shapes: Shape) -> None:
    if operand is not None:
        check_array(name, operand, dtype, *shapes)

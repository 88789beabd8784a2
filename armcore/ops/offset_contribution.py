"""ACL's GEMMLowp offset contribution and output stage, on the CPU."""

from __future__ import annotations

from typing import Any

import numpy as np

from armcore._cpu import ISA, LANES, kernels
from armcore._kernel import Hints, Kernel, Mws, Plan, empty_kernel
from armcore._sharing import Extent, shared_out
from armcore._tensor import Array, Shape, TensorInfo, as_array, as_integer
from armcore.ops.lowp_validation import StageProblem, validate_output_stage, wrap_int32
from armcore.ops.operator import launch, written_to
from armcore.ops.output_stage import OutputStage
from armcore.ops.requantize import NO_STAGE, pack_stage

_CYCLES_PER_VECTOR = 12


def _kernel(
    problem: StageProblem, kind: str, stage: dict[str, int], table_size: int, *tensors: TensorInfo
) -> Kernel:
    output, sums = tensors
    cycles = _CYCLES_PER_VECTOR * sums.size / LANES
    window, dimension, mws = shared_out(
        cycles,
        Extent(problem.columns, 4 * LANES, overhead=0.1 * cycles),
        Extent(problem.rows),
        Extent(problem.batches),
    )
    args = {
        "stage": stage,
        "rows": problem.rows,
        "columns": problem.columns,
        "table_batch_stride": table_size // problem.batches * problem.batched_sum_col,
        "input_batch_stride": sums.strides[0],
        "input_row_stride": sums.strides[1],
        "output_batch_stride": output.strides[0],
        "output_row_stride": output.strides[1],
        "row_sum_factor": wrap_int32(-problem.b_zero_point),
    }
    return Kernel(
        f"{ISA}_output_stage_{kind}",
        kernels("output_stage").configure(args),
        window,
        split_dimension=dimension,
        mws=mws,
    )


def _described(value: Any, name: str) -> Any:
    """A tuple stands for an int32 array of that shape."""
    if isinstance(value, tuple):
        return TensorInfo.dense((as_integer(n, f"a size of {name}", 0) for n in value), np.int32)
    return None if value is None else as_array(value, name)


def plan(
    stage: OutputStage,
    shape: Shape,
    *,
    k: int = 0,
    a_zero_point: int = 0,
    b_zero_point: int = 0,
    sum_col: Any = None,
    sum_row: Any = None,
    bias: Any = None,
    hints: Hints | None = None,
    mws: Mws | None = None,
) -> Plan:
    problem = validate_output_stage(
        _described(tuple(shape), "shape"),
        stage,
        k=k,
        a_zero_point=a_zero_point,
        b_zero_point=b_zero_point,
        sum_col=_described(sum_col, "sum_col"),
        sum_row=_described(sum_row, "sum_row"),
        bias=_described(bias, "bias"),
    )
    infos = [TensorInfo.dense(problem[:3], dtype) for dtype in (stage.dtype, np.int32)]
    kernel = _kernel(problem, stage.kind, NO_STAGE, 0, *infos) if infos[0].size else empty_kernel()
    return kernel.rescheduled(hints, mws).plan(problem.output_shape)


def offset_contribution_output_stage(
    mm: Any,
    stage: OutputStage,
    *,
    k: int,
    a_zero_point: int = 0,
    b_zero_point: int = 0,
    sum_col: Any = None,
    sum_row: Any = None,
    bias: Any = None,
    out: Any = None,
) -> Array:
    """Applies `stage` to mm - a_zero_point * sum_col - b_zero_point * sum_row
    + a_zero_point * b_zero_point * k + bias, in wrapping 32-bit arithmetic."""
    mm = as_array(mm, "mm")
    sum_col, sum_row, bias = (
        None if value is None else as_array(value, name)
        for name, value in (("sum_col", sum_col), ("sum_row", sum_row), ("bias", bias))
    )
    problem = validate_output_stage(
        mm,
        stage,
        k=k,
        a_zero_point=a_zero_point,
        b_zero_point=b_zero_point,
        sum_col=sum_col,
        sum_row=sum_row,
        bias=bias,
    )
    inputs = (mm, sum_row) if problem.uses_sum_row else (mm,)

    def compute(output: Array) -> None:
        column_terms = np.full((1, problem.columns), problem.k_term, np.int64)
        if bias is not None:
            column_terms += bias
        if problem.uses_sum_col:
            column_sums = sum_col.reshape(-1, problem.columns).astype(np.int64)
            column_terms = column_terms - problem.a_zero_point * column_sums
        packed = pack_stage(stage, column_terms)
        sums = mm.reshape(problem[:3])
        if not TensorInfo.of(sums).has_dense_rows:
            sums = np.ascontiguousarray(sums)
        tensors = output.reshape(problem[:3]), sums
        infos = map(TensorInfo.of, tensors)
        kernel = _kernel(problem, stage.kind, packed.struct, packed.table.nbytes, *infos)
        extras = packed.table, *map(np.ascontiguousarray, inputs[1:])
        launch("offset_contribution_output_stage", kernel, tensors + extras)

    return written_to(out, problem.output_shape, problem.output_dtype, inputs, compute)

"""ACL's GEMMLowp offset contribution and output stage, on the CPU."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from armcore.ops.keywords import explained
from armcore.ops.matmul.lowp_validation import StageProblem, validate_output_stage, wrap_int32
from armcore.ops.matmul.requantize import pack_stage
from armcore.ops.operator import CACHED_CONFIGURATIONS, launch, written_to
from armcore.ops.output_stage import OutputStage
from armcore.runtime.cpu import ISA, LANES, kernels
from armcore.runtime.kernel import Hints, Kernel, Mws, Plan, empty_kernel
from armcore.runtime.sharing import Extent, shared_kernel
from armcore.runtime.tensor import Array, Shape, TensorInfo, as_array, as_shape

_CYCLES_PER_VECTOR = 9


def _harmless_clamp(stage: OutputStage) -> int | None:
    """A bound that sums can be clamped to first, because any larger one saturates the output."""
    largest: int = kernels("output_stage").largest_bounded_sum
    if stage.kind != "fixedpoint" or stage.shifts.min() < 1:  # Unshifted, the offset could wrap.
        return None
    reached = largest * np.ldexp(stage.multipliers.astype(np.float64), -31 - stage.shifts)
    return largest if reached.min() > 256 + abs(stage.offset) else None


@lru_cache(CACHED_CONFIGURATIONS)
def _kernel(
    problem: StageProblem, stage: OutputStage, output: TensorInfo, sums: TensorInfo
) -> Kernel:
    per_channel = len(stage.multipliers) > 1
    no_bias = np.zeros((1, problem.columns if per_channel else 4 * LANES), np.int32)
    packed = pack_stage(stage, no_bias, _harmless_clamp(stage))
    cycles = _CYCLES_PER_VECTOR * sums.size / LANES
    extents = (
        Extent(problem.columns, 4 * LANES, overhead=0.1 * cycles),
        Extent(problem.rows),
        Extent(problem.batches),
    )
    args = {
        "stage": packed.struct,
        "table_step": packed.table.shape[1] * per_channel,
        "rows": problem.rows,
        "columns": problem.columns,
        "terms_batch_stride": 4 * problem.columns * problem.batched_sum_col,
        "input_batch_stride": sums.strides[0],
        "input_row_stride": sums.strides[1],
        "output_batch_stride": output.strides[0],
        "output_row_stride": output.strides[1],
        "row_sum_factor": wrap_int32(-problem.b_zero_point),
    }
    return shared_kernel(
        f"{ISA}_output_stage_{stage.kind}",
        kernels("output_stage").configure(args),
        cycles,
        extents,
        keep=packed.table,
    )


def _described(value: Any, name: str) -> Any:
    """A tuple stands for an int32 array of that shape."""
    if isinstance(value, tuple):
        return TensorInfo.dense(as_shape(value, name), np.int32)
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
        TensorInfo.dense(shape, np.int32),
        stage,
        k=k,
        a_zero_point=a_zero_point,
        b_zero_point=b_zero_point,
        sum_col=_described(sum_col, "sum_col"),
        sum_row=_described(sum_row, "sum_row"),
        bias=_described(bias, "bias"),
    )
    infos = [TensorInfo.dense(problem[:3], dtype) for dtype in (stage.dtype, np.int32)]
    kernel = _kernel(problem, stage, *infos) if infos[0].size else empty_kernel()
    return kernel.rescheduled(hints, mws).plan(problem.output_shape)


@explained(
    mm="The raw int32 products a @ b: (..., rows, N), (..., D, H, N) or (N,).",
    stage="The OutputStage that scales the sums down to 8 bits.",
    k="The depth of the products.",
    sum_col="The int32 sums of b's columns, (N,) or (..., N). Needed unless `a_zero_point` is 0.",
    sum_row="The int32 sums of a's rows, (..., rows). Needed unless `b_zero_point` is 0.",
    bias="None, or int32 of (N,).",
)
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
    sum_col = None if sum_col is None else as_array(sum_col, "sum_col")
    sum_row = None if sum_row is None else as_array(sum_row, "sum_row")
    bias = None if bias is None else as_array(bias, "bias")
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
        terms = (np.zeros(problem.columns, np.int32) if bias is None else bias) + np.int32(
            problem.k_term
        )
        if problem.uses_sum_col:
            terms = terms - sum_col * np.int32(problem.a_zero_point)
        sums = mm.reshape(problem[:3])
        if not TensorInfo.of(sums).has_dense_rows:
            sums = np.ascontiguousarray(sums)
        tensors = output.reshape(problem[:3]), sums
        kernel = _kernel(problem, stage, *map(TensorInfo.of, tensors))
        extras = tuple(map(np.ascontiguousarray, (terms, *inputs[1:])))
        launch("offset_contribution_output_stage", kernel, tensors + extras)

    return written_to(out, problem.output_shape, problem.output_dtype, inputs, compute)

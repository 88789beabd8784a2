"""The stand-alone offset-contribution output stage."""

from __future__ import annotations

from typing import Any

import numpy as np

from armcore.opencl._device import is_gpu
from armcore.opencl._programs import ceil_div, get_kernel
from armcore.opencl._stage import stage_arguments, stage_options
from armcore.opencl._submission import Submission, View, as_operands, pointer
from armcore.opencl._tuner import Launch
from armcore.ops.matmul.lowp_validation import StageProblem, validate_output_stage
from armcore.ops.output_stage import OutputStage

# Chosen with benchmarks/opencl.py on Hopper GPUs.
_GPU_ROWS_PER_ITEM = 8
_LOCAL_SIZE = (64, 1)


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
    queue: Any = None,
) -> Any:
    """Compute `armcore.offset_contribution_output_stage` on an OpenCL device, bit for bit.

    Each array is a NumPy or a pyopencl array. The result is `out`, or else of the kind of `mm`;
    a call whose result stays on the device does not block.
    """
    operands = as_operands(out, mm=mm, sum_col=sum_col, sum_row=sum_row, bias=bias)
    problem = validate_output_stage(
        stage=stage, k=k, a_zero_point=a_zero_point, b_zero_point=b_zero_point, **operands
    )
    submission = Submission(queue, operands)
    with submission.explaining_memory_errors():
        result = submission.target(problem.output_shape, problem.output_dtype)
        if result.buffer is not None:
            submission.run(_configure(submission, problem, stage, result))
        return submission.deliver(result, like=("mm",))


def _configure(
    submission: Submission, problem: StageProblem, stage: OutputStage, result: View
) -> Launch:
    queue = submission.queue
    mm, sum_col, sum_row, bias = map(submission.dense, ("mm", "sum_col", "sum_row", "bias"))
    assert mm is not None
    batches, rows, columns = problem.batches, problem.rows, problem.columns
    if not problem.batched_sum_col:
        batches, rows = 1, batches * rows
    width = _vector_width(queue.device, columns)
    leftover = columns % width
    rows_per_item = _GPU_ROWS_PER_ITEM if is_gpu(queue.device) else 1
    kernel = get_kernel(
        queue,
        "output_stage",
        VEC=width,
        LEFTOVER=leftover,
        PARTIAL_VECTORS=leftover != 0,
        ROWS=rows_per_item,
        ALIGNED=mm.is_aligned(width) and result.is_aligned(width),
        # A sum that is given is applied, so a zero point can become 0 without a rebuild.
        HAS_SUM_COL=sum_col is not None,
        HAS_SUM_ROW=sum_row is not None,
        BATCHED_SUM_COL=problem.batched_sum_col,
        **stage_options(stage, bias),
    )
    # With a leftover, rows come in `width` phases, and are moved left by up to width - 1.
    period = width if leftover else 1
    items = (
        ceil_div(columns + period - 1, width),
        ceil_div(rows, period * rows_per_item) * period,
        batches,
    )
    arguments = (
        *pointer(mm),
        *pointer(sum_col),
        *pointer(sum_row),
        *pointer(result),
        np.int64(rows),
        np.int32(columns),
        *stage_arguments(
            queue.context, stage, bias, problem.a_zero_point, problem.b_zero_point, problem.k_term
        ),
    )
    return Launch(kernel, items, arguments, _LOCAL_SIZE, shape=(batches, rows, columns))


def _vector_width(device: Any, columns: int) -> int:
    widest = min(device.preferred_vector_width_int, columns)
    return 16 if widest >= 16 else 8 if widest >= 8 else 4

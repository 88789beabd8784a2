"""The quantised matrix product, with the output stage fused."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from armcore.opencl._device import constant_buffer
from armcore.opencl._packing import STEP_DEPTH, Lines, merge_axes, packed
from armcore.opencl._programs import ceil_div, get_kernel
from armcore.opencl._stage import stage_arguments, stage_options
from armcore.opencl._submission import Submission, View, as_operands, pointer
from armcore.opencl._tuner import Launch
from armcore.ops.matmul.lowp_validation import GemmProblem, validate_gemmlowp
from armcore.ops.output_stage import OutputStage


class _Method(NamedTuple):
    """A GEMM kernel, in which `lockstep` work-items compute a tile together."""

    name: str
    tile_rows: int
    tile_columns: int
    lockstep: int
    vector_width: int
    stages: int
    local_size: tuple[int, int]


# Stages and local sizes were chosen with benchmarks/opencl.py on Hopper GPUs.
_TILED = _Method("gemm_tiled", 4, 8, lockstep=1, vector_width=8, stages=1, local_size=(8, 16))
_TENSOR_CORES = _Method(
    "gemm_mma", 64, 64, lockstep=32, vector_width=16, stages=3, local_size=(64, 2)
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
    queue: Any = None,
) -> Any:
    """Compute `armcore.gemmlowp` on an OpenCL device, bit for bit.

    Each array is a NumPy or a pyopencl array. The result is `out`, or else on the device if `a` or
    `b` is; a call whose result stays on the device does not block.
    """
    operands = as_operands(out, a=a, b=b, bias=bias)
    problem = validate_gemmlowp(
        a_zero_point=a_zero_point, b_zero_point=b_zero_point, stage=stage, **operands
    )
    submission = Submission(queue, operands)
    with submission.explaining_memory_errors():
        result = submission.target(problem.output_shape, problem.output_dtype)
        if result.buffer is not None:
            _multiply(submission, problem, stage, result)
        return submission.deliver(result, like=("a", "b"))


def _choose_method(device: Any) -> _Method:
    is_nvidia = "cl_nv_device_attribute_query" in device.extensions
    return _TENSOR_CORES if is_nvidia and device.compute_capability_major_nv >= 8 else _TILED


def _multiply(
    submission: Submission, problem: GemmProblem, stage: OutputStage | None, result: View
) -> None:
    queue = submission.queue
    method = _choose_method(queue.device)
    # Against a single b, the batches of a are just more rows, which fill the tiles better.
    stacked = math.prod(problem.b_shape[:-2]) == 1 and problem.batches * problem.rows < 2**30
    a, b = _rows_of_a(submission, stacked), _columns_of_b(submission)
    bias = submission.dense("bias")
    batches, rows = (1 if stacked else problem.batches), a.view.shape[1]
    steps = max(1, ceil_div(problem.depth, STEP_DEPTH * method.stages)) * method.stages
    partial_vectors = problem.columns % method.vector_width != 0
    kernel = get_kernel(
        queue,
        method.name,
        VEC=method.vector_width,
        STAGES=method.stages,
        PARTIAL_VECTORS=partial_vectors,
        ALIGNED=not partial_vectors and result.is_aligned(method.vector_width),
        # Packing yields both sums, so no zero point calls for another kernel.
        HAS_SUM_COL=True,
        **stage_options(stage, bias),
    )
    items = (
        ceil_div(problem.columns, method.tile_columns) * method.lockstep,
        ceil_div(rows, method.tile_rows),
        batches,
    )
    a_zero_point, b_zero_point = problem.a_zero_point - a.shift, problem.b_zero_point - b.shift
    k_term = a_zero_point * b_zero_point * problem.depth
    arguments: tuple[Any, ...] = (
        constant_buffer(queue.context, bytes(8) if stacked else _batch_sources(problem)),
        *pointer(result),
        *map(np.int32, (rows, problem.columns, steps)),
        *stage_arguments(queue.context, stage, bias, a_zero_point, b_zero_point, k_term),
    )
    shape = (batches, rows, problem.columns, problem.depth)
    with packed(submission, a, b, steps) as operands:
        arguments = operands + arguments
        submission.run(Launch(kernel, items, arguments, method.local_size, method.lockstep, shape))


def _rows_of_a(submission: Submission, stacked: bool) -> Lines:
    view = submission.strided("a")
    leading = len(view.shape) - 1
    row_axes = leading if stacked else min(leading, 1)
    return Lines(_as_3d(submission, "a", view, (leading - row_axes, row_axes, 1)), is_a=True)


def _columns_of_b(submission: Submission) -> Lines:
    view = submission.strided("b")
    rank = len(view.shape)
    view = _as_3d(submission, "b", view, (rank - 2, 1, 1) if rank > 1 else (0, 1, 0))
    shape, strides = ((batch, column, k) for batch, k, column in (view.shape, view.strides))
    return Lines(view._replace(shape=shape, strides=strides), is_a=False)


def _as_3d(submission: Submission, name: str, view: View, counts: tuple[int, int, int]) -> View:
    if 0 in view.shape:  # A depth of 0: nothing is read, so any strides will do.
        view = view._replace(strides=(0,) * len(view.shape))
    merged = merge_axes(view, counts) or merge_axes(submission.gather(name, view), counts)
    assert merged is not None
    return merged


def _batch_sources(problem: GemmProblem) -> bytes:
    """For each batch of the result, the indices of a's batch and b's."""
    indices = (
        np.arange(math.prod(shape[:-2]), dtype=np.int32).reshape(shape[:-2])
        for shape in (problem.a_shape, problem.b_shape)
    )
    return np.stack(np.broadcast_arrays(*indices), axis=-1).tobytes()

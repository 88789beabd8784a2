"""Packing GEMM operands, with their sums, into a queue's scratch buffer (kernels/packed.cl)."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from armcore.opencl._device import check_fits, pyopencl
from armcore.opencl._programs import ceil_div, get_kernel
from armcore.opencl._submission import Submission, View
from armcore.opencl._tuner import Launch

PANEL_LINES = 64
STEP_DEPTH = 32
_UNIT = 16  # Scratch is indexed in uint4.
# Chosen with benchmarks/opencl.py on Hopper GPUs: longer runs mean fewer atomic additions.
_STEPS_PER_ITEM = 8


class Lines(NamedTuple):
    """An operand as (batches, lines, depth): the rows of a, or the columns of b."""

    view: View
    is_a: bool

    @property
    def padded_count(self) -> int:
        batches, lines, _ = self.view.shape
        return batches * ceil_div(lines, PANEL_LINES) * PANEL_LINES

    @property
    def shift(self) -> int:
        """What packing subtracts to make every value int8; the zero point must follow."""
        return 128 if self.view.dtype == np.uint8 else 0


class _Scratch:
    """Kept between calls, since allocating device memory takes longer than a large product."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.buffer: Any = None
        self.last_use: list[Any] = []


@functools.lru_cache(maxsize=4)
def _scratch_of(queue: Any) -> _Scratch:
    return _Scratch()


def merge_axes(view: View, counts: tuple[int, ...]) -> View | None:
    """Merge each run of so many axes into one, if the strides allow it."""
    axes = zip(view.shape, view.strides, strict=True)
    shape, strides = [], []
    for count in counts:
        run = [(size, stride) for size, stride in itertools.islice(axes, count) if size != 1]
        if any(outer != size * inner for (_, outer), (size, inner) in itertools.pairwise(run)):
            return None
        shape.append(math.prod(size for size, _ in run))
        strides.append(run[-1][1] if run else 0)
    return view._replace(shape=tuple(shape), strides=tuple(strides))


@contextlib.contextmanager
def packed(submission: Submission, a: Lines, b: Lines, steps: int) -> Iterator[tuple[Any, ...]]:
    """Pack both operands, and hold the scratch while the product is enqueued.

    Yields the buffer, and where a, b, the row sums and the column sums start in it.
    """
    cl, queue = pyopencl(), submission.queue
    sizes = [x.padded_count * line_size for line_size in (steps * STEP_DEPTH, 4) for x in (a, b)]
    *offsets, size = itertools.accumulate(sizes, initial=0)
    check_fits(queue.device, "the packed copy of a and b", size)
    a_start, b_start, sum_row_start, sum_col_start = (np.int64(x // _UNIT) for x in offsets)
    scratch = _scratch_of(queue)
    with scratch.lock:
        # It is put back on success only: drivers allocate lazily, so a new buffer may yet fail.
        buffer, scratch.buffer = scratch.buffer, None
        if buffer is None or buffer.size < size:
            buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size)
        # Waiting on a command that has failed would fail this call too.
        pending = [event for event in scratch.last_use if event.command_execution_status > 0]
        after = submission.after + pending
        submission.after = [
            cl.enqueue_fill_buffer(queue, buffer, np.int32(0), offsets[2], size - offsets[2], after)
        ]
        submission.run(_configure(queue, a, steps, (buffer, a_start, sum_row_start)))
        submission.run(_configure(queue, b, steps, (buffer, b_start, sum_col_start)))
        yield buffer, a_start, b_start, sum_row_start, sum_col_start
        scratch.buffer, scratch.last_use = buffer, submission.after


def _configure(queue: Any, operand: Lines, steps: int, target: tuple[Any, ...]) -> Launch:
    view = operand.view
    batches, lines, depth = view.shape
    batch_stride, line_stride, depth_stride = view.strides

    def has_words(size: int, along: int, across: int) -> bool:
        strides_fit = along == 1 and across % size == 0 and batch_stride % size == 0
        return depth > 0 and strides_fit and view.is_aligned(size)

    kernel = get_kernel(
        queue,
        "pack",
        STEPS=_STEPS_PER_ITEM,
        IS_A=operand.is_a,
        IS_UNSIGNED=operand.shift != 0,
        DEPTH_CONTIGUOUS=has_words(8, depth_stride, line_stride),
        LINES_CONTIGUOUS=has_words(4, line_stride, depth_stride),
    )
    items = (operand.padded_count // batches, ceil_div(steps, _STEPS_PER_ITEM), batches)
    arguments = (
        view.buffer,
        *map(np.int64, (view.offset, *view.strides)),
        *map(np.int32, (lines, depth, steps)),
        *target,
    )
    return Launch(kernel, items, arguments)

"""The quantised matrix product and its output stage, in int64. Nothing is validated."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from armcore.ops.output_stage import OutputStage


def output_stage(accumulators: ArrayLike, stage: OutputStage) -> NDArray[Any]:
    """Scale accumulators down to 8 bits. The last axis is the channel."""
    x = _wrap(accumulators)
    multipliers, shifts = stage.multipliers, stage.shifts.astype(np.int64)
    if stage.kind == "fixedpoint":
        y = _wrap(_rescale(x, multipliers.astype(np.int64), shifts) + stage.offset)
    elif stage.kind == "integer":
        y = _wrap(_wrap(x + stage.offset) * multipliers) >> shifts
    else:
        with np.errstate(over="ignore"):
            y = np.rint(x.astype(np.float32) * multipliers).astype(np.float64) + stage.offset
    return np.clip(y, *stage.bounds).astype(stage.dtype).reshape(x.shape)


def offset_contribution_output_stage(
    mm: ArrayLike,
    stage: OutputStage,
    *,
    k: int,
    a_zero_point: int = 0,
    b_zero_point: int = 0,
    sum_col: ArrayLike | None = None,
    sum_row: ArrayLike | None = None,
    bias: ArrayLike | None = None,
) -> NDArray[Any]:
    """Turn raw products into those of (a - a_zero_point) and (b - b_zero_point), then scale."""
    x = np.array(mm, np.int64, order="C")
    if x.size == 0:
        return x.astype(stage.dtype)
    x += int(a_zero_point) * int(b_zero_point) * int(k) % 2**32
    if a_zero_point:
        per_batch = np.asarray(sum_col, np.int64).reshape(-1, 1, x.shape[-1])
        x = (x.reshape(len(per_batch), -1, x.shape[-1]) - a_zero_point * per_batch).reshape(x.shape)
    if b_zero_point:
        x -= b_zero_point * np.asarray(sum_row, np.int64).reshape(*x.shape[:-1], 1)
    if bias is not None:
        x += np.asarray(bias, np.int64)
    return output_stage(x, stage)


def gemmlowp(
    a: ArrayLike,
    b: ArrayLike,
    *,
    a_zero_point: int = 0,
    b_zero_point: int = 0,
    bias: ArrayLike | None = None,
    stage: OutputStage | None = None,
) -> NDArray[Any]:
    """(a - a_zero_point) @ (b - b_zero_point) + bias, wrapped to int32, then the stage if any."""
    x = (np.asarray(a, np.int64) - a_zero_point) @ (np.asarray(b, np.int64) - b_zero_point)
    if bias is not None:
        x = (x + np.asarray(bias, np.int64)).reshape(x.shape)
    return np.asarray(x).astype(np.int32) if stage is None else output_stage(x, stage)


def _wrap(x: ArrayLike) -> NDArray[np.int64]:
    return np.asarray(x).astype(np.int32).astype(np.int64)


def _rescale(x: NDArray[Any], multipliers: NDArray[Any], shifts: NDArray[Any]) -> NDArray[Any]:
    x = _wrap(x << np.maximum(-shifts, 0))
    y = np.minimum((x * multipliers + 2**30) >> 31, 2**31 - 1)
    right = np.maximum(shifts, 0)
    return np.sign(y) * ((np.abs(y) + ((1 << right) >> 1)) >> right)

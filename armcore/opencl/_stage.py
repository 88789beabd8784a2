"""The host's side of kernels/stage.cl: its build options and its run-time arguments."""

from __future__ import annotations

from typing import Any

import numpy as np

from armcore.opencl._device import constant_buffer
from armcore.opencl._submission import View, pointer
from armcore.ops.matmul.lowp_validation import wrap_int32
from armcore.ops.output_stage import OutputStage

_C_TYPES = {np.uint8: "uchar", np.int8: "char"}


def stage_options(stage: OutputStage | None, bias: View | None) -> dict[str, int | str]:
    options: dict[str, int | str] = {"HAS_BIAS": bias is not None}
    if stage is None:
        return options | {"KIND": "NO_STAGE", "OUT_TYPE": "int", "PER_CHANNEL": 0, "HAS_BOUNDS": 0}
    return options | {
        "KIND": stage.kind.upper(),
        "OUT_TYPE": _C_TYPES[stage.dtype.type],
        "PER_CHANNEL": len(stage.multipliers) > 1,
        "HAS_BOUNDS": stage.bounds[1] - stage.bounds[0] < 255,
    }


def stage_arguments(
    context: Any,
    stage: OutputStage | None,
    bias: View | None,
    a_zero_point: int,
    b_zero_point: int,
    k_term: int,
) -> tuple[Any, ...]:
    """Return the values of STAGE_PARAMETERS."""
    scales, offset, bounds = None, 0, (0, 0)
    if stage is not None:
        scales = constant_buffer(context, stage.multipliers.tobytes() + stage.shifts.tobytes())
        offset, bounds = stage.offset, stage.bounds
    scalars = (-a_zero_point, -b_zero_point, k_term, offset, *bounds)
    return (*pointer(bias), scales, *(np.int32(wrap_int32(value)) for value in scalars))

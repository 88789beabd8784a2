"""Calls to the quantised GEMM and its output stage, as dictionaries of keyword arguments."""

import math

import numpy as np

from armcore.ops.output_stage import INT32_RANGE, OutputStage
from tests.support.arrays import guarded

INT32_MIN, INT32_MAX = INT32_RANGE
KINDS = ("fixedpoint", "integer", "float")
TYPE_PAIRS = ((np.uint8, np.uint8), (np.int8, np.int8), (np.uint8, np.int8))


def guarded_call(call, side):
    return {k: guarded(v, side) if isinstance(v, np.ndarray) else v for k, v in call.items()}


def recorded_stage_call(case):
    stage = OutputStage(
        case["multipliers"],
        case["shifts"],
        offset=case["result_offset"],
        dtype=case["opencl"].dtype,
        bounds=(case["min_bound"], case["max_bound"]),
        kind="integer" if case["type"] == "QUANTIZE_DOWN" else "fixedpoint",
    )
    return {
        "mm": case["mm_result"],
        "stage": stage,
        "k": case["k"],
        "a_zero_point": -case["a_offset"],
        "b_zero_point": -case["b_offset"],
        **{name: case.get(name) for name in ("sum_col", "sum_row", "bias")},
    }


def random_stage(rng, kind="fixedpoint", channels=1, dtype=np.uint8, bounded=False):
    """A stage that scales by about 1/1000, so that most results below do not saturate."""
    middle = np.iinfo(dtype).min + 128
    multipliers, shifts, offset = {
        "fixedpoint": (rng.integers(2**30, 2**31, channels), rng.integers(9, 12, channels), middle),
        "integer": (rng.integers(3, 6, channels), rng.integers(12, 14, channels), middle * 1000),
        "float": (rng.uniform(0.5, 1, channels) / 2**9, 0, middle),
    }[kind]
    bounds = (middle - 90, middle + 70) if bounded else None
    return OutputStage(
        multipliers, shifts, offset=offset + 3, dtype=dtype, bounds=bounds, kind=kind
    )


def random_stage_call(rng, shape, stage, magnitude=2**16):
    def integers(shape, limit):
        return rng.integers(-limit, limit, shape, np.int32)

    row_shape = (shape[0], math.prod(shape[1:-1])) if len(shape) == 4 else shape[:-1] or (1,)
    return {
        "mm": integers(shape, magnitude),
        "stage": stage,
        "k": 9,
        "a_zero_point": 37,
        "b_zero_point": -21,
        "sum_col": integers(shape[-1], magnitude // 64),
        "sum_row": integers(row_shape, magnitude // 64),
        "bias": integers(shape[-1], magnitude // 4),
    }


def random_gemm_call(rng, a_shape, b_shape, types=(np.uint8, np.int8)):
    a, b = (
        rng.integers(0, 256, shape, np.uint8).view(dtype)
        for shape, dtype in zip((a_shape, b_shape), types, strict=True)
    )
    return {
        "a": a,
        "b": b,
        "a_zero_point": np.iinfo(a.dtype).min + 131,
        "b_zero_point": np.iinfo(b.dtype).min + 121,
        "bias": rng.integers(-9999, 9999, b_shape[-1] if len(b_shape) > 1 else 1, np.int32),
    }

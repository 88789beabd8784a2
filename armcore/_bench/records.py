"""What a benchmark's JSON says about its timings, and about the conditions they were taken in."""

from __future__ import annotations

import os
import platform
from typing import Any

import numpy as np

import armcore as ac
from armcore.profiler.table import Record
from armcore.profiler.timing import Timing

# Two processes lay out their memory differently, which alone moves a median by up to this much.
SMALLEST_CHANGE = 0.05
_SETTINGS = (
    "ARMCORE_ISA",
    "ARMCORE_ENGINES",
    "ARMCORE_NUM_THREADS",
    "OMP_",
    "GOMP_",
    "KMP_",
    "ONEDNN_",
    "DNNL_",
)


def timing_fields(timing: Timing) -> Record:
    return {
        "median_ms": timing.median * 1e3,
        "low_ms": timing.low * 1e3,
        "high_ms": timing.high * 1e3,
        "spread": timing.spread,
        "runs": timing.runs,
    }


def verdict(before: Record, after: Record) -> str:
    """It is "noise" unless the medians differ by more than both interquartile ranges together."""
    change = after["median_ms"] - before["median_ms"]
    ranges = sum(timing["high_ms"] - timing["low_ms"] for timing in (before, after))
    if abs(change) <= max(ranges, SMALLEST_CHANGE * before["median_ms"]):
        return "noise"
    return "faster" if change < 0 else "slower"


def environment() -> dict[str, str]:
    """The variables that steer armcore, OpenMP and oneDNN."""
    return {key: value for key, value in sorted(os.environ.items()) if key.startswith(_SETTINGS)}


def conditions() -> dict[str, Any]:
    cpu = ac.cpu_info()
    return {
        "cpu": {**cpu._asdict(), "engines": cpu.engines},
        "versions": {
            "armcore": ac.__version__,
            "numpy": np.__version__,
            "python": platform.python_version(),
            "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        },
        "environment": environment(),
    }

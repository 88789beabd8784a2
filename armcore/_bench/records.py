"""What a benchmark's JSON says about its timings, and about the conditions they were taken in."""

from __future__ import annotations

import os
import platform
from typing import Any

import numpy as np

import armcore as ac
from armcore.profiler.table import Record
from armcore.profiler.timing import Timing

# Two processes lay out their memory differently, which alone moves a median by about this much.
SMALLEST_CHANGE = 0.03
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
    """It is "noise" unless the two interquartile ranges lie apart, and the medians do too."""
    if abs(after["median_ms"] / before["median_ms"] - 1) >= SMALLEST_CHANGE:
        if after["high_ms"] < before["low_ms"]:
            return "faster"
        if after["low_ms"] > before["high_ms"]:
            return "slower"
    return "noise"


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

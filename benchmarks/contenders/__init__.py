"""The libraries in the race, a module each.

A module has `VERSION`, and `prepare(case, threads, **options)`, which does everything that a
program would do once (converting the layout, packing weights) and returns a `Prepared`.
"""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.cases import Case, UnavailableError

LIBRARIES = ("armcore", "litert", "onnxruntime", "pytorch", "ncnn", "openvino", "numpy")

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@dataclass(frozen=True)
class Prepared:
    run: Callable[[], Any]
    read: Callable[[Any], np.ndarray] | None = (
        np.asarray
    )  # what `run` returns, in the case's layout
    note: str = ""
    calls: int = 1  # how many times one `run` does the case's work
    activate: Callable[[], Any] = lambda: None  # applies process-wide settings before a turn


@dataclass(frozen=True)
class Entrant:
    """A library and the way it is set up: one column of a table."""

    name: str
    library: str
    options: dict[str, Any] = field(default_factory=dict)
    exact: bool = False  # held to the recorded bits of a quantised network
    dtype: str | None = None  # these two override the race's
    threads: int | None = None

    def version_of(self, case: Case) -> Case:
        return replace(case, dtype=self.dtype) if self.dtype else case

    def prepare(self, case: Case, threads: int) -> Prepared:
        prepare = module(self.library).prepare
        return prepare(self.version_of(case), self.threads or threads, **self.options)


def module(library: str) -> ModuleType:
    try:
        return importlib.import_module(f"{__name__}.with_{library}")
    except ModuleNotFoundError as error:
        raise UnavailableError(f"{error.name} is not installed") from error


def check(entrant: Entrant, case: Case, output: np.ndarray, expected: np.ndarray) -> float:
    """The largest error in `output`. Raises ValueError if that makes it a wrong answer."""
    if output.shape != expected.shape:
        raise ValueError(f"wrong output: shape {output.shape}, expected {expected.shape}")
    error = float(np.abs(output.astype(np.float32) - expected).max())
    tolerance = entrant.version_of(case).tolerance(expected, exact=entrant.exact)
    if not error <= tolerance:
        raise ValueError(f"wrong output: off by {error:.3g}, where {tolerance:.3g} is allowed")
    return error

"""The libraries in a race, a module each, which only that library's own process imports.

A module has `VERSION`, and `prepare(case, threads, **options)`, which does everything that a
program would do once (converting the layout, packing weights) and returns a `Prepared`.
"""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from armcore._bench.cases import Case, UnavailableError

PEERS = {"onnxruntime": "ONNX Runtime", "litert": "LiteRT", "openvino": "OpenVINO"}


@dataclass(frozen=True)
class Prepared:
    run: Callable[[], Any]
    # From what `run` returns to a layer's output in NHWC, or to a network's outputs by name.
    read: Callable[[Any], Any] | None = np.asarray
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
    slack: float = 0  # an error that it may have, whatever the case allows
    environment: tuple[tuple[str, str], ...] = ()  # with any, it has a process of its own

    packages: ClassVar[tuple[str, ...]] = (__name__,)  # where its module is looked for

    def version_of(self, case: Any) -> Case:
        return replace(case, dtype=self.dtype) if self.dtype else case

    def module(self) -> ModuleType:
        names = (f"{package}.with_{self.library}" for package in self.packages)
        name = next(filter(importlib.util.find_spec, names), None)
        if name is None:
            raise UnavailableError(f"there is no contender called {self.library}")
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            raise UnavailableError(f"{str(error.name).split('.')[0]} is not installed") from error

    def prepare(self, case: Case, threads: int) -> Prepared:
        prepare = self.module().prepare
        return prepare(self.version_of(case), self.threads or threads, **self.options)


def check(entrant: Entrant, case: Case, output: Any, expected: Any) -> float:
    """The error in `output`. Raises ValueError if that makes it a wrong answer."""
    case = entrant.version_of(case)
    error = case.error(output, expected)
    tolerance = max(case.tolerance(expected, exact=entrant.exact), entrant.slack)
    if not error <= tolerance:
        raise ValueError(f"wrong output: off by {error:.3g}, where {tolerance:.3g} is allowed")
    return error

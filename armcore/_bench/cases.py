"""The work that is raced, and the answer that every contender owes.

Cases pickle, so that each contender's process prepares the same work for itself.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from armcore._bench.net import Net

# By precision, as a share of an output's largest value.
TOLERANCES = {"highest": 1e-4, "high": 2e-3, "medium": 1e-1}


class UnavailableError(Exception):
    """A library or a file that is absent, or a case that a library has no way to run."""


class Case:
    label: str

    def net(self) -> Net:
        """The work in a neutral form, for a library that cannot read it from a file."""
        raise UnavailableError("cannot run this kind of case")

    def expected(self) -> Any:
        raise NotImplementedError

    def error(self, output: Any, expected: Any) -> float:
        """The largest difference from `expected`. Of a network's outputs, only the first counts."""
        if isinstance(output, dict):
            output = next(iter(output.values()))
        if output.shape != expected.shape:
            raise ValueError(f"wrong output: shape {output.shape}, expected {expected.shape}")
        return float(np.abs(output.astype(np.float32) - expected).max())

    def tolerance(self, expected: Any, *, exact: bool) -> float:
        """The largest `error` that still counts as the right answer."""
        if expected.dtype.kind != "f":
            return 0
        return TOLERANCES["highest"] * float(np.abs(expected).max())

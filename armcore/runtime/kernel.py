"""A kernel configured for given shapes and strides, and the policy that splits it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from armcore._native.scheduler import Task
from armcore.runtime.tensor import Array, Shape, as_integer
from armcore.runtime.threads import get_num_threads
from armcore.runtime.window import Triple, Window, checked_dimension

Routine = tuple[int, bytes]
Mws = int | Callable[[int], int]


@dataclass(frozen=True)
class Hints:
    """How to split a window: along one dimension or "all" (0 and 1), and whether threads claim
    workloads as they go ("dynamic"), in which case `threshold` caps the number of workloads."""

    split_dimension: int | Literal["all"] = 1
    strategy: Literal["static", "dynamic"] = "static"
    threshold: int = 0

    def __post_init__(self) -> None:
        if isinstance(self.split_dimension, str):
            if self.split_dimension != "all":
                raise ValueError(
                    f"split_dimension must be 0 to 5 or 'all', got {self.split_dimension!r}"
                )
        else:
            checked_dimension(self.split_dimension, "split_dimension")
        if self.strategy not in ("static", "dynamic"):
            raise ValueError(f"strategy must be 'static' or 'dynamic', got {self.strategy!r}")
        as_integer(self.threshold, "threshold")  # As in ACL, 0 or less means no cap.


@dataclass(frozen=True)
class Plan:
    """What a call would do. `working_size` is in bytes a thread."""

    kernel: str
    output_shape: Shape
    window: Window
    sub_windows: list[Window]
    mws: Mws
    working_size: int
    hints: Hints


_ALONG_FIRST = Hints(0)


def _points(window: Iterable[Triple]) -> int:
    return math.prod((end - start) // step if step else 1 for start, end, step in window)


def _checked_mws(mws: Mws) -> Mws:
    if callable(mws):
        return lambda count: as_integer(mws(count), "the result of mws", 1)
    return as_integer(mws, "mws", 1)


def ceil_div(count: int, unit: int) -> int:
    return -(-count // unit)


def round_up(count: int, unit: int) -> int:
    return ceil_div(count, unit) * unit


def kept_arrays(kept: Any) -> list[Array]:
    """The packed weights and tables that a kernel reads."""
    if isinstance(kept, tuple | list):
        return [array for item in kept for array in kept_arrays(item)]
    if hasattr(kept, "keep"):  # a fused kernel keeps its parts
        return kept_arrays(kept.keep)
    return [kept] if isinstance(kept, np.ndarray) else []


class Kernel(Task):
    """Holds no tensor pointers. `keep` owns whatever memory the routine's arguments point to.

    The compiled planners fill in the Task directly, so a Kernel has no attributes of its own.
    """

    __slots__ = ()

    def __init__(
        self,
        name: str,
        routine: Routine,
        window: Iterable[Triple],
        *,
        split_dimension: int = 1,
        hints: Hints | None = None,
        mws: Mws = 1,
        working_size: int = 0,
        parallelisable: bool = True,
        keep: Any = None,
        flops: int = 0,
    ) -> None:
        if hints is not None and not isinstance(hints, Hints):
            raise TypeError(f"hints must be a Hints, got {type(hints).__name__}")
        hints = hints or Hints(split_dimension)
        super().__init__(
            routine,
            tuple(window if isinstance(window, Window) else Window(window)),
            -1 if hints.split_dimension == "all" else hints.split_dimension,
            hints.strategy == "dynamic",
            hints.threshold,
            _checked_mws(mws),
            parallelisable,
            working_size,
            0,
            name,
            keep,
            flops,
        )
        self.mws = mws

    @property
    def window(self) -> Window:
        return Window(self.triples)

    @property
    def hints(self) -> Hints:
        dimension, is_dynamic, threshold, _ = self.policy
        return Hints(
            "all" if dimension < 0 else dimension, "dynamic" if is_dynamic else "static", threshold
        )

    @property
    def parallelisable(self) -> bool:
        return self.policy[3]

    def rescheduled(self, hints: Hints | None, mws: Mws | None) -> Kernel:
        if hints is None and mws is None:
            return self
        if mws is None:
            mws = self._mws_along(hints)
        return Kernel(
            self.name,
            self.routine,
            self.window,
            hints=self.hints if hints is None else hints,
            mws=mws,
            working_size=self.scratch_size,
            parallelisable=self.parallelisable,
            keep=self.keep,
            flops=self.flops,
        )

    def within(self, window: Window) -> Kernel:
        """The kernel that computes just this sub-window, as one workload."""
        return Kernel(
            self.name,
            self.routine,
            window,
            hints=_ALONG_FIRST,
            working_size=self.scratch_size,
            parallelisable=False,
            keep=self.keep,
            flops=self.flops * _points(window) // max(1, _points(self.triples)),
        )

    def _mws_along(self, hints: Hints | None) -> Mws:
        """The same share of the work, counted in iterations of another dimension."""
        own, other = self.hints.split_dimension, getattr(hints, "split_dimension", "all")
        if callable(self.mws) or isinstance(own, str) or isinstance(other, str):
            return self.mws
        iterations = self.window.num_iterations
        return max(1, self.mws * iterations(other) // max(1, iterations(own)))

    def sub_windows(self, threads: int) -> list[Window]:
        return [Window(triples) for triples in self.workloads(threads)]

    def plan(self, output_shape: Shape) -> Plan:
        sub_windows = self.sub_windows(get_num_threads())
        return Plan(
            self.name,
            output_shape,
            self.window,
            sub_windows,
            self.mws,
            self.working_size,
            self.hints,
        )


def empty_kernel() -> Kernel:
    """What the plan of an empty output shows."""
    return Kernel("empty", (0, b""), [(0, 0, 1)], split_dimension=0)

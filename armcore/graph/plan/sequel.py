"""Calls that take several plans, since a size or a branch depends on values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from armcore._native.scheduler import Arenas
from armcore.graph.ir.cuts import Answer, Cut
from armcore.graph.ir.tensors import LONGEST_FORMULA
from armcore.graph.limits import Limits
from armcore.graph.plan.plan import Plan
from armcore.runtime.tensor import Array

Past = tuple[tuple[Cut, Answer], ...]


def through_cuts(
    run: Callable[[Past, list[Array]], tuple[Cut | None, list[Array]]],
    inputs: Sequence[Array],
    limits: Limits,
) -> list[Array]:
    """`run` takes one plan's inputs to its results, and says where that plan ended."""
    past: Past = ()
    arrays, held = list(inputs), 0
    while True:
        cut, results = run(past, arrays)
        if cut is None:
            return results
        values, *handed = results
        are_sizes = values.dtype.kind in "iu" and values.size <= LONGEST_FORMULA
        past += ((cut, tuple(values.ravel().tolist()) if are_sizes else values.tobytes()),)
        arrays += handed
        held += sum([x.nbytes for x in handed])
        limits.check_plans(len(past) + 1)
        limits.check_bytes(held, "the tensors that pass between plans")


class CutPlan(Plan):
    """A plan that ends at a cut. It does not know the shapes of the call's `count` outputs.

    Which plans follow depends on values, so its sizes grow to cover those that calls have reached.
    """

    def __init__(
        self, cut: Cut, count: int, following: Callable[[Past], Plan], limits: Limits, *parts: Any
    ) -> None:
        super().__init__(*parts)
        unknown: Any = None
        self.output_shapes = (unknown,) * count
        self._cut, self._following, self._limits = cut, following, limits

    def _run(self, inputs: list[Array], arenas: Arenas) -> list[Array]:
        """Runs the plans that follow it too."""

        def run(past: Past, arrays: list[Array]) -> tuple[Cut | None, list[Array]]:
            plan = self._following(past) if past else self
            self.arena_size = max(self.arena_size, plan._own_arena_size)
            self.live_size = max(self.live_size, plan._own_live_size)
            return plan._cut if type(plan) is CutPlan else None, Plan._run(plan, arrays, arenas)

        return through_cuts(run, inputs, self._limits)

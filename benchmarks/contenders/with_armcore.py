"""armcore on padding and the output stage, while profiled, and from several callers."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

import armcore as ac
from armcore._bench.cases import Case
from armcore._bench.contenders import Prepared, with_armcore
from benchmarks.cases import Padding, Stage

VERSION = with_armcore.VERSION
CALLS_PER_CALLER = 8  # enough to hide the cost of handing work to the callers


def prepare(
    case: Case, threads: int, *, callers: int = 0, profiled: bool = False, **options
) -> Prepared:
    prepared = _prepare(case, threads, **options)
    if profiled:
        prepared = replace(prepared, run=partial(_profiled, prepared.run))
    if callers:
        prepared = _concurrent(prepared, callers)
    return replace(prepared, activate=partial(ac.set_num_threads, threads))


def _prepare(case: Case, threads: int, *, allocate: bool = False, **options) -> Prepared:
    if isinstance(case, Stage):
        return _stage(case)
    if isinstance(case, Padding):
        return _padding(case, **options)
    return with_armcore.prepare(case, threads, allocate=allocate, **options)


def _padding(case: Padding, *, one_shot: bool = False) -> Prepared:
    if one_shot:
        return Prepared(partial(ac.pad, case.input(), case.pad_width, case.mode))
    return Prepared(partial(ac.Pad(case.pad_width, case.mode), case.input()))


def _stage(case: Stage) -> Prepared:
    arrays = case.arrays()
    multipliers, shifts = arrays.pop("multipliers"), arrays.pop("shifts")
    run = partial(
        ac.offset_contribution_output_stage,
        arrays.pop("mm"),
        ac.OutputStage(multipliers, shifts, offset=case.OFFSET, dtype=np.uint8),
        k=case.K,
        a_zero_point=case.A_ZERO_POINT,
        b_zero_point=case.B_ZERO_POINT,
        **arrays,
    )
    return Prepared(run)


def _profiled(run):
    with ac.profile():
        return run()


def _concurrent(prepared: Prepared, callers: int) -> Prepared:
    pool = ThreadPoolExecutor(callers)

    def caller(_):
        for _ in range(CALLS_PER_CALLER):
            output = prepared.run()
        return output

    def run():
        return list(pool.map(caller, range(callers)))[-1]

    return replace(prepared, run=run, calls=callers * CALLS_PER_CALLER)

"""NumPy: the yardstick for padding, the output stage and the cost of a call."""

from functools import partial

import numpy as np

from armcore._bench.cases import Case
from armcore._bench.contenders import Prepared
from benchmarks.cases import Padding, Stage

VERSION = np.__version__


def prepare(case: Case, threads: int, *, add: bool = False) -> Prepared:
    if isinstance(case, Stage):
        return Prepared(partial(case.formula, **case.arrays()))
    x = case.input() if isinstance(case, Padding) else case.net().x
    if add:
        # Only a unit of time: it does not do the case's work, so it has no output to check.
        return Prepared(partial(np.add, x, x), read=None)
    return Prepared(partial(np.pad, x, case.pad_width, case.mode))

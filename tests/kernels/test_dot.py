"""The product of two vectors."""

import numpy as np
import pytest

import armcore as ac
from tests.support.arrays import SIDES, guarded, poisoned


@pytest.mark.parametrize("side", SIDES)
def test_every_tail_and_several_runs(rng, side):
    for length in (*range(1, 18), 63, 64, 81, 8200):
        a, b = rng.integers(-9, 10, (2, length)).astype(np.float32)  # So every sum is exact.
        expected = np.asarray((a * b).sum())
        assert ac.matmul(guarded(a, side), guarded(b, side), out=poisoned(expected)) == expected

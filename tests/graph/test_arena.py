import itertools

import numpy as np
import pytest

from armcore.graph.plan.arena import Lifetime, largest_live_set, pack


@pytest.mark.parametrize("seed", range(20))
def test_live_tensors_are_aligned_and_never_overlap(seed):
    rng = np.random.default_rng(seed)
    tensors = [
        Lifetime(int(rng.integers(1, 100_000)), step, step + int(rng.geometric(0.5)))
        for step in range(60)
    ]
    offsets, size = pack(tensors)
    placed = list(zip(offsets, tensors, strict=True))
    assert all(offset % 64 == 0 and offset + t.nbytes <= size for offset, t in placed)
    for (at, a), (bt, b) in itertools.combinations(placed, 2):
        assert a.last < b.first or at + a.nbytes <= bt or bt + b.nbytes <= at
    assert largest_live_set(tensors) <= size <= 1.25 * largest_live_set(tensors)


def test_a_chain_takes_two_neighbours():
    sizes = [640, 6400, 1280, 1280, 6400, 64]
    tensors = [Lifetime(size, step, step + 1) for step, size in enumerate(sizes)]
    assert pack(tensors)[1] == largest_live_set(tensors) == 7680


def test_very_many_live_tensors_are_packed_without_a_search():
    offsets, size = pack([Lifetime(1, step, 50_000) for step in range(50_000)])
    assert offsets == list(range(0, size, 64))

import collections
import itertools
import weakref

import numpy as np
import pytest

from armcore._native.planning import lay_out
from armcore._native.scheduler import Arenas
from armcore.graph.plan.plan import ARENA, PRESET

Lifetime = collections.namedtuple("Lifetime", "nbytes first last")


def packed(tensors):
    """The offsets, the arena's size and that of the largest live set."""
    steps = [[] for _ in range(max(tensor.last for tensor in tensors) + 1)]
    for number, tensor in enumerate(tensors):
        steps[tensor.first].append(number)
        steps[tensor.last].append(number)
    sizes = [tensor.nbytes for tensor in tensors]
    return lay_out(list(map(tuple, steps)), sizes, [ARENA] * len(tensors))[:3]


@pytest.mark.parametrize("seed", range(20))
def test_live_tensors_are_aligned_and_never_overlap(seed):
    rng = np.random.default_rng(seed)
    tensors = [
        Lifetime(int(rng.integers(1, 100_000)), step, step + int(rng.geometric(0.5)))
        for step in range(60)
    ]
    offsets, size, live = packed(tensors)
    placed = list(zip(offsets, tensors, strict=True))
    assert all(offset % 64 == 0 and offset + t.nbytes <= size for offset, t in placed)
    for (at, a), (bt, b) in itertools.combinations(placed, 2):
        assert a.last < b.first or at + a.nbytes <= bt or bt + b.nbytes <= at
    rounded = [t._replace(nbytes=-(-t.nbytes // 64) * 64) for t in tensors]
    assert live == max(sum(t.nbytes for t in rounded if t.first <= i <= t.last) for i in range(60))
    assert live <= size <= 1.25 * live


def test_a_chain_takes_two_neighbours():
    sizes = [640, 6400, 1280, 1280, 6400, 64]
    tensors = [Lifetime(size, step, step + 1) for step, size in enumerate(sizes)]
    assert packed(tensors)[1:] == (7680, 7680)


def test_very_many_live_tensors_are_packed_without_a_search():
    offsets, size, _ = packed([Lifetime(1, step, 50_000) for step in range(50_000)])
    assert offsets == list(range(0, size, 64))


def test_preset_tensors_lie_end_to_end_outside_the_arena():
    assert lay_out([(0, 1), (2, 1)], [65, 10, 1], [PRESET, ARENA, PRESET]) == (
        [0, 0, 128],
        64,
        64,
        192,
    )


def test_an_arena_is_kept_for_calls_of_about_its_size():
    arenas = Arenas()
    arenas.give_back(first := arenas.borrow(40 << 20))
    assert arenas.borrow(13 << 20) is first
    arenas.give_back(first)
    assert len(arenas.borrow(41 << 20)) == 41 << 20


def test_arenas_that_large_requests_grew_are_given_back():
    arenas = Arenas()
    borrowed = [arenas.borrow(100 << 20) for _ in range(3)]
    alive = [weakref.ref(arena) for arena in borrowed]
    while borrowed:
        arenas.give_back(borrowed.pop())
    for _ in range(2):
        arenas.give_back(arenas.borrow(1 << 20))
    assert not any(reference() is not None for reference in alive)


def test_an_arena_that_is_needed_again_is_kept_through_small_calls():
    arenas = Arenas()

    def call(megabytes):
        arenas.give_back(arena := arenas.borrow(megabytes << 20))
        return len(arena) >> 20

    assert [call(size) for size in (100, 1, 100, 1, 1, 100)] == [100, 1, 100, 100, 100, 100]
    assert [call(1) for _ in range(5)] == [100] * 4 + [1]

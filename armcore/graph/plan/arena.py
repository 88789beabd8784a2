"""Packs tensors with known lifetimes into one block of memory."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

ALIGNMENT = 64

# Searching for gaps costs the square of the number of live tensors at each step. Past this total,
# which real networks stay a hundredfold below, tensors are laid end to end instead.
_MAX_SEARCH = 20_000_000


class Lifetime(NamedTuple):
    nbytes: int
    first: int  # The steps that first write it and last read it.
    last: int


def aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


def _per_step(tensors: Sequence[Lifetime], weight: Callable[[Lifetime], int]) -> list[int]:
    changes = [0] * (max((tensor.last for tensor in tensors), default=0) + 2)
    for tensor in tensors:
        changes[tensor.first] += weight(tensor)
        changes[tensor.last + 1] -= weight(tensor)
    return list(itertools.accumulate(changes))


def largest_live_set(tensors: Sequence[Lifetime]) -> int:
    """The bytes that no arena can be smaller than."""
    return max(_per_step(tensors, lambda tensor: aligned(tensor.nbytes)))


def pack(tensors: Sequence[Lifetime]) -> tuple[list[int], int]:
    """Each tensor's offset, and the arena's size: the best of a few greedy orders."""
    if sum(count * count for count in _per_step(tensors, lambda _: 1)) > _MAX_SEARCH:
        *offsets, size = itertools.accumulate((aligned(t.nbytes) for t in tensors), initial=0)
        return offsets, size
    live = _per_step(tensors, lambda tensor: aligned(tensor.nbytes))
    priorities: list[Callable[[Lifetime], tuple[int, ...]]] = [
        lambda t: (-t.nbytes, t.first),
        lambda t: (-max(live[t.first : t.last + 1]), t.first),
        lambda t: (-t.nbytes * (t.last - t.first + 1), t.first),
    ]
    return min((_pack_in_order(tensors, key) for key in priorities), key=lambda found: found[1])


def _pack_in_order(
    tensors: Sequence[Lifetime], priority: Callable[[Lifetime], tuple[int, ...]]
) -> tuple[list[int], int]:
    """Puts each tensor in the lowest gap that is free for its whole life."""
    offsets, size = [0] * len(tensors), 0
    taken: dict[int, list[tuple[int, int]]] = {}
    for index in sorted(range(len(tensors)), key=lambda index: priority(tensors[index])):
        nbytes, first, last = tensors[index]
        steps = [taken.setdefault(step, []) for step in range(first, last + 1)]
        offset, nbytes = 0, aligned(nbytes)
        for start, stop in sorted(set().union(*steps)):
            if offset + nbytes <= start:
                break
            offset = max(offset, stop)
        for spans in steps:
            spans.append((offset, offset + nbytes))
        offsets[index], size = offset, max(size, offset + nbytes)
    return offsets, size

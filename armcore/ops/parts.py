"""One sub-window of an operator's call, for a caller that has threads of its own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from armcore.runtime.kernel import Kernel
from armcore.runtime.tensor import Array, aligned_empty
from armcore.runtime.window import MAX_DIMENSIONS, Triple, Window

Box = tuple[slice, ...]
# A kernel's window, and the dimension that it is best split along.
_Space = tuple[tuple[Triple, ...], int]

_CACHED_PARTS = 1024
# Enough to tell any two ordinary views of one array apart; the exact answer is NP-complete.
_OVERLAP_EFFORT = 100_000
_footprints: dict[Any, list[Box]] = {}


def check_part_output(out: Array | None, inputs: Iterable[Array]) -> None:
    if out is None:
        raise ValueError("window needs out, the array that the parts fill between them")
    if any(np.may_share_memory(out, x, _OVERLAP_EFFORT) for x in inputs):  # type: ignore[arg-type]
        raise ValueError("out overlaps x, so one window would overwrite what another reads")


def part_of(kernel: Kernel, window: Any, planned: Kernel) -> Kernel:
    """`kernel`, cut down to what stands for a sub-window of `planned`.

    A plan is for contiguous arrays, and other strides may give a kernel of another window.
    """
    window = window if isinstance(window, Window) else Window(window)
    return kernel.within(_corresponding(window, _space(planned), _space(kernel)))


def _space(kernel: Kernel) -> _Space:
    return tuple(kernel.triples), abs(kernel.policy[0])  # Blocks count as dimension 1.


@lru_cache(_CACHED_PARTS)
def _corresponding(part: Window, planned: _Space, actual: _Space) -> Window:
    """The same fraction of each dimension, so parts that tile one window tile the other."""
    whole, target = Window(planned[0]), Window(actual[0])
    if not part.is_sub_window_of(whole):
        raise ValueError(
            f"window is {part}; expected a sub-window of the plan's, {whole}: "
            "inside it, with its steps, and starting on one of them"
        )
    if whole == target:
        return part
    triples = [target[d] for d in range(MAX_DIMENSIONS)]
    for own, other in zip(_by_use(whole, planned[1]), _by_use(target, actual[1]), strict=True):
        (first, last, _), (origin, _, step) = whole[own], target[other]
        start, end = (
            origin + step * ((edge - first) * target.num_iterations(other) // (last - first))
            for edge in part[own][:2]
        )
        triples[other] = start, end, step
    return Window(triples)


def _by_use(window: Window, split: int) -> list[int]:
    return sorted(range(MAX_DIMENSIONS), key=lambda d: (d != split, -window.num_iterations(d)))


def footprint(part: Kernel, output: Array, inputs: Sequence[Array]) -> list[Box]:
    """The slices of a contiguous output that a part writes.

    Windows count tiles, cells or merged axes, as each kernel pleases. So the kernel is asked: it
    runs over two backgrounds, and whatever it writes differs from at least one.
    """
    key = part.routine, tuple(part.triples), output.shape
    if (boxes := _footprints.get(key)) is None:
        trial = aligned_empty(output.shape, f"i{output.itemsize}")
        written = np.zeros(output.shape, bool)
        for background in (0, -1):
            trial.fill(background)
            part.launch((trial, *inputs), 1)
            written |= trial != background
        if len(_footprints) >= _CACHED_PARTS:
            _footprints.clear()
        boxes = _footprints[key] = list(_boxes(written))
    return boxes


def _boxes(mask: Array) -> Iterator[Box]:
    """Disjoint boxes that cover the true elements."""
    if mask.all():
        yield (slice(None),) * mask.ndim
    elif mask.any():
        changes = (mask[1:] != mask[:-1]).any(axis=tuple(range(1, mask.ndim)))
        for start, end in pairwise([0, *(np.flatnonzero(changes) + 1).tolist(), len(mask)]):
            yield from ((slice(start, end), *rest) for rest in _boxes(mask[start]))

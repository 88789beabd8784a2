"""The policy for threads: when a kernel's work is worth sharing, and along which dimension.

It depends on the machine's cores but not on the thread count, so a configured kernel serves any.
The constants come from scripts/sweep-schedule, on a 2-core Zen 4 and a 16-thread Xeon.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from armcore.runtime.kernel import Hints, TunedMws, ceil_div, covering
from armcore.runtime.threads import usable_cores
from armcore.runtime.window import Triple
from armcore.scheduler import Window, split

# Reading what another core has just written.
HANDOVER_CYCLES_PER_BYTE = 0.15
_LEAST_SHARE_CYCLES = 800
_WAKING_CYCLES, _WAKING_CYCLES_PER_THREAD = 14_000, 5000


def planning_threads() -> int:
    return min(max(2, usable_cores()), 32)


def rereading_cycles(size: int, cycles: float) -> float:
    """What a thread loses by reading so many bytes of weights for its share of `cycles`.
    Prefetching hides most of it, as long as the share lasts longer than the stream."""
    return 0.03 * size + max(0, 0.25 * size - cycles / planning_threads())


def _is_worth_waking(cycles: float) -> bool:
    return cycles > _WAKING_CYCLES + _WAKING_CYCLES_PER_THREAD * planning_threads()


def mws_for(cycles: float, iterations: int) -> TunedMws:
    """The mws for work of so many cycles in all.

    Waking the team costs the same however few of its threads get work. So small work stays
    whole, and once the team is awake, even a small share is worth giving.
    """
    share = max(1, math.ceil(_LEAST_SHARE_CYCLES * iterations / max(cycles, 1)))
    return TunedMws(share if _is_worth_waking(cycles) else max(1, iterations), share)


class Extent(NamedTuple):
    """A window's dimension. A share along it costs whole granules, plus `overhead` cycles."""

    size: int
    step: int = 1
    granule: int = 1
    overhead: float = 0


class Sharing(NamedTuple):
    longest_share: float
    window: list[Triple]
    hints: Hints
    mws: TunedMws


def _along_one(cycles: float, extents: tuple[Extent, ...]) -> Iterator[Sharing]:
    window = covering(*(extent[:2] for extent in extents))
    for dimension, (size, step, granule, overhead) in reversed(list(enumerate(extents))):
        parts = ceil_div(size, step * granule)
        longest = cycles * ceil_div(parts, planning_threads()) / parts + overhead
        mws = mws_for(cycles, ceil_div(size, step))
        yield Sharing(longest if parts > 1 else math.inf, window, Hints(dimension), mws)


def _in_blocks(cycles: float, extents: tuple[Extent, ...]) -> Iterator[Sharing]:
    """ACL shapes its blocks by the iteration counts, so each step of dimension 1 gives others."""
    inner, outer, *rest = extents
    for step in (2, 4, 8, 16):
        window = covering(inner[:2], (outer.size, step), *(extent[:2] for extent in rest))
        first = split(Window(window), planning_threads(), Hints("all"))[0]
        across, down = (min(1, first[d][1] / extents[d].size) for d in (0, 1))
        longest = cycles * across * down + inner.overhead * down + outer.overhead * across
        # The margin keeps neighbouring layers on the same split, unless blocks clearly win.
        yield Sharing(1.15 * longest, window, Hints("all"), TunedMws(1, 1))


def shared_out(
    cycles: float, *extents: Extent, allow_blocks: bool = False
) -> tuple[list[Triple], Hints, TunedMws]:
    """The window, and the split of it whose longest share is shortest."""
    options = list(_along_one(cycles, extents))
    # A two-dimensional split ignores mws, so it is only for work that any team can share.
    if allow_blocks and planning_threads() >= 4 and _is_worth_waking(cycles / 2):
        options += _in_blocks(cycles, extents)
    return min(options, key=lambda option: option.longest_share)[1:]

"""The policy for threads: when a kernel's work is worth sharing, and along which dimension.

It depends on the machine's cores but not on the thread count, so a configured kernel serves any.
The constants come from scripts/sweep-schedule, on a 2-core Zen 4 and a 16-thread Xeon.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from armcore._kernel import ceil_div, covering
from armcore._threads import usable_cores
from armcore._window import Triple

# Reading what another core has just written, and reading from the shared cache.
HANDOVER_CYCLES_PER_BYTE = 0.15
REREAD_CYCLES_PER_BYTE = 0.05
_LEAST_SHARE_CYCLES = 2500


def planning_threads() -> int:
    return max(2, usable_cores())


def mws_for(cycles: float, iterations: int) -> int:
    """The mws for work of so many cycles in all.

    Waking the team costs the same however few of its threads get work. So small work stays
    whole, and once the team is woken, even a small share is worth giving.
    """
    if cycles < 10_000 + _LEAST_SHARE_CYCLES * min(planning_threads(), 32):
        return max(1, iterations)
    return math.ceil(_LEAST_SHARE_CYCLES * iterations / cycles)


class Extent(NamedTuple):
    """A window's dimension. A share along it costs whole granules, plus `overhead` cycles."""

    size: int
    step: int = 1
    granule: int = 1
    overhead: float = 0


def shared_out(cycles: float, *extents: Extent) -> tuple[list[Triple], int, int]:
    """The window, the dimension whose longest share is shortest, and the mws along it."""

    def longest_share(dimension: int) -> float:
        size, step, granule, overhead = extents[dimension]
        parts = ceil_div(size, step * granule)
        if parts < 2:
            return math.inf
        return cycles * ceil_div(parts, planning_threads()) / parts + overhead

    dimension = min(reversed(range(len(extents))), key=longest_share)
    size, step, *_ = extents[dimension]
    window = covering(*(extent[:2] for extent in extents))
    return window, dimension, mws_for(cycles, ceil_div(size, step))

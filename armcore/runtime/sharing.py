"""For kernels that Python configures, the policy for threads in pyx/planning/sharing.pxi."""

from typing import NamedTuple

from armcore._native.planning import both_mws, shared_kernel

__all__ = ["Extent", "TunedMws", "mws_for", "shared_kernel"]


class Extent(NamedTuple):
    """A window's dimension. A share along it costs whole granules, plus `overhead` cycles."""

    size: int
    step: int = 1
    granule: int = 1
    overhead: float = 0


class TunedMws(NamedTuple):
    """For a call on its own, which must wake the threads, and in a network, where they wait."""

    alone: int
    in_network: int


def mws_for(cycles: float, iterations: int) -> TunedMws:
    """For work of so many cycles in all."""
    return TunedMws(*both_mws(cycles, iterations))

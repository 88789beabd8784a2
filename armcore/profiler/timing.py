"""Times several ways of doing one job, in turns, so that a noisy spell hits them all alike."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

import armcore as ac
from armcore.profiler.events import nanoseconds

Key = TypeVar("Key")
ROUNDS = 5


class Timing(NamedTuple):
    median: float  # seconds, as are the quartiles
    low: float
    high: float
    runs: int

    @property
    def spread(self) -> float:
        """The interquartile range as a share of the median."""
        return (self.high - self.low) / self.median


def wall_time(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def kernel_time(function: Callable[[], object]) -> float:
    """Leaves out the Python around the launches, which overrides make slower."""
    with ac.profile() as profile:
        function()
    return sum(map(nanoseconds, profile._calls)) / 1e9


def take_turns(
    jobs: Mapping[Key, tuple[Callable[[], object], int]],
    seconds: float,
    after_turn: Callable[[], object] = lambda: None,
    timer: Callable[[Callable[[], object]], float] = wall_time,
) -> dict[Key, Timing]:
    """Runs each (function, thread count) for about `seconds`, over `ROUNDS` turns."""
    samples: dict[Key, list[float]] = {key: [] for key in jobs}
    for _ in range(ROUNDS):
        for key, (function, threads) in jobs.items():
            with ac.num_threads(threads):
                function()  # plans, starts the threads and fills the caches
                deadline = time.perf_counter() + seconds / ROUNDS
                samples[key].append(timer(function))
                while time.perf_counter() < deadline:
                    samples[key].append(timer(function))
            after_turn()
    timings = {}
    for key, times in samples.items():
        median, low, high = np.percentile(times, (50, 25, 75)).tolist()
        timings[key] = Timing(median, low, high, len(times))
    return timings


def doubling(most: int) -> list[int]:
    """1, 2, 4, ... and `most` itself."""
    return sorted({most, *(2**power for power in range(most.bit_length()))})

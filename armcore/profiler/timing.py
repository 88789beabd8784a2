"""Times several ways of doing one job, in turns, so that a noisy spell hits them all alike."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

import armcore as ac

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


def take_turns(
    jobs: Mapping[Key, tuple[Callable[[], object], int]],
    seconds: float,
    after_turn: Callable[[], object] = lambda: None,
) -> dict[Key, Timing]:
    """Runs each (function, thread count) for about `seconds`, over `ROUNDS` turns."""
    samples: dict[Key, list[float]] = {key: [] for key in jobs}
    for _ in range(ROUNDS):
        for key, (function, threads) in jobs.items():
            with ac.num_threads(threads):
                function()  # plans, starts the threads and fills the caches
                samples[key] += _turn(function, seconds / ROUNDS)
            after_turn()
    timings = {}
    for key, times in samples.items():
        median, low, high = np.percentile(times, (50, 25, 75)).tolist()
        timings[key] = Timing(median, low, high, len(times))
    return timings


def _turn(function: Callable[[], object], seconds: float) -> list[float]:
    times, deadline = [], time.perf_counter() + seconds
    while True:
        start = time.perf_counter()
        function()
        end = time.perf_counter()
        times.append(end - start)
        if end >= deadline:
            return times


def doubling(most: int) -> list[int]:
    """1, 2, 4, ... and `most` itself."""
    return sorted({most, *(2**power for power in range(most.bit_length()))})

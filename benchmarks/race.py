"""Races one case: every entrant is prepared and checked, and then they take turns."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

from benchmarks.cases import Case, UnavailableError
from benchmarks.contenders import Entrant
from benchmarks.workers import FailedError, Workers


def race_case(
    workers: Workers,
    case: Case,
    entrants: Sequence[Entrant],
    thread_counts: Sequence[int],
    *,
    rounds: int,
    burst: float,
) -> dict[str, dict]:
    """A heat per thread count. An entrant has "seconds", or else "missing" or "failed"."""
    versions = {entrant.version_of(case) for entrant in entrants}
    expected = {version: workers.call("numpy", "expected", version) for version in versions}
    heats = {}
    for threads in thread_counts:
        # An entrant that is pinned to this very thread count would only repeat another.
        starters = [entrant for entrant in entrants if entrant.threads != threads]
        entries = {
            e.name: _attempt(workers, e, "prepare", e, case, threads, expected[e.version_of(case)])
            for e in starters
        }
        _take_turns(workers, starters, entries, rounds, burst)
        for library in {entrant.library for entrant in starters}:
            workers.call(library, "release")
        limit = workers.call("armcore", "limit", case, threads)
        heats[str(threads)] = {"limit": limit, "entries": entries}
    return heats


def _take_turns(
    workers: Workers, entrants: Sequence[Entrant], entries: dict, rounds: int, burst: float
) -> None:
    """Adds times to the entries of those that were prepared and gave the right answer."""
    times = {name: [] for name, entry in entries.items() if "error" in entry}
    for entrant in [*entrants] * rounds:
        if entrant.name in times:
            turn = _attempt(workers, entrant, "burst", entrant.name, burst)
            if isinstance(turn, dict):
                entries[entrant.name] = turn
                del times[entrant.name]
            else:
                times[entrant.name].append(turn)
    for name, seconds in times.items():
        median = statistics.median(seconds)
        entries[name] |= {"seconds": median, "spread": (max(seconds) - min(seconds)) / median}


def _attempt(workers: Workers, entrant: Entrant, method: str, *arguments):
    try:
        return workers.call(entrant.library, method, *arguments)
    except UnavailableError as error:
        return {"missing": str(error)}
    except FailedError as error:
        return {"failed": str(error)}

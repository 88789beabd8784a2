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
    expected = workers.call("numpy", "expected", case)
    heats = {}
    for threads in thread_counts:
        entries = {
            entrant.name: _attempt(workers, entrant, "prepare", entrant, case, threads, expected)
            for entrant in entrants
        }
        times: dict[str, list[float]] = {entrant.name: [] for entrant in entrants}
        for _ in range(rounds):
            for entrant in entrants:
                if "note" in entries[entrant.name]:
                    turn = _attempt(workers, entrant, "burst", entrant.name, burst)
                    if isinstance(turn, dict):
                        entries[entrant.name] = turn
                    else:
                        times[entrant.name].append(turn)
        for name, entry in entries.items():
            if "note" in entry:
                seconds = times[name]
                entry["seconds"] = statistics.median(seconds)
                entry["spread"] = (max(seconds) - min(seconds)) / entry["seconds"]
        for library in {entrant.library for entrant in entrants}:
            workers.call(library, "release")
        limit = workers.call("armcore", "limit", case, threads)
        heats[str(threads)] = {"limit": limit, "entries": entries}
    return heats


def _attempt(workers: Workers, entrant: Entrant, method: str, *arguments):
    try:
        return workers.call(entrant.library, method, *arguments)
    except UnavailableError as error:
        return {"missing": str(error)}
    except FailedError as error:
        return {"failed": str(error)}

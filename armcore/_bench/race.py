"""Races one case: every entrant is prepared and checked, and then they take turns."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from armcore._bench import workers as remote
from armcore._bench.cases import Case, UnavailableError
from armcore._bench.contenders import Entrant
from armcore._bench.workers import FailedError, Workers

Entry = dict[str, Any]
# The answers are worked out apart from every contender, since NumPy's BLAS leaves a pool spinning.
_JUDGE = Entrant("judge", "numpy")


def race_case(
    workers: Workers,
    case: Case,
    entrants: Sequence[Entrant],
    thread_counts: Sequence[int],
    *,
    rounds: int,
    burst: float,
    after_turn: Callable[[], object] = lambda: None,
) -> dict[str, dict[str, Any]]:
    """A heat per thread count, whose "entries" go by the entrants' names.

    An entry has "seconds", or else says why the entrant is "missing" or how it "failed". The time
    of a wrong answer is kept apart, as "uncounted".
    """
    versions = {entrant.version_of(case) for entrant in entrants}
    expected = {version: workers.call(_JUDGE, version.expected) for version in versions}
    heats: dict[str, dict[str, Any]] = {}
    refusals: dict[str, Entry] = {}
    for threads in thread_counts:
        # An entrant that is pinned to this very thread count would only repeat another.
        starters = [entrant for entrant in entrants if entrant.threads != threads]
        entries = {
            e.name: refusals.get(e.name)
            or _attempt(workers, e, remote.prepare, e, case, threads, expected[e.version_of(case)])
            for e in starters
        }
        refusals |= {name: entry for name, entry in entries.items() if "note" not in entry}
        turns: dict[str, list[list[float]]] = {name: [] for name in entries.keys() - refusals}
        # Cores differ in speed, so one thread is the same core for everyone.
        cpu = workers.call(_JUDGE, remote.favoured_cpu) if threads == 1 else None
        for entrant in starters * rounds:
            if (name := entrant.name) in turns:
                turn = _attempt(workers, entrant, remote.burst, name, burst, cpu, turn=burst)
                if isinstance(turn, dict):
                    entries[name] = turn
                    del turns[name]
                else:
                    turns[name].append(turn)
            after_turn()
        for entrant in (entrant for entrant in starters if entrant.name in turns):
            entry, timing = entries[entrant.name], _timing(turns[entrant.name])
            entry |= {"uncounted": timing} if "failed" in entry else timing
            _attempt(workers, entrant, remote.release, entrant.name)
        heats[str(threads)] = {"entries": entries}
    return heats


def library_versions(workers: Workers, entrants: Iterable[Entrant]) -> dict[str, str]:
    versions = {}
    for library, entrant in {entrant.library: entrant for entrant in entrants}.items():
        with suppress(UnavailableError, FailedError):  # each of its entries says why
            versions[library] = workers.call(entrant, remote.version, entrant)
    return versions


def _timing(turns: Sequence[Sequence[float]]) -> Entry:
    """The median of the turns' medians and their range, with the quartiles of all the samples."""
    medians = [statistics.median(turn) for turn in turns]
    median, samples = statistics.median(medians), np.concatenate(turns)
    low, high = np.percentile(samples, (25, 75)).tolist()
    return {
        "seconds": median,
        "spread": (max(medians) - min(medians)) / median,
        "low": min(low, median),
        "high": max(high, median),
        "runs": len(samples),
    }


def _attempt(workers: Workers, entrant: Entrant, *call: Any, turn: float = 0) -> Any:
    try:
        return workers.call(entrant, *call, turn=turn)
    except UnavailableError as error:
        return {"missing": str(error)}
    except FailedError as error:
        return {"failed": str(error)}

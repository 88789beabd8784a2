"""From times to ratios, and from ratios to a verdict on each target."""

from __future__ import annotations

import statistics
from dataclasses import dataclass
from fnmatch import fnmatchcase

from benchmarks.results import Results
from benchmarks.suites import Suite, Target


@dataclass(frozen=True)
class Score:
    suite: Suite
    target: Target
    threads: int
    ratios: dict[str, float]  # by case
    rivals: dict[str, str]
    cases: int  # how many there are to race

    @property
    def mean(self) -> float:
        return statistics.geometric_mean(self.ratios.values())

    @property
    def worst(self) -> float:
        return min(self.ratios.values())

    @property
    def verdict(self) -> str:
        target = self.target
        applies = target.threads is None or self.threads in target.threads
        if not (applies and (target.mean or target.each)):
            return ""
        if self.mean < (target.mean or 0) or self.worst < (target.each or 0):
            return "missed"
        return "met" if len(self.ratios) == self.cases else "incomplete"


def times(heat: dict) -> dict[str, float]:
    return {name: entry["seconds"] for name, entry in heat["entries"].items() if "seconds" in entry}


def rivals(suite: Suite, target: Target) -> tuple[str, ...]:
    """Patterns for the names of the entrants that `target` measures us against."""
    return target.rivals or tuple(e.name for e in suite.entrants if e.library != "armcore")


def is_against_peers(suite: Suite, target: Target) -> bool:
    return any(e.library != "armcore" and e.name in rivals(suite, target) for e in suite.entrants)


def thread_counts(results: Results, suite: Suite) -> list[int]:
    return sorted({int(n) for case in suite.cases for n in results.heats(suite.name, case.label)})


def score(results: Results, suite: Suite, target: Target, threads: int) -> Score:
    labels = target.cases or [case.label for case in suite.cases]
    patterns, ratios, fastest = rivals(suite, target), {}, {}
    for label in labels:
        heat = results.heats(suite.name, label).get(str(threads))
        seconds = times(heat) if heat else {}
        ours = seconds.pop(target.ours, None)
        names = [name for name in seconds if any(fnmatchcase(name, p) for p in patterns)]
        if ours and names and target.needs in (None, *heat["entries"]):
            fastest[label] = min(names, key=seconds.get)
            ratios[label] = seconds[fastest[label]] / ours / (threads if target.per_thread else 1)
    return Score(suite, target, threads, ratios, fastest, len(labels))


def scores(results: Results, suite: Suite) -> list[Score]:
    counts = thread_counts(results, suite)
    every = (score(results, suite, target, n) for target in suite.targets for n in counts)
    return [one for one in every if one.ratios]

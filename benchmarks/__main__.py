"""Races armcore against its peers, keeps the results, and writes them into the docs."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from armcore._bench.cases import Case, UnavailableError
from armcore._bench.race import library_versions, race_case
from armcore._bench.workers import FailedError, Workers
from armcore.profiler.timing import doubling
from benchmarks import report, zoo
from benchmarks.contenders import LIBRARIES, Entrant
from benchmarks.limits import limit
from benchmarks.results import FOLDER, Results, this_machine
from benchmarks.scores import rivals, thread_counts
from benchmarks.suites import ARMCORE, SUITES, Suite

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"


def parser() -> argparse.ArgumentParser:
    names = ", ".join(suite.name for suite in SUITES)
    parser = argparse.ArgumentParser("race", description=__doc__, epilog=f"Suites: {names}.")
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="a name, its start, or a glob (default: all)")
    add("-k", "--case", nargs="+", default=[""], help="only cases whose label holds one of these")
    add("-c", "--contender", nargs="+", choices=LIBRARIES, help="others keep their stored times")
    add("-t", "--threads", nargs="+", type=int, help="default: 1 2; sweeps go on to every CPU")
    add("-x", "--without", nargs="+", default=[], metavar="NAME", help="entrants to skip: globs")
    add("--zoo", metavar="FOLDER", help=f"the zoo's networks (default: ${zoo.FOLDER_VARIABLE})")
    add("--quick", action="store_true", help="one round, and only the first target's entrants")
    add("--resume", action="store_true", help="skip what has results already")
    add("--rounds", type=int, help="turns that each contender takes (default: 3)")
    add("--burst", type=float, default=25, metavar="MS", help="length of a turn (default: 25)")
    add("--results", type=Path, default=FOLDER, metavar="FOLDER", help="a JSON file per machine")
    add("--no-run", action="store_true", help="only show or write the stored results")
    add("--docs", nargs="?", type=Path, const=PAGE, metavar="PAGE", help="write tables and charts")
    return parser


def selected(patterns: Sequence[str]) -> list[Suite]:
    for pattern in patterns:
        if not any(fnmatchcase(suite.name, f"{pattern}*") for suite in SUITES):
            parser().error(f"no suite matches {pattern!r}; --help lists them")
    if not patterns:
        return [s for s in SUITES if os.environ.get(zoo.FOLDER_VARIABLE) or "zoo" not in s.name]
    names = {suite.name for suite in SUITES}
    globs = [pattern if pattern in names else f"{pattern}*" for pattern in patterns]
    return [suite for suite in SUITES if any(fnmatchcase(suite.name, glob) for glob in globs)]


def starters(suite: Suite, case: Case, options: argparse.Namespace) -> list[Entrant]:
    first = suite.targets[0]
    wanted = (first.ours, *rivals(suite, first)) if options.quick else ("*",)
    return [
        entrant
        for entrant in suite.entrants_for(case)
        if entrant.library in (options.contender or LIBRARIES)
        and any(fnmatchcase(entrant.name, glob) for glob in wanted)
        and not any(fnmatchcase(entrant.name, glob) for glob in options.without)
    ]


def default_threads(suite: Suite) -> list[int]:
    cpus = this_machine()["cpus"]
    return doubling(cpus if suite.sweep else min(cpus, 2))


def race_suite(
    workers: Workers, results: Results, suite: Suite, cases: list, options: argparse.Namespace
) -> bool:
    """Returns whether armcore gave the right answer to every case."""
    correct = True
    for case in cases:
        entrants = starters(suite, case, options)
        counts = options.threads or default_threads(suite)
        if options.resume:
            stored = results.heats(suite.name, case.label)
            counts = [
                n
                for n in counts
                if {e.name for e in entrants if e.threads != n}
                - {*stored.get(str(n), {}).get("entries", ())}
            ]
        if not (entrants and counts):
            continue
        burst = suite.turn * options.burst / 1e3
        try:
            heats = race_case(workers, case, entrants, counts, rounds=options.rounds, burst=burst)
        except (UnavailableError, FailedError) as error:
            print(f"{case.label} is left out: {error}", file=sys.stderr)
            correct &= isinstance(error, UnavailableError)
            continue
        for count, heat in heats.items():
            heat["limit"] = workers.call(ARMCORE, limit, case, int(count))
        versions = library_versions(workers, entrants)
        is_partial = bool(options.contender or options.without or options.quick)
        results.record(suite.name, case.label, heats, versions, merge=is_partial)
        results.save()
        ours = [entrant.name for entrant in entrants if entrant.library == "armcore"]
        entries = (item for heat in heats.values() for item in heat["entries"].items())
        correct &= not any(name in ours and "failed" in entry for name, entry in entries)
    return correct


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    if options.rounds is None:
        options.rounds = 1 if options.quick else 3
    if options.zoo:
        os.environ[zoo.FOLDER_VARIABLE] = options.zoo  # The contenders' processes read it.
    if min(options.rounds, *(options.threads or [1])) < 1:
        parser().error("--rounds and --threads must be at least 1")
    chosen = {
        suite.name: (suite, cases)
        for suite in selected(options.suites)
        if (cases := [c for c in suite.cases if any(text in c.label for text in options.case)])
    }
    if not chosen:
        parser().error(f"no case's label holds {' or '.join(map(repr, options.case))}")
    if not options.no_run and os.environ.get("OMP_WAIT_POLICY", "").lower() == "passive":
        print("OMP_WAIT_POLICY=passive slows armcore, oneDNN and ncnn on threads.", file=sys.stderr)
    results, correct = Results.of_this_machine(options.results), True
    with Workers() as workers:
        for suite, cases in chosen.values():
            if not options.no_run:
                correct &= race_suite(workers, results, suite, cases, options)
            if suite.name in results.suites:
                counts = options.threads or thread_counts(results, suite)
                rows = report.details(results, suite, [case.label for case in cases], counts)
                print(f"{suite.title} (µs)\n\n{rows}\n", flush=True)
    suites = [suite for suite, _ in chosen.values()]
    print(report.summary(results, suites), report.left_out(results, suites), sep="\n\n")
    if options.docs:
        from benchmarks import page  # Only this needs Matplotlib.

        page.write(options.results, options.docs)
        print(f"Wrote {options.docs}")
    return 0 if correct else 1


if __name__ == "__main__":
    sys.exit(main())

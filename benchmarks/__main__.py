"""Races armcore against its peers, keeps the results, and writes them into the docs."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks import report
from benchmarks.cases import UnavailableError
from benchmarks.contenders import LIBRARIES
from benchmarks.race import race_case
from benchmarks.results import FOLDER, Results, this_machine
from benchmarks.scores import thread_counts
from benchmarks.suites import SUITES, Suite
from benchmarks.workers import FailedError, Workers

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"


def parser() -> argparse.ArgumentParser:
    names = ", ".join(suite.name for suite in SUITES)
    parser = argparse.ArgumentParser("race", description=__doc__, epilog=f"Suites: {names}.")
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="a name, its start, or a glob (default: all)")
    add("-k", "--case", nargs="+", default=[""], help="only cases whose label holds one of these")
    add("-c", "--contender", nargs="+", choices=LIBRARIES, help="others keep their stored times")
    add("-t", "--threads", nargs="+", type=int, help="default: 1 2; sweeps go on to every CPU")
    add("--rounds", type=int, default=3, help="turns that each contender takes (default: 3)")
    add("--burst", type=float, default=25, metavar="MS", help="length of a turn (default: 25)")
    add("--results", type=Path, default=FOLDER, metavar="FOLDER", help="a JSON file per machine")
    add("--no-run", action="store_true", help="only show or write the stored results")
    add("--docs", nargs="?", type=Path, const=PAGE, metavar="PAGE", help="write tables and charts")
    return parser


def selected(patterns: Sequence[str]) -> list[Suite]:
    for pattern in patterns:
        if not any(fnmatchcase(suite.name, f"{pattern}*") for suite in SUITES):
            parser().error(f"no suite matches {pattern!r}; --help lists them")
    return [s for s in SUITES if any(fnmatchcase(s.name, f"{p}*") for p in patterns or [""])]


def default_threads(suite: Suite) -> list[int]:
    from armcore.profiler.timing import doubling

    cpus = this_machine()["cpus"]
    return doubling(cpus if suite.sweep else min(cpus, 2))


def race_suite(
    workers: Workers, results: Results, suite: Suite, cases: list, options: argparse.Namespace
) -> bool:
    """Returns whether armcore gave the right answer to every case."""
    correct = True
    for case in cases:
        libraries = options.contender or LIBRARIES
        entrants = [e for e in suite.entrants_for(case) if e.library in libraries]
        versions = {}
        for library in {entrant.library for entrant in entrants}:
            with suppress(UnavailableError, FailedError):  # each of its entries says why
                versions[library] = workers.call(library, "version", library)
        counts = options.threads or default_threads(suite)
        burst = suite.turn * options.burst / 1e3
        try:
            heats = race_case(workers, case, entrants, counts, rounds=options.rounds, burst=burst)
        except (UnavailableError, FailedError) as error:
            print(f"{case.label} is left out: {error}", file=sys.stderr)
            correct &= isinstance(error, UnavailableError)
            continue
        results.record(suite.name, case.label, heats, versions, merge=bool(options.contender))
        results.save()
        ours = [entrant.name for entrant in entrants if entrant.library == "armcore"]
        entries = (item for heat in heats.values() for item in heat["entries"].items())
        correct &= not any(name in ours and "failed" in entry for name, entry in entries)
    return correct


def write_docs(folder: Path, page: Path) -> None:
    from benchmarks import chart

    sections = []
    for path in sorted(folder.glob("*.json")):
        results, image = Results(path), Path("images", f"race-{path.stem}.png")
        (page.parent / image).parent.mkdir(parents=True, exist_ok=True)
        drawn = chart.draw(results, page.parent / image)
        sections.append(report.machine_section(results, image.as_posix() if drawn else None))
    report.write_page(page, sections)
    print(f"Wrote {page}")


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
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
        write_docs(options.results, options.docs)
    return 0 if correct else 1


if __name__ == "__main__":
    sys.exit(main())

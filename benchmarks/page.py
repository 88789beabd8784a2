"""Each machine's part of the performance page, with its chart and its data file."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from armcore._files import write_whole
from benchmarks import chart
from benchmarks.csv_files import TIME_COLUMNS, Row, time_rows, write_csv
from benchmarks.report import figure, threads_text
from benchmarks.results import Results
from benchmarks.scores import is_against_peers, scores
from benchmarks.suites import SUITES, Suite

START, END = "<!-- race:start -->", "<!-- race:end -->"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = (f"| {' | '.join(line)} |" for line in rows)
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines])


def _summary(results: Results, suites: Sequence[Suite]) -> str:
    rows: dict[tuple[str, str], dict[int, str]] = {}
    for suite in suites:
        for one in scores(results, suite):
            if one.target in suite.targets[: suite.published]:
                rows.setdefault((suite.title, one.target.label), {})[one.threads] = figure(one)
    counts = sorted({count for row in rows.values() for count in row})
    cells = [[*key, *(row.get(count, "") for count in counts)] for key, row in rows.items()]
    return _table(["Work", "Against", *map(threads_text, counts)], cells)


def losses(results: Results, suites: Sequence[Suite]) -> str:
    """Each lost case once, at its worst thread count."""
    rows = []
    for suite in suites:
        if not (suite.published and is_against_peers(suite, suite.targets[0])):
            continue
        lost = sorted(
            (ratio, label, one.rivals[label], one.threads)
            for one in scores(results, suite)
            if one.target is suite.targets[0]
            for label, ratio in one.ratios.items()
            if round(ratio, 2) < 1
        )
        worst: dict[str, str] = {}
        for ratio, label, rival, threads in lost:
            worst.setdefault(label, f"`{label}` {ratio:.2f}× {rival} ({threads})")
        rows += [[suite.title, ", ".join(worst.values())]] * bool(worst)
    header = ["Lost at equal precision", "Case, ratio, rival and (threads)"]
    return _table(header, rows) if rows else "At equal precision, armcore lost no case."


def _conditions(results: Results) -> str:
    raced = results.suites.values()
    versions = sorted({f"{name} {v}" for suite in raced for name, v in suite["versions"].items()})
    settings = sorted({f"`{k}={v}`" for suite in raced for k, v in suite["environment"].items()})
    dates = sorted({suite["date"] for suite in raced})
    return f"{results.machine['system']}; {', '.join(versions + settings)}; {', '.join(dates)}."


def _every_time(results: Results, suites: Sequence[Suite]) -> Iterator[Row]:
    yield TIME_COLUMNS
    for suite in suites:
        for case in suite.cases:
            yield from time_rows(suite.name, case.label, results.heats(suite.name, case.label))


def _write_machine(results: Results, folder: Path) -> str:
    """Writes the data file and the chart, and gives the text that links to them."""
    suites = [suite for suite in SUITES if suite.name in results.suites]
    data, image = f"data/race-{results.path.stem}.csv", f"images/race-{results.path.stem}.png"
    for name in (data, image):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    write_csv(folder / data, _every_time(results, suites))
    parts = [f"## {results.title}", f"{_conditions(results)} [Every time]({data})."]
    parts.append(_summary(results, suites))
    if chart.draw(results, folder / image):
        parts.append(f"![Speed against the fastest peer, case by case]({image})")
    return "\n\n".join([*parts, losses(results, suites)])


def write(stored: Path, page: Path) -> None:
    """Replaces what stands between the markers, adding them to a page that has none."""
    machines = [_write_machine(Results(x), page.parent) for x in sorted(stored.glob("*.json"))]
    text = page.read_text(encoding="utf-8") if page.exists() else "# Performance\n"
    block = "\n\n".join([START, *machines, END])
    text, found = re.subn(f"{START}.*{END}", lambda _: block, text, flags=re.DOTALL)
    write_whole(page, (text if found else f"{text}\n{block}\n").encode())

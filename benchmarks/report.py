"""The results as a race prints them: aligned tables, with each target's verdict."""

from __future__ import annotations

from collections.abc import Sequence

from benchmarks.results import Results
from benchmarks.scores import Score, score, scores, times
from benchmarks.suites import Suite, Target


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = (header, ["-" * width for width in widths], *rows)
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def threads_text(count: int) -> str:
    return f"{count} thread{'s' * (count > 1)}"


def _ratio(target: Target, value: float) -> str:
    return f"{value:.0%}" if target.per_thread else f"{value:.2f}×"


def _microseconds(seconds: float) -> str:
    value = seconds * 1e6
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _floors(target: Target) -> str:
    floors = (("mean", target.mean), ("each", target.each))
    text = ", ".join(f"{word} ≥ {_ratio(target, floor)}" for word, floor in floors if floor)
    where = f" at {' and '.join(map(str, target.threads))}" if text and target.threads else ""
    return text + where


def figure(one: Score) -> str:
    """The geometric mean of the ratios, and the worst case in brackets."""
    text = _ratio(one.target, one.mean)
    if one.cases > 1:
        text += f" ({_ratio(one.target, one.worst)})"
    if len(one.ratios) < one.cases:
        text += f", {len(one.ratios)} of {one.cases} cases"
    return text


def _judged(one: Score) -> str:
    return figure(one) + (" **missed**" if one.verdict == "missed" else "")


def summary(results: Results, suites: Sequence[Suite]) -> str:
    every = [one for suite in suites for one in scores(results, suite)]
    counts = sorted({one.threads for one in every})
    rows = []
    for suite in suites:
        for target in suite.targets:
            figures = {one.threads: _judged(one) for one in every if one.target is target}
            cells = [figures.get(count, "–") for count in counts]
            rows.append([suite.title, target.label, _floors(target), *cells])
    return table(["Work", "Against", "Target", *map(threads_text, counts)], rows)


def details(results: Results, suite: Suite, labels: Sequence[str], counts: Sequence[int]) -> str:
    """A row per case and thread count, with every entrant's time in microseconds."""
    names = [entrant.name for entrant in suite.entrants]
    targets = [target for target in suite.targets if target.cases is None]
    header = [
        "Case",
        "Threads",
        *names,
    ]
    header += [target.label if target.per_thread else f"vs {target.label}" for target in targets]
    header += ["Of the limit", "Kernel", "Best other"]
    rows = []
    for threads in counts:
        scored = [score(results, suite, target, threads) for target in targets]
        for label in labels:
            heat = results.heats(suite.name, label).get(str(threads))
            if heat is None:
                continue
            seconds, limit = times(heat), heat["limit"]
            row = [label, str(threads), *(_time(heat["entries"].get(name, {})) for name in names)]
            row += [_ratio(s.target, s.ratios[label]) if label in s.ratios else "" for s in scored]
            share = limit and "armcore" in seconds and limit["seconds"] / seconds["armcore"]
            row.append(f"{share:.0%} {limit['bound']}" if share else "")
            row.append(heat["entries"].get("armcore", {}).get("note", ""))
            row.append(scored[0].rivals.get(label, "") if suite.every_kernel else "")
            rows.append(row)
    used = [index for index in range(len(header)) if any(row[index] for row in rows)]
    return table([header[i] for i in used], [[row[i] for i in used] for row in rows])


def _time(entry: dict) -> str:
    if "seconds" in entry:
        return _microseconds(entry["seconds"])
    if "uncounted" in entry:
        return f"wrong ({_time(entry['uncounted'])})"
    return "failed" if "failed" in entry else ""


def left_out(results: Results, suites: Sequence[Suite]) -> str:
    reasons: dict[tuple[str, str], set[str]] = {}
    for suite in suites:
        for case in suite.cases:
            for heat in results.heats(suite.name, case.label).values():
                for name, entry in heat["entries"].items():
                    if "missing" in entry:
                        reasons.setdefault((name, entry["missing"]), set())
                    elif "failed" in entry:
                        where = f"{suite.name}, {case.label}"
                        reasons.setdefault((name, entry["failed"]), set()).add(where)
    return "\n".join(
        f"- {name}: {reason}" + (f" ({'; '.join(sorted(places))})" if places else "")
        for (name, reason), places in sorted(reasons.items())
    )

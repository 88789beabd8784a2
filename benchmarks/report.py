"""The results as Markdown, aligned so that it reads in a terminal too."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from armcore._files import write_whole
from benchmarks.results import Results
from benchmarks.scores import Score, is_against_peers, score, scores, thread_counts, times
from benchmarks.suites import SUITES, Suite, Target

START, END = "<!-- race:start -->", "<!-- race:end -->"


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = (header, ["-" * width for width in widths], *rows)
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _threads(count: int) -> str:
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


def _figure(one: Score) -> str:
    text = _ratio(one.target, one.mean)
    if one.cases > 1:
        text += f" ({_ratio(one.target, one.worst)})"
    if len(one.ratios) < one.cases:
        text += f", {len(one.ratios)} of {one.cases} cases"
    return text + (" **missed**" if one.verdict == "missed" else "")


def summary(results: Results, suites: Sequence[Suite]) -> str:
    """A row per target: the geometric mean of its ratios, and the worst case in brackets."""
    every = [one for suite in suites for one in scores(results, suite)]
    counts = sorted({one.threads for one in every})
    rows = []
    for suite in suites:
        for target in suite.targets:
            figures = {one.threads: _figure(one) for one in every if one.target is target}
            cells = [figures.get(count, "–") for count in counts]
            rows.append([suite.title, target.label, _floors(target), *cells])
    return table(["Work", "Against", "Target", *map(_threads, counts)], rows)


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


def losses(results: Results, suites: Sequence[Suite]) -> str:
    rows = [
        [suite.title, label, str(one.threads), one.rivals[label], _ratio(one.target, ratio)]
        for suite in suites
        for one in scores(results, suite)
        # np.add is a unit of time, not a rival.
        if one.target is suite.targets[0] and is_against_peers(suite, one.target)
        for label, ratio in one.ratios.items()
        if ratio < min(1, one.target.each or 1)
    ]
    return table(["Work", "Case", "Threads", "Faster", "Ratio"], rows) if rows else "None."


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


def machine_title(results: Results) -> str:
    return "{cpu}, {cpus} CPUs, {isa}".format(**results.machine)


def _conditions(results: Results) -> str:
    raced = results.suites.values()
    versions = sorted({f"{name} {v}" for suite in raced for name, v in suite["versions"].items()})
    settings = sorted({f"`{k}={v}`" for suite in raced for k, v in suite["environment"].items()})
    peaks = {
        int(threads): heat["limit"]["fma_gflops"]
        for suite in raced
        for heats in suite["cases"].values()
        for threads, heat in heats.items()
        if heat["limit"]
    }
    text = f"{results.machine['system']}; {', '.join(versions + settings)}. "
    text += f"Raced on {', '.join(sorted({suite['date'] for suite in raced}))}."
    if peaks:
        listed = ", ".join(f"{peak:.0f} on {_threads(n)}" for n, peak in sorted(peaks.items()))
        text += f" Measured FMA peak in GFLOP/s: {listed}."
    return text


def machine_section(results: Results, chart: str | None) -> str:
    suites = [suite for suite in SUITES if suite.name in results.suites]
    parts = [f"## {machine_title(results)}", _conditions(results)]
    if chart:
        parts.append(f"![Speed against the fastest peer, case by case]({chart})")
    parts += [
        "Each figure is the rival's time over armcore's, so above 1 armcore is faster: "
        "the geometric mean over the cases, then the worst case in brackets.",
        summary(results, suites),
        "### Cases that armcore loses",
        losses(results, suites),
    ]
    if absent := left_out(results, suites):
        parts += ["### Left out", absent]
    parts += [
        "### Every case",
        "Times are in microseconds. A layer's limit is the longer of two times: its multiplies at "
        "the FMA peak (four times that for int8 dot products), and a copy of as many bytes as it "
        "touches. Winograd does fewer multiplies than are counted, so it can pass 100%.",
    ]
    for suite in suites:
        labels = [case.label for case in suite.cases]
        rows = details(results, suite, labels, thread_counts(results, suite))
        parts.append(f"<details><summary>{suite.title}</summary>\n\n{rows}\n\n</details>")
    return "\n\n".join(parts)


def write_page(page: Path, sections: Sequence[str]) -> None:
    """Replaces what stands between the markers, adding them to a page that has none."""
    text = page.read_text(encoding="utf-8") if page.exists() else "# Performance\n"
    block = "\n\n".join([START, *sections, END])
    text, found = re.subn(f"{START}.*{END}", lambda _: block, text, flags=re.DOTALL)
    write_whole(page, (text if found else f"{text}\n{block}\n").encode())

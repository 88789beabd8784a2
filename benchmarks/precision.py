"""Each precision's error and speed on the zoo's float networks: python -m benchmarks.precision ZOO

An error is the relative L2 distance from "highest" of the network's worst output. The exit status
is 1 if one exceeds its setting's bound.
"""

from __future__ import annotations

import argparse
import re
import runpy
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import numpy as np

import armcore as ac
from armcore.runtime import engines
from benchmarks.csv_files import Row, write_csv

BOUNDS = {"high": 1e-3, "medium": 5e-2}
FEEDS = Path(__file__).resolve().parents[2] / "shared" / "zoo" / "feeds.py"
_INTEGER_PRODUCT = re.compile(r"_[us]8_(gemm|product|winograd)")

Tensors = dict[str, np.ndarray]


class Figures(NamedTuple):
    network: str
    precision: str
    error: float
    seconds: float | None
    speed_up: float | None  # over "highest"

    @property
    def is_within_bound(self) -> bool:
        return self.error <= BOUNDS[self.precision]

    def cells(self) -> str:
        error = f"{self.error:.1e}" + " (too large)" * (not self.is_within_bound)
        return f"{error} | {f'{self.speed_up:.2f}×' if self.speed_up else '-'}"

    def row(self) -> Row:
        return [f"{x:.3g}" if isinstance(x, float) else x or "" for x in self]


def run(model: ac.Model, feed: Tensors) -> tuple[Tensors, list[str]]:
    """The outputs, and the kernels that gave them."""
    with ac.profile() as profile:
        outputs = model.run(feed)
    return outputs, [record["kernel"] for record in profile.records()]


def relative_error(actual: Tensors, expected: Tensors) -> float:
    errors = [0.0]
    for name, wanted in expected.items():
        if wanted.dtype.kind == "f":
            wanted = wanted.astype(np.float64)
            errors.append(np.linalg.norm(actual[name] - wanted) / (np.linalg.norm(wanted) or 1))
    return float(np.max(errors))


def speeds(strict: ac.Model, loose: ac.Model, feed: Tensors, runs: int) -> tuple[float, float]:
    """The loose model's seconds, and its speed-up. They take turns, as a shared host drifts."""
    # On one thread, CPU time leaves out what other processes take.
    clock = time.thread_time if ac.get_num_threads() == 1 else time.perf_counter

    def seconds(model: ac.Model) -> float:
        start = clock()
        model.run(feed)
        return clock() - start

    turns = [(seconds(strict), seconds(loose)) for _ in range(runs)]
    return statistics.median(b for _, b in turns), statistics.median(a / b for a, b in turns)


def measure(path: Path, feed: Tensors, runs: int) -> Iterator[Figures]:
    """Nothing for an integer network. A setting that changes no kernel is not timed again."""
    strict = ac.load(path)
    expected, previous = run(strict, feed)
    if any(map(_INTEGER_PRODUCT.search, previous)):
        return
    seconds, speed_up = None, 1.0 if runs else None
    for precision in BOUNDS:
        model = ac.load(path, precision=precision)
        outputs, kernels = run(model, feed)
        if runs and kernels != previous:
            seconds, speed_up = speeds(strict, model, feed, runs)
        previous = kernels
        yield Figures(path.stem, precision, relative_error(outputs, expected), seconds, speed_up)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("zoo", type=Path)
    add("-k", default="", metavar="REGEX", help="only the networks whose names match")
    add("-t", "--threads", type=int, default=1)
    add("--runs", type=int, default=9, help="timed runs of each setting; 0 gives errors alone")
    add("--twins", nargs="+", metavar="ENGINE", help="use these engines' twins, and time nothing")
    add("--feeds", type=Path, default=FEEDS, help="the zoo's feeds.py, which gives the inputs")
    add("--csv", type=Path, help="where to save the figures, after each network")
    options = parser.parse_args()
    if not options.feeds.is_file():
        parser.error(f"{options.feeds} is absent; give --feeds")
    feeds = runpy.run_path(str(options.feeds))
    paths = [options.zoo / name for name in sorted(feeds["INPUTS"]) if re.search(options.k, name)]
    if not (paths := [path for path in paths if path.exists()]):
        parser.error(f"{options.zoo} has none of those networks")
    runs = 0 if options.twins else options.runs
    titles = [f"{name}: {what}" for name in BOUNDS for what in ("error", "speed")]
    print(f"| Network | {' | '.join(titles)} |\n|{'---|' * (1 + len(titles))}")
    measured: list[Figures] = []
    with (
        ac.num_threads(options.threads),
        engines.twins(*options.twins) if options.twins else nullcontext(),
    ):
        for path in paths:
            if found := list(measure(path, feeds["feed"](path), runs)):
                print(f"| {path.stem} | {' | '.join(x.cells() for x in found)} |", flush=True)
                measured += found
                if options.csv:
                    write_csv(options.csv, [Figures._fields, *(x.row() for x in measured)])
    return int(not all(x.is_within_bound for x in measured))


if __name__ == "__main__":
    sys.exit(main())

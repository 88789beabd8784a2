"""The default thread count against every other, on the zoo: python -m benchmarks.thread_counts ZOO

The counts take turns in one process, in a new order each round. The last column is the default's
time over the best count's. It compares turns of the same round, since a shared host's speed drifts.
"""

from __future__ import annotations

import argparse
import operator
import os
import random
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import armcore as ac
from armcore.profiler.timing import doubling
from benchmarks import zoo
from benchmarks.csv_files import Row, write_csv


def turn(run: Callable[[], object], threads: int, seconds: float) -> float:
    """The median call, after one that wakes the threads and moves the data to their caches."""
    with ac.num_threads(threads):
        run()
        calls, end = [], time.perf_counter() + seconds
        while (start := time.perf_counter()) < end or not calls:
            run()
            calls.append(time.perf_counter() - start)
    return statistics.median(calls)


def measure(
    case: zoo.ZooFile, counts: Sequence[int], rounds: int, seconds: float
) -> list[list[float]]:
    """Each count's turns. Any but the last sits out after taking twice the best one's time."""
    run = partial(case.load(rounding="float").run, case.inputs())
    turns = {count: [turn(run, count, seconds)] for count in counts}
    (best,) = min(turns.values())
    playing = [count for count in counts if turns[count][0] < 2 * best or count == counts[-1]]
    for _ in range(rounds - 1):
        for count in random.sample(playing, len(playing)):
            turns[count].append(turn(run, count, seconds))
    return list(turns.values())


def last_over_best(turns: Sequence[Sequence[float]]) -> float:
    return max(statistics.median(map(operator.truediv, turns[-1], other)) for other in turns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("zoo", help="the folder of networks")
    add("--rounds", type=int, default=15)
    add("--turn", type=float, default=0.02, help="in seconds (default: 0.02)")
    add("--csv", type=Path, help="where to save the times, after each network")
    options = parser.parse_args()
    os.environ[zoo.FOLDER_VARIABLE] = options.zoo
    default = ac.get_num_threads()
    counts = sorted({*doubling(default), max(1, 3 * default // 4)})
    rows: list[Row] = [["network", *(f"microseconds_on_{n}" for n in counts), "default_over_best"]]
    print(*rows[0])
    for case in zoo.NETWORKS:
        turns = measure(case, counts, options.rounds, options.turn)
        times = (f"{1e6 * statistics.median(found):.0f}" for found in turns)
        rows.append([case.label, *times, f"{last_over_best(turns):.2f}"])
        print(*rows[-1], flush=True)
        if options.csv:
            write_csv(options.csv, rows)


if __name__ == "__main__":
    main()

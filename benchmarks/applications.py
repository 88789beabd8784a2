"""Times rapidocr from a fresh process to its exit, on ONNX Runtime and through armcore.compat.

    python -m benchmarks.applications [--threads 1 2] [--rounds 3]

Needs rapidocr and onnxruntime. The processes take turns, and must read the same text.
"""

from __future__ import annotations

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import armcore
from benchmarks.fresh import armcore_environment, compile_armcore
from benchmarks.pages import SIZES, draw_page

PROBE = Path(__file__).with_name("application_probe.py")
RUNTIMES = {"onnxruntime": "onnxruntime", "armcore": "armcore.compat.onnxruntime"}


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    results: list[Any]


def _cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(runtime: str, application: str, threads: int, files: list[Path]) -> Run:
    command = [sys.executable, PROBE, runtime, application, str(threads), *files]
    environment = armcore_environment()
    start, cpu_start = time.perf_counter(), _cpu_seconds_of_children()
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    seconds, cpu_seconds = time.perf_counter() - start, _cpu_seconds_of_children() - cpu_start
    report = json.loads(output)
    if report["runtime"] != RUNTIMES[runtime]:
        raise RuntimeError(f"{application} ran on {report['runtime']}, not on {runtime}")
    return Run(seconds, cpu_seconds, report["results"])


def race(label: str, files: list[Path], threads: int, rounds: int) -> None:
    turns = [[run(name, "rapidocr", threads, files) for name in RUNTIMES] for _ in range(rounds)]
    texts = [[page["texts"] for page in x.results] for turn in turns for x in turn]
    if any(other != texts[0] for other in texts):
        raise RuntimeError("the runtimes read different text")
    cells = [label, str(sum(map(len, texts[0]))), str(threads)]
    for field in ("seconds", "cpu_seconds"):
        theirs, ours = (
            statistics.median(getattr(x, field) for x in runs) for runs in zip(*turns, strict=True)
        )
        cells += [f"{theirs:.2f}", f"{ours:.2f}", f"{theirs / ours:.2f}"]
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    compile_armcore()
    print(
        f"Median seconds, on {armcore.cpu_info().isa}. A ratio is ONNX Runtime's over armcore's.\n"
    )
    print(
        "| Pages | Lines | Threads | ONNX Runtime | armcore | Ratio | CPU: theirs | ours | Ratio |"
    )
    print("|---" * 9 + "|")
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{width}x{height}.png") for width, height in SIZES]
        for seed, (size, file) in enumerate(zip(SIZES, files, strict=True)):
            draw_page(*size, seed)[0].save(file)
        for threads in options.threads:
            race(f"One, of {files[2].stem}", files[2:3], threads, options.rounds)
            race(f"{len(files)} sizes", files, threads, options.rounds)


if __name__ == "__main__":
    main()

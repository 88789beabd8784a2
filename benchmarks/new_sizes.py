"""Times inputs of random sizes from a cold model, on armcore and on ONNX Runtime.

    python -m benchmarks.new_sizes ZOO [-k NAME] [--threads 1 2] [--count 150] [--json FILE]

Each turn is a fresh process, and the two must give the same outputs. A ratio is ONNX Runtime's
median time over armcore's. Loading includes importing the library.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

import armcore as ac
from benchmarks.fresh import armcore_environment, compile_armcore
from benchmarks.new_sizes_probe import NETWORKS

PROBE = Path(__file__).with_name("new_sizes_probe.py")
LIBRARIES = ("onnxruntime", "armcore")
TIMES = ("calls", "with_loading", "cpu_with_loading")
ALLOWED_ERROR = 1e-3  # Relative L2, over the sampled elements of one output.


def turn(library: str, path: Path, threads: int, count: int) -> dict[str, Any]:
    environment = armcore_environment()
    command = [sys.executable, PROBE, library, path, str(threads), str(count)]
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def largest_error(theirs: dict[str, Any], ours: dict[str, Any]) -> float:
    errors = []
    for (shape, wanted), (own_shape, got) in zip(theirs["outputs"], ours["outputs"], strict=True):
        if own_shape != shape:
            raise RuntimeError(f"an output has shape {own_shape}; ONNX Runtime's has {shape}")
        errors.append(np.linalg.norm(np.subtract(got, wanted)) / (np.linalg.norm(wanted) or 1))
    if not (error := float(np.max(errors))) <= ALLOWED_ERROR:
        raise RuntimeError(f"an output differs from ONNX Runtime's by {error:.1e}")
    return error


def race(path: Path, threads: int, count: int, rounds: int) -> dict[str, Any]:
    turns = [[turn(library, path, threads, count) for library in LIBRARIES] for _ in range(rounds)]
    seconds = {
        library: {key: statistics.median(run[key] for run in runs) for key in TIMES}
        for library, *runs in zip(LIBRARIES, *turns, strict=True)
    }
    error = max(largest_error(*pair) for pair in turns)
    return {"network": path.stem, "threads": threads, "error": error, "seconds": seconds}


def row(result: dict[str, Any]) -> str:
    cells = [result["network"], str(result["threads"])]
    for key in TIMES:
        theirs, ours = (result["seconds"][library][key] for library in LIBRARIES)
        cells.append(f"{theirs:.2f} / {ours:.2f} = {theirs / ours:.2f}")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("zoo", type=Path)
    parser.add_argument("-k", default="", help="only networks whose names contain this")
    parser.add_argument("-t", "--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--count", type=int, default=150, help="inputs in a turn")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", type=Path, help="where to save the figures")
    options = parser.parse_args()
    if not (names := [name for name in NETWORKS if options.k in name]):
        parser.error(f"-k {options.k} matches none of {list(NETWORKS)}")
    compile_armcore()
    isa, results = ac.cpu_info().isa, []
    print(f"Seconds for {options.count} inputs, on {isa}: ONNX Runtime / armcore.\n")
    print("| Network | Threads | Calls | With loading | CPU time, with loading |")
    print("|---" * 5 + "|")
    for name in names:
        for threads in options.threads:
            path = options.zoo / f"{name}.onnx"
            results.append(race(path, threads, options.count, options.rounds))
            print(row(results[-1]), flush=True)
    if options.json:
        figures = {"isa": isa, "count": options.count, "rounds": options.rounds, "races": results}
        options.json.write_text(json.dumps(figures, indent=1) + "\n")


if __name__ == "__main__":
    main()

"""What a network costs besides its steady calls: start-up, memory and new shapes. Needs Linux.

    python -m benchmarks.startup ZOO [--baseline CHECKOUT]

ZOO holds the networks that ../shared/zoo gathers and exports. Each figure comes from fresh
processes, which take turns.
"""

from __future__ import annotations

import argparse
import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import armcore as ac

PROBE = Path(__file__).with_name("startup_probe.py")
INPUTS = Path(__file__).parents[2] / "shared" / "zoo" / "inputs.json"
PEERS = {".onnx": "onnxruntime", ".tflite": "litert"}
# The first shape of each is the largest, so that no later one grows the arena.
NEW_SHAPES = {
    "ppocr_cls.onnx": ("x", [(1, 3, 48, width) for width in range(320, 150, -11)]),
    "yunet_n_dynamic.onnx": (
        "input",
        [(1, 3, 256 - 32 * (n % 4), 640 - 32 * n) for n in range(16)],
    ),
    "mobilenet_v2": ("input", [(1, 256 - 3 * n, 256 - 5 * n, 3) for n in range(16)]),
}
GEMM_SIDE = 8192
SETTLING_SECONDS = 0.03  # For the other process's idle threads to stop spinning.


class Entrant(NamedTuple):
    library: str
    checkout: Path | None = None


def started(
    entrant: Entrant, network: Path | str, threads: int, job: str, **arguments: Any
) -> subprocess.Popen:
    request = json.dumps([entrant.library, str(network), threads, job, arguments])
    paths = {"PYTHONPATH": str(entrant.checkout)} if entrant.checkout else {}
    environment = {**os.environ, **paths, "ORT_DISABLE_TELEMETRY": "1"}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, PROBE, request], env=environment, text=True, **pipes)


def probe(entrant: Entrant, network: Path | str, threads: int, job: str, **arguments: Any) -> dict:
    start = time.monotonic()
    process = started(entrant, network, threads, job, **arguments)
    output, errors = process.communicate()
    if process.returncode:
        raise RuntimeError(f"{entrant.library} failed on {network}:\n{errors}")
    return json.loads(output) | {"start": start}


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def runnable(zoo: Path) -> dict[Path, dict]:
    found = {}
    for name, inputs in json.loads(INPUTS.read_text()).items():
        try:
            ac.load(zoo / name)
        except (ValueError, FileNotFoundError):
            continue
        found[zoo / name] = inputs
    return found


def report_first_results(ours: list[Entrant], networks: dict, threads: int, rounds: int) -> None:
    title = "First result in ms and peak memory in MB: armcore / "
    title += "the baseline / " * (len(ours) - 1) + "the format's runtime"
    table(title, "Network", "First result", "Ratio", "Peak memory", "Ratio")
    times, peaks = [], []
    for path, inputs in networks.items():
        entrants = [*ours, Entrant(PEERS[path.suffix])]
        turns = [
            [probe(x, path, threads, "first_result", inputs=inputs) for x in entrants]
            for _ in range(rounds)
        ]
        runs = list(zip(*turns, strict=True))
        first = [statistics.median(1e3 * (x["ready"] - x["start"]) for x in own) for own in runs]
        peak = [max(x["peak"] for x in own) / 1e6 for own in runs]
        times.append(first[0] / first[-1])
        peaks.append(peak[0] / peak[-1])
        cells = (" / ".join(f"{x:.0f}" for x in values) for values in (first, peak))
        row(path.stem, next(cells), f"{times[-1]:.2f}", next(cells), f"{peaks[-1]:.2f}")
    print(f"\nFirst result, median ratio: {statistics.median(times):.2f}.", end=" ")
    print(f"Peak memory, largest ratio: {max(peaks):.2f}.")


def turn(process: subprocess.Popen) -> float:
    time.sleep(SETTLING_SECONDS)
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline())


def report_repeated(ours: list[Entrant], networks: dict, threads: int, rounds: int) -> None:
    table("A repeated shape in ms", "Network", "armcore", "Baseline", "Speed-up")
    for path, inputs in networks.items():
        processes = [started(x, path, threads, "in_turns", inputs=inputs) for x in ours]
        new, old = np.transpose([list(map(turn, processes)) for _ in range(4 * rounds)])
        for process in processes:
            process.communicate()
        times = (f"{1e3 * np.median(own):.1f}" for own in (new, old))
        row(path.stem, *times, f"{np.median(old / new):.2f}")


def report_new_shapes(ours: list[Entrant], zoo: Path, threads: int) -> None:
    table("A new shape's extra time in ms", "Network", *["armcore", "Baseline"][: len(ours)])
    for name, (tensor, shapes) in NEW_SHAPES.items():
        feeds = [{tensor: (shape, "float32")} for shape in shapes]
        network = zoo / name if "." in name else name
        runs = (probe(entrant, network, threads, "new_shapes", feeds=feeds) for entrant in ours)
        row(Path(name).stem, *(f"{1e3 * statistics.median(run['extra']):.1f}" for run in runs))


def write_gemm(path: Path, side: int) -> None:
    from onnx import TensorProto, helper, numpy_helper, save

    weights = numpy_helper.from_array(np.ones((side // 2, side), np.float32), "w")
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, ["rows", None]) for n in "xy")
    x.type.tensor_type.shape.dim[1].dim_value = side
    node = helper.make_node("Gemm", ["x", "w"], ["y"], transB=1)
    graph = helper.make_graph([node], "gemm", [x], [y], [weights])
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def report_gemm(ours: list[Entrant], threads: int) -> None:
    """A process with tiny weights gives what is resident anyway."""

    def resident(entrant: Entrant, folder: str, side: int) -> int:
        write_gemm(path := Path(folder, "gemm.onnx"), side)
        feeds = [{"x": ((rows, side), "float32")} for rows in range(1, 41)]
        return probe(entrant, path, threads, "many_callers", feeds=feeds)["resident"]

    table("Copies of a Gemm's weights, after 40 shapes from 4 callers", "armcore", "Baseline")
    with tempfile.TemporaryDirectory() as folder:
        grown = [resident(x, folder, GEMM_SIDE) - resident(x, folder, 16) for x in ours]
    row(*(f"{nbytes / (2 * GEMM_SIDE**2):.2f}" for nbytes in grown))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("zoo", type=Path)
    parser.add_argument("--baseline", type=Path, help="another revision, built in place")
    parser.add_argument("-t", "--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    checkouts = [Path(ac.__file__).parents[1], *filter(None, [options.baseline])]
    for checkout in checkouts:  # As pip leaves an installed package.
        compileall.compile_dir(checkout / "armcore", quiet=1)
    ours = [Entrant("armcore", checkout) for checkout in checkouts]
    report_new_shapes(ours, options.zoo, options.threads)
    report_gemm(ours, options.threads)
    networks = runnable(options.zoo)
    report_first_results(ours, networks, options.threads, options.rounds)
    if options.baseline:
        report_repeated(ours, networks, options.threads, options.rounds)


if __name__ == "__main__":
    main()

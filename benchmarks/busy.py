"""Latency beside busy processes, against ONNX Runtime: python -m benchmarks.busy ZOO

Everything is held to two CPUs. The exit status is 1 if armcore's 99th percentile is the longer.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from armcore._bench import workers as remote
from armcore._bench.workers import Workers
from benchmarks import zoo
from benchmarks.suites import ARMCORE, ONNXRUNTIME

THREADS = 2
ENTRANTS = (ARMCORE, ONNXRUNTIME)
NETWORKS = ("ppocr_cls", "x_mobilenetv3", "yunet_n_dynamic", "x_resnet50_dyn")
_SPIN = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: pass"


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(count):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", _SPIN]))
            stack.callback(process.kill)
        yield


def latencies(workers: Workers, network: str, options: argparse.Namespace) -> list[list[float]]:
    """Each entrant's seconds for every call. They take turns, as a shared host drifts."""
    case = zoo.ZooFile(f"{network}.onnx")
    expected = workers.call(ARMCORE, case.expected)
    for entrant in ENTRANTS:
        entry = workers.call(entrant, remote.prepare, entrant, case, THREADS, expected)
        if "failed" in entry:
            sys.exit(f"{entrant.name} on {network}: {entry['failed']}")
    samples: list[list[float]] = [[] for _ in ENTRANTS]
    with busy_processes(options.busy):
        for _ in range(options.rounds):
            for entrant, found in zip(ENTRANTS, samples, strict=True):
                turn = options.turn
                found += workers.call(entrant, remote.burst, entrant.name, turn, turn=turn)
    return samples


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", help="the folder of networks")
    parser.add_argument("networks", nargs="*", default=NETWORKS, help="ONNX ones, by name")
    parser.add_argument("--busy", type=int, default=2, help="processes (default: 2)")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--turn", type=float, default=3, help="in seconds (default: 3)")
    options = parser.parse_args(arguments)
    os.environ[zoo.FOLDER_VARIABLE] = options.zoo
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])
    print(
        "| Network | Runtime | Calls | Median, ms | Mean | 99th percentile |\n" + "|---" * 6 + "|"
    )
    is_missed = False
    with Workers() as workers:
        for network in options.networks:
            tails = []
            for entrant, found in zip(ENTRANTS, latencies(workers, network, options), strict=True):
                median, tail = np.percentile(found, (50, 99))
                cells = (f"{1e3 * x:.2f}" for x in (median, np.mean(found), tail))
                print(
                    "|",
                    " | ".join((network, entrant.name, str(len(found)), *cells)),
                    "|",
                    flush=True,
                )
                tails.append(tail)
            is_missed |= tails[0] > tails[1]
    return int(is_missed)


if __name__ == "__main__":
    sys.exit(main())

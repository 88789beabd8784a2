"""Races the engines against the peers, at each precision: python -m benchmarks.engines ZOO

ZOO is a folder of the zoo's ONNX networks, or of their outlines (see benchmarks/zoo.py).
"""

from __future__ import annotations

import argparse
import statistics
from pathlib import Path
from typing import NamedTuple

import armcore as ac
from armcore._bench.cases import Case, UnavailableError
from armcore._bench.race import race_case
from armcore._bench.workers import FailedError, Workers
from benchmarks import layers
from benchmarks.cases import RoundedNetwork
from benchmarks.contenders import Entrant
from benchmarks.csv_files import TIME_COLUMNS, Row, time_rows, write_csv
from benchmarks.suites import ARMCORE, DIRECT_PEERS, ONNXRUNTIME, OPENVINO, ours
from benchmarks.zoo import ZooNetwork

AS_INSTALLED = Entrant("OpenVINO as installed", "openvino", {"as_installed": True})
MEDIUM, HIGH = (ours(name, precision=name) for name in ("medium", "high"))


class Race(NamedTuple):
    cases: list[Case]
    entrants: tuple[Entrant, ...]  # armcore's first
    target: float


def races(zoo: Path) -> dict[str, Race]:
    def networks(*names: str, **fields) -> list[Case]:
        return [ZooNetwork(f"x_{name}", zoo, **fields) for name in names]

    small = "mobilenetv3", "efficientnet_b0"
    quantized = networks(*(f"{name}_qdq" for name in (*small, "resnet50_dyn")), allowed=0.5)
    quantized += networks("yolo11n_qdq", side=640, allowed=0.5)
    builtin = [RoundedNetwork("mobilenet_v2"), RoundedNetwork("resnet18")]
    medium = builtin + networks(*small, "resnet50_dyn", "deit_tiny")
    high = networks("resnet50_dyn", "convnext_tiny", "deit_tiny", allowed=1e-3)
    high.append(ZooNetwork("minilm_l6", zoo, side=0, allowed=1e-3))
    return {
        "qdq": Race(quantized, (ARMCORE, AS_INSTALLED, ONNXRUNTIME), 1.0),
        "int8-layers": Race([*layers.typed(layers.GEMM, "int8")], (ARMCORE, *DIRECT_PEERS), 1.0),
        "medium": Race(medium, (MEDIUM, AS_INSTALLED), 1.0),
        "high": Race(high, (HIGH, OPENVINO, ONNXRUNTIME), 2.0),
    }


def ratio(entries: dict[str, dict], name: str) -> float | None:
    """The fastest rival's time over that entrant's."""
    times = {key: entry["seconds"] for key, entry in entries.items() if "seconds" in entry}
    own = times.pop(name, None)
    return min(times.values()) / own if own and times else None


def described(entries: dict[str, dict]) -> str:
    return ", ".join(
        f"{name} {entry['seconds'] * 1e3:.3f} ms"
        if "seconds" in entry
        else f"{name}: {entry.get('failed') or entry['missing']}"
        for name, entry in entries.items()
    )


def run(workers: Workers, name: str, race: Race, options: argparse.Namespace) -> list[Row]:
    rows, ratios = [], {str(count): [] for count in options.threads}
    for case in race.cases:
        turns = {"rounds": options.rounds, "burst": options.burst}
        try:
            heats = race_case(workers, case, race.entrants, options.threads, **turns)
        except (FailedError, UnavailableError) as error:
            print(f"{name:12}{case.label:24}{error}")
            continue
        rows += time_rows(name, case.label, heats)
        for count, heat in heats.items():
            found = ratio(heat["entries"], race.entrants[0].name)
            ratios[count] += [found] if found else []
            figure = f"{found:.2f}" if found else "-"
            print(f"{name:12}{case.label:24}{count:>3} {figure:>5}  {described(heat['entries'])}")
    for count, found in ratios.items():
        mean = f"{statistics.geometric_mean(found):.2f}" if found else "-"
        label = f"mean of {len(found)} in {len(race.cases)}"
        print(f"{name:12}{label:24}{count:>3} {mean:>5}  target {race.target}", flush=True)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("zoo", type=Path)
    add("--races", nargs="+", choices=list(races(Path())), help="default: all")
    add("--threads", nargs="+", type=int, default=[1, 8])
    add("--rounds", type=int, default=3, help="turns that each entrant takes (default: 3)")
    add("--burst", type=float, default=0.03, help="seconds in a turn (default: 0.03)")
    add("--csv", type=Path, help="where to save every time, after each race")
    options = parser.parse_args()
    if not options.zoo.is_dir():
        parser.error(f"{options.zoo} is not a folder")
    print(ac.cpu_info())
    known, rows = races(options.zoo), [TIME_COLUMNS]
    with Workers() as workers:
        for name in options.races or known:
            rows += run(workers, name, known[name], options)
            if options.csv:
                write_csv(options.csv, rows)


if __name__ == "__main__":
    main()

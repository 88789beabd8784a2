"""Takes the timings that the options ask for, and records what they were taken on."""

from __future__ import annotations

import argparse
import datetime
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import armcore as ac
from armcore._bench import figures, records, sweeps
from armcore._bench.contenders import PEERS, Entrant
from armcore._bench.layer import Layer
from armcore._bench.network import ROUNDED_ERROR, GivenNetwork, Tensors
from armcore._bench.race import Entry, library_versions, race_case
from armcore._bench.subjects import LoneLayer, Subject, model_layers
from armcore._bench.workers import Workers
from armcore.cli.bench.arguments import given_layer, layer_kernel
from armcore.cli.bench.tables import heading
from armcore.cli.inputs import model_inputs
from armcore.cli.options import forced_kernels, load_model
from armcore.cli.output import progress
from armcore.graph.source import admits
from armcore.profiler import plots
from armcore.profiler.table import Record
from armcore.profiler.timing import ROUNDS, Timing, doubling, take_turns


def measure(options: argparse.Namespace) -> Record:
    result, timings = _of_layer(options) if options.layer else _of_model(options)
    conditions = records.conditions()
    conditions["versions"] |= timings.pop("versions", {})
    result["options"] |= {"precision": options.precision, "seconds": options.seconds}
    date = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
    return {**result, "isa": ac.cpu_info().isa, **conditions, "date": date, **timings}


def _of_layer(options: argparse.Namespace) -> tuple[Record, Record]:
    layer = given_layer(options)
    settings = {"rounding": options.rounding, "kernel": layer_kernel(options)}
    subject = LoneLayer(layer, **settings)
    result = {
        "model": f"{layer.label}, {layer.dtype}",
        "sha256": None,
        "inputs": {"input": {"shape": layer.input_shape, "dtype": layer.dtype, "file": None}},
        "layer": {key: value for key, value in asdict(layer).items() if key != "precision"},
        "options": dict(settings),
        "kernel": subject.plan().kernel,
        "flops": layer.flops,
    }
    if options.sweep:
        timings = _sweep([subject], options)
        if options.sweep == "schedule":
            every = (sweeps.sizes(subject, n, options.seconds) for n in _sweep_threads(options))
            timings["sizes"] = [row for rows in every for row in rows]
        return result, timings
    if options.against:
        return result, _race(layer, settings, options)
    return result, _scaling(subject.job(), options)


def _of_model(options: argparse.Namespace) -> tuple[Record, Record]:
    model = load_model(options)
    arrays = model_inputs(model, options)
    feed = {spec.name: x for spec, x in zip(model.inputs, arrays, strict=True)}
    files = [path.name for path in options.inputs] or [None]
    is_file = model.format != "builtin"
    settings = {"kernels": forced_kernels(options), "optimize": not options.no_optimize}
    result = {
        "model": model.name,
        "sha256": hashlib.sha256(model._source.serialize()).hexdigest(),
        "inputs": {
            name: {"shape": x.shape, "dtype": x.dtype.name, "file": files[i % len(files)]}
            for i, (name, x) in enumerate(feed.items())
        },
        "layer": None,
        "options": {"rounding": model.rounding, "signature": options.signature, **settings},
    }
    if options.sweep:
        layers = model_layers(model, [x.shape for x in arrays], options.only or "*")
        timings = _sweep(layers, options)
        if options.sweep == "kernels":
            timings["tuned"] = _tuned(model, feed, timings["kernels"], options)
        return result, timings
    if not options.against:
        return result, _scaling(partial(model, *arrays), options)
    is_resized = is_file and bool(options.shape) and not _fits_file(options, feed)
    case = GivenNetwork(options.model, model.format, feed, options.signature, is_resized)
    settings |= {"rounding": options.rounding, "precision": options.precision}
    return result, _race(case, settings, options)


def _fits_file(options: argparse.Namespace, feed: Tensors) -> bool:
    declared = ac.load(options.model, signature=options.signature).inputs
    return all(admits(spec, feed[spec.name].shape) for spec in declared)


def _thread_counts(options: argparse.Namespace) -> list[int]:
    return sorted({1, *(options.threads or doubling(ac.get_num_threads()))})


def _scaling(function: Callable[[], object], options: argparse.Namespace) -> Record:
    jobs = {count: (function, count) for count in _thread_counts(options)}
    with progress("Timing", ROUNDS * len(jobs)) as advance:
        return {"sweep": _scaling_rows(take_turns(jobs, options.seconds, advance))}


def _scaling_rows(timings: dict[int, Timing]) -> list[Record]:
    return [
        {"threads": count, **records.timing_fields(timing)}
        | {"speed_up": (gain := timings[1].median / timing.median), "efficiency": gain / count}
        for count, timing in timings.items()
    ]


def _race(case: Layer | GivenNetwork, settings: Record, options: argparse.Namespace) -> Record:
    # bfloat16, which is OpenVINO's default where the CPU has it, is what "medium" permits.
    is_rounded = options.precision == "medium"
    slack = ROUNDED_ERROR if is_rounded and isinstance(case, GivenNetwork) else 0
    peer_options = {"openvino": {"as_installed": is_rounded}}
    peers = [Entrant(PEERS[x], x, peer_options.get(x, {}), slack=slack) for x in options.against]
    entrants = [Entrant("armcore", "armcore", settings, slack=slack), *peers]
    counts, burst = _thread_counts(options), options.seconds / ROUNDS
    with Workers() as workers, progress("Racing", ROUNDS * len(counts) * len(entrants)) as advance:
        heats = race_case(
            workers, case, entrants, counts, rounds=ROUNDS, burst=burst, after_turn=advance
        )
        versions = library_versions(workers, peers)
    timings, rows = {}, []
    for count in counts:
        entries = heats[str(count)]["entries"]
        if "seconds" not in (ours := entries.pop("armcore")):
            raise RuntimeError(f"armcore failed: {ours.get('failed') or ours['missing']}")
        timings[count] = _timing(ours)
        rows += [
            {"name": name, "threads": count} | _peer_row(entry, timings[count])
            for name, entry in entries.items()
        ]
    return {"versions": versions, "sweep": _scaling_rows(timings), "peers": rows}


def _timing(entry: Entry) -> Timing:
    return Timing(entry["seconds"], entry["low"], entry["high"], entry["runs"])


def _peer_row(entry: Entry, ours: Timing) -> Record:
    if "seconds" in entry:
        timing = records.timing_fields(_timing(entry))
        return {"status": "ok", **timing, "error": entry["error"], "note": entry["note"]} | {
            "ratio": entry["seconds"] / ours.median,
            "verdict": records.verdict(timing, records.timing_fields(ours)),
        }
    if "uncounted" in entry:
        timing = records.timing_fields(_timing(entry["uncounted"]))
        return {"status": "wrong", "reason": entry["failed"], **timing}
    status = "failed" if "failed" in entry else "missing"
    return {"status": status, "reason": entry[status]}


def _sweep_threads(options: argparse.Namespace) -> list[int]:
    return sorted({*(options.threads or [ac.get_num_threads()])})


def _sweep(subjects: Sequence[Subject], options: argparse.Namespace) -> Record:
    is_kernels, counts, rows = options.sweep == "kernels", _sweep_threads(options), []
    sweep = sweeps.kernels if is_kernels else sweeps.schedules
    with progress("Sweeping", len(subjects) * len(counts)) as advance:
        for count in counts:
            for subject in subjects:
                rows += sweep(subject, count, options.seconds)
                advance()
    return {"kernels" if is_kernels else "schedules": rows}


def _tuned(
    model: ac.Model, feed: Tensors, rows: Sequence[Record], options: argparse.Namespace
) -> list[Record]:
    """The whole model with the kernels that won. A forced layer is no longer fused with the next,
    so their gains need not add up."""
    layers = model.plan(*(x.shape for x in feed.values())).layers
    names = {name for layer in layers for name in layer.name.split(" + ")}
    tuned = []
    for count in _sweep_threads(options):
        pairs = sweeps.defaults_and_best([row for row in rows if row["threads"] == count])
        won = [best for default, best in pairs if best is not default and best["layer"] in names]
        if kernels := {row["layer"]: row["kernel"] for row in won}:
            changed: Any = vars(options) | {"kernel": [*options.kernel, *kernels.items()]}
            models = {"before": model, "after": load_model(argparse.Namespace(**changed))}
            jobs = {key: (partial(one.run, feed), count) for key, one in models.items()}
            timings = take_turns(jobs, 25 * options.seconds)
            both = {key: records.timing_fields(timing) for key, timing in timings.items()}
            tuned.append(
                {"threads": count, "kernels": kernels, **both, "verdict": records.verdict(**both)}
            )
    return tuned


def draw(result: Record, path: Path) -> None:
    title, rows = heading(result), result.get("kernels") or result.get("schedules")
    if not rows:
        figure = figures.race_figure(title, result["sweep"], result.get("peers", ()))
    elif "sizes" in result:
        figure = figures.schedule_figure(title, rows, result["sizes"])
    elif result["layer"]:
        labels = [row["kernel"] + " (default)" * row["is_default"] for row in rows]
        figure = figures.bars_figure(title, labels, {"time": rows})
    else:
        defaults, best = zip(*sweeps.defaults_and_best(rows), strict=True)
        labels = [row["layer"] for row in defaults]
        figure = figures.bars_figure(title, labels, {"default": defaults, "best": best})
    plots.save(figure, path)

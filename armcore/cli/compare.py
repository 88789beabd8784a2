"""Give each tensor's error between two models, or between two settings of one."""

from __future__ import annotations

import argparse
import math
import mimetypes
from pathlib import Path
from typing import Any

import numpy as np

import armcore as ac
from armcore.cli.inputs import add_input_arguments, extra_axes, model_inputs
from armcore.cli.options import (
    BadOption,
    add_loading_arguments,
    add_threads_argument,
    load_model,
    positive,
)
from armcore.cli.output import print_line, print_table
from armcore.graph.comparison import columns, verdict
from armcore.ops.matmul.engines import PRECISIONS
from armcore.ops.matmul.requantize import ROUNDINGS
from armcore.profiler.table import Record

_ERRORS = ("error", "own_error", "input_error")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("reference", metavar="REFERENCE", help="the model that counts as right")
    add("model", nargs="?", metavar="MODEL", help="the one to judge; default: the same file")
    add_loading_arguments(parser)
    add_input_arguments(parser)
    add_threads_argument(parser)
    add("--reference-rounding", choices=ROUNDINGS, help="default: the format's own")
    add("--reference-precision", choices=PRECISIONS, default="highest", help="default: highest")
    add("--top", type=positive(int), metavar="N", help="show only the N largest own errors")


def _is_input(word: str) -> bool:
    kind = mimetypes.guess_type(word)[0] or ""
    return Path(word).suffix.lower() in (".npy", ".npz", ".webp") or kind.startswith("image/")


def _models(options: argparse.Namespace) -> tuple[ac.Model, ac.Model]:
    if options.model and _is_input(options.model):
        options.model, options.inputs = None, [Path(options.model), *options.inputs]
    settings = {"rounding": options.reference_rounding, "precision": options.reference_precision}
    plain = vars(options) | settings | {"kernel": [], "no_optimize": False}
    if options.model is None and plain == vars(options):
        raise BadOption(
            "got one model and one setting; give a second, or --precision or --rounding"
        )
    options.model = options.model or options.reference
    reference = load_model(argparse.Namespace(**plain | {"model": options.reference}))
    return reference, load_model(options)


def _samples(model: ac.Model, arrays: list[np.ndarray]) -> list[dict[str, np.ndarray]]:
    """Arrays that all have one axis more than their inputs are stacks of them."""
    names = [spec.name for spec in model.inputs]
    is_stack = set(map(extra_axes, arrays, model.inputs)) == {1}
    if is_stack and (len({len(x) for x in arrays}) > 1 or not len(arrays[0])):
        raise ValueError(f"the stacks hold {[len(x) for x in arrays]} inputs; expected one count")
    rows = zip(*arrays, strict=True) if is_stack else [arrays]
    return [dict(zip(names, row, strict=True)) for row in rows]


def _combined(records: list[Record]) -> Record:
    """One tensor's, over all samples."""
    scale = math.sqrt(len(records))
    return records[0] | {key: math.hypot(*(x[key] for x in records)) / scale for key in _ERRORS}


def _for_json(record: Record) -> Record:
    return record | {key: None for key in _ERRORS if not math.isfinite(record[key])}


def execute(options: argparse.Namespace) -> dict[str, Any]:
    reference, model = _models(options)
    samples = _samples(reference, model_inputs(reference, options))
    with ac.num_threads(options.threads or ac.get_num_threads()):
        comparisons = [ac.compare(reference, model, inputs) for inputs in samples]
    by_name: dict[str, list[Record]] = {}
    for record in (record for x in comparisons for record in x.records()):
        by_name.setdefault(record["name"], []).append(record)
    records = list(map(_combined, by_name.values()))
    unlike = [name for name in comparisons[0].unlike if name not in by_name]
    notes = verdict(records, unlike)
    if not options.inputs and any(record["rounded_inputs"] for record in records):
        notes.append("Seeded data may not suit the model's ranges: give a real input.")
    if options.top:
        records.sort(key=lambda x: -x["own_error"] if x["own_error"] > 0 else 0)
        del records[options.top :]
    sides = {"reference": reference, "model": model}
    return {
        **{
            side: {"name": x.name, "rounding": x.rounding, "precision": x.precision}
            for side, x in sides.items()
        },
        "samples": len(samples),
        "seeded": not options.inputs,
        "tensors": list(map(_for_json, records)) if options.json else records,
        "unlike": unlike,
        "notes": notes,
    }


def show(result: dict[str, Any]) -> None:
    sides = result["model"], result["reference"]
    keys = [key for key in ("rounding", "precision") if sides[0][key] != sides[1][key]]
    model, reference = (x["name"] + "".join(f" ({key} {x[key]})" for key in keys) for x in sides)
    data = "seeded data" if result["seeded"] else f"{result['samples']} input"
    print_line(f"{model} against {reference}, on {data}{'s' * (result['samples'] > 1)}", "bold")
    print_table(columns(result["tensors"]), result["tensors"])
    for note in result["notes"]:
        print_line(note, "bold")

"""Run a model on arrays or images; with no input, on seeded data, checked against NumPy."""

from __future__ import annotations

import argparse
import io
import time
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import armcore as ac
from armcore._bench.cases import TOLERANCES
from armcore._files import write_whole
from armcore.cli import profile
from armcore.cli.classes import (
    best_classes,
    class_count,
    embedded_labels,
    json_number,
    named_values,
    read_labels,
)
from armcore.cli.inputs import add_input_arguments, extra_axes, model_inputs
from armcore.cli.options import (
    BadOption,
    add_model_arguments,
    add_threads_argument,
    load_model,
    new_file,
    positive,
)
from armcore.cli.output import print_line, print_table
from armcore.graph.evaluate import reference_outputs
from armcore.profiler.table import COLUMNS, Column, shape_text

Tensors = dict[str, np.ndarray]

_LAYER_TITLES = ("layer", "kernel", "output", "us", "share", "GFLOP/s")
_LAYER_RUNS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add_input_arguments(parser)
    add = parser.add_argument
    add_threads_argument(parser)
    add("--labels", type=Path, metavar="FILE", help="class names, one a line; default: the model's")
    add("--top", "--top-k", type=positive(int), default=5, metavar="K", help="default: 5 classes")
    add("-o", "--output", type=new_file, metavar="FILE", help="save the outputs: .npz or .npy")
    add("--tensor", action="append", metavar="NAME", help="give this tensor; may be repeated")
    add("--layers", action="store_true", help="print each layer's kernel and time")
    add("--check", action="store_true", help="compare with the NumPy reference")


def execute(options: argparse.Namespace) -> dict[str, Any]:
    model = load_model(options)
    labels = read_labels(options.labels) if options.labels else None
    names = options.tensor or [spec.name for spec in model.outputs]
    _check_destination(options.output, names)
    seeded = not options.inputs
    feeds, stacked = _feeds(model, model_inputs(model, options))
    threads = options.threads or ac.get_num_threads()
    result: dict[str, Any] = {"model": model.name, "isa": ac.cpu_info().isa, "threads": threads}
    result["inputs"] = [str(path) for path in options.inputs]
    with ac.num_threads(threads):
        runs = [model.run(feed, names) for feed in feeds]
        start = time.perf_counter()
        model.run(feeds[0], names)
        result["time_ms"] = (time.perf_counter() - start) * 1e3
        if seeded or options.layers:
            layers, _ = profile.measure(lambda: model.run(feeds[0], names), _LAYER_RUNS)
            result["layers"] = layers.records()
    if options.check or (seeded and model.format == "builtin"):
        errors = (_error(model, feed, run) for feed, run in zip(feeds, runs, strict=True))
        result["reference_error"] = max(errors)
    outputs = {name: _stacked(name, runs) for name in names} if stacked else runs[0]
    result["outputs"] = _descriptions(model, outputs, runs[0], labels, options)
    if options.output:
        _save(options.output, outputs)
    return result


def _feeds(model: ac.Model, arrays: Sequence[np.ndarray]) -> tuple[list[Tensors], bool]:
    """The inputs of each run, and whether the arrays stack several along one more axis."""
    names = [spec.name for spec in model.inputs]
    extra = {extra_axes(x, spec) for x, spec in zip(arrays, model.inputs, strict=True)}
    if extra == {1} and len({len(x) for x in arrays}) == 1 and len(arrays[0]):
        return [dict(zip(names, xs, strict=True)) for xs in zip(*arrays, strict=True)], True
    return [dict(zip(names, arrays, strict=True))], False


def _stacked(name: str, runs: Sequence[Tensors]) -> np.ndarray:
    if len(shapes := dict.fromkeys(shape_text(run[name].shape) for run in runs)) > 1:
        raise ValueError(
            f"output {name!r} is {' and '.join([*shapes][:2])} for two of the stacked inputs; "
            "run them one at a time"
        )
    return np.stack([run[name] for run in runs])


def _parts(y: np.ndarray) -> np.ndarray:
    """Complex numbers as pairs of real ones."""
    return np.stack([y.real, y.imag], -1) if y.dtype.kind == "c" else y


def _error(model: ac.Model, feed: Tensors, outputs: Tensors) -> float:
    """The largest difference from the reference, as a share of an output's largest value."""
    worst = 0.0
    for name, expected in reference_outputs(model, feed, list(outputs)).items():
        if outputs[name].shape != expected.shape:  # It may depend on values.
            raise RuntimeError(
                f"output {name!r} is {shape_text(outputs[name].shape)}, "
                f"but {shape_text(expected.shape)} in the NumPy reference"
            )
        actual, wanted = (_parts(y).astype(np.float64) for y in (outputs[name], expected))
        differs = (actual != wanted) & ~(np.isnan(actual) & np.isnan(wanted))
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0) or 1
        error = float(np.abs(actual[differs] - wanted[differs]).max(initial=0) / largest)
        allowed = TOLERANCES[model.precision] if expected.dtype.kind in "fc" else 0
        if not error <= allowed:
            raise RuntimeError(
                f"output {name!r} differs from the NumPy reference by {error:.2g} of its "
                f"largest value; expected at most {allowed:g}"
            )
        worst = max(worst, error)
    return worst


def _descriptions(
    model: ac.Model,
    outputs: Tensors,
    one_run: Tensors,
    given: list[str] | None,
    options: argparse.Namespace,
) -> list[dict[str, Any]]:
    """The `given` labels take the place of any that the file embeds."""
    classes = {name: class_count(y.shape) for name, y in one_run.items()}
    source: Any = model._source
    is_tflite = model.format == "tflite"
    quants = source.quantizations() if is_tflite else {}
    of_scores, of_values = embedded_labels(source) if is_tflite else ({}, {})
    if given is not None:
        of_values = {name: given for name in of_values if name in outputs}
        of_scores = dict.fromkeys(outputs, given)
        if len(given) not in classes.values() and not of_values:
            counts = " or ".join(str(count) for count in dict.fromkeys(classes.values()) if count)
            wanted = (
                f"expected {counts}, one per class" if counts else "no output is a list of scores"
            )
            raise ValueError(f"{options.labels} has {len(given)} labels; {wanted}")
    descriptions = []
    for name, y in outputs.items():
        quant, count, labels = quants.get(name), classes[name], of_scores.get(name)
        # Only weights and biases have a scale per channel. They are shown as stored.
        real = ac.dequantize(y, quant) if quant and np.size(quant.scale) == 1 else _parts(y)
        about: dict[str, Any] = {"name": name, "shape": y.shape, "dtype": y.dtype.name}
        about["range"] = [json_number(real.min()), json_number(real.max())] if y.size else None
        labels = labels if labels and len(labels) == count else None
        if name in of_values:
            about["labels"] = named_values(real, options.top, of_values[name])
        # Among several outputs, as a detector has, only labels mark one as classes.
        elif count and (labels or len(outputs) == 1) and (y.dtype.kind == "f" or y.itemsize == 1):
            about["top"] = best_classes(real.reshape(-1, count), options.top, labels)
        descriptions.append(about)
    return descriptions


def _check_destination(path: Path | None, names: Sequence[str]) -> None:
    if path and path.suffix.lower() not in ((".npz", ".npy") if len(names) == 1 else (".npz",)):
        wanted = (
            ".npz or .npy" if len(names) == 1 else f".npz, since there are {len(names)} outputs"
        )
        raise BadOption(f"--output is {path}; expected a name ending in {wanted}")


def _save(path: Path, outputs: Tensors) -> None:
    content = io.BytesIO()
    if path.suffix.lower() == ".npy":
        np.save(content, next(iter(outputs.values())))
    else:  # np.savez takes names as keywords, and so cannot save a tensor called "file".
        with zipfile.ZipFile(content, "w") as archive:
            for name, y in outputs.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, y)
    write_whole(path, content.getvalue())


def show(result: dict[str, Any]) -> None:
    source = ", ".join(result["inputs"]) or "seeded data"
    print_line(f"{profile.heading(result)}, on {source}: {result['time_ms']:.3f} ms", "bold")
    if "layers" in result:
        print_line()
        print_table([c for c in COLUMNS if c.title in _LAYER_TITLES], result["layers"])
    for output in result["outputs"]:
        span = " to ".join(map(_number, output["range"] or ()))
        print_line()
        print_line(f"{output['name']}: {output['dtype']} {shape_text(output['shape'])}, {span}")
        if labels := output.get("labels"):
            print_line(", ".join(labels))
        if rows := output.get("top"):
            columns = [Column("sample", lambda r: str(r["sample"]))] if rows[-1]["sample"] else []
            columns.append(Column("class", lambda r: str(r["class"])))
            columns.append(Column("score", lambda r: _number(r["score"])))
            if rows[0]["label"] is not None:
                columns.append(Column("label", lambda r: r["label"], numeric=False))
            print_table(columns, rows)
    if "reference_error" in result:
        error = result["reference_error"]
        print_line()
        print_line(
            f"Matches the NumPy reference: off by {error:.1e} of the largest value.", "green"
        )


def _number(value: float | None) -> str:
    return "not finite" if value is None else f"{value:.4g}"

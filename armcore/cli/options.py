"""Options that several subcommands share, and what they mean."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import armcore as ac
from armcore.graph.builtin import NAMES
from armcore.graph.source import TensorSpec, admits
from armcore.ops.matmul.engines import PRECISIONS
from armcore.profiler import plots
from armcore.profiler.table import printable
from armcore.runtime.threads import MOST_THREADS

DEFAULT_MODEL = "mobilenet_v2"


class BadOption(ValueError):
    """An option that the parser could not judge alone. It ends the command as the parser would."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {printable(message)} (see --help)\n")


def positive(kind: Callable[[str], Any]) -> Callable[[str], Any]:
    def positive_number(text: str) -> Any:
        value = kind(text)
        if not 0 < value < math.inf:
            raise argparse.ArgumentTypeError(f"got {text}; expected a number above 0")
        return value

    positive_number.__name__ = kind.__name__  # argparse's word for what was expected
    return positive_number


def thread_count(text: str) -> int:
    if (count := positive(int)(text)) > MOST_THREADS:
        raise argparse.ArgumentTypeError(f"got {text}; expected at most {MOST_THREADS}")
    return int(count)


def shape(text: str) -> tuple[int, ...]:
    return tuple(map(positive(int), text.replace("x", ",").split(",")))


def numbers(text: str) -> tuple[float, ...]:
    return tuple(map(float, text.split(",")))


def new_file(text: str) -> Path:
    """Checked before the work starts, so that a mistyped folder does not waste it."""
    path = Path(text)
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {path.parent}")
    if path.is_dir():
        raise argparse.ArgumentTypeError(f"{path} is a folder; expected a file's name")
    return path


def plot_file(text: str) -> Path:
    path = new_file(text if Path(text).suffix else f"{text}.png")
    if path.suffix[1:].lower() not in (formats := plots.formats()):
        raise argparse.ArgumentTypeError(
            f"got {text}; expected a name ending in one of {', '.join(formats)}"
        )
    return path


def _override(text: str) -> tuple[str, str]:
    layer, _, kernel = text.rpartition("=")
    if not (layer and kernel):
        raise argparse.ArgumentTypeError(f"got {text!r}; expected LAYER=KERNEL")
    return layer, kernel


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "model",
        nargs="?",
        default=DEFAULT_MODEL,
        metavar="MODEL",
        help=f"an .onnx or .tflite file, or {' or '.join(NAMES)} (default: {DEFAULT_MODEL})",
    )
    add_loading_arguments(parser)


def add_loading_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--shape",
        type=shape,
        action="append",
        default=[],
        help="an input's shape, in place of the model's own, such as 1x3x224x224; one per input",
    )
    add("--signature", metavar="KEY", help="which signature of a TFLite file to run")
    add("--rounding", choices=("acl", "tflite", "float"), help="default: the format's own")
    add(
        "--precision",
        choices=PRECISIONS,
        default="highest",
        help="high and medium permit quicker, rounder float32 products (default: highest)",
    )
    add(
        "--kernel",
        type=_override,
        action="append",
        default=[],
        metavar="LAYER=KERNEL",
        help="force a layer's kernel, or many, as in '*=gemm'; may be repeated",
    )
    add("--no-optimize", action="store_true", help="keep every operator as a layer of its own")


def add_threads_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-t", "--threads", type=thread_count, help="default: as `info` shows")


def forced_kernels(options: argparse.Namespace) -> dict[str, str]:
    kernels: dict[str, str] = {}
    for layer, kernel in options.kernel:
        while "*" in layer and layer in kernels:  # '*=gemm' and '*=native' both apply.
            layer = layer.replace("*", "**", 1)
        kernels[layer] = kernel
    return kernels


def load_model(options: argparse.Namespace) -> ac.Model:
    settings: dict[str, Any] = {
        "kernels": forced_kernels(options),
        "optimize": not options.no_optimize,
        "precision": options.precision,
    }
    if options.model in NAMES:
        if options.signature is not None:
            raise BadOption(f"--signature is for TFLite files, and {options.model} is built in")
        return ac.builtin_model(options.model, **settings)
    if not Path(options.model).exists():
        raise ValueError(f"{options.model} is neither a file nor one of {', '.join(NAMES)}")
    load = partial(
        ac.load, options.model, options.rounding, signature=options.signature, **settings
    )
    model = load()
    given = zip(model.inputs, given_shapes(model, options.shape), strict=False)
    shapes = {spec.name: shape for spec, shape in given if _resizes(spec, shape)}
    return load(shapes=shapes) if shapes else model


def given_shapes(model: ac.Model, shapes: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """Those of --shape: none, or one for each input. A scalar needs none."""
    if len(shapes) in (0, len(model.inputs)):
        return list(shapes)
    if len(shapes) != (count := sum(spec.shape != () for spec in model.inputs)):
        raise BadOption(f"got {len(shapes)} of --shape; expected {count}, one per input with axes")
    remaining = iter(shapes)
    return [() if spec.shape == () else next(remaining) for spec in model.inputs]


def _resizes(spec: TensorSpec, shape: tuple[int, ...]) -> bool:
    return len(spec.shape or ()) == len(shape) and not admits(spec, shape)

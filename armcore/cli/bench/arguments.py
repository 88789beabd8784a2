"""The options of `armcore bench`, and which of them go together."""

from __future__ import annotations

import argparse
from pathlib import Path

from armcore._bench.contenders import PEERS
from armcore._bench.layer import DTYPES, Layer
from armcore._bench.net import Pair
from armcore.cli.inputs import add_input_arguments
from armcore.cli.options import (
    DEFAULT_MODEL,
    BadOption,
    add_model_arguments,
    new_file,
    plot_file,
    positive,
    shape,
    thread_count,
)
from armcore.graph.builtin import NAMES

_OF_LAYERS = (
    *("out_channels", "filter", "stride", "dilation"),
    *("padding", "groups", "depthwise", "dtype"),
)
_OF_MODELS = ("shape", "signature", "no_optimize", "only", "mean", "std", "bgr")
_OF_TIMING = ("layer", "against", "sweep", "threads", "seconds", "plot", "kernel", "rounding")


def counts(text: str) -> list[int]:
    return [thread_count(word) for word in text.split(",")]


def _layer_input(text: str) -> tuple[int, ...]:
    if len(sizes := shape(text)) not in (3, 4):
        raise argparse.ArgumentTypeError(f"got {text}; expected NxHxWxC, or HxWxC")
    return (1, *sizes)[-4:]


def pair(text: str, least: int = 1) -> Pair:
    sizes = [int(word) for word in text.replace("x", ",").split(",")]
    if len(sizes) > 2 or min(sizes) < least:
        raise argparse.ArgumentTypeError(f"got {text}; expected one size or two, from {least}")
    return sizes[0], sizes[-1]


def padding(text: str) -> str | Pair:
    return text if text in ("same", "valid") else pair(text, 0)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add_input_arguments(parser)
    parser.set_defaults(model=None)
    add, count = parser.add_argument, positive(int)
    add("-t", "--threads", type=counts, help="such as 1,2,6 (default: doubling up to `info`'s)")
    add("--seconds", type=positive(float), help="for each timing (default: 1; less in a sweep)")
    add("--plot", type=plot_file, metavar="FILE", help="draw the times")
    add("-o", "--output", type=new_file, metavar="FILE", help="save the result as JSON")
    add = parser.add_mutually_exclusive_group().add_argument
    peers = f"race {', '.join(PEERS)}, or some of them (default: all that are installed)"
    add("--against", nargs="*", metavar="PEER", help=peers)
    add("--sweep", choices=("kernels", "schedule"), help="time each kernel, or each way to split")
    files = "compare two saved results, and time nothing"
    add("--compare", nargs=2, type=Path, metavar=("BEFORE", "AFTER"), help=files)
    parser.add_argument("--only", metavar="LAYER", help="sweep these layers, as in '*.depthwise'")
    add = parser.add_argument_group("one convolution, in place of a model").add_argument
    add("--layer", type=_layer_input, metavar="NxHxWxC", help="its input, such as 1x56x56x64")
    add("--out-channels", type=count, metavar="C", help="default: as many as the input has")
    add("--filter", type=pair, metavar="HxW", help="its size, such as 5 or 1x7 (default: 3)")
    add("--stride", type=pair, metavar="HxW", help="default: 1")
    add("--dilation", type=pair, metavar="HxW", help="default: 1")
    add("--padding", type=padding, help="same (the default), valid, or such as 1 or 0x3")
    add("--groups", type=count, help="default: 1")
    add("--depthwise", action="store_true", help="a group for each input channel")
    add("--dtype", choices=DTYPES, help="default: float32")


def settle(options: argparse.Namespace) -> None:
    """Refuses options that would have no effect, and fills in those that depend on others."""
    if options.against is not None:
        _separate_peers(options)
    if options.compare:
        _refuse(options, ("model", *_OF_TIMING, *_OF_MODELS, *_OF_LAYERS), "with --compare")
    elif options.layer:
        _refuse(options, ("model", *_OF_MODELS), "with --layer")
        _refuse(options, ("groups",) * options.depthwise, "with --depthwise")
    else:
        _refuse(options, _OF_LAYERS, "without --layer")
        _refuse(options, () if options.sweep else ("only",), "without --sweep")
        options.model = options.model or DEFAULT_MODEL
    if options.sweep and options.plot and len(set(options.threads or ())) > 1:
        raise BadOption("--plot draws a sweep at one thread count; give -t just one")
    if options.layer or (options.against and options.model not in NAMES):
        options.rounding = options.rounding or "float"  # which is what the peers compute
    sweep_seconds = 0.05 if options.layer else 0.02
    options.seconds = options.seconds or (sweep_seconds if options.sweep else 1.0)


def _separate_peers(options: argparse.Namespace) -> None:
    """The parser hands --against a MODEL and its INPUTs too, where they follow it."""
    peers, others = [], []
    for word in options.against:
        if set(names := word.lower().split(",")) <= PEERS.keys():
            peers += names
        elif word in NAMES or Path(word).exists():
            others.append(word)
        else:
            raise BadOption(f"--against got {word}; expected {', '.join(PEERS)}, or a file")
    if others:
        options.model, *inputs = filter(None, [options.model, *options.inputs, *others])
        options.inputs = list(map(Path, inputs))
    options.against = list(dict.fromkeys(peers or PEERS))


def _refuse(options: argparse.Namespace, names: tuple[str, ...], where: str) -> None:
    for name in names:
        if getattr(options, name):
            flag = "MODEL" if name == "model" else f"--{name.replace('_', '-')}"
            raise BadOption(f"{flag} has no meaning {where}")


def given_layer(options: argparse.Namespace) -> Layer:
    batch, height, width, channels = options.layer
    groups = options.groups or 1
    depthwise = options.depthwise or 1 < groups == channels
    try:
        return Layer(
            (height, width),
            channels,
            options.out_channels or channels,
            options.filter or (3, 3),
            options.stride or (1, 1),
            options.dilation or (1, 1),
            depthwise,
            options.dtype or "float32",
            batch,
            1 if depthwise else groups,
            options.padding or "same",
            options.precision,
        )
    except ValueError as error:
        raise BadOption(str(error)) from error


def layer_kernel(options: argparse.Namespace) -> str | None:
    for layer, _ in options.kernel:
        if layer != "*":
            raise BadOption(f"--kernel names {layer!r}; with --layer, write '*=KERNEL'")
    return options.kernel[-1][1] if options.kernel else None

"""What scripts/time-kernels and scripts/sweep-schedule share: one layer, given as options."""

from __future__ import annotations

import argparse
from collections.abc import Callable

import armcore as ac
from armcore.cli.options import Parser, positive
from benchmarks.cases import Layer


def parser(description: str) -> Parser:
    parser = Parser(description=description)
    add, count = parser.add_argument, positive(int)
    add("size", type=count, help="the input's height and width")
    add("channels", type=count, help="input channels")
    add("outputs", type=count, nargs="?", help="output channels (default: as many)")
    add("-d", "--depthwise", action="store_true")
    add("-k", "--kernel", type=count, default=3, help="the filter's size (default: 3)")
    add("-s", "--stride", type=count, default=1)
    add("--dilation", type=count, default=1)
    add("--dtype", choices=("float32", "float16", "int8"), default="float32")
    add("--rounding", choices=("acl", "tflite", "float"), default="float")
    add("-t", "--threads", type=count, default=ac.get_num_threads())
    add("--seconds", type=positive(float), default=0.05, help="for each timing (default: 0.05)")
    return parser


def run(parser: Parser, work: Callable[[Layer, argparse.Namespace], None]) -> None:
    options = parser.parse_args()
    layer = Layer(
        options.size,
        options.channels,
        options.outputs or options.channels,
        options.kernel,
        options.stride,
        options.dilation,
        options.depthwise,
        options.dtype,
    )
    try:
        work(layer, options)
    except (ValueError, ImportError, MemoryError, OSError) as error:
        parser.exit(1, f"{parser.prog}: error: {error}\n")

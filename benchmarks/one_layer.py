"""scripts/time-kernels and scripts/sweep-schedule: `armcore bench --sweep`, for a square layer."""

from __future__ import annotations

from armcore import cli
from armcore.cli.options import Parser, positive


def sweep(kind: str, description: str) -> int:
    parser = Parser(description=description)
    add, count = parser.add_argument, positive(int)
    add("size", type=count, help="the input's height and width")
    add("channels", type=count, help="input channels")
    add("out-channels", metavar="outputs", nargs="?", help="output channels (default: as many)")
    add("-d", "--depthwise", action="store_true")
    add("-k", "--kernel", dest="filter", help="the filter's size (default: 3)")
    add("-s", "--stride")
    add("--dilation")
    add("--dtype", help="float32 (the default), float16, int8 or uint8")
    add("--rounding", help="acl, tflite or float (the default)")
    add("-t", "--threads")
    add("--seconds", help="for each timing (default: 0.05)")
    add("--plot", metavar="FILE", help="draw the sweep")
    given = vars(parser.parse_args())
    words = ["--layer={0}x{0}x{1}".format(given.pop("size"), given.pop("channels"))]
    words += ["--depthwise"] * given.pop("depthwise")
    words += [f"--{flag}={value}" for flag, value in given.items() if value is not None]
    return cli.main(["bench", f"--sweep={kind}", *words])

"""Time a model or a layer: on more and more threads, beside other runtimes, or kernel by kernel."""

from __future__ import annotations

import argparse
import json
from typing import Any

from armcore._files import write_whole
from armcore.cli.bench.arguments import add_arguments, settle
from armcore.cli.bench.tables import show

__all__ = ["add_arguments", "execute", "show"]


def execute(options: argparse.Namespace) -> dict[str, Any]:
    # Imported here, so that the other commands start without them.
    from armcore._bench.comparison import compare
    from armcore.cli.bench.measure import draw, measure

    settle(options)
    result = compare(*options.compare) if options.compare else measure(options)
    if options.output:
        write_whole(options.output, json.dumps(result, indent=2, allow_nan=False).encode() + b"\n")
    if options.plot:
        draw(result, options.plot)
    return result

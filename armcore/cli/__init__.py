"""The `armcore` command. Each subcommand is a module with `add_arguments`, `execute` and `show`."""

from __future__ import annotations

import io
import json
import os
import sys
from collections.abc import Sequence

import armcore as ac
from armcore.cli import bench, info, profile, run
from armcore.cli.options import Parser
from armcore.profiler.table import printable

_COMMANDS = {"info": info, "run": run, "profile": profile, "bench": bench}
_USER_ERRORS = (OSError, ValueError, TypeError, ImportError, MemoryError, RuntimeError)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser(prog="armcore", description="Run CNNs, and see where their time goes.")
    parser.add_argument("--version", action="version", version=ac.__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print JSON instead of tables")
    words = sys.argv[1:] if arguments is None else list(arguments)
    name = words[0] if words and words[0] in _COMMANDS else parser.parse_args(words).command
    # Only a parser without subcommands lets options stand between MODEL and INPUT.
    options = commands.choices[name].parse_intermixed_args(words[1:])
    module = _COMMANDS[name]
    if isinstance(sys.stdout, io.TextIOWrapper):  # labels and names may be beyond its encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        result = module.execute(options)
        if options.json:
            print(json.dumps(result, indent=2, allow_nan=False))
        else:
            module.show(result)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except _USER_ERRORS as error:
        print(f"armcore: error: {printable(' '.join(str(error).split()))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0

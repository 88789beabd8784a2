"""The `armcore` command. Each subcommand is a module with `add_arguments`, `execute` and `show`."""

from __future__ import annotations

import io
import json
import os
import sys
from collections.abc import Sequence

import armcore as ac
from armcore.cli import bench, compare, info, profile, run
from armcore.cli.options import BadOption, Parser
from armcore.profiler.table import printable

_COMMANDS = {"info": info, "run": run, "profile": profile, "bench": bench, "compare": compare}
# Abbreviations that later options would have made ambiguous.
_ABBREVIATIONS = {
    "profile": {"--s": "--shape", "--p": "--plot"},
    "bench": {"--r": "--rounding", "--p": "--plot"},
}
_USER_ERRORS = (OSError, ValueError, TypeError, ImportError, MemoryError, RuntimeError)


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # labels and names may be beyond its encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            _execute(sys.argv[1:] if arguments is None else list(arguments))
        finally:
            _flush()
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        return 141
    except _USER_ERRORS as error:
        if sys.stderr:
            print(f"armcore: error: {printable(' '.join(str(error).split()))}", file=sys.stderr)
        return 2 if isinstance(error, BadOption) else 1
    except KeyboardInterrupt:
        return 130
    return 0


def _execute(words: list[str]) -> None:
    parser = Parser(prog="armcore", description="Run CNNs, and see where their time goes.")
    parser.add_argument("--version", action="version", version=ac.__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print JSON instead of tables")
    name = words[0] if words and words[0] in _COMMANDS else parser.parse_args(words).command
    known, parts = _ABBREVIATIONS.get(name, {}), (word.partition("=") for word in words[1:])
    given = [known.get(flag, flag) + equals + value for flag, equals, value in parts]
    # Only a parser without subcommands lets options stand between MODEL and INPUT.
    options = commands.choices[name].parse_intermixed_args(given)
    result = _COMMANDS[name].execute(options)
    if options.json:
        print(json.dumps(result, indent=2, allow_nan=False))
    else:
        _COMMANDS[name].show(result)


def _flush() -> None:
    try:
        if sys.stdout:  # None if it was closed, and then nothing is printed.
            sys.stdout.flush()
    except OSError:  # Python would try again at exit, and report it with a status of its own.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise

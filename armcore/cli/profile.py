"""Time each layer of a model."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

import armcore as ac
from armcore._files import write_whole
from armcore.cli.inputs import add_input_arguments, model_inputs
from armcore.cli.options import (
    BadOption,
    add_model_arguments,
    add_threads_argument,
    load_model,
    new_file,
    plot_file,
    positive,
)
from armcore.cli.output import print_line, print_rows, progress
from armcore.profiler import Profile, plots
from armcore.profiler.events import nanoseconds
from armcore.profiler.figure import profile_figure
from armcore.profiler.layout import UNLIMITED, terminal_width
from armcore.profiler.table import View, as_csv, printable, times_text, wrapped
from armcore.profiler.views import GROUPS, SORT_KEYS, check_view


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add_input_arguments(parser)
    add_threads_argument(parser)
    add = parser.add_argument
    add("--runs", type=positive(int), default=21, help="runs to take the median of (default: 21)")
    add("--sort", choices=SORT_KEYS, metavar="KEY", help=f"order by one of {', '.join(SORT_KEYS)}")
    add("--top", type=positive(int), metavar="N", help="show only the slowest N")
    add("--by", choices=GROUPS, help="sum the layers by kernel or by operator")
    add("--wide", action="store_true", help="show every column and whole names, however wide")
    add("--csv", type=new_file, metavar="FILE", help="write the rows, with all their figures")
    add("--trace", type=new_file, metavar="FILE", help="write a Chrome trace, for Perfetto")
    add(
        "--plot",
        type=plot_file,
        metavar="FILE",
        help="draw the slowest layers, a timeline and a roofline",
    )


def measure(
    function: Callable[[], object], runs: int, after_run: Callable[[], object] = lambda: None
) -> tuple[Profile, Profile]:
    """The profile of all the runs, and that of the run whose time is the median."""
    function()
    singles = []
    with ac.profile() as together:
        for _ in range(runs):
            with ac.profile() as single:
                function()
            singles.append(single)
            after_run()
    singles.sort(key=lambda single: sum(map(nanoseconds, single._calls)))
    return together, singles[runs // 2]


def heading(result: dict[str, Any]) -> str:
    threads = result["threads"]
    return f"{result['model']}, {result['isa']}, {threads} thread{'s' * (threads > 1)}"


def execute(options: argparse.Namespace) -> dict[str, Any]:
    view = {"sort": options.sort, "top": options.top, "by": options.by}
    try:
        check_view(**view)
    except ValueError as error:
        raise BadOption(f"with --by {options.by}, {error}") from None
    threads = options.threads or ac.get_num_threads()
    with ac.num_threads(threads):
        with ac.profile() as first:
            model = load_model(options)
        inputs = model_inputs(model, options)
        with first:
            model(*inputs)
        with progress("Profiling", options.runs) as advance:
            together, typical = measure(lambda: model(*inputs), options.runs, advance)
    records = together.records()
    shown = View(records, **view, counts_calls=False)
    result = _Result(
        model=model.name,
        isa=ac.cpu_info().isa,
        threads=threads,
        runs=options.runs,
        arena_size=model.plan(*(x.shape for x in inputs)).arena_size,
        first_call=first.times(),
        median_run=typical.times(),
        layers=records if options.by else shown.rows,
        **({"sums": shown.rows} if options.by else {}),
    )
    result.view, result.width = shown, UNLIMITED if options.wide else terminal_width()
    if options.csv:
        write_whole(options.csv, as_csv(shown.rows))
    if options.trace:
        write_whole(options.trace, typical._trace())
    if options.plot:
        if not records:
            raise ValueError(f"{model.name} runs no layers, so there is nothing to plot")
        figure = profile_figure(heading(result), together._calls, typical._calls, (), threads)
        plots.save(figure, options.plot)
    return result


class _Result(dict[str, Any]):
    """What --json prints, and how to show it otherwise."""

    view: View
    width: int


def show(result: _Result) -> None:
    def print_wrapped(text: str, style: str = "") -> None:
        for line in wrapped([printable(text)], result.width):
            print_line(line, style)

    runs = f"medians of {result['runs']} runs" if result["runs"] > 1 else "one run"
    print_wrapped(f"{heading(result)}: {runs}", "bold")
    print_rows(result.view.lines(result.width))
    print_wrapped(f"{result.view.caption}; arena of {result['arena_size']:,} bytes", "bold")
    print_wrapped(times_text("Median run", result["median_run"]))
    print_wrapped(times_text("Loading and first call", result["first_call"]))

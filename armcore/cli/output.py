"""Tables and progress in the terminal. Nothing here is read as markup."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress
from rich.text import Text

from armcore.profiler.layout import Column, Record, fitted, terminal_width
from armcore.profiler.names import cells, printable


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would end the process, with a status of its own.


def print_line(text: str = "", style: str = "") -> None:
    _Console().print(Text(printable(text), style), soft_wrap=True)


def print_table(columns: Sequence[Column], records: Sequence[Record]) -> None:
    """Figures are never cut short. To fit the terminal, it shortens the columns of names and leaves
    out those that have a rank."""
    print_rows(fitted(columns, records, terminal_width()))


def print_rows(lines: Sequence[str]) -> None:
    """The first has the titles."""
    if lines:
        print_line(lines[0], "bold")
        rule = "-" * max(map(cells, lines))
        _Console().print(Text("\n".join([rule, *lines[1:]])), soft_wrap=True)


@contextmanager
def progress(description: str, steps: int) -> Iterator[Callable[[], None]]:
    """Yields a function to call after each step. No thread redraws it while a step is timed."""
    console = Console(stderr=True)
    if not console.is_terminal:  # Even disabled, the bar of an older rich leaves a blank line.
        yield lambda: None
        return
    with Progress(console=console, auto_refresh=False, transient=True) as bar:
        task = bar.add_task(description, total=steps)
        yield lambda: bar.update(task, advance=1, refresh=True)

"""Tables and progress in the terminal. Nothing here is read as markup."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from armcore.profiler.table import Column, Record, printable

_UNLIMITED = 10_000


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would end the process, with a status of its own.


def print_line(text: str = "", style: str = "") -> None:
    _Console().print(Text(printable(text), style), soft_wrap=True)


def print_table(columns: Sequence[Column], records: Sequence[Record]) -> None:
    """Figures are never cut short: a table too wide for the terminal folds its first column."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for column in columns:
        table.add_column(column.title, justify="right" if column.numeric else "left", no_wrap=True)
    for record in records:
        table.add_row(*(Text("\n".join(column.lines(record))) for column in columns))
    terminal, wide = Console(), _Console(width=_UNLIMITED)
    excess = wide.measure(table).maximum - terminal.width
    if terminal.is_terminal and excess > 0 and records:
        first = table.columns[0]
        longest = max(len(line) for record in records for line in columns[0].lines(record))
        first.no_wrap, first.overflow, first.max_width = False, "fold", max(longest - excess, 32)
    wide.print(table)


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

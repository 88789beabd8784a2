"""`profile()`, and what it leaves behind."""

from __future__ import annotations

import os
from contextvars import Token
from typing import Any

from armcore.profiler import table
from armcore.profiler.events import layer_records
from armcore.profiler.trace import chrome_trace
from armcore.runtime.recording import Call, recording


class Profile:
    """The operator calls that this thread makes inside a `with` block, in a model or not."""

    def __init__(self) -> None:
        self._calls: list[Call] = []
        self._open: tuple[Token[list[Call] | None], int] | None = None

    def __enter__(self) -> Profile:
        if self._open is not None:
            raise RuntimeError("this profile is already recording; open another with profile()")
        self._open = recording.set(self._calls), len(self._calls)
        return self

    def __exit__(self, *exception: object) -> None:
        assert self._open is not None
        (token, first), self._open = self._open, None
        recording.reset(token)
        enclosing = recording.get()
        if enclosing is not None:
            enclosing += self._calls[first:]

    def records(self) -> list[dict[str, Any]]:
        """A dict of plain values per layer, in the order first run: `pandas.DataFrame(records)`.

        A layer that ran several times has its median figures.
        """
        return layer_records(self._calls)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a Chrome trace, with a span per sub-window and a track per thread."""
        import json

        from armcore._files import write_whole

        write_whole(path, json.dumps(chrome_trace(self._calls)).encode())

    def __repr__(self) -> str:
        return table.as_text(self.records())

    def _repr_html_(self) -> str:
        return table.as_html(self.records())


def profile() -> Profile:
    """Records every operator call in a block: `with profile() as p: model(x)`, then `print(p)`."""
    return Profile()

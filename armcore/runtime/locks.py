"""A lock for work that callers should do once between them."""

from __future__ import annotations

import os
import threading


class ProcessLock:
    """Reentrant. A forked child gets a new one, since the holder may not exist there."""

    __slots__ = ("_by_process",)

    def __init__(self) -> None:
        self._by_process: dict[int, threading.RLock] = {}

    def held(self) -> threading.RLock:
        """For a `with` statement."""
        return self._by_process.setdefault(os.getpid(), threading.RLock())

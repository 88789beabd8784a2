"""The blocks of memory in which calls keep their intermediate tensors."""

from __future__ import annotations

from collections import deque

import numpy as np

from armcore._native.planning import lay_out
from armcore._native.scheduler import aligned_empty
from armcore.runtime.tensor import Array

__all__ = ["Arenas", "lay_out"]

_BYTE = np.dtype(np.uint8)
# Fresh pages cost more than the layers that fill them, so a stream of mixed sizes keeps its arena
# unless that is over twice what a call needs, and this much more.
_SLACK_BYTES = 16 << 20


class Arenas:
    """One model's idle arenas: at most one for each caller that has run at the same time."""

    def __init__(self) -> None:
        self._idle: deque[Array] = deque()

    def borrow(self, size: int) -> Array:
        """Each change to the deque is atomic, so callers need no lock."""
        most = 2 * size + _SLACK_BYTES
        try:
            if len(self._idle) > 1 and len(self._idle[0]) > most:
                self._idle.popleft()  # A lone caller would never come to it.
            if size <= len(arena := self._idle.pop()) <= most:
                return arena
            del arena
        except IndexError:
            pass
        return aligned_empty((size,), _BYTE)

    def give_back(self, arena: Array) -> None:
        self._idle.append(arena)

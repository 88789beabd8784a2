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
# An arena that is too large goes at once. Each time that one as large is then needed again, the
# next is kept through more small calls in a row, up to this many.
_MOST_PATIENCE = 64


class Arenas:
    """One model's idle arenas: at most one for each caller that has run at the same time.

    Each change to the deque is atomic, and the counts are only advice, so callers need no lock.
    """

    def __init__(self) -> None:
        self._idle: deque[Array] = deque()
        self._patience = self._small_calls = self._given_up_bytes = 0

    def borrow(self, size: int) -> Array:
        most = 2 * size + _SLACK_BYTES
        try:
            if len(self._idle) > 1 and len(self._idle[0]) > most:
                self._idle.popleft()  # A lone caller would never come to it.
            arena = self._idle.pop()
        except IndexError:
            return self._new(size)
        self._small_calls = self._small_calls + 1 if len(arena) > most else 0
        if self._small_calls > self._patience:
            self._small_calls, self._given_up_bytes = 0, len(arena)
        elif size <= len(arena):
            return arena
        del arena
        return self._new(size)

    def give_back(self, arena: Array) -> None:
        self._idle.append(arena)

    def _new(self, size: int) -> Array:
        if 0 < self._given_up_bytes <= 2 * size + _SLACK_BYTES:
            self._patience = min(4 * self._patience + 4, _MOST_PATIENCE)
            self._given_up_bytes = 0
        return aligned_empty((size,), _BYTE)

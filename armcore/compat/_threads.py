"""A session's or an interpreter's own thread count."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from armcore.runtime.threads import _block

Result = TypeVar("Result")


def on_threads(count: int | None, function: Callable[..., Result], *arguments: Any) -> Result:
    """As in a `num_threads` block, whose cost shows beside a small network's. `count` has been
    checked, and 0 or None leaves armcore's own."""
    outer = _block.count
    _block.count = count or outer
    try:
        return function(*arguments)
    finally:
        _block.count = outer

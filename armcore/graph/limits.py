"""Bounds on what a model file may ask for."""

from __future__ import annotations

from dataclasses import dataclass

from armcore.runtime.tensor import as_integer

MAX_RANK = 32  # NumPy 1's.


@dataclass(frozen=True)
class Limits:
    """How large a model may be before it is refused with a ValueError.

    `max_nodes` bounds the operators in a file. `max_bytes` bounds the file, any one tensor, all
    constants together, and the memory planned for one call.
    """

    max_nodes: int = 100_000
    max_bytes: int = 8 << 30

    def __post_init__(self) -> None:
        for name in ("max_nodes", "max_bytes"):
            object.__setattr__(self, name, as_integer(getattr(self, name), name, 1))

    def check_nodes(self, count: int) -> None:
        if count > self.max_nodes:
            raise ValueError(
                f"the model has {count} nodes or more, over the limit of {self.max_nodes}; "
                "pass limits=armcore.Limits(max_nodes=...) to allow it"
            )

    def check_bytes(self, count: int, what: str) -> None:
        if count > self.max_bytes:
            raise ValueError(
                f"{what} would take {count} bytes, over the limit of {self.max_bytes}; "
                "pass limits=armcore.Limits(max_bytes=...) to allow it"
            )

"""ACL's iteration space: up to six dimensions of (start, end, step)."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import overload

from armcore._native import scheduler as native
from armcore.runtime.tensor import as_integer, as_shape

Triple = tuple[int, int, int]
MAX_DIMENSIONS = 6
_UNIT = (0, 1, 1)


def _checked_triple(triple: Sequence[int], dimension: int) -> Triple:
    name = f"window dimension {dimension}"
    if not hasattr(triple, "__len__") or len(triple) != 3:
        raise ValueError(f"{name} must be (start, end, step), got {triple!r}")
    start, end, step = (as_integer(value, name, most=2**61) for value in triple)
    if end < start or step < 0 or (step and (end - start) % step):
        raise ValueError(
            f"{name} is {(start, end, step)}; expected end >= start, "
            "and an extent that a non-negative step divides"
        )
    return start, end, step


def checked_dimension(dimension: int, name: str = "dimension") -> int:
    return as_integer(dimension, name, 0, MAX_DIMENSIONS - 1)


class Window:
    """An immutable range of (start, end, step) per dimension, dimension 0 innermost.

    Dimensions that are not given are (0, 1, 1). A step of 0 broadcasts, as one iteration.
    """

    __slots__ = ("_triples",)

    def __init__(self, dimensions: Iterable[Sequence[int]] = ()) -> None:
        if not isinstance(dimensions, Iterable):
            raise TypeError(f"a window must be (start, end, step) triples, got {dimensions!r}")
        self._triples = tuple(_checked_triple(t, d) for d, t in enumerate(dimensions))
        if len(self) > MAX_DIMENSIONS:
            raise ValueError(f"a window has at most {MAX_DIMENSIONS} dimensions, got {len(self)}")

    @classmethod
    def maximal(
        cls,
        shape: Sequence[int],
        steps: Sequence[int] = (),
        border: Sequence[int] = (0, 0, 0, 0),
    ) -> Window:
        """ACL's calculate_max_window. `shape` and `steps` are innermost first, and `border`
        is the (top, right, bottom, left) to skip. Extents are rounded up to their steps."""
        border = as_shape(border, "border")
        if len(border) != 4:
            raise ValueError(f"border must be (top, right, bottom, left), got {border}")
        top, right, bottom, left = border
        steps, triples = as_shape(steps, "steps", 1), []
        for d, size in enumerate(as_shape(shape, "shape")):
            step = steps[d] if d < min(len(steps), 3) else 1
            before, after = ((left, right), (top, bottom))[d] if d < 2 else (0, 0)
            extent = max(0 if d < 2 else 1, size - before - after)
            triples.append((before, before + -(-extent // step) * step, step))
        return cls(triples)

    def __iter__(self) -> Iterator[Triple]:
        return iter(self._triples)

    def __len__(self) -> int:
        return len(self._triples)

    @overload
    def __getitem__(self, dimension: int) -> Triple: ...
    @overload
    def __getitem__(self, dimension: slice) -> tuple[Triple, ...]: ...
    def __getitem__(self, dimension: int | slice) -> Triple | tuple[Triple, ...]:
        is_given = isinstance(dimension, slice) or dimension < len(self)
        return (self._triples if is_given else self._padded())[dimension]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Window) and self._padded() == other._padded()

    def __hash__(self) -> int:
        return hash(self._padded())

    def __repr__(self) -> str:
        return f"Window({list(self)})"

    def __reduce__(self) -> tuple[type[Window], tuple[tuple[Triple, ...]]]:
        return Window, (self._triples,)

    def _padded(self, rank: int = MAX_DIMENSIONS) -> tuple[Triple, ...]:
        return self._triples + (_UNIT,) * (rank - len(self))

    def num_iterations(self, dimension: int) -> int:
        start, end, step = self[checked_dimension(dimension)]
        return (end - start) // step if step else 1

    def split_window(self, dimension: int, index: int, total: int) -> Window:
        """Part `index` of `total` along a dimension; the first parts take the remainder."""
        total = as_integer(total, "total", 1)
        index = as_integer(index, "index", 0, total - 1)
        triples = list(self._padded(checked_dimension(dimension) + 1))
        triples[dimension] = native.split_dimension(triples[dimension], index, total)
        return Window(triples)

    def is_sub_window_of(self, parent: Window) -> bool:
        """Whether this lies inside `parent`, with its steps, and starts on one of them."""
        return all(
            first <= start and end <= last and step == stride and (start - first) % (step or 1) == 0
            for (start, end, step), (first, last, stride) in zip(
                self._padded(), Window(parent)._padded(), strict=True
            )
        )

    def _can_collapse(self, full: Window, first: int, last: int) -> bool:
        as_integer(last, "last", checked_dimension(first, "first") + 1, MAX_DIMENSIONS)
        full = Window(full)
        return all(
            self[d][0] == full[d][0] == 0 and self[d][2] <= 1 and self[d][1] == full[d][1]
            for d in range(first + 1, last)
        )

    def collapse_if_possible(self, full: Window, first: int, last: int = MAX_DIMENSIONS) -> Window:
        """Merges dimensions first to last - 1, if all but the first cover the whole of `full`."""
        return self.collapse(full, first, last) if self._can_collapse(full, first, last) else self

    def collapse(self, full: Window, first: int, last: int = MAX_DIMENSIONS) -> Window:
        """As `collapse_if_possible`, but a ValueError where it is not."""
        if not self._can_collapse(full, first, last):
            raise ValueError(f"dimensions {first + 1} to {last - 1} of {self} do not cover {full}")
        triples = list(self._padded())
        start, _, step = triples[first]
        end = math.prod(triple[1] for triple in triples[first:last])
        triples[first:last] = [(start, end, step)] + [_UNIT] * (last - first - 1)
        return Window(triples[: len(self)])

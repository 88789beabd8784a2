"""Strides, padding and dilation, as windowed operators take them."""

from __future__ import annotations

from typing import Any

from armcore.runtime.tensor import as_integer

Pair = tuple[int, int]
Padding = tuple[Pair, Pair] | str

# Keeps every product of a coordinate and a stride within 64 bits.
LARGEST_EXTENT = 2**31 - 1


def _two(value: Any, name: str, expected: str) -> tuple[Any, Any]:
    items = (
        tuple(value) if hasattr(value, "__len__") and getattr(value, "ndim", True) else (value,) * 2
    )
    if len(items) != 2:
        raise ValueError(f"{name} must be {expected}, got {value!r}")
    return items


def as_pair(value: Any, name: str, least: int = 1) -> Pair:
    first, second = _two(value, name, "an integer or a pair of them")
    return (
        as_integer(first, name, least, LARGEST_EXTENT),
        as_integer(second, name, least, LARGEST_EXTENT),
    )


def as_padding(value: Any) -> Padding:
    expected = "an integer, (rows, columns), ((top, bottom), (left, right)), 'valid' or 'same'"
    if isinstance(value, str):
        if value not in ("valid", "same"):
            raise ValueError(f"padding must be {expected}, got {value!r}")
        return "same" if value == "same" else ((0, 0), (0, 0))
    rows, columns = _two(value, "padding", expected)
    return as_pair(rows, "padding", 0), as_pair(columns, "padding", 0)


def output_size(
    name: str, size: int, kernel: int, stride: int, dilation: int, padding: Pair | None
) -> int:
    """A padding of None is "same". `size` may be symbolic, so it meets as few steps as it can."""
    least = 1
    if padding is not None:
        extent = (kernel - 1) * dilation + 1
        least = extent - sum(padding)
        if least > 0 and size < least:
            raise ValueError(
                f"the dilated kernel spans {extent} {name}, "
                f"more than the padded input's {size + sum(padding)}"
            )
    size = size if stride == least else size + (stride - least)
    return size if stride == 1 else size // stride

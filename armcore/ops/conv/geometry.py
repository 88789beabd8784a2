"""Strides, padding, dilation and activations, as windowed operators take them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from armcore.runtime.tensor import TensorInfo, as_integer

Pair = tuple[int, int]
Padding = tuple[Pair, Pair] | str

# Keeps every product of a coordinate and a stride within 64 bits.
LARGEST_EXTENT = 2**31 - 1
_ACTIVATIONS = {None: (-math.inf, math.inf), "relu": (0.0, math.inf), "relu6": (0.0, 6.0)}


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


def activation_bounds(activation: Any) -> tuple[float, float]:
    expected = "None, 'relu', 'relu6' or (low, high) with low <= high"
    if activation is None or isinstance(activation, str):
        if activation in _ACTIVATIONS:
            return _ACTIVATIONS[activation]
    elif isinstance(activation, Sequence) or hasattr(activation, "shape"):
        try:
            low, high = activation
            # Multiplying refuses the strings that float() alone would parse.
            low = -math.inf if low is None else float(low * 1.0)
            high = math.inf if high is None else float(high * 1.0)
        except (TypeError, ValueError, OverflowError):
            low = high = math.nan
        if low <= high:
            return low, high
    raise ValueError(f"activation must be {expected}, got {activation!r}")


class Axis(NamedTuple):
    """Rows or columns of a convolution. The two strides at the end are in bytes."""

    size: int
    out_size: int
    kernel: int
    stride: int
    dilation: int
    pad: int
    input_stride: int = 0
    output_stride: int = 0

    def reach(self, outputs: int) -> int:
        """How many inputs that many adjacent outputs span."""
        return (outputs - 1) * self.stride + (self.kernel - 1) * self.dilation + 1


def resolve_axis(
    name: str, size: int, kernel: int, stride: int, dilation: int, padding: Pair | None
) -> Axis:
    """A padding of None is "same"."""
    extent = (kernel - 1) * dilation + 1
    if padding is None:
        if not size:
            return Axis(0, 0, kernel, stride, dilation, 0)
        total = max(0, (-(-size // stride) - 1) * stride + extent - size)
        padding = total // 2, total - total // 2
    padded = size + sum(padding)
    if extent > padded:
        raise ValueError(
            f"the dilated kernel spans {extent} {name}, more than the padded input's {padded}"
        )
    return Axis(size, (padded - extent) // stride + 1, kernel, stride, dilation, padding[0])


class Geometry(NamedTuple):
    """One convolution problem, with the field names of the kernels' struct."""

    batches: int
    rows: Axis
    columns: Axis
    channels: int
    out_channels: int
    input_batch_stride: int = 0
    output_batch_stride: int = 0

    @property
    def pixels(self) -> int:
        return self.batches * self.rows.out_size * self.columns.out_size

    @property
    def taps(self) -> int:
        return self.rows.kernel * self.columns.kernel

    def with_strides(self, x: TensorInfo, output: TensorInfo) -> Geometry:
        return self._replace(
            rows=self.rows._replace(input_stride=x.strides[1], output_stride=output.strides[1]),
            columns=self.columns._replace(
                input_stride=x.strides[2], output_stride=output.strides[2]
            ),
            input_batch_stride=x.strides[0],
            output_batch_stride=output.strides[0],
        )

    def struct(self) -> dict[str, Any]:
        return self._asdict() | {"rows": self.rows._asdict(), "columns": self.columns._asdict()}

"""The value that says how 32-bit accumulators become 8-bit results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from armcore.ops.codes import check_choice
from armcore.runtime.tensor import as_integer, as_shape

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

INT32_RANGE = (-(2**31), 2**31 - 1)

_SHIFT_RANGES = {"fixedpoint": (-31, 31), "integer": (0, 31), "float": (0, 0)}
# Kernels clamp to (bound - offset) in float32, which must hold it exactly.
_FLOAT_OFFSET_RANGE = (-(2**21), 2**21)
_PICKLE_VERSION = 1


class OutputStage:
    """How int32 accumulators are scaled down to uint8 or int8. Immutable.

    With x an accumulator, m its column's multiplier and s its shift, `kind` is one of:

    - "fixedpoint": x * m / 2**31 / 2**s with gemmlowp's two roundings, plus `offset`.
      A negative s shifts x left first.
    - "integer": ((x + offset) * m) >> s.
    - "float": x * m in float32, rounded with ties to even, plus `offset`.

    Integer arithmetic wraps at 32 bits. The result saturates to `dtype`, then is clamped to
    `bounds`, a (lower, upper) pair of quantised values. `multipliers` and `shifts` hold one value,
    or one per column; the attributes of those names are broadcast to a common length.
    """

    __slots__ = ("bounds", "dtype", "kind", "multipliers", "offset", "shifts")

    multipliers: NDArray[Any]
    shifts: NDArray[np.int32]
    offset: int
    dtype: np.dtype[Any]
    bounds: tuple[int, int]
    kind: str

    def __init__(
        self,
        multipliers: ArrayLike,
        shifts: ArrayLike = 0,
        *,
        offset: int = 0,
        dtype: DTypeLike = np.uint8,
        bounds: tuple[int, int] | None = None,
        kind: str = "fixedpoint",
    ) -> None:
        check_choice("kind", kind, _SHIFT_RANGES)
        dtype = np.dtype(dtype)
        if dtype not in (np.uint8, np.int8):
            raise TypeError(f"dtype is {dtype}; expected uint8 or int8")
        if kind == "float":
            multipliers = _real_multipliers(multipliers)
        else:
            multipliers = _integers(multipliers, "multipliers", INT32_RANGE, kind)
        shifts = _integers(shifts, "shifts", _SHIFT_RANGES[kind], kind)
        if len({len(multipliers), len(shifts)} - {1}) > 1:
            raise ValueError(
                f"there are {len(multipliers)} multipliers and {len(shifts)} shifts; "
                "expected equal lengths, or a length of 1"
            )
        multipliers, shifts = np.broadcast_arrays(multipliers, shifts)
        offset_range = _FLOAT_OFFSET_RANGE if kind == "float" else INT32_RANGE
        for name, value in {
            "multipliers": _frozen(multipliers),
            "shifts": _frozen(shifts),
            "offset": as_integer(offset, "offset", *offset_range),
            "dtype": dtype,
            "bounds": _resolve_bounds(bounds, dtype),
            "kind": kind,
        }.items():
            object.__setattr__(self, name, value)

    def plan(self, shape: Sequence[int], **arguments: Any) -> Any:
        """Validate and split `offset_contribution_output_stage` on accumulators of this shape."""
        from armcore.ops.matmul.offset_contribution import plan

        return plan(self, as_shape(shape, "shape"), **arguments)

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"an OutputStage is immutable: make a new one to change {name}")

    __delattr__ = __setattr__

    def _arguments(self) -> dict[str, Any]:
        return {
            "multipliers": tuple(self.multipliers.tolist()),
            "shifts": tuple(self.shifts.tolist()),
            "offset": self.offset,
            "dtype": self.dtype.name,
            "bounds": self.bounds,
            "kind": self.kind,
        }

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        return _PICKLE_VERSION, self._arguments()

    def __setstate__(self, state: tuple[int, dict[str, Any]]) -> None:
        version, arguments = state
        if version != _PICKLE_VERSION:
            raise ValueError(
                f"this OutputStage was pickled in format {version}; expected format "
                f"{_PICKLE_VERSION}. Upgrade armcore to load it"
            )
        OutputStage.__init__(self, **arguments)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, OutputStage):
            return NotImplemented
        return self is other or self._arguments() == other._arguments()

    def __hash__(self) -> int:
        return hash((self.kind, self.offset, self.bounds, self.shifts.tobytes()))

    def __repr__(self) -> str:
        multipliers, shifts = (
            np.array2string(values, separator=", ", threshold=8)
            for values in (self.multipliers, self.shifts)
        )
        return (
            f"OutputStage({multipliers}, {shifts}, offset={self.offset}, "
            f"dtype={self.dtype.name!r}, bounds={self.bounds}, kind={self.kind!r})"
        )


def _vector(values: ArrayLike, name: str) -> NDArray[Any]:
    array = np.atleast_1d(values)
    if array.ndim != 1 or array.size == 0:
        raise ValueError(f"{name} has shape {array.shape}; expected one value, or one per column")
    return array


def _integers(values: ArrayLike, name: str, limits: tuple[int, int], kind: str) -> NDArray[Any]:
    array = _vector(values, name)
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} has dtype {array.dtype}; expected integers for kind={kind!r}")
    for extreme in (int(array.min()), int(array.max())):
        if not limits[0] <= extreme <= limits[1]:
            raise ValueError(
                f"{name} holds {extreme}; expected {limits[0]} to {limits[1]} for kind={kind!r}"
            )
    return array.astype(np.int32)


def _real_multipliers(values: ArrayLike) -> NDArray[np.float32]:
    array = _vector(values, "multipliers")
    if array.dtype.kind not in "iuf":
        raise TypeError(f"multipliers has dtype {array.dtype}; expected real numbers")
    with np.errstate(over="ignore", under="ignore"):
        narrowed = array.astype(np.float32)
    unusable = array[~np.isfinite(narrowed)]
    if unusable.size:
        raise ValueError(f"multipliers holds {unusable[0]}; expected finite float32 values")
    return narrowed


def _frozen(array: NDArray[Any]) -> NDArray[Any]:
    # Unlike a cleared flag, an array over bytes cannot be made writeable again.
    return np.frombuffer(array.tobytes(), array.dtype)


def _resolve_bounds(bounds: Any, dtype: np.dtype[Any]) -> tuple[int, int]:
    limits = np.iinfo(dtype)
    if bounds is None:
        return limits.min, limits.max
    if np.shape(bounds) != (2,):
        raise ValueError(f"bounds is {bounds!r}; expected (lower, upper)")
    lower, upper = (as_integer(bound, "each of bounds") for bound in bounds)
    if lower > upper:
        raise ValueError(f"bounds is {(lower, upper)}; the lower bound is above the upper")
    if lower > limits.max or upper < limits.min:
        raise ValueError(
            f"bounds is {(lower, upper)}; expected it to overlap the range of {dtype}, "
            f"{limits.min} to {limits.max}"
        )
    return max(lower, limits.min), min(upper, limits.max)

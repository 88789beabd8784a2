"""Symbolic sizes, and the small integer program that works them out for each new shape.

A build runs once, on example sizes. Arithmetic on them is recorded, and so is the outcome of
each comparison, as a condition. A shape that meets every condition would have been built in the
same way, so it shares the build; any other gets one of its own.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

Function = Callable[[Any, Any], Any]
Monomial = tuple[int, tuple[int, ...]]  # A coefficient, times the values in these slots.

_MOST_FACTORS = 32  # Squaring doubles them.


def _appended(items: tuple[Any, ...], item: Any) -> tuple[Any, ...]:
    return (*items, item)


def _called(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return function(*arguments)


class SizeProgram:
    """Each value has a slot. The first ones hold the inputs' open sizes."""

    def __init__(self, examples: Sequence[int]) -> None:
        self.examples: list[Any] = list(examples)
        self._steps: list[tuple[Function, int, int, int, bool]] = []
        self._slots: dict[Hashable, int] = {}
        self._sizes: dict[Monomial, Size] = {}
        self._sums: dict[int, tuple[Size, int]] = {}  # The slots that hold a size plus a number.
        self._positive: set[int] = set()
        self._is_finished = False
        # An empty tensor or an axis of one changes too many decisions to be worth sharing.
        self.inputs: list[Any] = [
            size if size > 1 else size.pinned() for size in map(self._in_slot, range(len(examples)))
        ]

    def pin_inputs(self) -> None:
        for size in self.inputs:
            pinned(size)

    def evaluate(self, inputs: Sequence[int]) -> list[Any] | None:
        """Each slot's value, or None if these sizes break a condition."""
        values = self.examples.copy()
        values[: len(inputs)] = inputs
        try:
            for function, left, right, slot, is_condition in self._steps:
                value = function(values[left], values[right])
                if not is_condition:
                    values[slot] = value
                elif value != values[slot]:
                    return None
        except (ValueError, ArithmeticError):
            return None  # A build for these sizes knows whether anything needs that step.
        return values

    def finish(self) -> None:
        """From here on, a symbolic size that is put to a new use is a fault in armcore."""
        self._is_finished = True
        for size in self._sizes.values():
            size.answers.clear()  # They refer to each other.
        self._slots, self._sizes, self._sums = {}, {}, {}

    def slot(self, value: Any) -> int:
        """Where a size, or any fixed value, is found."""
        if not isinstance(value, Size):
            key: Any = (type(value), value)
            if key not in self._slots:
                self._slots[key] = len(self.examples)
                self.examples.append(value)
            return self._slots[key]
        if value.place is None:
            slot, *factors = value.atoms
            if value.coefficient != 1:
                factors.append(self.slot(value.coefficient))
            for factor in factors:
                slot = self._record(operator.mul, slot, factor)
            value.place = slot
        return value.place

    def call(self, function: Callable[..., Sequence[Any]], arguments: Iterable[Any]) -> list[Size]:
        """The items that a hashable function gives, for arithmetic that has no symbolic form."""
        slot = self.slot(())
        for argument in arguments:
            slot = self._record(_appended, slot, self.slot(argument))
        slot = self._record(_called, self.slot(function), slot)
        items = range(len(self.examples[slot]))
        return [self._in_slot(self._record(operator.getitem, slot, self.slot(i))) for i in items]

    def _record(self, function: Function, left: int, right: int, is_condition: bool = False) -> int:
        key = (function, left, right)
        if key not in self._slots:
            assert not self._is_finished, "a symbolic size outlived its build"
            value = function(self.examples[left], self.examples[right])
            self._slots[key] = slot = len(self.examples)
            self.examples.append(value)
            self._steps.append((function, left, right, slot, is_condition))
        return self._slots[key]

    def _apply(self, function: Function, a: Any, b: Any) -> Size:
        return self._in_slot(self._record(function, self.slot(a), self.slot(b)))

    def _decide(self, function: Function, a: Any, b: Any) -> bool:
        return bool(self.examples[self._record(function, self.slot(a), self.slot(b), True)])

    def _in_slot(self, slot: int) -> Size:
        size: Size = self._monomial(1, (slot,))
        return size

    def _monomial(self, coefficient: int, atoms: tuple[int, ...]) -> Any:
        """Equal expressions are one object, so that comparing them costs nothing."""
        if not (coefficient and atoms):
            return coefficient
        size = self._sizes.get((coefficient, atoms))
        if size is None:
            size = self._sizes[coefficient, atoms] = Size(self, coefficient, atoms)
        return size

    def _is_positive(self, slot: int) -> bool:
        if slot not in self._positive and self._decide(operator.gt, self._in_slot(slot), 0):
            self._positive.add(slot)
        return slot in self._positive

    def _cancelled(self, a: Any, b: Any) -> tuple[Any, Any]:
        """Both, without the positive factors that they share."""
        (left, above), (right, below) = _parts(a), _parts(b)
        kept, others = [], list(below)
        for atom in above:
            if atom in others and self._is_positive(atom):
                others.remove(atom)
            else:
                kept.append(atom)
        unit = math.gcd(left, right) or 1
        return self._monomial(left // unit, (*kept,)), self._monomial(right // unit, (*others,))


def _parts(value: Any) -> Monomial:
    return value.key if isinstance(value, Size) else (operator.index(value), ())


def _remembered(method: Callable[[Size, Any], Any]) -> Callable[[Size, Any], Any]:
    """Every layer asks the same few things of its sizes. The first asking makes the conditions."""

    def recall(self: Size, other: Any) -> Any:
        if (kind := type(other)) is not int and kind is not Size:
            return method(self, other)
        key = method, other if kind is int else other.key
        if (answer := self.answers.get(key)) is None:
            answer = self.answers[key] = method(self, other)
        return answer

    return recall


def _comparison(function: Function) -> Callable[[Size, Any], bool]:
    def compare(self: Size, other: Any) -> bool:
        program = self.program
        if type(other) is int:
            if function is operator.gt and other == 0:  # As every tensor's sizes are asked.
                for atom in self.atoms:
                    program._is_positive(atom)
            if other < self.coefficient > 0 and program._positive.issuperset(self.atoms):
                return bool(function(1, 0))
        elif other is self:
            return bool(function(0, 0))
        elif isinstance(other, float):
            return program._decide(function, self, other)
        elif not hasattr(other, "__index__"):
            return NotImplemented  # type: ignore[no-any-return]
        a, b = program._cancelled(self, other)
        if isinstance(a, Size) or isinstance(b, Size):
            return program._decide(function, a, b)
        return bool(function(a, b))

    return _remembered(compare)


def _on_value(function: Function, reflected: bool = False) -> Callable[[Size, Any], Any]:
    def apply(self: Size, other: Any) -> Any:
        a, b = self.pinned(), pinned(other)
        return function(b, a) if reflected else function(a, b)

    return apply


class Size:
    """Stands in for an int: a coefficient times the values in some of the program's slots."""

    __slots__ = ("answers", "atoms", "coefficient", "example", "key", "place", "program")
    __array_ufunc__ = None  # NumPy's scalars then leave the arithmetic to this class.

    def __init__(self, program: SizeProgram, coefficient: int, atoms: tuple[int, ...]) -> None:
        self.program, self.coefficient, self.atoms = program, coefficient, atoms
        self.key = (coefficient, atoms)
        self.example = math.prod([program.examples[atom] for atom in atoms], start=coefficient)
        self.place: int | None = None
        self.answers: dict[Hashable, Any] = {}

    def pinned(self) -> Any:
        """The example's value, which every shape of this build must then have."""
        self.program._decide(operator.eq, self, self.example)
        return self.example

    @_remembered
    def __mul__(self, other: Any) -> Any:
        if isinstance(other, float):
            return self.pinned() * other
        if not hasattr(other, "__index__"):
            return NotImplemented  # Such as a list, which then repeats itself.
        coefficient, atoms = _parts(other)
        if len(self.atoms) + len(atoms) > _MOST_FACTORS:
            return self.program._apply(operator.mul, self, other)
        atoms = tuple(sorted(self.atoms + atoms)) if atoms else self.atoms
        return self.program._monomial(self.coefficient * coefficient, atoms)

    def __add__(self, other: Any) -> Any:
        if isinstance(other, float):
            return self.pinned() + other
        program, (coefficient, atoms) = self.program, _parts(other)
        if atoms == self.atoms:
            return program._monomial(self.coefficient + coefficient, atoms)
        if atoms:
            return program._apply(operator.add, *sorted((self, other), key=lambda size: size.key))
        base, offset = self, coefficient
        if self.key == (1, self.atoms[:1]) and self.atoms[0] in program._sums:
            base, offset = program._sums[self.atoms[0]]
            offset += coefficient
        if not offset:
            return base
        total = program._apply(operator.add, base, offset)
        program._sums[total.atoms[0]] = base, offset
        return total

    def _quotient(self, a: Any, b: Any) -> Any:
        a, b = self.program._cancelled(a, b)
        if type(b) is int and (abs(b) == 1 or type(a) is int):
            return a * b if abs(b) == 1 else a // b
        if not b:
            raise ZeroDivisionError("a size is divided by zero")
        return self.program._apply(operator.floordiv, a, b)

    def __floordiv__(self, other: Any) -> Any:
        return self._quotient(self, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return self._quotient(other, self)

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def __rmod__(self, other: Any) -> Any:
        return other - other // self * self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def __bool__(self) -> bool:
        return self != 0

    def __float__(self) -> float:
        return float(self.pinned())

    def __hash__(self) -> int:
        return hash(self.pinned())

    def __repr__(self) -> str:
        return repr(self.example)

    __radd__, __rmul__, __index__, __int__ = __add__, __mul__, pinned, pinned
    __truediv__, __rtruediv__ = _on_value(operator.truediv), _on_value(operator.truediv, True)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)  # type: ignore[assignment]


def pinned(value: Any) -> Any:
    return value.pinned() if isinstance(value, Size) else value


def as_size(value: Any) -> int:
    """As int(), but a symbolic size stays one."""
    return value if isinstance(value, Size) else int(value)  # type: ignore[return-value]


def may_be_nonzero(value: int) -> bool:
    """Unlike bool(), this adds no condition."""
    return isinstance(value, Size) or value != 0


def is_symbolic(values: Iterable[Any]) -> bool:
    return Size in map(type, values)


def sizes_in(values: Iterable[Any]) -> list[Size]:
    """The symbolic ones among these, and in any tuples among them."""
    found = []
    for value in values:
        if type(value) is tuple:
            found += sizes_in(value)
        elif type(value) is Size:
            found.append(value)
    return found


def key_of(value: Any) -> Hashable:
    """Equal for the same expression, so that a size or a tuple of them can key a dict."""
    if type(value) is tuple:
        return tuple([key_of(item) for item in value])
    return (Size, value.key) if type(value) is Size else value


def computed(function: Callable[..., Sequence[Any]], *arguments: Any) -> Sequence[Any]:
    """The numbers that a hashable function gives. With symbolic arguments it is called again for
    each shape."""
    for argument in arguments:
        if isinstance(argument, Size):
            return argument.program.call(function, arguments)
    return function(*arguments)

"""A model's inputs and outputs: as its file declares them, and as `shapes=` and plans amend it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from armcore.graph.limits import MAX_RANK
from armcore.graph.source import TensorSpec, is_fixed
from armcore.runtime.tensor import Shape, as_integer

OpenShapes = dict[str, tuple[int | None, ...]]
# The outputs' shapes for the inputs'. One that depends on values is None.
Infer = Callable[..., Sequence[Shape | None]]

_PROBE_SIZE = 64  # Past the total stride of most networks.


def checked_shapes(shapes: Any) -> OpenShapes:
    """The `shapes=` option as plain data."""
    if shapes is None:
        return {}
    if not isinstance(shapes, Mapping) or not all(
        hasattr(shape, "__iter__") and not isinstance(shape, str) for shape in shapes.values()
    ):
        raise TypeError(f"shapes is {shapes!r}; expected a dict of input names and shapes")
    return {
        name: tuple(n if n is None else as_integer(n, f"a size in shapes[{name!r}]", 0) for n in x)
        for name, x in shapes.items()
    }


def _with_shape(spec: TensorSpec, shape: tuple[int | None, ...]) -> TensorSpec:
    """An axis that is opened keeps its old size as its default."""
    if len(shape) > MAX_RANK or (spec.shape is not None and len(shape) != len(spec.shape)):
        rank = f"at most {MAX_RANK}" if spec.shape is None else f"{len(spec.shape)}"
        raise ValueError(f"shapes gives input {spec.name!r} {shape}; expected {rank} axes")
    former = spec.default_shape or spec.shape or (None,) * len(shape)
    default: Any = [old if size is None else size for size, old in zip(shape, former, strict=True)]
    if default[:1] == [None]:
        default[0] = 1
    return replace(spec, shape=shape, default_shape=None if None in default else tuple(default))


def _is_narrower(new: TensorSpec, old: TensorSpec) -> bool:
    pairs = zip(new.shape or (), old.shape or (), strict=False)
    return all(declared in (size, None) for size, declared in pairs)


def _opened(spec: TensorSpec) -> TensorSpec:
    return replace(spec, shape=spec.shape and (None,) * len(spec.shape), default_shape=None)


def _with_default(spec: TensorSpec, resize: Callable[[int], int]) -> TensorSpec:
    """With other default sizes on its open axes."""
    if spec.shape is None or spec.default_shape is None:
        return spec
    sizes = zip(spec.default_shape, spec.shape, strict=True)
    return replace(spec, default_shape=tuple(resize(n) if x is None else n for n, x in sizes))


def _multiple(size: int) -> int:
    return max(2 * size, _PROBE_SIZE - _PROBE_SIZE % (size or 1))


def probe_shapes(inputs: Sequence[TensorSpec]) -> list[list[Shape]]:
    """The inputs' usual shapes, and if some axes are open, shapes with those several times longer.

    There are none if a rank is unknown.
    """
    usual = []
    for spec in inputs:
        if spec.default_shape is None:
            if spec.shape is None:
                return []
            guesses = (1, *[_PROBE_SIZE] * len(spec.shape))
            sizes = zip(spec.shape, guesses, strict=False)
            spec = replace(spec, default_shape=tuple(n if x is None else x for x, n in sizes))
        usual.append(spec)
    larger = [_with_default(spec, _multiple) for spec in usual]
    probes = [usual] if all(map(is_fixed, inputs)) else [usual, larger]
    return [[spec.default_shape or () for spec in probe] for probe in probes]


class Interface:
    def __init__(
        self, inputs: tuple[TensorSpec, ...], outputs: tuple[TensorSpec, ...], shapes: OpenShapes
    ) -> None:
        names = [spec.name for spec in inputs]
        for name in shapes.keys() - set(names):
            raise ValueError(f"shapes names {name!r}; expected one of the inputs {names}")
        self.inputs = tuple(
            _with_shape(x, shapes[x.name]) if x.name in shapes else x for x in inputs
        )
        # What the file says of its outputs holds only for the inputs that it declares.
        self._is_beyond_file = not all(map(_is_narrower, self.inputs, inputs))
        self.outputs = tuple(map(_opened, outputs)) if self._is_beyond_file else outputs

    def settle(self, infer: Infer, always: bool) -> None:
        """Plans once, so that a bad file fails at load, and corrects stale declared shapes.

        Unless `always`, an open image size is not planned: the caller may never use its default,
        and planning it packs weights.
        """
        open_size = any(None in (spec.shape or ())[1:] for spec in self.inputs)
        has_defaults = all(spec.default_shape is not None for spec in self.inputs)
        if has_defaults and (always or self._is_beyond_file or not open_size):
            self._settle_outputs(infer)
        if any(spec.shape is None and spec.default_shape == () for spec in self.inputs):
            self._declare_scalars()

    def _settle_outputs(self, infer: Infer) -> None:
        if all(map(is_fixed, self.inputs)):
            self.outputs = tuple(
                replace(spec, shape=spec.shape if shape is None else shape, default_shape=shape)
                for spec, shape in zip(self.outputs, _at_defaults(infer, self.inputs), strict=True)
            )
            return
        pairs = zip(self.outputs, self._infer_open_axes(infer), strict=True)
        self.outputs = tuple(replace(spec, default_shape=shape) for spec, shape in pairs)
        if self._is_beyond_file:
            with suppress(ValueError):
                self._fix_steady_axes(infer)

    def _infer_open_axes(self, infer: Infer) -> Sequence[Shape | None]:
        """An open axis's default size is only a guess, so the next size is tried as well.

        A fault that both give in the same words is the file's. Any other waits for a call's sizes.
        """
        try:
            return _at_defaults(infer, self.inputs)
        except ValueError as error:
            fault = str(error)
        self.inputs = tuple(_with_default(spec, lambda size: size + 1) for spec in self.inputs)
        try:
            return _at_defaults(infer, self.inputs)
        except ValueError as error:
            if str(error) == fault and all(spec.shape is not None for spec in self.inputs):
                raise
        self.inputs = tuple(replace(spec, default_shape=None) for spec in self.inputs)
        return [None] * len(self.outputs)

    def _fix_steady_axes(self, infer: Infer) -> None:
        """An output's axis is fixed if it keeps its size when the open ones grow severalfold."""
        larger = [_with_default(spec, _multiple) for spec in self.inputs]
        outputs = []
        for spec, other in zip(self.outputs, _at_defaults(infer, larger), strict=True):
            first = spec.default_shape
            if first is not None and other is not None and len(first) == len(other):
                sizes = zip(first, other, strict=True)
                spec = replace(spec, shape=tuple(a if a == b else None for a, b in sizes))
            outputs.append(spec)
        self.outputs = tuple(outputs)

    def _declare_scalars(self) -> None:
        """Old files write a scalar as they write an unknown rank, so calls may have either."""
        self.inputs = tuple(
            replace(x, shape=()) if x.default_shape == () else x for x in self.inputs
        )
        if all(map(is_fixed, self.inputs)):
            self.outputs = tuple(
                y if y.default_shape is None else replace(y, shape=y.default_shape)
                for y in self.outputs
            )


def _at_defaults(infer: Infer, inputs: Sequence[TensorSpec]) -> Sequence[Shape | None]:
    return infer(*(spec.default_shape for spec in inputs if spec.default_shape is not None))

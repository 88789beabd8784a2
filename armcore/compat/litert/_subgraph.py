"""One subgraph as LiteRT holds it: tensors that are sized, allocated, filled and then read."""

from __future__ import annotations

import copy
import operator
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from armcore.compat._threads import on_threads
from armcore.compat.litert._details import Details, details
from armcore.compat.litert._variables import Variables
from armcore.graph.limits import Limits
from armcore.graph.model import Model
from armcore.graph.source import TensorSpec, admits
from armcore.graph.tflite import TFLiteSource
from armcore.graph.tflite.state import Bundle
from armcore.runtime.tensor import Array, Shape, aligned_copy


class Settings(NamedTuple):
    name: str
    rounding: str
    threads: int | None
    preserves_tensors: bool
    compresses_zero_points: bool


def _widened(spec: TensorSpec, shape: Shape) -> TensorSpec:
    """With those axes open on which `shape` differs."""
    if admits(spec, shape):
        return spec
    if spec.shape is None or len(spec.shape) != len(shape):
        return replace(spec, shape=None, default_shape=None)
    sizes = tuple(a if a == b else None for a, b in zip(spec.shape, shape, strict=True))
    return replace(spec, shape=sizes, default_shape=None)


class Subgraph:
    """A tensor's array is replaced when it changes, which spares a copy, unless `view` has handed
    it out. Tensors are known by their indices in the file."""

    def __init__(self, source: TFLiteSource, settings: Settings, variables: Variables) -> None:
        self._source, self._settings, self._variables = source, settings, variables
        self._routine = routine = source._main
        self.tensors, _, self.inputs, self.outputs = routine.graph
        inner = [i for op, is_needed in routine.steps if is_needed for i in op.outputs]
        inner = [i for i in inner if not self.tensors[i].is_handle and i not in routine.variables]
        self._inner = inner
        kept = dict.fromkeys((*self.outputs, *(inner if settings.preserves_tensors else ())))
        self._kept = [i for i in kept if i not in self.inputs]
        self._kept_names = tuple(routine.names[i] for i in self._kept)
        self._shapes = {index: self.tensors[index].shape for index in self.inputs}
        self._model: Model | None = None
        self._bundles: list[Bundle] = []
        self._is_allocated = self._was_resized = self._knows_inner_shapes = False
        self._arrays: dict[int, Array] = {}
        self._viewed: set[int] = set()
        self._last_call: list[Array] | None = None

    def details(self, index: int) -> Details:
        is_stale = index not in self._shapes and not self._knows_inner_shapes
        if is_stale and self._is_allocated and self._model:
            self._find_inner_shapes(self._model)
        tensor = self.tensors[index]
        shape = self._shapes.get(index, tensor.shape)
        return details(tensor, index, shape, self._settings.compresses_zero_points)

    def resize(self, index: int, shape: Shape, strict: bool) -> None:
        if index not in self.inputs:
            if index in self.outputs or index in self._routine.variables:
                return  # Programs resize these too. Here they follow from the inputs.
            raise RuntimeError(f"tensor {index} is not one of the inputs {list(self.inputs)}")
        tensor = self.tensors[index]
        declared = TensorSpec(tensor.name, tensor.signature, tensor.dtype)
        if min(shape, default=0) < 0 or (strict and not admits(declared, shape)):
            expected = tensor.signature if strict else "sizes of 0 or more"
            raise RuntimeError(f"cannot resize {tensor.name!r} to {shape}; expected {expected}")
        if shape != self._shapes[index]:
            self._shapes[index], self._is_allocated, self._was_resized = shape, False, True
            self._arrays, self._last_call = {}, None

    def allocate(self) -> None:
        if self._is_allocated:
            return
        shapes = [self._shapes[index] for index in self.inputs]
        self.reset_variables()
        try:
            planned = on_threads(self._settings.threads, self._planned, shapes)
        except ValueError as error:
            # A program may allocate for the file's placeholders, such as 1 x 1, before it resizes.
            specs = self._source.inputs
            if self._was_resized or all(x.default_shape is not None for x in specs):
                raise RuntimeError(f"cannot allocate tensors for {shapes}: {error}") from error
            planned = [None] * len(self._kept)
        found = zip(self._kept, planned, strict=False)
        self._shapes = {i: self.tensors[i].shape if shape is None else shape for i, shape in found}
        self._shapes.update(zip(self.inputs, shapes, strict=True))
        self._arrays = {i: np.zeros(x, self.tensors[i].dtype) for i, x in self._shapes.items()}
        self._viewed.clear()
        self._is_allocated, self._knows_inner_shapes = True, False

    def reset_variables(self) -> None:
        """As in LiteRT, only the tensors that are marked as variables, and none behind a handle."""
        for name in self._routine.variables.values():
            self._variables.named().pop(name, None)

    def set(self, index: int, value: Any) -> None:
        value, old = np.asarray(value), self._held(index)
        if old is None or index in self._routine.constants:
            raise ValueError(f"tensor {index} is not an input, an output or a variable")
        if value.shape != old.shape or (
            value.dtype != old.dtype and value.dtype.newbyteorder("=") != old.dtype
        ):
            raise ValueError(
                f"cannot set tensor {index}, {self.tensors[index].name!r}: "
                f"got {value.dtype} {value.shape}; expected {old.dtype} {old.shape}"
            )
        if index in self._routine.variables:
            self._variables.named()[self._routine.variables[index]] = aligned_copy(value)
        elif index in self._viewed:
            old[...] = value
        else:
            self._arrays[index] = value.astype(old.dtype, order="C")

    def get(self, index: int) -> Array:
        """A new array. An inner tensor that was not preserved is computed again."""
        if (array := self._held(index)) is not None:
            return array.copy()
        if self._last_call is None or index not in self._routine.names:
            raise ValueError(f"tensor {index} has no value: invoke() has not computed it")
        return self._compute(self._last_call, (self._routine.names[index],))[0]

    def view(self, index: int) -> Array:
        """Read-only, unless the tensor is an input or is one that a call keeps."""
        if index not in self._arrays:
            array = self.get(index)
            array.flags.writeable = False
            return array
        if index not in self._viewed:
            self._viewed.add(index)
            self._arrays[index] = self._arrays[index].copy()  # The last call may hold the old one.
        return self._arrays[index].view()

    def invoke(self) -> None:
        if not self._is_allocated or self._model is None:
            raise RuntimeError(
                "invoke() needs sizes that the model takes, and then allocate_tensors()"
            )
        arrays, viewed = self._arrays, self._viewed
        call = [arrays[i].copy() if i in viewed else arrays[i] for i in self.inputs]
        call += self._variables.packed(self._bundles)
        try:
            results = self._compute(call, self._kept_names + self._model._state_names)
        except ValueError as error:
            raise RuntimeError(str(error)) from error
        self._last_call = call
        self._variables.keep(self._bundles, results[len(self._kept) :])
        for index, y in zip(self._kept, results, strict=False):
            if index in viewed and arrays[index].shape == y.shape:
                arrays[index][...] = y
            else:
                arrays[index], self._shapes[index] = y, y.shape

    def __reduce__(self) -> NoReturn:
        raise TypeError("cannot pickle an Interpreter; a Model from armcore.load can be")

    def _compute(self, arrays: list[Array], names: tuple[str, ...]) -> list[Array]:
        assert self._model is not None
        return on_threads(self._settings.threads, self._model._compute, arrays, names)

    def _held(self, index: int) -> Array | None:
        if (array := self._arrays.get(index)) is not None:
            return array
        if not 0 <= operator.index(index) < len(self.tensors):
            raise ValueError(f"there is no tensor {index}; the subgraph has {len(self.tensors)}")
        if (data := self.tensors[index].data) is not None and index not in self._routine.variables:
            return data
        if not self._is_allocated:
            raise ValueError(f"tensor {index} is not allocated; call allocate_tensors() first")
        if name := self._routine.variables.get(index):
            return self._variables.named().get(name, self._source._initial[name])
        return None

    def _planned(self, shapes: list[Shape]) -> Sequence[Shape | None]:
        """The kept tensors' shapes come first."""
        self._model = model = self._model_for(shapes)
        state = [x.shape for x in self._variables.packed(self._bundles)]
        names = self._kept_names + model._state_names
        return model._planner.plan((*shapes, *state), names).output_shapes

    def _model_for(self, shapes: list[Shape]) -> Model:
        """The first has fixed shapes, which suit the kernels best. Later ones open the axes that
        have changed, so that a program which resizes for each call builds only a few."""
        if self._model is not None:
            specs = self._model._source.inputs[: len(shapes)]
        else:
            # Variables follow the inputs' sizes only where those are open.
            first = (
                [self.tensors[i].shape for i in self.inputs] if self._source._initial else shapes
            )
            pairs = zip(self._source.inputs, first, strict=True)
            specs = tuple(replace(spec, shape=x, default_shape=x) for spec, x in pairs)
        if self._model is not None and all(map(admits, specs, shapes)):
            return self._model
        source = copy.copy(self._source)
        source.inputs = tuple(map(_widened, specs, shapes))
        model = Model(source, self._settings.name, self._settings.rounding, None, True, Limits())
        self._bundles = source._bundles
        return model

    def _find_inner_shapes(self, model: Model) -> None:
        """Those that depend on values stay as the file declares them."""
        self._knows_inner_shapes = True
        shapes = [self._shapes[index] for index in self.inputs]
        shapes += [x.shape for x in self._variables.packed(self._bundles)]
        with suppress(ValueError):
            names = tuple(self._routine.names[index] for index in self._inner)
            graph = model._planner.graph(tuple(shapes), names)
            if not graph.cut:
                self._shapes.update(zip(self._inner, [y.shape for y in graph.outputs], strict=True))

"""Where one model's values part from another's.

Both are taken from each shared tensor to the next by a small plan of their own, so the work grows
with the network's size, and only the tensors that are still to be read are kept.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from armcore.graph.anatomy import Coding, Slice
from armcore.graph.comparison import Comparison, relative_error
from armcore.graph.ir.cuts import Cuts
from armcore.graph.model import Model
from armcore.graph.pairing import Activations, Holders, Pair, matched, pairs
from armcore.graph.parts import PartPlanner
from armcore.graph.source import TensorSpec
from armcore.ops.codes import FLOAT32
from armcore.profiler.table import Record
from armcore.runtime.tensor import Array, as_array

Values = dict[str, Array]


class _Value:
    """An array, with what it stands for."""

    def __init__(self, array: Array, coding: Coding | None) -> None:
        self.array, self.coding = array, coding

    @property
    def real(self) -> Array:
        return self.coding.decoded(self.array) if self.coding else self.array

    def stored(self, dtype: np.dtype[Any], coding: Coding | None) -> Array:
        """As a tensor of this type and coding holds it."""
        if coding is None:
            with np.errstate(all="ignore"):
                return self.real.astype(dtype, copy=False)
        if self.array.dtype == dtype and (not self.coding or coding.is_same_as(self.coding)):
            return self.array
        return coding.encoded(self.real, dtype)


class _Side:
    """One of the two models, on these `inputs`. `values` are those of its tensors that are live."""

    def __init__(self, model: Model, inputs: Values) -> None:
        self.outputs, self.values = model.run(inputs), dict(inputs)
        self._model, self._anatomy = model, model._tensors.anatomy
        shapes = [x.shape for x in inputs.values()]
        fused = [x.name for x in model.plan(*shapes).layers if "attention" in x.kernel]
        self.activations = Activations(self._anatomy, model._tensors.names, self.outputs, fused)
        self._precision = self._precision_in_use(shapes)
        self._known, self._last_reads = set(inputs), dict[str, int]()
        self._parts: list[Slice] = []
        self._planners: dict[Any, PartPlanner] = {}

    def add_part(self, holders: Holders, is_read: bool) -> None:
        """The next, which ends at `holders`. Later ones start there if it `is_read`."""
        part = self._anatomy.slice(holders, self._known)
        self._last_reads.update(dict.fromkeys((*part.reads, *holders), len(self._parts)))
        self._parts.append(part._replace(wide=tuple(filter(self._is_wide, holders))))
        self._known.update(holders if is_read else ())

    def reads(self, number: int) -> list[str]:
        return self._parts[number].reads

    def computed(self, number: int, values: Mapping[str, Array]) -> Values:
        model, part = self._model, self._parts[number]
        arrays = [values[name] for name in part.reads]
        specs = tuple(map(self._spec, part.reads, arrays))
        if specs not in self._planners:
            self._planners[specs] = PartPlanner(model._tensors, part, specs, self._precision)
        results = model._compute(arrays + model._initial_state, part.outputs, self._planners[specs])
        return dict(zip(part.outputs, results, strict=True))

    def attempt(self, number: int, values: Mapping[str, Array]) -> Values | None:
        """The other model's values may not suit this one, as indices or counts."""
        try:
            return self.computed(number, values)
        except ValueError:
            return None

    def is_inside_layer(self, name: str) -> bool:
        return name in self.activations.inside_layers

    def is_same_input(self, name: str, other: _Side, its_name: str) -> bool:
        """Whether both models take it as it was given."""
        return name in self.values and self.values[name] is other.values.get(its_name)

    def release(self, number: int, *others: dict[str, Any]) -> None:
        """Drops a part that is done, and from each store the tensors that no later one reads."""
        part = self._parts[number]
        self._planners.clear()
        for name in (*part.reads, *part.outputs):
            if self._last_reads[name] == number:
                for values in (self.values, *others):
                    values.pop(name, None)

    def value(self, name: str, values: Mapping[str, Array]) -> _Value:
        return _Value(values[name], self._anatomy.codings.get(name))

    def holding(self, value: _Value, names: Iterable[str], like: Values) -> Values:
        return {x: value.stored(like[x].dtype, self._anatomy.codings.get(x)) for x in names}

    def _spec(self, name: str, x: Array) -> TensorSpec:
        coding = self._anatomy.codings.get(name)
        return TensorSpec(name, x.shape, x.dtype, coding and coding.quantization(x.ndim))

    def _is_wide(self, name: str) -> bool:
        return self._model._options.optimize and self._anatomy.holds_wider(name)

    def _precision_in_use(self, shapes: list[tuple[int, ...]]) -> str:
        """A whole network may be held to a stricter one than a layer on its own would be."""
        model, names = self._model, self._model._output_names
        if model.precision == "highest":
            return model.precision
        every = (*shapes, *(x.shape for x in model._initial_state))
        with model._planner._lock.held():
            graph, _ = model._planner.fused(every, names, Cuts((), names))
        settings = [node.op.precision for node in graph.nodes if hasattr(node.op, "precision")]
        return str(settings[0]) if settings else model.precision


def _input_value(name: str, given: Any, ends: list[tuple[Model, str]]) -> _Value:
    """In the type of either model's input, or in float32 for codes."""
    array = np.asarray(as_array(given, f"input {name!r}"), order="C")
    anatomies = [(model._tensors.anatomy, own) for model, own in ends]
    forms = [(x.dtypes[own], x.codings.get(own)) for x, own in anatomies]
    if any(coding for _, coding in forms):
        forms.append((FLOAT32, None))
    for dtype, coding in forms:
        if array.dtype == dtype:
            return _Value(array, coding)
    expected = " or ".join(dict.fromkeys(str(dtype) for dtype, _ in forms))
    raise TypeError(f"input {name!r} is {array.dtype}; expected {expected}")


def _inputs_of(model: Model, both: tuple[Model, Model], inputs: Mapping[str, Any]) -> Values:
    """In the model's order and types. Each may be given as the other model takes it, and codes
    under a name that both have are the reference's."""
    names = matched(both[0].inputs, both[1].inputs)
    ends = [list(zip(both, pair, strict=True)) for pair in names.items()]
    arrays = {}
    for spec in model.inputs:
        own = (model, spec.name)
        takers = next((pair for pair in ends if own in pair), [own])
        name = next((x for x in (spec.name, *(x for _, x in takers)) if x in inputs), None)
        if name is None:
            expected = [x.name for x in model.inputs]
            raise ValueError(f"inputs has the names {list(inputs)}; expected {expected}")
        value = _input_value(name, inputs[name], sorted(takers, key=lambda end: end[1] != name))
        coding = model._tensors.anatomy.codings.get(spec.name)
        if not coding and spec.dtype.kind != "f" and value.array.dtype.kind == "f":
            raise TypeError(
                f"input {name!r} is {value.array.dtype}, but {model.name} takes {spec.dtype}, "
                "and does not say what its codes stand for"
            )
        arrays[spec.name] = value.stored(spec.dtype, coding)
    return arrays


class _Walk:
    """`_given` has the reference's values as the model's tensors hold them, and `_rounded` those
    again as the reference's do. `_rounders` names the ones that this may have changed."""

    def __init__(self, reference: _Side, model: _Side, edges: Mapping[str, str]) -> None:
        self._reference, self._model, self._edges = reference, model, edges
        self._given, self._rounded = dict(model.values), dict(reference.values)
        self._rounders: dict[str, str] = {}

    def record(self, number: int, pair: Pair) -> Record | None:
        """None if the two tensors have nothing but a name in common."""
        reference, model = self._reference, self._model
        reference.values |= reference.computed(number, reference.values)
        model.values |= model.computed(number, model.values)
        expected = reference.value(pair.reference[0], reference.values)
        real, found = expected.real, model.value(pair.model[0], model.values).real
        own = model.attempt(number, self._given)
        rounded = [self._rounders[x] for x in reference.reads(number) if x in self._rounders]
        record = {
            "name": pair.name,
            "model_name": pair.model[0],
            "shape": real.shape,
            "error": self._accumulated(pair.name, found, real),
            "own_error": self._error(model, pair.model[0], own, real),
            "input_error": 0.0,
            "rounded_inputs": rounded,
        }
        if rounded:
            results = reference.attempt(number, self._rounded)
            record["input_error"] = self._error(reference, pair.reference[0], results, real)
        own = own or {name: model.values[name] for name in pair.model}
        fits = own[pair.model[0]].shape == real.shape
        self._given |= model.holding(expected, pair.model, own) if fits else own
        held = model.value(pair.model[0], self._given)
        if fits and held.array is not expected.array:
            self._rounded |= reference.holding(held, pair.reference, reference.values)
            self._rounders |= dict.fromkeys(pair.reference, pair.name)
        else:
            self._rounded |= {name: reference.values[name] for name in pair.reference}
        reference.release(number, self._rounded)
        model.release(number, self._given)
        return record if fits or found.shape == real.shape else None

    def _accumulated(self, name: str, found: Array, real: Array) -> float:
        """An output's is that of a plain call, in which layers are fused."""
        reference, model, other = self._reference, self._model, self._edges.get(name, "")
        if name in reference.outputs and other in model.outputs:
            found = model.value(other, model.outputs).real
            real = reference.value(name, reference.outputs).real
        return relative_error(found, real)

    @staticmethod
    def _error(side: _Side, name: str, results: Values | None, real: Array) -> float:
        return relative_error(side.value(name, results).real, real) if results else math.nan


def compare(reference: Model, model: Model, inputs: Mapping[str, Any]) -> Comparison:
    """How far each tensor of `model` is from the same one of `reference`, in real values.

    `error` is accumulated from the network's inputs. `own_error` is that of the layer alone, run on
    the reference's values. `inputs` is a dict, as either model's `run` takes it.
    """
    both = reference, model
    for label, value in zip(("reference", "model"), both, strict=True):
        if not isinstance(value, Model):
            raise TypeError(f"{label} is a {type(value).__name__}; expected a Model, from load()")
    expected = [spec.name for spec in reference.inputs]
    if not isinstance(inputs, Mapping):
        raise TypeError(f"inputs is a {type(inputs).__name__}; expected a dict with {expected}")
    if set(inputs).difference(expected, model._input_names):
        raise ValueError(f"inputs has the names {list(inputs)}; expected {expected}")
    ours, theirs = (_Side(x, _inputs_of(x, both, inputs)) for x in both)
    edges = matched(reference.inputs, model.inputs) | matched(reference.outputs, model.outputs)
    shared = [
        pair
        for pair in pairs(ours.activations, theirs.activations, edges)
        if not ours.is_same_input(pair.reference[0], theirs, pair.model[0])
    ]
    for _, own, other in shared:
        is_inside = ours.is_inside_layer(own[0]) or theirs.is_inside_layer(other[0])
        ours.add_part(own, not is_inside)
        theirs.add_part(other, not is_inside)
    walk = _Walk(ours, theirs, edges)
    found = {pair.name: walk.record(number, pair) for number, pair in enumerate(shared)}
    if not any(record for name, record in found.items() if name not in expected):
        raise ValueError(
            f"{reference.name} and {model.name} share no tensor: none that they compute has the "
            "same name and shape in both"
        )
    unlike = [name for name, record in found.items() if record is None]
    return Comparison(list(filter(None, found.values())), unlike)

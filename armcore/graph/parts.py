"""Parts of a network, which start at tensors that the caller gives in place of its inputs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from armcore.graph.anatomy import Anatomy, Slice
from armcore.graph.interface import probe_shapes
from armcore.graph.ir.builder import Builder
from armcore.graph.ir.nodes import Graph, Tensor
from armcore.graph.plan.planner import MOST_BUILDS, Names, Planner, _named_tensor
from armcore.graph.plan.precision import with_precision
from armcore.graph.source import TensorSpec, admits, is_fixed
from armcore.ops.constants import ConstantStore
from armcore.ops.op import Openness
from armcore.runtime.tensor import Shape


def _anatomy_of(source: Any) -> Anatomy:
    if source.format == "onnx":
        from armcore.graph.onnx.anatomy import OnnxAnatomy

        return OnnxAnatomy(source._file)
    if source.format == "tflite":
        from armcore.graph.tflite.anatomy import TFLiteAnatomy

        return TFLiteAnatomy(source)
    from armcore.graph.builtin import BuiltinAnatomy

    return BuiltinAnatomy(source._layers)


class Tensors:
    """What is known of each of a model's tensors before a call. `state` has the shapes of the
    plan's last inputs, which hold the variables."""

    def __init__(self, whole: Planner, outputs: Sequence[TensorSpec], state: Sequence[Shape]):
        self.whole, self._state = whole, state
        self.anatomy = _anatomy_of(whole.source)
        self.names: dict[str, Any] = dict.fromkeys(whole.source.tensor_names)
        count = len(whole.source.inputs) - len(state)
        self._inputs, self.state_specs = whole.source.inputs[:count], whole.source.inputs[count:]
        self._edges = {spec.name: spec for spec in (*outputs, *self._inputs)}
        self.input_names = [spec.name for spec in self._inputs]
        self.are_fixed = all(map(is_fixed, self._inputs))

    def shape_hint(self, shapes: Mapping[str, Shape]) -> str:
        """Points out the given tensors that do not look as they do in a whole call."""
        return "".join(
            f"; input {name!r} has shape {shape}, where the model gives it {spec.shape}"
            for name, shape in shapes.items()
            if not admits(spec := self.spec(name), shape)
        )

    def check_name(self, name: str) -> None:
        _named_tensor(self.names, name)

    def spec(self, name: str) -> TensorSpec:
        self.check_name(name)
        spec = self._edges.get(name) or self._inner_spec(name)
        coding = self.anatomy.codings.get(name)
        if spec.quantization or not coding:
            return spec
        rank = None if spec.shape is None else len(spec.shape)
        return replace(spec, quantization=coding.quantization(rank))

    def accepted(self, name: str) -> TensorSpec:
        """Where sizes are open, an inner tensor's shape is a guess, so its readers judge it."""
        spec = self.spec(name)
        return spec if self.are_fixed or name in self.anatomy.inputs else replace(spec, shape=None)

    @functools.cached_property
    def fixed_shapes(self) -> Mapping[str, Shape]:
        """Those that every call has."""
        return self._probes[0] if self.are_fixed else {}

    def _inner_spec(self, name: str) -> TensorSpec:
        """An axis is fixed if it keeps its size when the inputs' open ones grow severalfold."""
        first, last = self._probes[0].get(name), self._probes[-1].get(name)
        shape = None
        if first is not None and last is not None and len(first) == len(last):
            shape = tuple(a if a == b else None for a, b in zip(first, last, strict=True))
        has_default = all(spec.default_shape is not None for spec in self._inputs)
        default = first if has_default else None
        return TensorSpec(name, shape, self.anatomy.dtypes[name], None, default)

    @functools.cached_property
    def _probes(self) -> list[dict[str, Shape]]:
        return list(map(self._shapes_at, probe_shapes(self._inputs))) or [{}]

    def _shapes_at(self, shapes: Sequence[Shape]) -> dict[str, Shape]:
        """Those that depend on values are left out."""
        source, options = self.whole.source, self.whole.options
        builder = Builder(options.rounding, options.limits, ConstantStore())
        with suppress(ValueError):
            specs = zip((*shapes, *self._state), source.inputs, strict=True)
            inputs = [builder.tensor(shape, x.dtype, x.quantization) for shape, x in specs]
            builder.cuts.start_from(inputs)
            return {name: x.shape for name, x in source.lower(builder, inputs).items()}
        return {}


class _PartSource:
    """A Source for a Planner alone. Its inputs are `specs`, and then the variables."""

    def __init__(self, tensors: Tensors, part: Slice, specs: Sequence[TensorSpec]) -> None:
        self._tensors, self._part, self._count = tensors, part, len(specs)
        self.inputs = (*specs, *tensors.state_specs)
        self.outputs: tuple[TensorSpec, ...] = ()
        written = (key for at in part.steps for key in tensors.anatomy.steps[at].writes)
        self.tensor_names = (*part.reads, *(key for key in written if key in tensors.names))

    def lower(self, builder: Builder, inputs: list[Tensor]) -> dict[str, Tensor]:
        tensors, part = self._tensors, self._part
        builder.cuts.bypassed.update(tensors.whole.options.kernels)  # They may be other parts'.
        given = dict(zip(part.reads, inputs, strict=False))
        for name in part.shaped:
            given[name] = builder.tensor(tensors.fixed_shapes[name], tensors.anatomy.dtypes[name])
        return tensors.anatomy.lower(builder, part, given, inputs[self._count :])


class PartPlanner(Planner):
    """Shares the whole network's packed weights, and chooses kernels as it does.

    `specs` describe `part.reads`. A `precision` is used as it stands, whatever the part looks like.
    """

    def __init__(
        self,
        tensors: Tensors,
        part: Slice,
        specs: Sequence[TensorSpec],
        precision: str | None = None,
    ) -> None:
        whole = tensors.whole
        source: Any = _PartSource(tensors, part, specs)
        super().__init__(source, whole.options)
        self._constants, self._lock, self._precision = whole._constants, whole._lock, precision
        if whole._openness is not Openness.NONE or all(map(is_fixed, specs)):
            self._openness = whole._openness

    def _at_precision(self, graph: Graph) -> Graph:
        if self._precision is None:
            return super()._at_precision(graph)
        return with_precision(graph, self._precision)


class Part(NamedTuple):
    """`given` describes all the tensors of a call, and `reads` names those that `planner` takes."""

    given: tuple[TensorSpec, ...]
    reads: list[str]
    planner: Planner


def _part(tensors: Tensors, given: Names, outputs: Names) -> Part:
    anatomy = tensors.anatomy
    for name in given:
        try:
            tensors.check_name(name)
        except ValueError as error:
            expected = f"{tensors.input_names} or other tensors, but {error}"
            raise ValueError(f"inputs has the names {list(given)}; expected {expected}") from None
        if anatomy.key(name) != name:
            raise ValueError(f"tensor {name!r} is a variable, which only the model can change")
    for name in outputs:
        if name not in anatomy.state:
            tensors.check_name(name)
    specs = {name: tensors.accepted(name) for name in given}
    part = anatomy.slice(outputs, specs, tensors.fixed_shapes)
    if part.missing:
        name = next(x for x in outputs if anatomy.slice([x], specs, tensors.fixed_shapes).missing)
        missing = [x for x in tensors.input_names if x in part.missing]
        raise ValueError(
            f"inputs has the names {list(given)}; expected {missing} too, without which "
            f"{'the variables' if name in anatomy.state else repr(name)} cannot be computed"
        )
    planner = PartPlanner(tensors, part, [specs[name] for name in part.reads])
    return Part(tuple(specs.values()), part.reads, planner)


def recent_parts(tensors: Tensors) -> Callable[[Names, Names], Part]:
    """Gives the part between given tensors and outputs, and keeps the most recently used."""
    return functools.lru_cache(MOST_BUILDS)(functools.partial(_part, tensors))

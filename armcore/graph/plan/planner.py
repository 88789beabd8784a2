"""One model's builds and plans: made once between all callers, and dropped when long unused."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable
from typing import NamedTuple

from armcore.graph.ir.builder import Builder
from armcore.graph.ir.cuts import Cuts, PlanEnd
from armcore.graph.ir.nodes import Graph, Tensor, needed_nodes
from armcore.graph.ir.sizes import SizeProgram
from armcore.graph.layout_hint import layout_hint
from armcore.graph.limits import Limits
from armcore.graph.plan import overrides
from armcore.graph.plan.bands import with_runs_gathered
from armcore.graph.plan.build import Build
from armcore.graph.plan.labels import TensorNames, unrounded
from armcore.graph.plan.placement import Placement
from armcore.graph.plan.plan import Plan
from armcore.graph.plan.precision import at_precision
from armcore.graph.plan.sequel import CutPlan, Past
from armcore.graph.rewrite import optimized, with_integer_layers
from armcore.graph.source import Source, admits
from armcore.ops.constants import ConstantStore
from armcore.ops.op import Openness
from armcore.runtime.locks import ProcessLock
from armcore.runtime.recording import timed
from armcore.runtime.tensor import Shape

# For each of the plans that a call takes.
MOST_PLANS = 256
MOST_BUILDS = 16
# Grids and masks that follow from the input's size belong to a plan, and can be large.
_MOST_PRESET_BYTES = 64 << 20

Shapes = tuple[Shape, ...]
Names = tuple[str, ...]


class Options(NamedTuple):
    """In an unpickled model, a kernel filter that matches nothing only warns."""

    rounding: str
    kernels: dict[str, str]
    optimize: bool
    limits: Limits
    unpickled: bool
    precision: str = "highest"


def _named_tensor(named: dict[str, Tensor], name: str) -> Tensor:
    if name not in named:
        similar = overrides.similar(name, list(named), 0.6)
        hint = f"similar names are {similar}" if similar else "see tensor_names()"
        raise ValueError(f"the model has no tensor named {name!r}; {hint}")
    return named[name]


def _openness(source: Source) -> Openness:
    shapes = [spec.shape for spec in source.inputs]
    if any(shape is None or None in shape[1:] for shape in shapes):
        return Openness.ANY
    return Openness.BATCH if any(shape and shape[0] is None for shape in shapes) else Openness.NONE


class Planner:
    def __init__(self, source: Source, options: Options) -> None:
        self.source, self.options = source, options
        self._openness = _openness(source)
        self._constants = ConstantStore()
        self._plans: dict[tuple[Shapes, Names, Past], Plan] = {}
        self._builds: list[tuple[object, Build]] = []
        self._plans_per_call = 1
        self._clock = itertools.count(1)
        self._lock = ProcessLock()

    def plan(self, shapes: Shapes, names: Names, past: Past = ()) -> Plan:
        """A call's first plan, or the one that follows its `past` cuts."""
        key = shapes, names, past
        plan = self._plans.get(key)
        if plan is None:
            with self._lock.held():
                plan = self._plans.get(key) or self._new_plan(*key)
        plan._last_use = next(self._clock)
        return plan

    def graph(self, shapes: Shapes, names: Names, past: Past = ()) -> Graph:
        """The layers as the file defines them, for these very sizes and with nothing fused."""
        self._check_shapes(shapes)
        with self._lock.held():
            builder, graph = self._lowered(shapes, names, Cuts(past, names))
            layers = with_integer_layers(graph, builder) if self.options.optimize else graph
            return layers._replace(cut=graph.cut)

    @timed("reshaping")
    def _new_plan(self, shapes: Shapes, names: Names, past: Past) -> Plan:
        self._check_shapes(shapes)
        self._plans_per_call = max(self._plans_per_call, len(past) + 1)
        path = tuple([(cut, len(x) if type(x) is tuple else x) for cut, x in past])
        kind = names, tuple(map(len, shapes)), path
        sizes = [size for size, is_open in self._axes(shapes) if is_open]
        sizes += [size for _, answer in past if type(answer) is tuple for size in answer]
        for its_kind, build in reversed(self._builds):
            if its_kind == kind and (values := build.sizes.evaluate(sizes)) is not None:
                break
        else:
            build = self._build(shapes, sizes, names, past)
            values = build.sizes.examples
            self._make_room_for_build()
            self._builds.append((kind, build))
        make: Callable[..., Plan] = Plan
        if build.cut:
            # Weakly, so that a model's memory is freed as soon as it is dropped.
            following = functools.partial(Planner.plan, weakref.proxy(self), shapes, names)
            make = functools.partial(CutPlan, build.cut, len(names), following, self.options.limits)
        plan = build.plan(values, make)
        self._make_room(len(plan._preset))
        self._plans[shapes, names, past] = plan
        return plan

    def _make_room_for_build(self) -> None:
        """A build's plans go with it, since they would keep its constants alive."""
        if len(self._builds) >= MOST_BUILDS * self._plans_per_call:
            uses = dict.fromkeys([build for _, build in self._builds], 0)
            for plan in self._plans.values():
                uses[plan._build] = max(uses[plan._build], plan._last_use)
            oldest = min(uses, key=uses.__getitem__)
            self._plans = {key: x for key, x in self._plans.items() if x._build is not oldest}
            self._builds = [item for item in self._builds if item[1] is not oldest]

    def _make_room(self, preset_bytes: int) -> None:
        plans, most = self._plans, MOST_PLANS * self._plans_per_call
        if preset_bytes:
            preset_bytes += sum([len(plan._preset) for plan in plans.values()])
        while len(plans) >= most or (plans and preset_bytes > _MOST_PRESET_BYTES):
            oldest = min(plans, key=lambda key: plans[key]._last_use)
            preset_bytes -= len(plans.pop(oldest)._preset)

    def _check_shapes(self, shapes: Shapes) -> None:
        for shape, spec in zip(shapes, self.source.inputs, strict=True):
            if not admits(spec, shape):
                hint = layout_hint(spec, shape)
                raise ValueError(
                    f"input {spec.name!r} has shape {shape}; expected {spec.shape}{hint}"
                )

    def _axes(self, shapes: Shapes) -> list[tuple[int, bool]]:
        """Each size of each input, and whether the file leaves it open."""
        return [
            (size, spec.shape is None or spec.shape[axis] is None)
            for shape, spec in zip(shapes, self.source.inputs, strict=True)
            for axis, size in enumerate(shape)
        ]

    @timed("building")
    def _build(self, shapes: Shapes, open_sizes: list[int], names: Names, past: Past) -> Build:
        """Where the file needs the sizes' values, as for weights that follow from them, the build
        serves these sizes alone. So does one that fails, whose error then stands."""
        if any(size > 1 for size in open_sizes):
            program = SizeProgram(open_sizes)
            symbols = iter(program.inputs)
            sizes = (next(symbols) if is_open else size for size, is_open in self._axes(shapes))
            symbolic = tuple(tuple(itertools.islice(sizes, len(shape))) for shape in shapes)
            answers = [
                (cut, tuple(itertools.islice(symbols, len(x))) if type(x) is tuple else x)
                for cut, x in past
            ]
            try:
                return self._built(symbolic, names, Cuts(answers, names, on_sizes=False), program)
            except ValueError:
                pass
        program = SizeProgram(open_sizes)
        program.pin_inputs()
        return self._built(shapes, names, Cuts(past, names), program)

    def _built(self, shapes: Shapes, names: Names, cuts: Cuts, program: SizeProgram) -> Build:
        graph, alone, tensor_names = self._rewritten(shapes, names, cuts)
        if cut := graph.cut:
            names = (f"{cut.layer} (input)",) * len(graph.outputs)
        openness = Openness.ANY if cuts.give_sizes else self._openness
        placed = Placement(graph, names, openness, tensor_names)
        options = self.options
        return Build(placed, program, alone if options.optimize else None, options.limits, cut)

    def fused(self, shapes: Shapes, names: Names, cuts: Cuts) -> tuple[Graph, set[str]]:
        """The layers as they will run, and the names of those whose kernel is forced."""
        return self._rewritten(shapes, names, cuts)[:2]

    def _rewritten(
        self, shapes: Shapes, names: Names, cuts: Cuts
    ) -> tuple[Graph, set[str], TensorNames]:
        options = self.options
        builder, graph = self._lowered(shapes, names, cuts)
        cut, lowered = graph.cut, builder.take_nodes()
        if options.optimize:
            graph = with_runs_gathered(optimized(with_integer_layers(graph, builder), builder))
        graph = self._at_precision(graph._replace(cut=cut))
        is_whole = not (cut or cuts.bypassed) and {x.name for x in self.source.outputs} <= {*names}
        graph, alone = overrides.with_overrides(
            graph, options.kernels, lenient=options.unpickled, is_whole=is_whole
        )
        replaced = unrounded(lowered, graph) | builder.replaced
        fed = {spec.name for spec in self.source.inputs}  # A stream's state is among these.
        named = {name: x for name, x in builder.named.items() if name not in fed}
        return graph, alone, TensorNames(named, replaced)

    def _at_precision(self, graph: Graph) -> Graph:
        return at_precision(graph, self.options.precision)

    def _lowered(self, shapes: Shapes, names: Names, cuts: Cuts) -> tuple[Builder, Graph]:
        options, cut = self.options, None
        builder = Builder(options.rounding, options.limits, self._constants)
        builder.cuts, builder.widens_halves = cuts, options.optimize
        specs = zip(shapes, self.source.inputs, strict=True)
        inputs = [builder.tensor(shape, spec.dtype, spec.quantization) for shape, spec in specs]
        cuts.start_from(inputs)
        try:
            named = builder.named = self.source.lower(builder, inputs)
            overrides.check_names(options.kernels, builder.nodes, cuts.bypassed)
            results = [_named_tensor(named, name) for name in names]
        except PlanEnd as end:
            cut, results = end.cut, end.outputs
        outputs = tuple(map(builder.stored, results))
        nodes = needed_nodes(builder.nodes, outputs)
        # Layers may share one buffer in the file, but each may pack a copy.
        weights = sum(node.inputs[1].nbytes for node in nodes if overrides.weighted(node))
        options.limits.check_bytes(weights, "the layers' weights")
        return builder, Graph(cuts.inputs, nodes, outputs, cut)

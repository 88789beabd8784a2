"""Takes a file's operators through their lowerings, and an IF into the branch that runs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from armcore.graph.ir.builder import Builder
from armcore.graph.ir.nodes import Tensor
from armcore.graph.tflite.file import ABSENT, FileOperator, FileTensor
from armcore.graph.tflite.operands import LOWERINGS, Operands, lowers
from armcore.graph.tflite.routine import Routine
from armcore.graph.tflite.support import may_share_state, written

# Lowerings that are tried before the usual ones, and may decline.
Overrides = Mapping[str, Callable[[Builder, Operands], Tensor | None]]


class _Frame(NamedTuple):
    """One run of a subgraph. `caller` names the IF that entered it."""

    routine: Routine
    caller: str = ""

    def key(self, index: int) -> Hashable:
        return self.routine.variables.get(index, (self.caller, index) if self.caller else index)


class _Step(NamedTuple):
    """With a `branch`, it is the end of its IF, and takes that branch's outputs."""

    name: str
    frame: _Frame
    operator: FileOperator
    is_needed: bool
    variable_names: list[str]
    branch: _Frame | None = None

    @property
    def reads(self) -> list[Hashable]:
        if self.branch:
            return [*map(self.branch.key, self.branch.routine.graph.outputs)]
        return [*map(self.frame.key, self.operator.inputs), *self._shared]

    @property
    def outputs(self) -> list[Hashable]:
        indices = written(self.frame.routine.graph, self.operator)
        return [*map(self.frame.key, indices), *self._shared]

    @property
    def _shared(self) -> list[str]:
        shares = may_share_state(self.frame.routine.graph, self.operator) and not self.branch
        return self.variable_names if shares else []


@lowers("IF")
def _condition(builder: Builder, op: Operands) -> Tensor:
    """Only the condition: `Walk` goes on from it."""
    if op[0].dtype != bool or op[0].size != 1:
        raise ValueError(f"the condition is {op[0].dtype} {op[0].shape}; expected one bool")
    return builder.known(op[0])[0]


def _check_types(what: str, tensors: Sequence[Tensor], declared: Sequence[FileTensor]) -> None:
    if [x.dtype for x in tensors] != [x.dtype for x in declared]:
        found, expected = (
            ", ".join(str(x.dtype) for x in group) or "nothing" for group in (tensors, declared)
        )
        raise ValueError(f"{what} {found}, but the file declares {expected}")


class Walk:
    """One lowering of a file.

    `values` holds the outermost subgraph's tensors by index, and each variable's latest value by
    its name. A handle is a position in `handle_names`.
    """

    def __init__(
        self,
        builder: Builder,
        routines: dict[int, Routine],
        variables: dict[str, Tensor],
        overrides: Overrides | None = None,
    ) -> None:
        self.builder = builder
        self.values: dict[Any, Tensor] = dict(variables)
        self.handle_names = sorted({x for r in routines.values() for x in r.handles.values()})
        self.variable_names = [*{*variables, *self.handle_names}]
        self._routines, self._overrides = routines, overrides or {}
        self._step_names: set[str] = set()

    @property
    def variables(self) -> dict[str, Tensor]:
        return {key: x for key, x in self.values.items() if isinstance(key, str)}

    def lower(self, number: int, inputs: Sequence[Tensor], wanted: Collection[Hashable]) -> None:
        """Adds a subgraph to the builder. `wanted` are the keys that the call asks for."""
        for other in self._routines.keys() - {number}:
            self.builder.cuts.bypassed.update(self._routines[other].names.values())
        steps = self._enter(_Frame(self._routines[number]), inputs)
        self.builder.cuts.lower(self.builder, steps, self.values, wanted, self._lower_step)

    def _enter(self, frame: _Frame, inputs: Sequence[Tensor]) -> list[_Step]:
        routine, declared = frame.routine, frame.routine.graph.tensors
        for index, data in routine.constants.items():
            self.values[frame.key(index)] = self.builder.file_constant(data, declared[index].quant)
        self._store(frame, routine.graph.inputs, inputs)
        self._store(frame, routine.variables, [self.values[x] for x in routine.variables.values()])
        steps = []
        for op, is_needed in routine.steps:
            if is_needed or not frame.caller:
                name = self._unique(routine.names[op.outputs[0]] if op.outputs else op.kind)
                steps.append(_Step(name, frame, op, is_needed, self.variable_names))
        return steps

    def _unique(self, name: str) -> str:
        while name in self._step_names:
            name += f"#{len(self._step_names)}"
        self._step_names.add(name)
        return name

    def _store(self, frame: _Frame, indices: Collection[int], tensors: Collection[Tensor]) -> None:
        declared = frame.routine.graph.tensors
        for index, x in zip(indices, tensors, strict=True):
            self.values[frame.key(index)] = self.builder.with_quant(x, declared[index].quant)

    def _lower_step(self, step: _Step) -> list[_Step] | None:
        """Adds its outputs to `values`, or gives the steps that stand for it."""
        if step.is_needed:
            with self.builder.layer(step.name):
                return self._applied(step)
        if all(i == ABSENT or step.frame.key(i) in self.values for i in step.operator.inputs):
            with suppress(ValueError), self.builder.layer(step.name):
                self._applied(step)  # Its fault is none of the outputs'.
        return None

    def _applied(self, step: _Step) -> list[_Step] | None:
        frame, operator, declared = step.frame, step.operator, step.frame.routine.graph.tensors
        results: Sequence[Tensor]
        if step.branch:
            results = [self.values[key] for key in step.reads]
        else:
            tensors = {i: self.values[frame.key(i)] for i in operator.inputs if i != ABSENT}
            op = Operands(step.name, operator, declared, tensors, self)
            override = self._overrides.get(operator.kind)
            result = (override and override(self.builder, op)) or LOWERINGS[op.kind](
                self.builder, op
            )
            results = [result] if isinstance(result, Tensor) else result
            if operator.kind == "IF":
                return self._branch(step, bool(results[0].elements.item()), op.inputs[1:])
            self._store(frame, op.updates, op.updates.values())
        _check_types(f"{operator.kind} gives", results, [declared[i] for i in operator.outputs])
        self._store(frame, operator.outputs, results)
        return None

    def _branch(self, step: _Step, condition: bool, inputs: list[Tensor]) -> list[_Step]:
        number = step.operator.options.get(
            "ThenSubgraphIndex" if condition else "ElseSubgraphIndex"
        )
        if number is None:
            raise ValueError("IF names no subgraphs")
        frame = _Frame(self._routines[number], step.name)
        graph = frame.routine.graph
        _check_types(
            f"subgraph {number} is given", inputs, [graph.tensors[i] for i in graph.inputs]
        )
        end = step._replace(name=self._unique(f"{step.name} (end)"), branch=frame)
        return [*self._enter(frame, inputs), end]

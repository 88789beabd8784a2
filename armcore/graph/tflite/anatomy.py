"""A TFLite file's wiring, and the lowering of a part of it."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from armcore.graph.anatomy import Anatomy, Coding, Key, Role, Slice, Step
from armcore.graph.ir.builder import Builder
from armcore.graph.ir.nodes import Tensor
from armcore.graph.tflite import TFLiteSource
from armcore.graph.tflite.file import ABSENT, FileOperator, FileTensor
from armcore.graph.tflite.routine import Routine
from armcore.graph.tflite.support import may_share_state, operands, written

_ROLES = {
    **dict.fromkeys(("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"), Role.CLAMPS),
    **dict.fromkeys(("SHAPE", "RANK"), Role.MEASURES),
    "BATCH_MATMUL": Role.MULTIPLIES,
    "QUANTIZE": Role.QUANTIZES,
    "DEQUANTIZE": Role.DEQUANTIZES,
}


class _Variable(NamedTuple):
    name: str


def _coding(tensor: FileTensor) -> Coding | None:
    if tensor.dtype.kind not in "iu" or not tensor.scales.any():
        return None
    try:
        affine = tensor.affine(tensor.shape)
    except ValueError:
        return None  # The operator that depends on them says what is wrong.
    axis = tensor.channel_axis(tensor.shape) if tensor.scales.size > 1 else -1
    return Coding(affine["scales"].ravel(), np.ravel(affine["zero_points"]), axis)


class TFLiteAnatomy(Anatomy):
    def __init__(self, source: TFLiteSource) -> None:
        self._source, self._main = source, source._main
        self._indices = {name: index for index, name in self._main.names.items()}
        handles = (name for x in source._routines.values() for name in x.handles.values())
        self._variables = list(map(_Variable, {*source._initial, *handles}))
        declared = {name: self._main.graph.tensors[i] for name, i in self._indices.items()}
        super().__init__(
            {self._main.names[index] for index in self._main.graph.inputs},
            [self._step(op) for op, _ in self._main.steps],
            {name: x.dtype for name, x in declared.items()},
            {name: coding for name, x in declared.items() if (coding := _coding(x))},
            {x.spec.name: list(map(_Variable, x.members)) for x in source._bundles},
        )

    def key(self, name: str) -> Key:
        variable = self._main.variables.get(self._indices[name])
        return name if variable is None else _Variable(variable)

    def _step(self, op: FileOperator) -> Step:
        main = self._main
        reads = [self.key(main.names[index]) for index in op.inputs if index != ABSENT]
        writes = [self.key(main.names[index]) for index in written(main.graph, op)]
        if op.kind != "VAR_HANDLE" and may_share_state(main.graph, op):
            name = main.handles.get(op.inputs[0]) if op.inputs and not op.calls else None
            variables = self._variables if name is None else [_Variable(name)]
            reads += variables
            writes += [] if op.kind == "READ_VARIABLE" else variables
        name = main.names[op.outputs[0]] if op.outputs else op.kind
        return Step(name, _ROLES.get(op.kind, Role.COMPUTES), reads, writes)

    def lower(
        self, builder: Builder, part: Slice, given: Mapping[str, Tensor], state: Sequence[Tensor]
    ) -> dict[str, Tensor]:
        """By a copy of the source whose main subgraph is the part."""
        source = copy.copy(self._source)
        source._main = routine = self._routine(part, [self._indices[name] for name in given])
        source._routines = source._routines | {source._number: routine}
        source._keys = {name: source._keys[name] for name in routine.names.values()}
        return source.lower(builder, [*given.values(), *state])

    def _routine(self, part: Slice, inputs: list[int]) -> Routine:
        main, routine = self._main, copy.copy(self._main)
        operators = [main.steps[position][0] for position in part.steps]
        used = {self._indices[name] for name in part.outputs if name not in self.state}
        used.update(*map(operands, operators))
        routine.names = {index: main.names[index] for index in (*inputs, *used)}
        routine.constants = {i: main.constants[i] for i in used & main.constants.keys()}
        routine.steps, tensors = [], main.graph.tensors
        for op in operators:
            # One that runs for another of its outputs must not overwrite one that is given.
            outputs = list(op.outputs)
            for position, index in enumerate(op.outputs):
                if index in inputs:
                    outputs[position], routine.names[len(tensors)] = len(tensors), main.names[index]
                    tensors = [*tensors, tensors[index]]
            routine.steps.append((op._replace(outputs=tuple(outputs)), True))
        routine.graph = main.graph._replace(tensors=tensors, inputs=tuple(inputs))
        return routine

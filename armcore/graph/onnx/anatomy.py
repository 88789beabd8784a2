"""An ONNX file's wiring, and the lowering of a part of it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from armcore.graph.anatomy import Anatomy, Coding, Role, Slice, Step
from armcore.graph.ir.builder import Builder
from armcore.graph.ir.nodes import Tensor
from armcore.graph.onnx.file import File
from armcore.graph.onnx.inference import infer_types
from armcore.graph.onnx.lowering import Lowering
from armcore.graph.onnx.operands import FileNode

_HALF = np.dtype(np.float16)
_MOVEMENTS = (
    "DepthToSpace Expand Flatten Gather Identity MaxPool Pad Reshape Resize Slice SpaceToDepth "
    "Split Squeeze Tile Transpose Unsqueeze"
)
_ROLES = {
    **dict.fromkeys(_MOVEMENTS.split(), Role.MOVES),
    **dict.fromkeys(("Relu", "Clip"), Role.CLAMPS),
    **dict.fromkeys(("Shape", "Size"), Role.MEASURES),
    **dict.fromkeys(("MatMul", "Einsum", "com.microsoft.FusedMatMul"), Role.MULTIPLIES),
    "Add": Role.ADDS,
    "QuantizeLinear": Role.QUANTIZES,
    "DequantizeLinear": Role.DEQUANTIZES,
}


def _coded_operands(node: FileNode) -> Iterator[tuple[str, int, int]]:
    """Each tensor of codes, with the position of its scale and the axis of several."""
    kind = node.schema.kind
    if kind == "QuantizeLinear":
        yield node.outputs[0], 1, node.attributes.get("axis", 1)
    elif kind == "DequantizeLinear":
        yield node.inputs[0], 1, node.attributes.get("axis", 1)
    elif kind in ("QLinearConv", "QLinearMatMul"):
        yield node.inputs[0], 1, -2
        yield node.inputs[3], 4, 0 if kind == "QLinearConv" else -1
        yield node.outputs[0], 6, -2


def _codings(file: File) -> dict[str, Coding]:
    """As their writers state them, or else their readers, or else the tensors that they are
    copied from or to. A scale that is computed, or that covers a block, gives none."""
    constants = {"": np.zeros(1, np.int64), **file.constants}
    codings: dict[str, Coding] = {}
    copies = []
    for node in file.nodes:
        kind, first = node.schema.kind, node.inputs[:1]
        if kind == "Constant" and node.attributes:
            constants[node.outputs[0]] = np.asarray(next(iter(node.attributes.values())))
        elif kind == "Identity" and first[0] in constants:
            constants[node.outputs[0]] = constants[first[0]]
        elif _ROLES.get(kind) is Role.MOVES:
            copies += [(first[0], y) for y in node.outputs[: None if kind == "Split" else 1]]
        for name, at, axis in _coded_operands(node):
            scale, zero = map(constants.get, (*node.inputs, "")[at : at + 2])
            if scale is None or zero is None or node.attributes.get("block_size"):
                continue
            if scale.ndim < 2 or scale.size == 1:
                codings.setdefault(name, Coding(scale.ravel(), zero.ravel(), axis))
    for source, target in copies + [pair[::-1] for pair in reversed(copies)]:
        if source in codings and codings[source].is_uniform:
            codings.setdefault(target, codings[source])
    return codings


def _step(node: FileNode) -> Step:
    role = _ROLES.get(node.schema.kind, Role.COMPUTES)
    return Step(node.name, role, node.reads, [*filter(None, node.outputs)])


class OnnxAnatomy(Anatomy):
    def __init__(self, file: File) -> None:
        self._file = file
        self._edges = {spec.name for spec in (*file.inputs, *file.outputs)}
        inputs = {spec.name: spec.dtype for spec in file.inputs}
        given = inputs | {name: x.dtype for name, x in file.constants.items()}
        dtypes = infer_types(file.nodes, given, {})
        super().__init__(inputs, list(map(_step, file.nodes)), dtypes, _codings(file))

    def holds_wider(self, name: str) -> bool:
        return self.dtypes[name] == _HALF and name not in self._edges

    def lower(
        self, builder: Builder, part: Slice, given: Mapping[str, Tensor], state: Sequence[Tensor]
    ) -> dict[str, Tensor]:
        """A float16 tensor may be given in float32."""
        nodes = [self._sparing(self._file.nodes[position], given) for position in part.steps]
        constants = self._file.constants
        read = {*part.outputs, *(name for node in nodes for name in node.reads)}
        values = {name: builder.file_constant(constants[name]) for name in read & constants.keys()}
        needed = read | self._file.needed if any(x.branches for x in nodes) else read
        lowering = Lowering(builder, values, needed)
        for name, x in given.items():
            values[name] = builder.cast(builder.with_quant(x, None), self.dtypes[name])
            if x.dtype != self.dtypes[name]:
                lowering._wide[values[name]] = x
        builder.cuts.lower(builder, nodes, values, part.outputs, lowering)
        for name in values.keys() & part.wide:
            values[name] = lowering._wide.get(values[name]) or builder.cast(values[name], "f4")
        return values

    @staticmethod
    def _sparing(node: FileNode, given: Mapping[str, Tensor]) -> FileNode:
        """A node that runs for another of its outputs must not overwrite one that is given."""
        outputs = tuple(f"{name} (unused)" if name in given else name for name in node.outputs)
        return node if outputs == node.outputs else replace(node, outputs=outputs)

"""The ONNX reader."""

from __future__ import annotations

import io
from pathlib import Path

from armcore.graph.ir.builder import Builder
from armcore.graph.ir.cuts import PlanEnd
from armcore.graph.ir.nodes import Tensor
from armcore.graph.limits import Limits
from armcore.graph.onnx.file import File, parse
from armcore.graph.onnx.lowering import Lowering
from armcore.graph.onnx.operands import FileNode


def read(stream: io.BytesIO, path: Path | None, limits: Limits) -> OnnxSource:
    """External weights are looked for beside `path`. The stream is closed, to free its bytes."""
    return OnnxSource(parse(stream, path, limits))


def restore(data: bytes, limits: Limits) -> OnnxSource:
    """From what `serialize` gave."""
    return OnnxSource(parse(io.BytesIO(data), None, limits, is_stored=True))


def _computed(node: FileNode) -> tuple[str, ...]:
    """A MaxPool may name indices that nothing reads."""
    return node.outputs[:1] if node.schema.kind == "MaxPool" else node.outputs


class OnnxSource:
    format = "onnx"
    rounding = "float"

    def __init__(self, file: File) -> None:
        self._file = file
        self.inputs = self._file.inputs
        self.outputs = self._file.outputs
        self.metadata = self._file.metadata
        written = (name for node in self._file.nodes for name in _computed(node) if name)
        self.tensor_names = (*(spec.name for spec in self.inputs), *self._file.constants, *written)

    def serialize(self) -> bytes:
        return b"".join(self._file.chunks)

    def lower(self, builder: Builder, inputs: list[Tensor]) -> dict[str, Tensor]:
        values = {spec.name: x for spec, x in zip(self.inputs, inputs, strict=True)}
        values.update((name, builder.file_constant(x)) for name, x in self._file.constants.items())
        cuts, lower = builder.cuts, Lowering(builder, values, self._file.needed)
        try:
            cuts.lower(builder, self._file.nodes, values, cuts.wanted, lower)
        except PlanEnd:
            builder.named = self._named(values)
            raise
        for spec in self.outputs:
            if spec.name in values and values[spec.name].dtype != spec.dtype:
                raise ValueError(
                    f"output {spec.name!r} is {values[spec.name].dtype}, "
                    f"but the file declares {spec.dtype}"
                )
        return self._named(values)

    def _named(self, values: dict[str, Tensor]) -> dict[str, Tensor]:
        return {name: values[name] for name in self.tensor_names if name in values}

"""The TFLite reader."""

from __future__ import annotations

from pathlib import Path

from armcore.graph.ir.builder import Builder
from armcore.graph.ir.nodes import Tensor
from armcore.graph.limits import Limits
from armcore.graph.ordering import execution_order
from armcore.graph.source import TensorSpec
from armcore.graph.tflite import arithmetic, movement  # noqa: F401 (they register lowerings)
from armcore.graph.tflite.file import ABSENT, File, parse
from armcore.graph.tflite.operands import LOWERINGS, Operands


def read(data: bytes, path: Path | None, limits: Limits) -> TFLiteSource:
    return TFLiteSource(data, parse(data, limits))


def _used_tensors(file: File) -> list[int]:
    """The graph's own inputs and outputs come first."""
    inner = (index for op in file.operators for index in (*op.inputs, *op.outputs))
    return [i for i in dict.fromkeys((*file.inputs, *file.outputs, *inner)) if i != ABSENT]


def _check_support(file: File, used: list[int]) -> None:
    unsupported = {op.kind for op in file.operators if op.kind not in LOWERINGS}
    unsupported.update(filter(None, (file.tensors[index].unsupported for index in used)))
    if unsupported:
        raise ValueError(f"the model uses what armcore lacks: {', '.join(sorted(unsupported))}")
    if any(not op.outputs for op in file.operators):
        raise ValueError("an operator has no output")


def _unique_names(file: File, used: list[int]) -> dict[int, str]:
    """The format lets names repeat or be empty; those get the tensor's index after them."""
    taken: dict[str, int] = {}
    for index in used:
        name = file.tensors[index].name
        while not name or name in taken:
            name += f"#{index}"
        taken[name] = index
    return {index: name for name, index in taken.items()}


class TFLiteSource:
    format = "tflite"
    rounding = "tflite"

    def __init__(self, data: bytes, file: File) -> None:
        used = _used_tensors(file)
        _check_support(file, used)
        self._data = data
        self._file = file
        self._names = _unique_names(file, used)
        constants = {index for index in used if file.tensors[index].data is not None}
        written = {index for op in file.operators for index in op.outputs}
        self._constants = constants - written - set(file.inputs)
        reads = [[index for index in op.inputs if index != ABSENT] for op in file.operators]
        writes = [op.outputs for op in file.operators]
        given = self._constants | set(file.inputs)
        for index in set(file.outputs) - given - written:
            raise ValueError(f"output {self._names[index]!r} is never written")
        self._operators = [file.operators[i] for i in execution_order(reads, writes, given)]
        self.inputs = tuple(map(self._spec, file.inputs))
        self.outputs = tuple(map(self._spec, file.outputs))
        self.tensor_names = tuple(self._names[index] for index in sorted(given | written))

    def serialize(self) -> bytes:
        return self._data

    def lower(self, builder: Builder, inputs: list[Tensor]) -> dict[str, Tensor]:
        declared = self._file.tensors
        values = dict(zip(self._file.inputs, inputs, strict=True))
        for index in self._constants:
            data = declared[index].data
            assert data is not None
            values[index] = builder.constant(data, declared[index].quant)
        for operator in self._operators:
            with builder.layer(self._names[operator.outputs[0]]):
                result = LOWERINGS[operator.kind](builder, Operands(operator, declared, values))
                results = [result] if isinstance(result, Tensor) else result
                expected = [declared[index].dtype for index in operator.outputs]
                if [x.dtype for x in results] != expected:
                    raise ValueError(
                        f"{operator.kind} gives {', '.join(str(x.dtype) for x in results)}, "
                        f"but the file declares {', '.join(map(str, expected))}"
                    )
                for index, x in zip(operator.outputs, results, strict=True):
                    values[index] = builder.with_quant(x, declared[index].quant)
        return {self._names[index]: x for index, x in values.items()}

    def _spec(self, index: int) -> TensorSpec:
        """Converters write an open image size as 1 x 1, which is no size to default to."""
        tensor = self._file.tensors[index]
        unknown = (None, 1) in zip(tensor.signature[1:], tensor.shape[1:], strict=False)
        default = None if unknown else tensor.shape
        return TensorSpec(self._names[index], tensor.signature, tensor.dtype, tensor.quant, default)

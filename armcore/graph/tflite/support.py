"""Which of a file's operators matter to its outputs, and whether armcore has them all."""

from __future__ import annotations

from collections.abc import Iterable

from armcore.graph.tflite.file import ABSENT, File, FileOperator, Subgraph
from armcore.graph.tflite.operands import LOWERINGS


def upstream(graph: Subgraph, tensors: Iterable[int]) -> set[int]:
    """`tensors`, and all that they are computed from."""
    sources = {index: op.inputs for op in graph.operators for index in op.outputs}
    found, waiting = {ABSENT}, list(tensors)
    while waiting:
        if (index := waiting.pop()) not in found:
            found.add(index)
            waiting += sources.get(index, ())
    return found - {ABSENT}


def lacking(graph: Subgraph, operators: Iterable[FileOperator], *tensors: int) -> set[str]:
    """What armcore lacks of `operators` and their tensors, and of any other `tensors`."""
    kinds, used = set(), set(tensors)
    for op in operators:
        kinds.add(op.kind)
        used.update(op.inputs, op.outputs)
    types = (graph.tensors[index].unsupported for index in used - {ABSENT})
    return (kinds - LOWERINGS.keys()) | set(filter(None, types))


def _writers(graph: Subgraph, tensors: set[int]) -> list[FileOperator]:
    return [op for op in graph.operators if not tensors.isdisjoint(op.outputs)]


def check_support(file: File, needed: set[int]) -> None:
    """Refuses a file whose `needed` tensors cannot be computed, and names all that it lacks."""
    graph = file.main
    if not lacking(graph, _writers(graph, needed), *graph.inputs, *graph.outputs):
        return
    # Those without outputs set the state that others read.
    effects = [op for op in graph.operators if not op.outputs]
    sources = upstream(graph, (index for op in effects for index in op.inputs))
    operators = effects + _writers(graph, needed | sources)
    missing = lacking(graph, operators, *graph.inputs, *graph.outputs)
    seen, waiting = set(), [index for op in operators for index in op.calls]
    while waiting:
        if (index := waiting.pop()) not in seen:
            seen.add(index)
            called = file.subgraphs[index]
            missing |= lacking(called, called.operators)
            waiting += (index for op in called.operators for index in op.calls)
    raise ValueError(f"the model uses what armcore lacks: {', '.join(sorted(missing))}")

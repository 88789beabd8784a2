"""Names an exported graph's inputs and outputs as the module's `forward` does.

The exporter names an output after its last step, and puts an input's name in lower case.
"""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any


def name_inputs_and_outputs(program: Any, forward: Callable[..., Any]) -> None:
    graph, exported = program.model.graph, program.exported_program
    specs, signature = exported.call_spec, exported.graph_signature
    # The exporter leaves out what is constant, for which a signature has the value and no name.
    leaves = zip(_input_paths(specs.in_spec, forward), _user_inputs(signature), strict=True)
    inputs = [path for path, argument in leaves if not hasattr(argument, "value")]
    results = zip(_paths(specs.out_spec, ""), signature.user_outputs, strict=True)
    outputs = [path or "output" for path, node in results if node is not None]

    wanted: dict[str, Any] = {}
    for values, names, prefix in (
        (graph.inputs, inputs, "input_"),
        (graph.outputs, outputs, "output_"),
    ):
        for value, name in zip(values, names, strict=True):
            if not any(value is other for other in wanted.values()):
                wanted[_unused(name, prefix, wanted)] = value

    every = {*graph.initializers.values(), *graph.inputs}
    every |= {value for node in graph.all_nodes() for value in node.outputs}
    taken = {*wanted, *(value.name for value in every)}
    for value in every:
        if wanted.get(value.name, value) is not value:
            value.name = _unused(value.name, "inner_", taken)
    for name, value in wanted.items():
        value.name = name


def _user_inputs(signature: Any) -> list[Any]:
    return [spec.arg for spec in signature.input_specs if spec.kind.name == "USER_INPUT"]


def _unused(name: str, prefix: str, taken: Any) -> str:
    return next(new for n in count() if (new := prefix * n + name) not in taken)


def _input_paths(spec: Any, forward: Callable[..., Any]) -> Iterator[str]:
    positional, named = _children(spec)
    parameters = list(inspect.signature(forward).parameters.values())
    extra = count()
    for child in _children(positional):
        if parameters[0].kind is inspect.Parameter.VAR_POSITIONAL:
            yield from _paths(child, f"{parameters[0].name}_{next(extra)}")
        else:
            yield from _paths(child, parameters.pop(0).name)
    yield from _paths(named, "")


def _children(spec: Any) -> list[Any]:
    return list(spec.children() if hasattr(spec, "children") else spec.children_specs)


def _keys(spec: Any) -> Iterable[Any]:
    """A dict's keys, a named tuple's fields, or else positions."""
    keys = spec.context[1] if spec.type is defaultdict else spec.context
    keys, size = getattr(keys, "_fields", keys), len(_children(spec))
    fits = isinstance(keys, list | tuple) and len(keys) == size
    return keys if fits and all(isinstance(key, str | int) for key in keys) else range(size)


def _paths(spec: Any, path: str) -> Iterator[str]:
    if spec.is_leaf():
        yield path
        return
    for key, child in zip(_keys(spec), _children(spec), strict=True):
        is_name = isinstance(key, str) and key and not path
        yield from _paths(child, key if is_name else f"{path or 'output'}_{key}")

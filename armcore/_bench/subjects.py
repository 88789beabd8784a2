"""What a sweep varies: a layer on its own, or one out of a model, with its fused epilogue."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

import armcore as ac
from armcore._bench.layer import Layer
from armcore.graph.ir.cuts import Cuts
from armcore.graph.ir.nodes import Node
from armcore.graph.plan import overrides
from armcore.ops.op import Fact, Openness
from armcore.ops.operator import launch
from armcore.profiler.table import Record
from armcore.runtime.kernel import Kernel, Plan
from armcore.runtime.tensor import Array, Shape, TensorInfo, aligned_copy


class LoneLayer:
    def __init__(self, layer: Layer, **options: Any) -> None:
        self.layer, self.options = layer, options
        self.name, self.flops = layer.label, layer.flops
        self._op, x = layer.operator(**options)
        self._x = aligned_copy(x)
        self._out = self._op(x)

    def kernels(self) -> list[Record]:
        return [
            {
                "kernel": k.name,
                "is_default": k.is_default,
                "method": k.method,
                "estimate": k.estimate,
            }
            for k in self._op.kernels(self._x.shape, self._x.dtype)
        ]

    def job(self, kernel: str | None = None, **schedule: Any) -> Callable[[], object]:
        op = self.layer.operator(**self.options | {"kernel": kernel})[0] if kernel else self._op
        return partial(op, self._x, self._out, **schedule)

    def plan(self, **schedule: Any) -> Plan:
        return self._op.plan(self._x.shape, self._x.dtype, **schedule)


class ModelLayer:
    """It runs on seeded data, which it holds only once it is used."""

    def __init__(self, node: Node, name: str) -> None:
        self._node, self.name = node, name

    @property
    def flops(self) -> int:
        return self._default.flops

    def kernels(self) -> list[Record]:
        default = self._default.name
        names = overrides.kernel_names(self._node)
        names = names if default in names else [default]
        return [{"kernel": name, "is_default": name == default} for name in names]

    def job(self, kernel: str | None = None, **schedule: Any) -> Callable[[], object]:
        chosen = self._default
        if kernel not in (None, chosen.name):
            chosen = self._configured(overrides.with_kernel(self._node, kernel))
        return partial(launch, self.name, self._scheduled(chosen, **schedule), self._tensors)

    def plan(self, **schedule: Any) -> Plan:
        return self._scheduled(self._default, **schedule).plan(self._node.output.shape)

    @cached_property
    def _tensors(self) -> tuple[Array, ...]:
        node = self._node
        return tuple(map(_seeded, (node.output, *node.op.streamed(node.inputs))))

    @cached_property
    def _default(self) -> Kernel:
        return self._configured(self._node)

    def _configured(self, node: Node) -> Kernel:
        configure = node.op.prepare(node.output, node.inputs, Openness.NONE)
        return configure(*map(TensorInfo.of, self._tensors)).for_network()

    @staticmethod
    def _scheduled(kernel: Kernel, hints: Any = None, mws: Any = None) -> Kernel:
        return kernel.rescheduled(hints, mws)


Subject = LoneLayer | ModelLayer


def _seeded(fact: Fact) -> Array:
    scale = 1 if fact.dtype.kind == "f" else 127
    values = np.random.default_rng(0).random(fact.shape, np.float32) * scale
    return aligned_copy(np.asarray(values).astype(fact.dtype))


def model_layers(model: ac.Model, shapes: Sequence[Shape], only: str) -> list[ModelLayer]:
    """The convolutions and matrix products whose names match. Repeated names are numbered."""
    names = tuple(spec.name for spec in model.outputs)
    sizes = (*shapes, *(x.shape for x in model._initial_state))
    model.plan(*shapes)  # It refuses shapes that do not suit.
    graph, _ = model._planner.fused(sizes, names, Cuts((), names))
    nodes = [node for node in graph.nodes if overrides.weighted(node) and node.output.size]
    every = [node.name for node in nodes]
    if not (wanted := overrides.matching(only, every)):
        nearest = f"; the nearest names are {overrides.similar(only, every, 0)}" if every else ""
        if graph.cut:
            nearest += f"; those after {graph.cut.layer!r} depend on values, and cannot be swept"
        raise ValueError(f"no convolution or matrix product of the model matches {only!r}{nearest}")
    return [
        ModelLayer(node, name if every.count(name) == 1 else f"{name} #{every[:i].count(name) + 1}")
        for i, (node, name) in enumerate(zip(nodes, every, strict=True))
        if name in wanted
    ]

"""From a graph to a plan: passes, operators, placement, fusion over row bands, and kernels."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from dataclasses import replace

from armcore.graph.ir.nodes import Graph, Node, Tensor, layer_errors, needed_nodes
from armcore.graph.limits import Limits
from armcore.graph.operators import OPERATORS, OperatorPool
from armcore.graph.plan.fusion import fuse_steps
from armcore.graph.plan.placement import Placement, Step
from armcore.graph.plan.plan import Plan
from armcore.graph.rewrite import passes
from armcore.ops.operator import Operator
from armcore.runtime.tensor import TensorInfo


def named_tensor(graph: Graph, name: str) -> Tensor:
    if name not in graph.named:
        similar = difflib.get_close_matches(str(name), graph.named)
        hint = f"similar names are {similar}" if similar else "see tensor_names()"
        raise ValueError(f"the model has no tensor named {name!r}; {hint}")
    return graph.named[name]


class Planner:
    """Holds one model's options."""

    def __init__(
        self, kernels: dict[str, str], optimize: bool, limits: Limits, *, unpickled: bool
    ) -> None:
        self.kernels = kernels
        self.optimize = optimize
        self.limits = limits
        self._pool = OperatorPool(unpickled)

    def plan(self, graph: Graph, names: Sequence[str]) -> Plan:
        weighted = {node.name for node in graph.nodes if node.kind in passes.WEIGHTED}
        for name in self.kernels.keys() - weighted:
            similar = difflib.get_close_matches(str(name), weighted, cutoff=0)
            raise ValueError(
                f"kernels names {name!r}, which is not a convolution or matrix product; "
                f"the nearest names of those are {similar}"
            )
        outputs = [named_tensor(graph, name) for name in names]
        nodes = needed_nodes(graph.nodes, outputs)
        # Layers may share one buffer in the file, but each packs a copy.
        weights = (node.options["weights"] for node in nodes if node.kind in passes.WEIGHTED)
        self.limits.check_bytes(sum(array.nbytes for array in weights), "the layers' weights")
        if self.optimize:
            nodes = passes.optimize(nodes, outputs)

        operators = {node: self._operator(node) for node in nodes if node.kind in OPERATORS}
        placed = Placement(nodes, operators, graph.inputs, list(zip(names, outputs, strict=True)))
        steps = placed.steps
        if self.optimize:
            steps = fuse_steps(steps, placed.outputs, alone=self.kernels)
        steps = [_configured(step) for step in steps]
        return Plan(steps, placed.inputs, placed.outputs, list(operators.values()), self.limits)

    def _operator(self, node: Node) -> Operator:
        with layer_errors(node.name):
            if node.kind in passes.WEIGHTED and node.name in self.kernels:
                node = replace(node, options={**node.options, "kernel": self.kernels[node.name]})
            operator = self._pool.get(node)
            if node.kind in passes.WEIGHTED:  # The builder has had the others validate.
                operator._infer(TensorInfo.dense(node.inputs[0].shape, node.inputs[0].dtype))
            return operator


def _configured(step: Step) -> Step:
    if not isinstance(step.work, Operator):
        return step
    with layer_errors(step.name):
        kernel = step.work._configure(*(place.info for place in step.places))
        return replace(step, work=kernel.for_network())

"""Which tensors of two models stand for the same values, and where each model really holds them."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from armcore.graph.anatomy import Anatomy, Key, Role, Step
from armcore.graph.source import TensorSpec

# What ONNX Runtime's quantiser adds to the name of a tensor.
_SUFFIX = re.compile(r"(_quantized|_QuantizeLinear_(Input|Output)|_DequantizeLinear_Output)$")
_FOLDED_INTO_LAYERS = (Role.ADDS, Role.CLAMPS, Role.MOVES)

# The tensors that hold one value: itself, or its codes, which a file may make once for each reader.
Holders = tuple[str, ...]


class Pair(NamedTuple):
    """`name` is the reference's."""

    name: str
    reference: Holders
    model: Holders


class Activations:
    """A model's tensors that depend on its inputs' values. `order` has their names, as computed.

    `fused` names the layers that run as one attention.
    """

    def __init__(
        self,
        anatomy: Anatomy,
        names: Collection[str],
        outputs: Collection[str],
        fused: Iterable[str],
    ) -> None:
        self._anatomy, self._outputs = anatomy, outputs
        self._varying: dict[Key, None] = dict.fromkeys(anatomy.inputs)
        self._readers: defaultdict[Key, list[Step]] = defaultdict(list)
        for step in anatomy.steps:
            if step.role is not Role.MEASURES and (reads := self._varying_reads(step)):
                self._varying.update(dict.fromkeys(step.writes))
                for key in reads:
                    self._readers[key].append(step)
        self.order = [key for key in self._varying if isinstance(key, str) and key in names]
        # Stopping at one of these would put other kernels in the place of those that really run.
        self.inside_layers: set[Key] = set()
        attentions = set(fused)
        for position, step in enumerate(anatomy.steps):
            if step.role is Role.QUANTIZES:
                self.inside_layers.update(self._before_codes(step))
            elif step.role is Role.MULTIPLIES and step.name in attentions:
                self.inside_layers.update(self._scores(position))

    def holders(self, name: str) -> Holders:
        """A float tensor that only stands before or after a quantisation is never computed."""
        anatomy, writer, readers = self._anatomy, self._writer(name), self._readers[name]
        if writer and writer.role is Role.DEQUANTIZES and writer.reads[0] in anatomy.codings:
            return self.holders(str(writer.reads[0]))
        if writer and writer.role is Role.QUANTIZES and name in anatomy.codings:
            source = str(writer.reads[0])
            return codes if name in (codes := self._codes_of(source)) else (name,)
        return (readers and self._codes_of(name)) or (name,)

    def clamped(self, name: str) -> str | None:
        """The result of the clamp that is this tensor's only reader."""
        step = self._only_reader(name)
        return str(step.writes[0]) if step and step.role is Role.CLAMPS else None

    def may_hide_clamp(self, holders: Holders) -> bool:
        """Whether these are codes that no clamp reads. A quantiser drops a ReLU by making its
        bounds those of the codes, which may keep the name of its input."""
        steps = [step for name in holders for step in self._readers[name]]
        reals = [step.writes[0] for step in steps if step.role is Role.DEQUANTIZES]
        steps += [step for name in reals for step in self._readers[name]]
        is_clamped = any(step.role is Role.CLAMPS for step in steps)
        return holders[0] in self._anatomy.codings and not is_clamped

    def _codes_of(self, name: str) -> Holders:
        """Nothing if anything reads the tensor itself."""
        anatomy, steps = self._anatomy, self._readers[name]
        codes = tuple(str(step.writes[0]) for step in steps if step.role is Role.QUANTIZES)
        if name in self._outputs or anatomy.dtypes[name].kind != "f" or len(codes) < len(steps):
            return ()
        return codes if all(x in anatomy.codings for x in codes) else ()

    def _varying_reads(self, step: Step) -> list[Key]:
        return [key for key in dict.fromkeys(step.reads) if key in self._varying]

    def _writer(self, key: Key) -> Step | None:
        position = self._anatomy.writers.get(key)
        return None if position is None else self._anatomy.steps[position]

    def _only_reader(self, key: Key) -> Step | None:
        steps = self._readers[key]
        return steps[0] if len(steps) == 1 and key not in self._outputs else None

    def _before_codes(self, quantization: Step) -> list[Key]:
        """The floats between a layer on codes and the bias, clamp or view that ends it."""
        chain, step = [], self._writer(quantization.reads[0])
        while step and step.role in _FOLDED_INTO_LAYERS:
            first, *others = self._varying_reads(step) or [None]
            if others or not self._only_reader(first):
                break
            chain.append(first)
            step = self._writer(first)
        writers = map(self._writer, self._varying_reads(step) if step else ())
        return chain if any(x and x.role is Role.DEQUANTIZES for x in writers) else []

    def _scores(self, position: int) -> set[Key]:
        """What follows from an attention's first product, given the position of its second."""
        anatomy = self._anatomy
        pending = deque(anatomy.steps[position].reads[:1])
        seen = set(pending)
        while pending and (step := self._writer(key := pending.popleft())):
            if step.role is Role.MULTIPLIES:
                scores = {key}
                for later in anatomy.steps[anatomy.writers[key] + 1 : position]:
                    if later.role is not Role.MEASURES and not scores.isdisjoint(later.reads):
                        scores.update(later.writes)
                return scores
            pending += [x for x in self._varying_reads(step) if x not in seen and self._writer(x)]
            seen.update(pending)
        return set()


def matched(ours: Sequence[TensorSpec], theirs: Sequence[TensorSpec]) -> dict[str, str]:
    """Inputs or outputs: by name, and if as many are left on both sides, those in their order."""
    shared = {spec.name for spec in ours} & {spec.name for spec in theirs}
    left, right = ([x.name for x in specs if x.name not in shared] for specs in (ours, theirs))
    renamed = zip(left, right, strict=True) if len(left) == len(right) else ()
    return {name: name for name in shared} | dict(renamed)


def pairs(reference: Activations, model: Activations, edges: dict[str, str]) -> list[Pair]:
    """In the reference's order. `edges` has the model's names for its inputs and outputs."""
    theirs = {_SUFFIX.sub("", name): name for name in model.order}
    theirs |= {name: name for name in model.order}
    found: dict[Any, Any] = {}
    for name in reference.order:
        other = theirs.get(edges.get(name, name)) or theirs.get(_SUFFIX.sub("", name))
        if other:
            if reference.may_hide_clamp(reference.holders(name)):
                other = model.clamped(other) or other
            found[name] = model.holders(other)
    for name in reference.order:
        holders, result = found.get(name), reference.clamped(name)
        is_gone = holders and result and model.may_hide_clamp(holders)
        if is_gone and found.setdefault(result, holders) == holders:
            del found[name]
    aliases: dict[Holders, list[str]] = {}
    for name in reference.order:
        if name in found:
            aliases.setdefault(reference.holders(name), []).append(name)
    shared = []
    for holders, names in aliases.items():
        name = min(names, key=lambda name: (name not in edges, len(name)))
        shared.append(Pair(name, holders, found[name]))
    return shared

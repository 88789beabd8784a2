"""A network's steps for every input shape that meets one size program's conditions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from armcore._native.planning import lay_out
from armcore.graph.ir.cuts import Cut
from armcore.graph.ir.nodes import LayerErrors
from armcore.graph.ir.sizes import SizeProgram
from armcore.graph.limits import Limits
from armcore.graph.plan import bands
from armcore.graph.plan.emission import Sized
from armcore.graph.plan.labels import Label, joined
from armcore.graph.plan.placement import Place, Placement, Step, Storage
from armcore.graph.plan.plan import ARENA, FIRST_INPUT, PRESET, Launch, Plan, segments
from armcore.ops.constants import Constant
from armcore.ops.conv import chain
from armcore.runtime.kernel import Kernel
from armcore.runtime.tensor import Array, TensorInfo, aligned_copy, aligned_empty


class _Step(NamedTuple):
    """As a placed Step, with numbers for its tensors' infos and storages, and offsets' slots."""

    label: Label
    work: Any
    is_kernel: bool
    written: int
    infos: tuple[int, ...]
    storages: tuple[int, ...]
    offsets: tuple[int, ...]


Values = Sequence[Any]  # Of a size program's slots.
_Configured = list[tuple[_Step, Any]]  # Each step with its Kernel, or its Python function.


def _in_place(constant: Constant) -> Array:
    """What a kernel reads. Mostly that is the file's own bytes."""

    def usable() -> Array:
        array = constant.value
        return array if array.flags.c_contiguous and array.flags.aligned else aligned_copy(array)

    return constant.packed("dense", usable)


def _layer(step: _Step, link: bands.Link, infos: list[TensorInfo]) -> tuple[Any, Any, Any, int]:
    """As `chain.fuse` takes it, and then which operand is its input."""
    output, x = infos[step.infos[0]], infos[step.infos[1]]
    if not link.is_elementwise or type(step.work) is Sized:
        return step.work, x, output, 1
    if len(step.infos) == 2:
        return chain.ByRow(step.work), x, output, 1
    at = link.operand or 1
    if infos[step.infos[at]].shape != output.shape:  # Only the other operand has rows to follow.
        at = 3 - at
    x, other = infos[step.infos[at]], infos[step.infos[3 - at]]
    return chain.ByRow(step.work, other, at == 2, at != link.operand), x, output, at


def _joined(steps: Sequence[_Step], inputs: Sequence[int], kernel: Kernel) -> tuple[_Step, Kernel]:
    """One step from the first's input to the last's output, with every other operand."""
    kept = [(steps[-1], 0), (steps[0], inputs[0])]
    kept += [(step, 3 - x) for step, x in zip(steps, inputs, strict=True) if len(step.infos) > 2]
    operands = zip(*[(x.infos[at], x.storages[at], x.offsets[at]) for x, at in kept], strict=True)
    return _Step(joined([step.label for step in steps]), None, True, 1, *operands), kernel


def _configured(steps: Sequence[_Step], infos: list[TensorInfo], values: Values) -> _Configured:
    result, errors = [], LayerErrors("")
    with errors:
        for step in steps:
            errors.name, work = step.label.name, step.work
            if type(work) is Sized:
                work = work.bound(values)
            if step.is_kernel:
                work = work(*[infos[number] for number in step.infos]).for_network()
            result.append((step, work))
    return result


class Build:
    """Holds no graph. Its steps name their sizes by the slots of `sizes`."""

    def __init__(
        self,
        placed: Placement,
        sizes: SizeProgram,
        alone: Collection[str] | None,
        limits: Limits,
        cut: Cut | None = None,
    ) -> None:
        """Layers named in `alone` join no chain, and none do if it is None."""
        self.sizes, self._limits, self.cut = sizes, limits, cut
        self._infos: dict[tuple[tuple[int, ...], tuple[int, ...], np.dtype[Any]], int] = {}
        external = (*placed.inputs, *placed.outputs)
        self._storages = {place.storage: number for number, place in enumerate(external)}
        self._outputs = [self._numbered(place) for place in placed.outputs]
        steps = [step for step in placed.steps if not step.places[0].storage.is_preset]
        presets = [step for step in placed.steps if step.places[0].storage.is_preset]
        self._steps, self._presets = (list(map(self._step, group)) for group in (steps, presets))
        self._runs = [] if alone is None else bands.runs(steps, placed.outputs, alone)
        self._inputs = len(placed.inputs)
        self.constants: list[Array] = []
        self._buffers = [self._buffer(*item) for item in self._storages.items()]
        self._nbytes = [sizes.slot(storage.nbytes) for storage in self._storages]
        # Later builds find these, and their packed forms, for as long as this one lives.
        self._shared = [x.constant for step in steps if step.node for x in step.node.inputs]
        self._storages = {}
        sizes.finish()

    def _numbered(self, place: Place) -> int:
        shape, strides, dtype = place.info
        key = (*map(self.sizes.slot, shape),), (*map(self.sizes.slot, strides),), dtype
        return self._infos.setdefault(key, len(self._infos))

    def _step(self, step: Step) -> _Step:
        storages = self._storages
        return _Step(
            *step[:3],
            step.written,
            tuple(map(self._numbered, step.places)),
            tuple([storages.setdefault(place.storage, len(storages)) for place in step.places]),
            tuple([self.sizes.slot(place.offset) for place in step.places]),
        )

    def _buffer(self, storage: Storage, number: int) -> int:
        """Which of a call's buffers holds it."""
        external = self._inputs + len(self._outputs)
        if number < external:
            return FIRST_INPUT + number
        if storage.constant is None:
            return PRESET if storage.is_preset else ARENA
        self.constants.append(_in_place(storage.constant))
        return FIRST_INPUT + external + len(self.constants) - 1

    def plan(self, values: Values, make: Callable[..., Plan] = Plan) -> Plan:
        """The Reshape phase."""
        value: Callable[[int], Any] = values.__getitem__
        infos = [
            TensorInfo((*map(value, shape),), (*map(value, strides),), dtype)
            for shape, strides, dtype in self._infos
        ]
        steps, nbytes = self._with_chains(infos, values), list(map(value, self._nbytes))
        offsets, arena_size, live_size, preset_size = lay_out(
            [step.storages for step, _ in steps], nbytes, self._buffers
        )
        outputs = [infos[number] for number in self._outputs]
        total = arena_size + preset_size + sum([info.nbytes for info in outputs])
        total += sum([array.nbytes for array in self.constants])
        self._limits.check_bytes(total, "the memory planned for one call")

        def launch(step: _Step, work: Any) -> Launch:
            places = zip(step.storages, step.offsets, strict=True)
            where = [(self._buffers[at], offsets[at] + values[slot]) for at, slot in places]
            return step.label, work, step.written, [infos[number] for number in step.infos], where

        preset = aligned_empty(preset_size, np.uint8)
        unused = [preset] * (self._inputs + len(outputs))
        for segment in segments([launch(*x) for x in _configured(self._presets, infos, values)]):
            segment.run([preset, preset, *unused, *self.constants], 1, False)
        launches = [launch(step, work) for step, work in steps]
        return make(self, launches, outputs, preset, arena_size, live_size)

    def _with_chains(self, infos: list[TensorInfo], values: Values) -> _Configured:
        steps, done = self._steps, 0
        result: _Configured = []
        for run in self._runs:
            first = run[0].step
            layers = [_layer(steps[link.step], link, infos) for link in run]
            try:
                chains = chain.fuse([layer[:3] for layer in layers])
            except ValueError:
                continue  # The layer that is at fault says so when it is configured alone.
            for start, stop, kernel in chains:
                result += _configured(steps[done : first + start], infos, values)
                inputs = [layer[3] for layer in layers[start:stop]]
                result.append(_joined(steps[first + start : first + stop], inputs, kernel))
                done = first + stop
        return result + _configured(steps[done:], infos, values)

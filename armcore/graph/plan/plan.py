"""A network for one input shape: flat lists of kernel calls over one arena."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from armcore._native.scheduler import (
    Arenas,
    Program,
    Replay,
    SerialReplay,
    TeamReplay,
    aligned_empty,
)
from armcore.graph.plan.labels import Label
from armcore.graph.plan.lightness import is_light
from armcore.ops.faults import Fault
from armcore.runtime.kernel import Kernel
from armcore.runtime.recording import Call, recording
from armcore.runtime.tensor import Array, Shape, TensorInfo
from armcore.runtime.threads import get_num_threads

if TYPE_CHECKING:
    from armcore.graph.plan.build import Build

# A call's buffers are the arena, the plan's preset tensors, inputs, outputs, then constants.
ARENA, PRESET, FIRST_INPUT = range(3)
_NUMPY = Kernel("numpy", (0, b""), [(0, 1, 1)], split_dimension=0)
# A serial replay keeps its own memory, and does not look for Ctrl-C.
_MOST_REPLAYED_BYTES = 256 << 10
_MOST_REPLAYED_FLOPS = 10_000_000

Address = tuple[int, int]  # A buffer, and a byte offset into it.
# A Label, a Kernel or Python function, the number of outputs, and each tensor's info and address.
Launch = tuple[Label, Any, int, list[TensorInfo], list[Address]]


class PlannedLayer(NamedTuple):
    name: str
    kernel: str
    input_shapes: tuple[Shape, ...]
    output_shape: Shape


class _PythonCall:
    """Stands between two Programs, and is run like one."""

    def __init__(
        self, function: Callable[..., None], infos: list[TensorInfo], where: list[Address]
    ) -> None:
        self._function = function
        self._tensors = list(zip(infos, where, strict=True))

    def run(self, buffers: list[Array], threads: int, timed: bool) -> list[Array] | None:
        start = time.monotonic_ns()
        arrays = [
            np.ndarray(info.shape, info.dtype, buffers[buffer], offset, info.strides)
            for info, (buffer, offset) in self._tensors
        ]
        if not timed:
            self._function(*arrays)
            return None
        token = recording.set(None)  # Any kernels that it launches are part of its own time.
        try:
            self._function(*arrays)
        finally:
            recording.reset(token)
        end = time.monotonic_ns()
        return [np.array([(-1, start, end), (0, start, end)], np.int64)]


class _CheckedProgram:
    """A Program in which some kernels may report a Fault. Their bytes are its first buffer."""

    def __init__(self, launches: Sequence[Launch]) -> None:
        self._messages: list[str] = []
        steps = []
        for label, kernel, _, _, where in launches:
            places = [(buffer + 1, offset) for buffer, offset in where]
            if type(kernel.keep) is Fault:
                places.append((0, len(self._messages)))
                self._messages.append(f"layer {label.name!r}: {kernel.keep.message}")
            steps.append((kernel, places))
        self._program = Program(steps)

    def run(self, buffers: list[Array], threads: int, timed: bool) -> list[Array] | None:
        faults = np.zeros(len(self._messages), np.uint8)
        timings = self._program.run([faults, *buffers], threads, timed)
        if (first := faults.tobytes().find(1)) >= 0:
            raise ValueError(self._messages[first])
        return timings


def _program(launches: Sequence[Launch]) -> Any:
    if any([type(launch[1].keep) is Fault for launch in launches]):
        return _CheckedProgram(launches)
    return Program([(launch[1], launch[4]) for launch in launches])


def segments(launches: Sequence[Launch]) -> list[Any]:
    """One Program for each run of kernels, with any Python calls in between."""
    found: list[Any] = [[]]
    for launch in launches:
        if type(launch[1]) is Kernel:
            found[-1].append(launch)
        else:
            found += [_PythonCall(launch[1], *launch[3:]), []]
    return [_program(item) if type(item) is list else item for item in found if item]


class Plan:
    """`layers` run in order. `live_size` is the bytes of the largest set of live tensors, which
    `arena_size` cannot be below; neither counts the network's inputs and outputs."""

    def __init__(
        self,
        build: Build,
        launches: Sequence[Launch],
        outputs: Sequence[TensorInfo],
        preset: Array,
        arena_size: int,
        live_size: int,
    ) -> None:
        self.arena_size, self.live_size = arena_size, live_size
        self._own_arena_size, self._own_live_size = arena_size, live_size
        self.output_shapes = tuple([info.shape for info in outputs])
        self._outputs = [(info.shape, info.dtype) for info in outputs]
        self._build, self._preset = build, preset
        self._launches = [launch[:4] for launch in launches]
        self._segments = segments(launches)
        self._last_use = 0

    def __repr__(self) -> str:
        return f"<plan of {len(self.layers)} layers in an arena of {self.arena_size} bytes>"

    @cached_property
    def layers(self) -> tuple[PlannedLayer, ...]:
        return tuple(
            PlannedLayer(name, kernel.name, tuple(info.shape for info in inputs), output.shape)
            for (name, kernel, inputs, output), _ in self._calls
        )

    @cached_property
    def _calls(self) -> list[tuple[tuple[str, Kernel, tuple[TensorInfo, ...], TensorInfo], Any]]:
        """The fields of each launch's Call that stand before its timing, and those after."""
        calls, earlier = [], Counter[str]()
        for (name, operator, tensors), work, written, infos in self._launches:
            kernel = work if type(work) is Kernel else _NUMPY
            described = name, kernel, tuple(infos[written:]), infos[0]
            calls.append((described, (operator, tensors, earlier[name])))
            earlier[name] += 1
        return calls

    @cached_property
    def _is_light(self) -> bool:
        """Whether it stays on the calling thread."""
        return is_light(self._launches)

    @cached_property
    def _is_small(self) -> bool:
        """Whether a SerialReplay can run it."""
        if [type(segment) for segment in self._segments] != [Program]:
            return False
        kernels = [launch[1] for launch in self._launches]
        return (
            (self._is_light or all(kernel.is_serial for kernel in kernels))
            and self.arena_size + max(x.working_size for x in kernels) <= _MOST_REPLAYED_BYTES
            and sum(kernel.flops for kernel in kernels) <= _MOST_REPLAYED_FLOPS
        )

    def _replay(self, inputs: list[Array], arenas: Arenas, former: Replay | None) -> Replay | None:
        """For arrays like `inputs`. It is `former` if that is this plan's, or if a cut ends it."""
        if self._build.cut or (former and former.segments is self._segments):
            return former
        own = [None] * (len(inputs) + len(self._outputs))
        buffers = [None, self._preset, *own, *self._build.constants]
        kinds = [(x.shape, x.dtype) for x in inputs]
        common = self._segments, buffers, FIRST_INPUT, kinds, self._outputs, recording
        if self._is_small:
            buffers[ARENA] = aligned_empty((self.arena_size,), np.dtype(np.uint8))
            return SerialReplay(*common)
        return TeamReplay(*common, arenas, self.arena_size, self._thread_count)

    @property
    def _thread_count(self) -> Callable[[], int]:
        return (lambda: 1) if self._is_light else get_num_threads

    def _run(self, inputs: list[Array], arenas: Arenas) -> list[Array]:
        """`inputs` are contiguous."""
        arena = arenas.borrow(self._own_arena_size)
        outputs = [aligned_empty(shape, dtype) for shape, dtype in self._outputs]
        buffers = [arena, self._preset, *inputs, *outputs, *self._build.constants]
        threads, calls = self._thread_count(), recording.get()
        if calls is None:
            for segment in self._segments:
                segment.run(buffers, threads, False)
        else:
            timings = [t for segment in self._segments for t in segment.run(buffers, threads, True)]
            timed = zip(self._calls, timings, strict=True)
            calls += [Call(*before, timing, *after) for (before, after), timing in timed]
        arenas.give_back(arena)
        return outputs

"""A network for one input shape: flat lists of kernel calls over one arena."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from armcore._native.scheduler import Program, aligned_empty
from armcore.graph.limits import Limits
from armcore.graph.plan import arena
from armcore.graph.plan.placement import Place, Step, Storage
from armcore.runtime.kernel import Kernel
from armcore.runtime.recording import Call, recording
from armcore.runtime.tensor import Array, Shape
from armcore.runtime.threads import get_num_threads

_BYTE = np.dtype(np.uint8)
# A call's buffers are the arena, the constants, the inputs, then the outputs.
_ARENA, _CONSTANTS, _FIRST_INPUT = range(3)
_NUMPY = Kernel("numpy", (0, b""), [(0, 1, 1)], split_dimension=0)

Address = tuple[int, int]  # A buffer, and a byte offset into it.


class PlannedLayer(NamedTuple):
    name: str
    kernel: str
    input_shapes: tuple[Shape, ...]
    output_shape: Shape


class _NumpyStep:
    """Stands between two Programs, and is run like one."""

    def __init__(self, function: Callable[..., Array], step: Step, where: list[Address]) -> None:
        self._function = function
        self._tensors = list(zip([place.info for place in step.places], where, strict=True))

    def run(self, buffers: list[Array], threads: int, timed: bool) -> list[Array] | None:
        start = time.monotonic_ns()
        output, *inputs = (
            np.ndarray(info.shape, info.dtype, buffers[buffer], offset, info.strides)
            for info, (buffer, offset) in self._tensors
        )
        output[...] = self._function(*inputs)
        end = time.monotonic_ns()
        return [np.array([(-1, start, end), (0, start, end)], np.int64)] if timed else None


def _lifetimes(steps: Sequence[Step], external: set[Storage]) -> dict[Storage, arena.Lifetime]:
    lifetimes: dict[Storage, arena.Lifetime] = {}
    for index, step in enumerate(steps):
        for storage in (place.storage for place in step.places):
            if storage.data is None and storage not in external:
                first = lifetimes[storage].first if storage in lifetimes else index
                lifetimes[storage] = arena.Lifetime(storage.nbytes, first, index)
    return lifetimes


class Plan:
    """`layers` run in order. `live_size` is the bytes of the largest set of live tensors, which
    `arena_size` cannot be below; neither counts the network's inputs and outputs."""

    def __init__(
        self,
        steps: Sequence[Step],
        inputs: Sequence[Place],
        outputs: Sequence[Place],
        operators: Sequence[object],
        limits: Limits,
    ) -> None:
        self._operators = operators  # Held so that later plans find their weights packed.
        self._outputs = [(place.info.shape, place.info.dtype) for place in outputs]
        self._calls = [
            (
                step.name,
                step.work if isinstance(step.work, Kernel) else _NUMPY,
                tuple(place.info for place in step.inputs),
                step.output.info,
            )
            for step in steps
        ]
        self.layers = tuple(
            PlannedLayer(name, kernel.name, tuple(info.shape for info in inputs), output.shape)
            for name, kernel, inputs, output in self._calls
        )
        self.output_shapes = tuple(shape for shape, _ in self._outputs)
        self._segments = _segments(steps, self._allocate(steps, inputs, outputs, limits))

    def __repr__(self) -> str:
        return f"<plan of {len(self.layers)} layers in an arena of {self.arena_size} bytes>"

    def _allocate(
        self,
        steps: Sequence[Step],
        inputs: Sequence[Place],
        outputs: Sequence[Place],
        limits: Limits,
    ) -> dict[Storage, Address]:
        external = enumerate((*inputs, *outputs), _FIRST_INPUT)
        addresses = {place.storage: (buffer, 0) for buffer, place in external}

        lifetimes = _lifetimes(steps, set(addresses))
        offsets, self.arena_size = arena.pack(list(lifetimes.values()))
        self.live_size = arena.largest_live_set(list(lifetimes.values()))
        for storage, offset in zip(lifetimes, offsets, strict=True):
            addresses[storage] = (_ARENA, offset)

        constants, size = [], 0
        for storage in (place.storage for step in steps for place in step.inputs):
            if storage.data is not None and storage not in addresses:
                addresses[storage] = (_CONSTANTS, size)
                constants.append((storage.data, size))
                size += arena.aligned(storage.nbytes)
        total = self.arena_size + size + sum(place.storage.nbytes for place in outputs)
        limits.check_bytes(total, "the memory planned for one call")
        self._constants = aligned_empty((size,), _BYTE)
        for data, offset in constants:
            np.ndarray(data.shape, data.dtype, self._constants, offset)[...] = data
        return addresses

    def _run(self, inputs: list[Array], arenas: list[Array]) -> list[Array]:
        """`inputs` are contiguous. `arenas` are idle ones, which concurrent callers share."""
        try:
            block = arenas.pop()
        except IndexError:
            block = None
        if block is None or len(block) < self.arena_size:
            block = aligned_empty((self.arena_size,), _BYTE)
        outputs = [aligned_empty(shape, dtype) for shape, dtype in self._outputs]
        buffers = [block, self._constants, *inputs, *outputs]
        threads, calls = get_num_threads(), recording.get()
        if calls is None:
            for segment in self._segments:
                segment.run(buffers, threads, False)
        else:
            timings = [t for segment in self._segments for t in segment.run(buffers, threads, True)]
            calls += [Call(*call, t) for call, t in zip(self._calls, timings, strict=True)]
        arenas.append(block)
        return outputs


def _segments(steps: Sequence[Step], addresses: dict[Storage, Address]) -> list[Any]:
    """One Program for each run of kernels, with any NumPy steps in between."""
    segments: list[Any] = [[]]
    for step in steps:
        bases = [addresses[place.storage] for place in step.places]
        where = [(b, at + place.offset) for (b, at), place in zip(bases, step.places, strict=True)]
        if isinstance(step.work, Kernel):
            segments[-1].append((step.work, where))
        else:
            segments += [_NumpyStep(step.work, step, where), []]
    return [Program(item) if isinstance(item, list) else item for item in segments if item]

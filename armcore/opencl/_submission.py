"""One call's commands: moving its operands to the device, and its result to the caller."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from armcore.opencl._device import (
    SMALLER_PIECES,
    check_fits,
    choose_queue,
    constant_buffer,
    pyopencl,
)
from armcore.opencl._programs import get_kernel
from armcore.opencl._tuner import Launch, active_tuner
from armcore.runtime.tensor import TensorInfo, as_array, view_array

# Kernels index an axis with int, and round it up to whole tiles and work-groups.
_LONGEST_AXIS = 2**31 - 2**17


class View(NamedTuple):
    """An array in a device buffer. The offset and strides are in bytes."""

    buffer: Any
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, array: Any) -> View:
        return cls(array.base_data, array.offset, array.shape, array.strides, array.dtype)

    @property
    def is_dense(self) -> bool:
        """Whether a kernel can index it as a plain C array."""
        usable = self.dtype.isnative and self.offset % self.dtype.itemsize == 0
        return usable and TensorInfo(self.shape, self.strides, self.dtype).is_dense

    @property
    def start(self) -> int:
        return self.offset // self.dtype.itemsize

    def is_aligned(self, elements: int) -> bool:
        """Whether it starts at a multiple of so many elements. Buffers that OpenCL allocates do."""
        cl = pyopencl()
        if isinstance(self.buffer, cl.MemoryObjectHolder):
            known = not self.buffer.flags & cl.mem_flags.USE_HOST_PTR
            return known and self.start % elements == 0
        return bool((self.buffer.svm_ptr + self.offset) % (elements * self.dtype.itemsize) == 0)


def pointer(view: View | None) -> tuple[Any, np.int64]:
    """Return the two kernel arguments that locate a dense array, which may be absent."""
    return (None, np.int64(0)) if view is None else (view.buffer, np.int64(view.start))


def as_operands(out: Any, **inputs: Any) -> dict[str, Any]:
    """Return the arguments that were given, each as a NumPy or a pyopencl array."""
    operands = {
        name: value if _is_on_device(value) else as_array(value, name)
        for name, value in inputs.items()
        if value is not None or name in ("mm", "a", "b")
    }
    if out is not None:
        operands["out"] = out if _is_on_device(out) else view_array(out, "out")
        if not _is_writeable(operands["out"]):
            raise ValueError("out is read-only; expected a writeable array")
    return operands


class Submission:
    """Enqueues a call's commands, each after the last, so that out-of-order queues work too."""

    def __init__(self, queue: Any, operands: dict[str, Any]) -> None:
        resident = {name: array for name, array in operands.items() if _is_on_device(array)}
        self.queue = choose_queue(queue, resident)
        self.after = [event for array in resident.values() for event in array.events]
        self._operands = operands
        self._resident = resident
        for name, array in operands.items():
            if name not in resident:
                check_fits(self.queue.device, name, array.nbytes)
            if max(array.shape, default=0) > _LONGEST_AXIS:
                raise ValueError(
                    f"{name} has shape {array.shape}; expected no axis longer than {_LONGEST_AXIS}"
                )

    @contextlib.contextmanager
    def explaining_memory_errors(self) -> Iterator[None]:
        try:
            yield
        except pyopencl().MemoryError as error:
            raise MemoryError(
                f"{self.queue.device.name.strip()} ran out of memory; {SMALLER_PIECES}"
            ) from error

    def strided(self, name: str) -> View:
        """Return an operand on the device, uploading a NumPy array."""
        array = self._operands[name]
        if name in self._resident:
            return View.of(array)
        cl = pyopencl()
        array = np.asarray(array, order="C")
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        buffer = cl.Buffer(self.queue.context, flags, hostbuf=array) if array.size else None
        return View(buffer, 0, array.shape, array.strides, array.dtype)

    def dense(self, name: str) -> View | None:
        """Return an operand as a plain C array on the device, or None if it was not given."""
        if name not in self._operands:
            return None
        view = self.strided(name)
        return view if view.is_dense else self.gather(name, view)

    def gather(self, name: str, view: View) -> View:
        copy = self._allocate(
            f"a contiguous copy of {name}", view.shape, view.dtype.newbyteorder("=")
        )
        self._copy(view, copy)
        return copy

    def target(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> View:
        """Return where the kernel writes: `out` itself if that is safe, else a new buffer."""
        if "out" in self._resident and 0 not in shape:
            out = View.of(self._resident["out"])
            inputs = (array.base_data for name, array in self._resident.items() if name != "out")
            if out.is_dense and _allocation(out.buffer) not in map(_allocation, inputs):
                return out
        return self._allocate("the result", shape, dtype)

    def deliver(self, result: View, *, like: tuple[str, ...]) -> Any:
        """Return `out` holding the result, or a new array: on the device if any of `like` is."""
        cl = pyopencl()
        out = self._operands.get("out")
        if "out" in self._resident or (out is None and self._resident.keys() & like):
            if out is None:
                out = cl.array.Array(self.queue, result.shape, result.dtype, data=result.buffer)
            elif out.size and out.base_data is not result.buffer:
                self._copy(result, View.of(out))
            # `after` follows all of out's earlier events. add_event would block once they pile up.
            out.events[:] = self.after
            self.queue.flush()
            return out
        in_place = out is not None and out.flags.c_contiguous and out.dtype.isnative
        host = out if in_place else np.empty(result.shape, result.dtype)
        if result.buffer is not None:
            cl.enqueue_copy(self.queue, host, result.buffer, wait_for=self.after)
        if out is None or in_place:
            return host
        out[...] = host
        return out

    def run(self, launch: Launch) -> None:
        tuner = active_tuner.get() if launch.shape else None
        size = tuner.local_size(self.queue, launch, self.after) if tuner else launch.default_size()
        self.after = [
            launch.kernel.enqueue(self.queue, launch.items, size, launch.arguments, self.after)
        ]

    def _allocate(self, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> View:
        cl = pyopencl()
        size = math.prod(shape) * dtype.itemsize
        check_fits(self.queue.device, name, size)
        buffer = cl.Buffer(self.queue.context, cl.mem_flags.READ_WRITE, size) if size else None
        return View(buffer, 0, shape, TensorInfo.dense(shape, dtype).strides, dtype)

    def _copy(self, source: View, target: View) -> None:
        kernel = get_kernel(
            self.queue,
            "copy",
            ITEM_SIZE=source.dtype.itemsize,
            SWAP_BYTES=source.dtype != target.dtype,
        )
        axes = [*zip(source.shape, source.strides, target.strides, strict=True)][::-1] or [
            (1, 0, 0)
        ]
        count = math.prod(source.shape)
        arguments = (
            *(source.buffer, np.int64(source.offset), target.buffer, np.int64(target.offset)),
            constant_buffer(self.queue.context, np.array(axes, np.int64).tobytes()),
            *(np.int32(len(axes)), np.int64(count)),
        )
        self.run(Launch(kernel, (count, 1, 1), arguments))


def _is_on_device(value: Any) -> bool:
    return isinstance(value, pyopencl().array.Array)


def _is_writeable(array: Any) -> bool:
    cl = pyopencl()
    if not _is_on_device(array):
        return bool(array.flags.writeable)
    buffer = array.base_data
    return not (isinstance(buffer, cl.MemoryObjectHolder) and buffer.flags & cl.mem_flags.READ_ONLY)


def _allocation(buffer: Any) -> int | None:
    """Identify the memory behind a buffer. All shared virtual memory counts as one."""
    if not isinstance(buffer, pyopencl().MemoryObjectHolder):
        return None
    return int((buffer.associated_memobject or buffer).int_ptr)

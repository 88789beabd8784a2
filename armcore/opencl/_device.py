"""Finding pyopencl, a device and a queue, and allocating within the device's limits."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

from armcore._extras import require

SMALLER_PIECES = "split the work by rows or batches, or pass a queue= on a device with more memory"


class Device(NamedTuple):
    """An OpenCL device. PYOPENCL_CTX=`selector` picks it; `memory` is in bytes."""

    selector: str
    name: str
    kind: str
    platform: str
    version: str
    compute_units: int
    memory: int
    is_default: bool


@functools.cache
def pyopencl() -> Any:
    """Import pyopencl on first use, so that its absence is an error of the call that needs it."""
    module = require("pyopencl", "opencl")
    require("pyopencl.array", "opencl")
    return module


def devices() -> list[Device]:
    """List the OpenCL devices; there are none if no driver is installed."""
    try:
        default = _default_device()
    except RuntimeError:  # The listing is how a user mends a PYOPENCL_CTX that matches nothing.
        default = None
    return [
        Device(
            selector,
            device.name.strip(),
            _kind(device),
            device.platform.name.strip(),
            device.version.strip(),
            device.max_compute_units,
            device.global_mem_size,
            device == default,
        )
        for selector, device in _find_devices().items()
    ]


def is_gpu(device: Any) -> bool:
    return _kind(device) == "GPU"


def choose_queue(queue: Any, device_arrays: dict[str, Any]) -> Any:
    """Return `queue`, else that of the arrays, else the default device's."""
    cl = pyopencl()
    if queue is None:
        queue = _queue_of(device_arrays.values())
    elif not isinstance(queue, cl.CommandQueue):
        raise TypeError(f"queue is a {type(queue).__name__}; expected a pyopencl.CommandQueue")
    for name, array in device_arrays.items():
        if array.context != queue.context:
            raise ValueError(
                f"{name} belongs to another OpenCL context than the queue; "
                "expected all device arrays and the queue to share one"
            )
    return queue


def check_fits(device: Any, name: str, size: int) -> None:
    if size > device.max_mem_alloc_size:
        raise MemoryError(
            f"{name} needs {size:,} bytes, but {device.name.strip()} allows "
            f"{device.max_mem_alloc_size:,} in one buffer; {SMALLER_PIECES}"
        )


@functools.lru_cache(maxsize=256)
def constant_buffer(context: Any, contents: bytes) -> Any:
    """Upload a small table once, however many calls use it."""
    cl = pyopencl()
    return cl.Buffer(context, cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR, hostbuf=contents)


def _kind(device: Any) -> str:
    types = pyopencl().device_type
    return "GPU" if device.type & types.GPU else "CPU" if device.type & types.CPU else "accelerator"


def _find_devices() -> dict[str, Any]:
    cl = pyopencl()
    try:
        platforms = cl.get_platforms()
    except cl.LogicError:  # How the loader reports that no driver is installed.
        return {}
    return {
        f"{platform_index}:{device_index}": device
        for platform_index, platform in enumerate(platforms)
        for device_index, device in enumerate(platform.get_devices())
    }


def _default_device() -> Any:
    found = _find_devices()
    if not found:
        raise RuntimeError(
            "no OpenCL platform with a device was found; install your GPU's OpenCL driver, or "
            "PoCL to run on the CPU (Debian and Ubuntu: apt install pocl-opencl-icd)"
        )
    selector = os.environ.get("PYOPENCL_CTX")
    if not selector:
        return max(found.values(), key=is_gpu)
    cl = pyopencl()
    try:
        return cl.choose_devices(interactive=False, answers=selector.split(":"))[0]
    except (cl.Error, RuntimeError) as error:
        choices = ", ".join(f"{key!r} ({device.name.strip()})" for key, device in found.items())
        raise RuntimeError(
            f"PYOPENCL_CTX is {selector!r}, which matches no device; unset it, or use {choices}"
        ) from error


def _queue_of(arrays: Iterable[Any]) -> Any:
    context = None
    for array in arrays:
        if array.queue is not None:
            return array.queue
        context = array.context
    return _context_queue(context or _default_context(os.environ.get("PYOPENCL_CTX")))


@functools.cache
def _default_context(selector: str | None) -> Any:
    """`selector` only keys the cache, so that a change to PYOPENCL_CTX takes effect."""
    return pyopencl().Context([_default_device()])


@functools.lru_cache(maxsize=8)
def _context_queue(context: Any) -> Any:
    return pyopencl().CommandQueue(context)

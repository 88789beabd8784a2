"""Building specialised kernels, once each, and enqueueing them."""

from __future__ import annotations

import functools
import threading
import warnings
from collections.abc import Sequence
from importlib import resources
from typing import Any

from armcore.opencl._device import pyopencl

Size = tuple[int, int, int]

# Each kernel is in the file of its name, and is compiled after these.
_HEADERS = {
    "copy": (),
    "pack": ("packed",),
    "output_stage": ("stage",),
    "gemm_tiled": ("stage", "packed"),
    "gemm_mma": ("stage", "packed"),
}
_building = threading.Lock()


class DeviceKernel:
    """One kernel, built for one device with one set of options."""

    def __init__(self, context: Any, device: Any, name: str, options: tuple[str, ...]) -> None:
        cl = pyopencl()
        program = cl.Program(context, _source(name))
        # NVIDIA's compiler always leaves a note, which pyopencl would show as a warning.
        with _building, warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            program.build(["-cl-std=CL1.2", "-w", *options], devices=[device])
        self.label = " ".join([name, *options])
        self._new_kernel = functools.partial(cl.Kernel, program, name)
        self._kernel = self._new_kernel()
        self._item_limits = device.max_work_item_sizes
        self.group_limit: int = self._kernel.get_work_group_info(
            cl.kernel_work_group_info.WORK_GROUP_SIZE, device
        )
        # Arguments are state of the kernel object, from setting them until it is enqueued.
        self._lock = threading.Lock()

    def allows(self, local_size: Size) -> bool:
        x, y, _ = local_size
        return x * y <= self.group_limit and x <= self._item_limits[0] and y <= self._item_limits[1]

    def enqueue(
        self, queue: Any, items: Size, local_size: Size, arguments: Sequence[Any], after: list[Any]
    ) -> Any:
        """Run at least `items` work-items: OpenCL 1.2 has only whole work-groups."""
        global_size = [
            ceil_div(n, group) * group for n, group in zip(items, local_size, strict=True)
        ]
        cl = pyopencl()
        # NVIDIA's driver remembers an SVM argument, and refuses the kernel once that is freed.
        has_svm = any(hasattr(argument, "svm_ptr") for argument in arguments)
        kernel = self._new_kernel() if has_svm else self._kernel
        with self._lock:
            kernel.set_args(*arguments)
            return cl.enqueue_nd_range_kernel(
                queue, kernel, global_size, local_size, wait_for=after
            )


def get_kernel(queue: Any, name: str, **options: int | str) -> DeviceKernel:
    return _build(queue.context, queue.device, name, tuple(options.items()))


def ceil_div(count: int, divisor: int) -> int:
    return -(-count // divisor)


@functools.lru_cache(maxsize=512)
def _build(
    context: Any, device: Any, name: str, options: tuple[tuple[str, int | str], ...]
) -> DeviceKernel:
    defines = (
        f"-D{key}={value if isinstance(value, str) else int(value)}" for key, value in options
    )
    return DeviceKernel(context, device, name, tuple(defines))


def _source(name: str) -> str:
    folder = resources.files("armcore.opencl") / "kernels"
    return "\n".join((folder / f"{part}.cl").read_text("utf-8") for part in (*_HEADERS[name], name))

"""The strided copy behind concatenation, slices, transposes and changes of layout."""

from __future__ import annotations

from armcore.ops.operator import Operator
from armcore.ops.walk import COLUMN_STEP, Axis, axes_of, merged, walking_kernel
from armcore.runtime.cpu import ISA, kernels
from armcore.runtime.kernel import Kernel
from armcore.runtime.tensor import TensorInfo

# A shorter contiguous run moves as one cell, which leaves the kernel two more loops to run.
_CELL_BYTES = 64
# A core copies about this much per cycle, once the data is beyond its L1 cache.
BYTES_PER_CYCLE = 16


def check_element_size(x: TensorInfo) -> None:
    if x.dtype.hasobject or x.dtype.itemsize not in (1, 2, 4, 8):
        raise TypeError(f"x has dtype {x.dtype}; expected plain elements of 1, 2, 4 or 8 bytes")


class Copy(Operator):
    """out[...] = x, for any strides on either side."""

    def _infer(self, x: TensorInfo) -> TensorInfo:
        check_element_size(x)
        return TensorInfo.dense(x.shape, x.dtype)

    def _accepts(self, info: TensorInfo) -> bool:
        return True

    def _configure(self, output: TensorInfo, x: TensorInfo) -> Kernel:
        size = x.dtype.itemsize
        axes = axes_of(x.shape, output.strides, x.strides)
        axes = merged(sorted(axes, key=lambda axis: abs(axis.strides[0])))
        if (
            len(axes) > 1
            and axes[0].strides == (size, size)
            and axes[0].extent * size <= _CELL_BYTES
        ):
            size *= axes.pop(0).extent
        axes = axes or [Axis(1, (size, size))]
        path, steps, cycles = "copy", (max(COLUMN_STEP // size, 1), 1), size / BYTES_PER_CYCLE
        if axes[0].strides != (size, size):
            path, cycles = "copy_strided", cycles + 0.5
            across = [axis for axis in axes[1:] if axis.strides[1] == size]
            if axes[0].strides[0] == size and across:
                axes.remove(across[0])
                axes.insert(1, across[0])
                path, steps, cycles = "transpose", (steps[0], steps[0]), 2 * size / BYTES_PER_CYCLE
        name = f"{ISA}_x{8 * x.dtype.itemsize}_{path}"
        routine = kernels("movement").copy
        return walking_kernel(name, routine, axes, {"size": size}, cycles=cycles, steps=steps)

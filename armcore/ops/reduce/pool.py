"""Max and average pooling of NHWC images."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from armcore.ops.codes import (
    FLOAT32,
    LAYER_TYPES,
    check_dtype,
    check_summed_codes,
    checked_quant,
    code_bounds,
    flip_of,
)
from armcore.ops.conv.geometry import activation_bounds, as_padding, as_pair
from armcore.ops.operator import Operator
from armcore.ops.reduce.mean import Mean
from armcore.ops.walk import check_image, image_axes, kernel_name, vector_cycles, walking_kernel
from armcore.quantization import Quantization
from armcore.runtime.cpu import kernels
from armcore.runtime.kernel import Kernel
from armcore.runtime.tensor import Array, TensorInfo, address_of

__all__ = ["AveragePool", "MaxPool", "Mean"]


class _Sweep(NamedTuple):
    """How windows move along one axis."""

    length: int
    size: int
    stride: int
    dilation: int
    before: int
    after: int

    def outputs(self, ceil_mode: bool) -> int:
        room = self.before + self.length + self.after - (self.size - 1) * self.dilation - 1
        if not ceil_mode:
            return room // self.stride + 1
        last = -(-room // self.stride)
        # A window may overhang the padding, but not start in it.
        return last + (last * self.stride < self.before + self.length)

    def spans(self, outputs: int, step: int, count_padding: bool) -> Array:
        """Rows of (byte offset of the first tap in the image, taps in it, taps that count)."""
        starts = np.arange(outputs, dtype=np.int64) * self.stride - self.before

        def taps_before(position: int) -> Array:
            return np.clip(-((starts - position) // self.dilation), 0, self.size)

        skipped = taps_before(0)
        taps = taps_before(self.length) - skipped
        offsets = np.where(taps > 0, starts + skipped * self.dilation, 0) * step
        counts = taps_before(self.length + self.after) if count_padding else taps
        return np.stack([offsets, taps, counts], axis=1)


class _Pool(Operator):
    _kind: str
    _counts_padding = False

    def __init__(
        self,
        size: Any,
        *,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        activation: Any = None,
        quant: Quantization | None = None,
    ) -> None:
        self._size, self._stride = as_pair(size, "size"), as_pair(stride, "stride")
        self._dilation, self._padding = as_pair(dilation, "dilation"), as_padding(padding)
        self._ceil_mode, self._limits, self._quant = ceil_mode, activation_bounds(activation), quant

    def _sweeps(self, x: TensorInfo) -> list[_Sweep]:
        sweeps = []
        for axis, length in enumerate(x.shape[1:3]):
            size, stride, dilation = self._size[axis], self._stride[axis], self._dilation[axis]
            if isinstance(self._padding, str):
                total = max((length - 1) // stride * stride + (size - 1) * dilation + 1 - length, 0)
                sides = total // 2, total - total // 2
            else:
                sides = self._padding[axis]
            sweeps.append(_Sweep(length, size, stride, dilation, *sides))
        return sweeps

    def _bounds(self, dtype: np.dtype[Any]) -> tuple[float, float]:
        if dtype == FLOAT32:
            return self._limits
        if self._limits == (-math.inf, math.inf):
            return 0, 255
        return code_bounds(self._limits, checked_quant("quant", self._quant, dtype), dtype)

    def _infer(self, x: TensorInfo) -> TensorInfo:
        check_dtype("x", x.dtype, (FLOAT32,) if self._counts_padding else LAYER_TYPES)
        check_image(x)
        self._bounds(x.dtype)
        sweeps = self._sweeps(x)
        if x.dtype != FLOAT32 and self._kind == "average":
            check_summed_codes(math.prod(min(sweep.size, sweep.length) for sweep in sweeps))
        rows, columns = (sweep.outputs(self._ceil_mode) for sweep in sweeps)
        if rows < 1 or columns < 1:
            raise ValueError(
                f"a window of {self._size} with dilation {self._dilation} is larger than "
                f"the padded input, whose shape is {x.shape} before padding"
            )
        return TensorInfo.dense((x.shape[0], rows, columns, x.shape[3]), x.dtype)

    def _configure(self, output: TensorInfo, x: TensorInfo) -> Kernel:
        sweeps = self._sweeps(x)
        down, across = (
            sweep.spans(output.shape[axis], x.strides[axis], self._counts_padding)
            for axis, sweep in enumerate(sweeps, 1)
        )
        row_step, column_step = (
            min(sweep.dilation, sweep.length) * x.strides[axis]
            for axis, sweep in enumerate(sweeps, 1)
        )
        low, high = self._bounds(x.dtype)
        arguments = {
            "down": address_of(down),
            "across": address_of(across),
            "row_step": row_step,
            "column_step": column_step,
            "average": self._kind == "average",
            "flip": flip_of(x.dtype),
            "low": low,
            "high": high,
        }
        module, taps = kernels("reduction"), int(down[:, 1].max()) * int(across[:, 1].max())
        return walking_kernel(
            kernel_name(x.dtype, f"{self._kind}_pool"),
            module.float_pool if x.dtype == FLOAT32 else module.quantized_pool,
            image_axes(output, x),
            arguments,
            cycles=vector_cycles(2 * taps + 4),
            flops=taps,
            keep=(down, across),
        )


class MaxPool(_Pool):
    """The largest value in each window. Padding never wins, and NaN always does."""

    _kind = "max"


class AveragePool(_Pool):
    """The mean of each window. Codes are averaged as they are, with ties away from zero."""

    _kind = "average"

    def __init__(self, size: Any, *, count_include_pad: bool = False, **geometry: Any) -> None:
        super().__init__(size, **geometry)
        self._counts_padding = count_include_pad

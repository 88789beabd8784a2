"""The index of the largest value along an axis."""

from __future__ import annotations

from typing import Any

import numpy as np

from armcore.ops.codes import LAYER_TYPES, check_dtype
from armcore.ops.operator import Operator
from armcore.ops.reduce.along_axis import axis_kernel
from armcore.ops.walk import checked_axis
from armcore.runtime.kernel import Kernel
from armcore.runtime.tensor import TensorInfo


class ArgMax(Operator):
    """numpy.argmax. With `last`, the last of equal values wins."""

    def __init__(
        self, axis: int = -1, *, keepdims: bool = False, last: bool = False, dtype: Any = np.int64
    ) -> None:
        self._axis, self._keepdims, self._last, self._dtype = axis, keepdims, last, np.dtype(dtype)
        check_dtype("the output", self._dtype, (np.dtype(np.int32), np.dtype(np.int64)))

    def _infer(self, x: TensorInfo) -> TensorInfo:
        check_dtype("x", x.dtype, LAYER_TYPES)
        axis = checked_axis(self._axis, x.shape)
        # Lanes hold int32 indices, except along the last axis.
        most = np.iinfo(self._dtype if axis == len(x.shape) - 1 else np.int32).max
        if not 1 <= x.shape[axis] <= most:
            raise ValueError(f"axis {axis} has {x.shape[axis]} elements; expected 1 to {most}")
        shape = x.shape[:axis] + (1,) * self._keepdims + x.shape[axis + 1 :]
        return TensorInfo.dense(shape, self._dtype)

    def _configure(self, output: TensorInfo, x: TensorInfo) -> Kernel:
        axis = checked_axis(self._axis, x.shape)
        if not self._keepdims:
            strides = (*output.strides[:axis], 0, *output.strides[axis:])
            output = output._replace(strides=strides)
        arguments = {"last": self._last, "index_size": self._dtype.itemsize}
        return axis_kernel("argmax", output, x, axis, arguments, cycles=4)

"""The mean over some axes, such as a global average pool."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from armcore._fixed_point import Multiplier
from armcore.ops.codes import (
    FLOAT32,
    LAYER_TYPES,
    check_dtype,
    check_summed_codes,
    checked_quant,
    flip_of,
)
from armcore.ops.operator import Operator
from armcore.ops.walk import (
    COLUMN_STEP,
    Axis,
    axes_of,
    checked_axis,
    kernel_name,
    merged,
    padded,
    vector_cycles,
    walking_kernel,
    with_dense_columns,
)
from armcore.quantization import Quantization
from armcore.runtime.cpu import LANES, kernels
from armcore.runtime.kernel import Kernel
from armcore.runtime.tensor import Shape, TensorInfo

_LARGEST_RATIO = 2**21  # Beyond it a sum could wrap, where it should saturate.


class Mean(Operator):
    """numpy.mean; on 8-bit data, TFLite's MEAN as LiteRT's reference kernel computes it."""

    def __init__(
        self,
        axes: Iterable[int],
        *,
        keepdims: bool = False,
        input_quant: Quantization | None = None,
        output_quant: Quantization | None = None,
    ) -> None:
        self._axes, self._keepdims = tuple(axes), keepdims
        self._input_quant, self._output_quant = input_quant, output_quant

    def _reduced(self, x: TensorInfo) -> Shape:
        return tuple(sorted({checked_axis(axis, x.shape) for axis in self._axes}))

    def _rescaling(self, x: TensorInfo, count: int) -> dict[str, Any]:
        if x.dtype == FLOAT32:
            return {"bias": 0, "zero_point": 0, "multiplier": Multiplier(0, 0)._asdict()}
        check_summed_codes(count)
        source = checked_quant("input_quant", self._input_quant, x.dtype)
        target = checked_quant("output_quant", self._output_quant, x.dtype)
        ratio = Multiplier.ratio(source.scale, target.scale, _LARGEST_RATIO)
        return {
            "bias": -(source.zero_point + flip_of(x.dtype)) * count,
            "zero_point": target.zero_point + flip_of(x.dtype),
            "multiplier": ratio.divided_by(count)._asdict(),
        }

    def _infer(self, x: TensorInfo) -> TensorInfo:
        check_dtype("x", x.dtype, LAYER_TYPES)
        reduced = self._reduced(x)
        count = math.prod(x.shape[axis] for axis in reduced)
        if count == 0:
            raise ValueError(f"x has shape {x.shape}, so axes {self._axes} hold nothing to average")
        self._rescaling(x, count)
        sizes = (1 if axis in reduced else size for axis, size in enumerate(x.shape))
        kept = (size for axis, size in enumerate(x.shape) if axis not in reduced)
        return TensorInfo.dense(sizes if self._keepdims else kept, x.dtype)

    def _configure(self, output: TensorInfo, x: TensorInfo) -> Kernel:
        size, reduced = x.dtype.itemsize, self._reduced(x)
        kept = tuple(axis for axis in range(len(x.shape)) if axis not in reduced)
        outer, inner = x.transposed(kept), x.transposed(reduced)
        output = output.transposed(kept) if self._keepdims else output
        axes = merged(axes_of(outer.shape, output.strides, outer.strides)) or [Axis(1, (0, 0))]
        # The order of a float sum follows from the shape alone, so strides never change a result.
        along = len(x.shape) - 1 in reduced and x.shape[-1] >= LANES
        lines = axes_of(inner.shape, inner.strides)
        lines = lines[:along] + merged(lines[along:]) or [Axis(1, (0,))]
        arguments = {
            "extents": padded([line.extent for line in lines], 1),
            "strides": padded([line.strides[0] for line in lines], 0),
            "lines": inner.size // lines[0].extent,
            "along": along,
            "quantized": x.dtype != FLOAT32,
            "flip": flip_of(x.dtype),
            **self._rescaling(x, inner.size),
        }
        return walking_kernel(
            kernel_name(x.dtype, "mean"),
            kernels("reduction").mean,
            axes if along else with_dense_columns(axes, (size, size)),
            arguments,
            cycles=vector_cycles(2 * inner.size + 8),
            steps=(1 if along else COLUMN_STEP,),
            flops=inner.size,
        )

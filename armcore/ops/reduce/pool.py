"""Max and average pooling of NHWC images."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from armcore._native.planning import Banded, pool_spans
from armcore.ops.codes import (
    FLOAT32,
    LAYER_TYPES,
    check_choice,
    check_dtype,
    check_summed_codes,
    checked_quant,
    code_bounds,
    flip_of,
)
from armcore.ops.conv.geometry import LARGEST_EXTENT, Padding, Pair, as_padding, as_pair
from armcore.ops.epilogue import NO_EPILOGUE, Epilogue
from armcore.ops.op import Configure, Fact, KernelOp, Openness
from armcore.ops.walk import (
    Walker,
    check_image,
    kernel_name,
    vector_cycles,
)
from armcore.runtime.cpu import LANES, kernels
from armcore.runtime.kernel import Kernel, round_up
from armcore.runtime.tensor import Shape, TensorInfo, address_of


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


@dataclass(frozen=True)
class Pool(KernelOp):
    """The "max", the "average" or, for floats, the "sum" of each window.

    Padding never wins a maximum, and NaN always does. Codes are averaged as they are, with ties
    away from zero.
    """

    kind: str
    size: Pair
    stride: Pair = (1, 1)
    padding: Padding = ((0, 0), (0, 0))
    dilation: Pair = (1, 1)
    ceil_mode: bool = False
    count_padding: bool = False
    epilogue: Epilogue = NO_EPILOGUE

    takes_half = False

    def with_epilogue(self, epilogue: Epilogue) -> Pool | None:
        only_clamps = epilogue == Epilogue(epilogue.low, epilogue.high)
        return replace(self, epilogue=epilogue) if only_clamps else None

    def sweeps(self, shape: Shape) -> list[_Sweep]:
        sweeps = []
        for axis, length in enumerate(shape[1:3]):
            size, stride, dilation = self.size[axis], self.stride[axis], self.dilation[axis]
            if isinstance(self.padding, str):
                total = max((length - 1) // stride * stride + (size - 1) * dilation + 1 - length, 0)
                sides = total // 2, total - total // 2
            else:
                sides = self.padding[axis]
            sweeps.append(_Sweep(length, size, stride, dilation, *sides))
        return sweeps

    def _bounds(self, x: Fact) -> tuple[float, float]:
        limits = self.epilogue.low, self.epilogue.high
        if x.dtype == FLOAT32:
            return limits
        if limits == (-math.inf, math.inf):
            return 0, 255
        return code_bounds(limits, checked_quant("quant", x.quant, x.dtype), x.dtype)

    def infer(self, *inputs: Fact) -> tuple[Fact, ...]:
        (x,) = inputs
        check_choice("kind", self.kind, ("max", "average", "sum"))
        if not all(1 <= size <= LARGEST_EXTENT for size in self.size):
            raise ValueError(f"size must be 1 to {LARGEST_EXTENT}, got {self.size}")
        as_pair(self.stride, "stride"), as_pair(self.dilation, "dilation"), as_padding(self.padding)
        only_floats = self.count_padding or self.kind == "sum"
        check_dtype("x", x.dtype, (FLOAT32,) if only_floats else LAYER_TYPES)
        check_image(x)
        self._bounds(x)
        if x.dtype != FLOAT32 and self.kind == "average":
            check_summed_codes(math.prod(map(min, self.size, x.shape[1:3])))
        if isinstance(self.padding, str):
            rows, columns = ((x.shape[1 + axis] - 1) // self.stride[axis] + 1 for axis in (0, 1))
        else:
            rows, columns = (sweep.outputs(self.ceil_mode) for sweep in self.sweeps(x.shape))
        if rows < 1 or columns < 1:
            raise ValueError(
                f"a window of {self.size} with dilation {self.dilation} is larger than "
                f"the padded input, whose shape is {x.shape} before padding"
            )
        return (Fact((x.shape[0], rows, columns, x.shape[3]), x.dtype, x.quant),)

    def prepare(self, output: Fact, inputs: Sequence[Fact], openness: Openness) -> Configure:
        (x,), module = inputs, kernels("reduction")
        low, high = self._bounds(x)
        fixed = {"average": self.kind != "max", "undivided": self.kind == "sum"}
        configure = partial(
            self.configure,
            kernel_name(x.dtype, f"{self.kind}_pool"),
            module.float_pool if x.dtype == FLOAT32 else module.quantized_pool,
            {**fixed, "flip": flip_of(x.dtype), "low": low, "high": high},
        )
        return Banded(configure, self._rows_read)

    def _rows_read(self, x: TensorInfo) -> tuple[int, int, int]:
        rows = self.sweeps(x.shape)[0]
        return (rows.size - 1) * rows.dilation + 1, rows.stride, rows.before

    def configure(
        self, name: str, routine: Any, fixed: dict[str, Any], output: TensorInfo, x: TensorInfo
    ) -> Kernel:
        rows, columns = self.sweeps(x.shape)
        down, tall = pool_spans(*rows, output.shape[1], x.strides[1], self.count_padding)
        across, wide = pool_spans(*columns, output.shape[2], x.strides[2], self.count_padding)
        arguments = {
            "down": address_of(down),
            "across": address_of(across),
            "row_step": min(rows.dilation, rows.length) * x.strides[1],
            "column_step": min(columns.dilation, columns.length) * x.strides[2],
            **fixed,
        }
        channels, taps = max(x.shape[3], 1), tall * wide
        cycles = vector_cycles(2 * taps + 4) * round_up(channels, LANES) / channels
        walker = Walker(name, routine, arguments, cycles=cycles, flops=taps, keep=(down, across))
        return walker.image(output, x)

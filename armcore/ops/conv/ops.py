"""Convolution and depthwise convolution of NHWC tensors, as Ops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from armcore.ops.conv.depthwise_kernels import depthwise_table
from armcore.ops.conv.direct_kernels import DIRECT
from armcore.ops.conv.folded_kernels import folded_table
from armcore.ops.conv.geometry import Padding, Pair, as_padding, as_pair, output_size
from armcore.ops.conv.grouped_kernels import GROUPED
from armcore.ops.conv.layer import Filter, TableRow
from armcore.ops.conv.planar_kernels import PLANAR, mixing_row
from armcore.ops.conv.weighted import Weighted
from armcore.ops.conv.winograd_integer import integer_winograd_table
from armcore.ops.conv.winograd_kernels import winograd_table
from armcore.ops.epilogue import Epilogue
from armcore.ops.matmul.gemm_kernels import gemm_table
from armcore.runtime.tensor import Shape, as_integer


@lru_cache(64)
def _checked_filter(size: Shape, stride: Pair, dilation: Pair, padding: Padding) -> Filter:
    pairs = as_pair(stride, "stride"), as_pair(dilation, "dilation")
    return Filter((size[0], size[1]), *pairs, as_padding(padding))


@dataclass(frozen=True)
class _Sliding(Weighted):
    """A filter that moves over an image."""

    stride: Pair = (1, 1)
    padding: Padding = ((0, 0), (0, 0))
    dilation: Pair = (1, 1)

    def check_channels(self, channels: int, weights: Shape) -> None:
        raise NotImplementedError

    def window(self, weights: Shape) -> Filter:
        return _checked_filter(weights[:2], self.stride, self.dilation, self.padding)

    def output_shape(self, x: Shape, weights: Shape) -> Shape:
        if len(x) != 4:
            raise ValueError(f"x has shape {x}; expected four dimensions, NHWC")
        self.check_channels(x[3], weights)
        size, stride, dilation, padding = self.window(weights)
        down, across = (None, None) if isinstance(padding, str) else padding
        rows = output_size("rows", x[1], size[0], stride[0], dilation[0], down)
        columns = output_size("columns", x[2], size[1], stride[1], dilation[1], across)
        return x[0], rows, columns, weights[-1]


@dataclass(frozen=True)
class Grouped(_Sliding):
    """Each output channel reads all the input channels of its group."""

    groups: int = 1

    weight_axes = "KH", "KW", "Cin/groups", "Cout"

    def group_count(self) -> int:
        return self.groups

    def check_groups(self, weights: Shape) -> None:
        if weights[3] % as_integer(self.groups, "groups", 1):
            raise ValueError(
                f"groups is {self.groups}; expected a divisor of the {weights[3]} output channels"
            )

    def check_channels(self, channels: int, weights: Shape) -> None:
        self.check_groups(weights)
        if channels != weights[2] * self.groups:
            raise ValueError(
                f"x has {channels} channels; expected {weights[2] * self.groups} "
                f"(weights take {weights[2]}, and groups is {self.groups})"
            )


class AnyStrides:
    """An Op whose planner takes planar tensors, and any others. A network never gives it one."""

    epilogue: Epilogue

    @property
    def takes_any_strides(self) -> bool:
        return not self.epilogue.residual and self.epilogue.function != "prelu"


class Convolve(Grouped, AnyStrides):
    """By GEMM or Winograd, unless its channels or its groups are too narrow for them."""

    def table(self) -> Sequence[TableRow]:
        rows: list[TableRow] = [*gemm_table(), *winograd_table(), *integer_winograd_table()]
        if self.groups > 1:
            return [*rows, *depthwise_table(), *GROUPED, PLANAR, mixing_row()]
        return [*rows, *folded_table(), DIRECT, PLANAR, mixing_row()]


class ConvolveDepthwise(_Sliding, AnyStrides):
    """Output channel c * M + m reads input channel c. A residual must not overlap the output."""

    weight_axes = "KH", "KW", "C*M"

    def table(self) -> Sequence[TableRow]:
        return [*depthwise_table(), PLANAR]

    def check_channels(self, channels: int, weights: Shape) -> None:
        if channels == 0 or weights[2] % int(channels):
            raise ValueError(
                f"weights have {weights[2]} channels; "
                f"expected a multiple of x's {channels} channels"
            )

"""8-bit weights in any mix of types and zero points, turned into a form that the kernels take."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from armcore.graph.ir import steps
from armcore.graph.ir.builder import Activation, Builder
from armcore.graph.ir.nodes import Tensor
from armcore.ops.conv.packing import ChannelTotals, channel_totals
from armcore.quantization import Quantization

# A convolution or a matrix product, given its input, weights, bias and keywords.
Layer = Callable[..., Tensor]


class Weights(NamedTuple):
    """Constant codes, with one scale and zero point, or one for each index of `axis`."""

    codes: Tensor
    scales: np.ndarray
    zero_points: np.ndarray
    axis: int

    def totals(self) -> ChannelTotals:
        constant, zero_points = self.codes.constant, self.zero_points.ravel()
        assert constant is not None
        return constant.packed(
            ("totals", self.axis, *zero_points.tolist()),
            lambda: channel_totals(np.moveaxis(constant.value, self.axis, -1), zero_points),
        )

    def shifted(self, b: Builder, shift: int, dtype: np.dtype) -> Tensor:
        """The codes less their zero points and plus `shift`, saturated to `dtype`."""
        if dtype == self.codes.dtype and (self.zero_points == shift).all():
            return self.codes
        inner = [1] * (self.codes.ndim - self.axis - 1)
        zeros = b.constant((self.zero_points.astype(np.int16) - shift).reshape(-1, *inner))
        bounds = {"low": np.iinfo(dtype).min, "high": np.iinfo(dtype).max}
        return b.numpy(steps.centre, [self.codes, zeros], self.codes.shape, dtype, **bounds)

    def for_kernels(self, b: Builder, dtype: np.dtype) -> Tensor | None:
        """The same weights in a form that goes with an input of `dtype`, if there is one."""
        totals, scales = self.totals(), self.scales.astype(np.float32).ravel()
        one_scale = (scales == scales[0]).all()
        if totals.least.min() >= -128 and totals.greatest.max() <= 127:
            quant = Quantization(scales[0] if one_scale else scales)
            return b.with_quant(self.shifted(b, 0, np.dtype(np.int8)), quant)
        zero_point = int(self.zero_points.flat[0])
        if not one_scale or (self.zero_points != zero_point).any():
            return None
        zero_point += _offset(self.codes.dtype, dtype)
        return b.with_quant(self.shifted(b, zero_point, dtype), Quantization(scales[0], zero_point))


def _offset(source: np.dtype, target: np.dtype) -> int:
    """What to add to 8-bit values, and their zero point, to keep their meaning in another type."""
    return 128 * (int(source == np.int8) - int(target == np.int8))


def requantized(
    b: Builder,
    layer: Layer,
    operands: tuple[Tensor, Tensor, Tensor | None],
    quant: Quantization,
    dtype: np.dtype,
    activation: Activation = None,
) -> Tensor:
    """The kernels write their input's type, so the other 8-bit type takes a table afterwards."""
    offset = _offset(dtype, operands[0].dtype)
    shifted = Quantization(quant.scale, quant.zero_point + offset) if offset else quant
    y = layer(*operands, output_quant=shifted, activation=activation)
    return b.lookup(y, (np.arange(256, dtype=np.uint8) ^ 128).view(dtype), quant) if offset else y

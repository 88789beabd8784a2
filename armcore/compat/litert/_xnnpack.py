"""8-bit operators as XNNPACK, LiteRT's default, rounds them, where the reference kernels differ.

One code's difference in an early layer grows to several by the output. Each function gives None
for a case that it leaves to the usual lowering.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from armcore.graph.ir.builder import Builder, reduced_shape
from armcore.graph.ir.nodes import Tensor
from armcore.graph.ir.reductions import checked_axes
from armcore.graph.tflite.operands import Operands
from armcore.ops.codes import checked_quant
from armcore.ops.pointwise.coded import CodedBinary, CodedMean
from armcore.ops.pointwise.weighted_sum import MOST_SHIFT, WeightedSum
from armcore.quantization import Quantization

_FACTOR_BITS = 21
_UNBOUNDED = (-math.inf, math.inf)


def _ratios(op: Operands, count: int) -> list[float] | None:
    """Each input's scale over the output's, in float32, if all are codes of one type."""
    inputs, dtype = op.inputs[:count], op.output.dtype
    if len(inputs) < count or not op.quant or any(x.dtype != dtype or not x.quant for x in inputs):
        return None
    quants = [op.quant, *(x.quant for x in inputs)]
    unit, *scales = (checked_quant("the quantisation", x, dtype).scale for x in quants)
    if not all(2**-10 <= scale / unit < 2**8 for scale in scales):
        return None
    return [float(np.float32(scale / unit)) for scale in scales]


def _sum(builder: Builder, op: Operands) -> Tensor | None:
    ratios = _ratios(op, 2)
    if not ratios or (shift := _FACTOR_BITS - math.frexp(max(ratios))[1]) > MOST_SHIFT:
        return None
    a, b = (round(ratio * 2**shift) for ratio in ratios)
    factors = a, -b if op.kind == "SUB" else b
    layer = WeightedSum(factors, shift, op.quants[2], op.activation or _UNBOUNDED)
    return builder.apply(layer, op[0], op[1])


def _product(builder: Builder, op: Operands) -> Tensor | None:
    if not _ratios(op, 2):
        return None
    bounds, rank = op.activation or _UNBOUNDED, max(op[0].ndim, op[1].ndim)
    layer = CodedBinary("mul", quant=op.quants[2], dtype=op.output.dtype, bounds=bounds)
    return builder.apply(layer, *(builder.with_rank(op[i], rank) for i in (0, 1))) if rank else None


def _mean(builder: Builder, op: Operands) -> Tensor | None:
    x, ratios = op[0], _ratios(op, 1)
    if not (ratios and x.quant and op.quant and x.ndim and x.size):
        return None
    axes = checked_axes(op.integers(1), x.ndim)
    if not axes or max(axes) - min(axes) >= len(axes):
        return None
    # In units of the input's step, the float sum is exact.
    steps = builder.with_quant(x, Quantization(1.0, x.quant.zero_point))
    target = Quantization(1 / ratios[0], op.quant.zero_point)
    y = builder.apply(CodedMean(min(axes), max(axes) + 1, quant=target, dtype=x.dtype), steps)
    return builder.reshape(y, reduced_shape(x.shape, axes, op.option("KeepDims")))


def _requantized(builder: Builder, op: Operands) -> Tensor | None:
    """The ratio is rounded to 8 fractional bits."""
    x, ratios = op[0], _ratios(op, 1)
    if not (ratios and x.quant and op.quant and 2**-8 <= ratios[0] <= 2**7):
        return None
    steps = np.arange(256, dtype=np.uint8).view(x.dtype).astype(np.int64) - x.quant.zero_point
    codes = ((steps * round(256 * ratios[0]) + 128) >> 8) + op.quant.zero_point
    table = codes.clip(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max).astype(x.dtype)
    return builder.lookup(x, table, op.quant)


LOWERINGS: dict[str, Callable[[Builder, Operands], Tensor | None]] = {
    "ADD": _sum,
    "SUB": _sum,
    "MUL": _product,
    "MEAN": _mean,
    "QUANTIZE": _requantized,
}

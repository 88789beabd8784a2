"""A sum of two 8-bit tensors that rounds once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from armcore._fixed_point import Multiplier
from armcore.ops.codes import BYTE_TYPES, check_dtype, checked_quant, code_bounds, flip_of
from armcore.ops.op import Configure, Fact, Openness, broadcast_shapes
from armcore.ops.pointwise.broadcasting import Broadcasting
from armcore.ops.walk import Walker, kernel_name, vector_cycles
from armcore.quantization import Quantization
from armcore.runtime.cpu import kernels

# Within these, a sum with its zero point fits in int32.
MOST_SHIFT = 22
_MOST_FACTOR = 2**21


@dataclass(frozen=True)
class WeightedSum(Broadcasting):
    """Each input's steps from its zero point times its factor, over 2^shift, with ties upwards."""

    factors: tuple[int, int]
    shift: int
    quant: Quantization
    bounds: tuple[float, float] = (-math.inf, math.inf)

    def infer(self, *inputs: Fact) -> tuple[Fact, ...]:
        a, b = inputs
        check_dtype("a", a.dtype, BYTE_TYPES)
        check_dtype("b", b.dtype, (a.dtype,))
        if not 1 <= self.shift <= MOST_SHIFT or max(map(abs, self.factors)) > _MOST_FACTOR:
            raise ValueError(f"factors of {self.factors} over 2^{self.shift} would overflow")
        quant = checked_quant("output_quant", self.quant, a.dtype)
        return (Fact(broadcast_shapes(a.shape, b.shape), a.dtype, quant),)

    def prepare(self, output: Fact, inputs: Sequence[Fact], openness: Openness) -> Configure:
        module, flip = kernels("elementwise"), flip_of(output.dtype)
        quants = [checked_quant("the quantisation", x.quant, x.dtype) for x in (output, *inputs)]
        zero, a_zero, b_zero = zero_points = [quant.zero_point + flip for quant in quants]
        (a, b), (low, high) = self.factors, code_bounds(self.bounds, self.quant, output.dtype)
        bias = ((2 * zero + 1) << (self.shift - 1)) - a * a_zero - b * b_zero
        arguments = {
            "operation": module.operations["add"],
            "flip": flip,
            "zero_points": zero_points,
            # This is the kernel's estimate of a sum, which with no doubt is its result.
            "multipliers": [Multiplier(0, 0)._asdict()] * 3,
            "estimate": dict(a_factor=a, b_factor=b, bias=bias, shift=self.shift, doubt=0),
            "low": low,
            "high": high,
        }
        name, cycles = kernel_name(output.dtype, "add"), vector_cycles(5)
        return Walker(name, module.quantized_binary, arguments, cycles=cycles, flops=1).binary

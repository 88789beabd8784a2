"""The sum that rounds once."""

from __future__ import annotations

from armcore.graph.references.table import Operand, defines
from armcore.ops.pointwise.weighted_sum import WeightedSum
from armcore.reference.quantized_layers import clamp
from armcore.reference.weighted_sum import weighted_sum
from armcore.runtime.tensor import Array


@defines(WeightedSum)
def _weighted_sum(op: WeightedSum, *operands: Operand) -> Array:
    terms = [(x.array, x.quant.zero_point, n) for x, n in zip(operands, op.factors, strict=True)]
    return clamp(weighted_sum(terms, op.shift, op.quant.zero_point), op.quant, *op.bounds)

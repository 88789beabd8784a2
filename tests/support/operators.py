"""The Ops that have no public class, as operators that are called on arrays."""

import numpy as np

from armcore.ops.activation import activation_epilogue
from armcore.ops.conv.geometry import as_padding, as_pair
from armcore.ops.movement import copy, resize
from armcore.ops.pointwise import binary, lookup, quantize, unary
from armcore.ops.reduce import argmax, mean, pool, softmax
from armcore.ops.standalone import Standalone


class Binary(Standalone):
    def __init__(self, operation, activation=None, a_quant=None, b_quant=None, **fields):
        super().__init__(
            binary.Binary(operation, activation_epilogue(activation), **fields), [a_quant, b_quant]
        )


class Unary(Standalone):
    def __init__(self, function, input_quant=None, output_dtype=None, **fields):
        dtype = None if output_dtype is None else np.dtype(output_dtype)
        super().__init__(unary.Unary(function, output_dtype=dtype, **fields), [input_quant])


class Lookup(Standalone):
    def __init__(self, table):
        super().__init__(lookup.Lookup(table.tobytes(), table.dtype))


class Quantize(Standalone):
    def __init__(self, quant, dtype, **fields):
        super().__init__(quantize.Quantize(quant, np.dtype(dtype), **fields))


class Dequantize(Standalone):
    def __init__(self, quant):
        super().__init__(quantize.Dequantize(), [quant])


class Mean(Standalone):
    def __init__(self, axes, keepdims=False, input_quant=None, **fields):
        super().__init__(mean.Mean(tuple(axes), keepdims, **fields), [input_quant])


class Softmax(Standalone):
    def __init__(self, axis=-1, input_quant=None, **fields):
        super().__init__(softmax.Softmax(axis, **fields), [input_quant])


class ArgMax(Standalone):
    def __init__(self, axis=-1, dtype=np.int64, keepdims=False, **fields):
        super().__init__(argmax.ArgMax(axis, np.dtype(dtype), keepdims, **fields))


class _Pool(Standalone):
    def __init__(
        self, size, stride=1, padding=0, dilation=1, activation=None, quant=None, **fields
    ):
        size, stride = as_pair(size, "size"), as_pair(stride, "stride")
        geometry = size, stride, as_padding(padding), as_pair(dilation, "dilation")
        fields["count_padding"] = fields.pop("count_include_pad", False)
        op = pool.Pool(self.kind, *geometry, epilogue=activation_epilogue(activation), **fields)
        super().__init__(op, [quant])


class MaxPool(_Pool):
    kind = "max"


class AveragePool(_Pool):
    kind = "average"


class Resize(Standalone):
    def __init__(self, size, **fields):
        super().__init__(resize.Resize(as_pair(size, "size"), **fields))


class Copy(Standalone):
    def __init__(self):
        super().__init__(copy.Copy())

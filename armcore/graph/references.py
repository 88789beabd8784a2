"""Which function of `armcore.reference` defines each Op and each NumPy step.

This only passes on an Op's fields. It calls none of its methods, and does no arithmetic.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from armcore import reference
from armcore.ops.conv.ops import Convolve, ConvolveDepthwise
from armcore.ops.epilogue import Epilogue
from armcore.ops.in_numpy import InNumPy
from armcore.ops.matmul.fully_connected import FullyConnect
from armcore.ops.matmul.requantize import ACCUMULATORS
from armcore.ops.movement.copy import Concat, Copy
from armcore.ops.movement.padding import Padding
from armcore.ops.movement.resize import Resize
from armcore.ops.op import Op
from armcore.ops.pointwise.binary import Binary
from armcore.ops.pointwise.lookup import Lookup
from armcore.ops.pointwise.quantize import Dequantize, Quantize
from armcore.ops.pointwise.unary import Unary
from armcore.ops.reduce.argmax import ArgMax
from armcore.ops.reduce.mean import Mean
from armcore.ops.reduce.pool import Pool
from armcore.ops.reduce.softmax import Softmax
from armcore.reference import layers, litert_resize, quantized_layers, steps
from armcore.runtime.tensor import Array

_DEFAULTS = {"clamp": (-math.inf, math.inf), "leaky_relu": (0.01, 0), "hard_sigmoid": (0.2, 0.5)}


class Operand(NamedTuple):
    array: Array
    quant: Any = None

    @property
    def is_float(self) -> bool:
        return self.array.dtype.kind == "f"


def reference_of(op: Op, operands: Sequence[Operand]) -> Array:
    """The Op's result, before it is cast to its tensor's type and shape."""
    with np.errstate(all="ignore"):
        return np.asarray(OP_REFERENCES[type(op)](op, *operands))


def _finished_floats(y: Array, epilogue: Epilogue, extras: Sequence[Operand]) -> Array:
    if epilogue.residual:
        y = layers.binary(y, extras[0].array, "add")
    y = layers.unary(y, "clamp", epilogue.low, epilogue.high)
    if epilogue.function == "prelu":
        return layers.binary(y, extras[-1].array.ravel(), "prelu")
    if epilogue.function:
        return layers.unary(y, epilogue.function, epilogue.alpha, epilogue.beta)
    return y


def _clamped(y: Array, epilogue: Epilogue, quant: Any, extras: Sequence[Operand] = ()) -> Array:
    """Floats take the whole epilogue."""
    if y.dtype.kind == "f":
        return _finished_floats(y, epilogue, extras)
    return quantized_layers.clamp(y, quant, epilogue.low, epilogue.high) if quant else y


def _weighted(function: Callable[..., Array], *geometry: str) -> Callable[..., Array]:
    def layer(op: Any, x: Operand, weights: Operand, bias: Operand, *extras: Operand) -> Array:
        arrays, epilogue = (x.array, weights.array, bias.array), op.epilogue
        keywords = {name: getattr(op, name) for name in geometry}
        if x.is_float:
            return _finished_floats(function(*arrays, **keywords), epilogue, extras)
        y = function(
            *arrays,
            **keywords,
            activation=(epilogue.low, epilogue.high),
            input_quant=x.quant,
            weight_quant=weights.quant,
            output_quant=None if op.output_quant == ACCUMULATORS else op.output_quant,
            rounding=op.rounding,
        )
        if epilogue.function == "prelu":
            return quantized_layers.binary(y, extras[-1].array.ravel(), "prelu", epilogue.quants)
        if epilogue.table is None:
            return y
        dtype = y.dtype if op.table_dtype is None else op.table_dtype
        return quantized_layers.lookup(y, np.frombuffer(epilogue.table, dtype))

    return layer


def _binary(op: Binary, a: Operand, b: Operand, *extras: Operand) -> Array:
    if a.is_float:
        y = layers.binary(a.array, b.array, op.operation)
    else:
        quants: Any = a.quant, b.quant, op.output_quant
        y = quantized_layers.binary(a.array, b.array, op.operation, quants)
    return _clamped(y, op.epilogue, op.output_quant, extras)


def _unary(op: Any, x: Operand) -> Array:
    alpha, beta = _DEFAULTS.get(op.function, (0, 0))
    alpha, beta = alpha if op.alpha is None else op.alpha, beta if op.beta is None else op.beta
    if x.is_float:
        return layers.unary(x.array, op.function, alpha, beta)
    return quantized_layers.unary(
        x.array,
        op.function,
        x.quant,
        op.output_quant,
        alpha=alpha,
        beta=beta,
        dtype=op.output_dtype,
    )


def _pool(op: Pool, x: Operand) -> Array:
    pool: Callable[..., Array] = layers.pool if x.is_float else quantized_layers.pool
    geometry = {name: getattr(op, name) for name in ("stride", "padding", "dilation", "ceil_mode")}
    y = pool(x.array, op.kind, op.size, count_include_pad=op.count_padding, **geometry)
    return _clamped(y, op.epilogue, x.quant)


def _mean(op: Any, x: Operand) -> Array:
    if x.is_float:
        return steps.mean(x.array, axes=op.reduced)
    return quantized_layers.mean(x.array, op.reduced, x.quant, op.output_quant)


def _softmax(op: Softmax, x: Operand) -> Array:
    if x.is_float:
        return layers.softmax(x.array, op.axis, op.beta)
    return quantized_layers.softmax(x.array, x.quant, op.axis, op.beta)


def _resize(op: Resize, x: Operand) -> Array:
    if op.rule == "tflite":
        return litert_resize.resize(x.array, op.size, op.mode, op.coordinates)
    return layers.resize(
        x.array, op.size, op.mode, coordinates=op.coordinates, nearest=op.nearest, scales=op.scales
    )


def _padding(op: Any, x: Operand) -> Array:
    if op.mode != "constant":
        return np.asarray(np.pad(x.array, op.widths, op.mode))
    values = np.array(op.patterns, np.uint64)[..., None].view(x.array.dtype)[..., 0]
    return np.pad(x.array, op.widths, constant_values=values)


def _lookup(op: Lookup, x: Operand) -> Array:
    return quantized_layers.lookup(x.array, np.frombuffer(op.table, op.dtype))


def _quantize(op: Quantize, x: Operand) -> Array:
    return quantized_layers.quantize(x.array, op.quant, op.dtype, op.ties)


def _dequantize(op: Dequantize, x: Operand) -> Array:
    return quantized_layers.dequantize(x.array, x.quant)


def _argmax(op: ArgMax, x: Operand) -> Array:
    return steps.argmax(x.array, axis=op.axis, last=op.last)


def _concat(op: Concat, *parts: Operand) -> Array:
    return np.concatenate([x.array for x in parts], op.axis)


def _in_numpy(op: InNumPy, *operands: Operand) -> Array:
    settings = {name: value for name, value in op.settings if name != "layer"}  # Only for errors.
    return STEP_REFERENCES[op.name](*(x.array for x in operands), **settings)


def _with_computed_weights(*arrays: Array, op: Op, quants: Sequence[Any]) -> Array:
    return reference_of(op, list(map(Operand, arrays, quants)))


_WINDOW = "stride", "padding", "dilation"

# Each takes the Op, and then an Operand for each input.
OP_REFERENCES: dict[type[Op], Callable[..., Array]] = {
    Convolve: _weighted(reference.conv2d, *_WINDOW, "groups"),
    ConvolveDepthwise: _weighted(reference.depthwise_conv2d, *_WINDOW),
    FullyConnect: _weighted(reference.fully_connected),
    Binary: _binary,
    Unary: _unary,
    Lookup: _lookup,
    Quantize: _quantize,
    Dequantize: _dequantize,
    Pool: _pool,
    Mean: _mean,
    Softmax: _softmax,
    ArgMax: _argmax,
    Resize: _resize,
    Padding: _padding,
    Copy: lambda op, x: x.array,
    Concat: _concat,
    InNumPy: _in_numpy,
}

# Each takes the step's arrays and settings. Most are in `reference.steps`, under the step's name.
STEP_REFERENCES: dict[str, Callable[..., Array]] = {
    **{
        name: function
        for name, function in vars(steps).items()
        if getattr(function, "__module__", None) == steps.__name__ and not name.startswith("_")
    },
    "unary": layers.unary,
    "softmax": layers.softmax,
    "with_computed_weights": _with_computed_weights,
}

"""A whole network on `armcore.reference`, node by node and with no passes, to check a model."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from armcore import reference
from armcore.graph.ir.nodes import Tensor, needed_nodes
from armcore.graph.model import Model
from armcore.graph.plan.planner import named_tensor
from armcore.ops.matmul.requantize import ACCUMULATORS
from armcore.reference import layers, litert_resize, quantized_layers
from armcore.runtime.tensor import Array

_DEFAULTS = {"clamp": (-math.inf, math.inf), "leaky_relu": (0.01, 0), "hard_sigmoid": (0.2, 0.5)}


def reference_outputs(
    model: Model, inputs: Mapping[str, Any], outputs: Sequence[str] | None = None
) -> dict[str, Array]:
    """What `model.run(inputs, outputs)` should give. Each layer rounds to its tensor's type."""
    arrays = model._named_arrays(inputs)
    graph = model._lower([x.shape for x in arrays])
    wanted = {name: named_tensor(graph, name) for name in model._requested(outputs)}
    values = dict(zip(graph.inputs, arrays, strict=True))
    for node in needed_nodes(graph.nodes, wanted.values()):
        result = _REFERENCES[node.kind](*(_value(x, values) for x in node.inputs), **node.options)
        values[node.output] = np.reshape(result, node.output.shape).astype(node.output.dtype, "C")
    return {name: _value(x, values).copy() for name, x in wanted.items()}


def _value(x: Tensor, values: dict[Tensor, Array]) -> Array:
    if x.data is not None:
        return x.data
    if not x.view:
        return values[x]
    base, factors = values[x.base], x.layout.factors
    sizes, strides = [size for size, _ in factors], [step * base.itemsize for _, step in factors]
    return np.ndarray(sizes, x.dtype, base, x.layout.offset * base.itemsize, strides).reshape(
        x.shape
    )


def _activated(y: Array, activation: tuple[float, float] | None, quant: Any) -> Array:
    if activation is None:
        return y
    if quant is None:
        return y.clip(*activation)
    return y.clip(
        *quantized_layers.quantize(np.array(activation, np.float32), quant, y.dtype, "away")
    )


def _weighted(function: Callable[..., Array], x: Array, **options: Any) -> Array:
    if options.get("output_quant") is ACCUMULATORS:
        options["output_quant"] = None
    return function(x, **options)


def _pool(kind: str, x: Array, *, quant: Any, activation: Any = None, **geometry: Any) -> Array:
    pool = layers.pool if x.dtype.kind == "f" else quantized_layers.pool
    return _activated(pool(x, kind, **geometry), activation, quant)


def _mean(x: Array, axes: tuple[int, ...], input_quant: Any, output_quant: Any, **_: Any) -> Array:
    if input_quant is None:
        return np.asarray(x.mean(axes, np.float64))
    return quantized_layers.mean(x, axes, input_quant, output_quant)


def _binary(a: Array, b: Array, operation: str, activation: Any, **quants: Any) -> Array:
    if a.dtype.kind == "f":
        return _activated(layers.binary(a, b, operation), activation, None)
    triple = quants["a_quant"], quants["b_quant"], quants["output_quant"]
    return _activated(quantized_layers.binary(a, b, operation, triple), activation, triple[2])


def _unary(x: Array, function: str, alpha: Any, beta: Any, **options: Any) -> Array:
    defaults = _DEFAULTS.get(function, (0, 0))
    alpha, beta = defaults[0] if alpha is None else alpha, defaults[1] if beta is None else beta
    if x.dtype.kind == "f":
        return layers.unary(x, function, alpha, beta)
    quants, dtype = (options["input_quant"], options["output_quant"]), options.get("output_dtype")
    return quantized_layers.unary(x, function, *quants, alpha=alpha, beta=beta, dtype=dtype)


def _lookup(x: Array, table: Array) -> Array:
    return np.asarray(table[x.view(np.uint8)])


def _softmax(x: Array, axis: int, beta: float, input_quant: Any, **_: Any) -> Array:
    if input_quant is None:
        return layers.softmax(x, axis, beta)
    return quantized_layers.softmax(x, input_quant, axis, beta)


def _argmax(x: Array, axis: int, last: bool, **_: Any) -> Array:
    return np.asarray(x.shape[axis] - 1 - np.flip(x, axis).argmax(axis) if last else x.argmax(axis))


def _resize(x: Array, size: Any, mode: str, rule: str = "onnx", **options: Any) -> Array:
    if rule == "tflite":
        return litert_resize.resize(x, size, mode, options["coordinates"])
    size = size or [
        int(n * scale) for n, scale in zip(x.shape[1:3], options["scales"], strict=True)
    ]
    return layers.resize(x, size, mode, **options)


_REFERENCES: dict[str, Callable[..., Array]] = {
    "conv2d": partial(_weighted, reference.conv2d),
    "depthwise": partial(_weighted, reference.depthwise_conv2d),
    "fully_connected": partial(_weighted, reference.fully_connected),
    "max_pool": partial(_pool, "max"),
    "average_pool": partial(_pool, "average"),
    "mean": _mean,
    "binary": _binary,
    "unary": _unary,
    "lookup": _lookup,
    "quantize": lambda x, quantization, **options: quantized_layers.quantize(
        x, quantization, **options
    ),
    "dequantize": lambda x, quantization: quantized_layers.dequantize(x, quantization),
    "softmax": _softmax,
    "argmax": _argmax,
    "resize": _resize,
    "pad": np.pad,
    "copy": np.copy,
    "concat": lambda *parts, axis: np.concatenate(parts, axis),
    "numpy": lambda *arrays, function: function(*arrays),
}

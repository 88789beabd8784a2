"""Finds the integer network inside a file of DequantizeLinear, float operators and QuantizeLinear.

Every node is first lowered as it stands, so each float tensor keeps its name. Beside that, this
module notes how a float tensor follows from 8-bit ones. A QuantizeLinear then takes the integer
route, and the float nodes that nothing else reads are dropped with all other dead nodes.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from armcore.graph.ir.builder import Builder
from armcore.graph.ir.nodes import Tensor
from armcore.graph.onnx.arithmetic import BINARY, UNARY, clamp_bounds
from armcore.graph.onnx.integer import Layer, Weights, requantized
from armcore.graph.onnx.movement import pad_value
from armcore.graph.onnx.operands import Operands, lower_node
from armcore.graph.onnx.products import bias_row, gemm_matrix
from armcore.graph.onnx.quantize import BYTES, per_tensor
from armcore.graph.onnx.windows import convolve
from armcore.quantization import Quantization

_CLAMPS = ("Relu", "Clip")
_ELEMENTWISE = (*UNARY, *BINARY, *_CLAMPS)
# These only pick elements of their first input, and pick the same ones from its 8-bit codes.
_SELECTING = (
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Split", "Slice"),
    *("Gather", "Pad", "MaxPool", "GlobalMaxPool", "Resize", "Upsample"),
)
_ALL_BYTES = np.arange(256, dtype=np.uint8)
_MAX_BIAS_ERROR = 0.25  # In output steps, from rounding a float bias to the accumulator's unit.


@dataclass(frozen=True)
class _Coded:
    """A float tensor that is `table[codes]`. `codes.quant` is set while the table is just that."""

    codes: Tensor
    table: Tensor


@dataclass(frozen=True)
class _Product:
    """A float tensor that an integer layer can give, once its output's quantisation is known."""

    name: str
    layer: Layer
    x: Tensor
    weights: tuple[np.ndarray, Quantization]
    largest_bias: np.ndarray  # Per channel, what leaves room in int32 for any input's sums.
    bias: np.ndarray
    bias_error: float
    bounds: tuple[float, float] = (-math.inf, math.inf)


class IntegerPaths:
    def __init__(self, builder: Builder) -> None:
        self._b = builder
        self._coded: dict[str, _Coded] = {}
        self._products: dict[str, _Product] = {}
        self._constants: dict[str, Operands] = {}  # The DequantizeLinear that gave each.

    def follow(self, op: Operands, results: Sequence[Tensor]) -> Sequence[Tensor]:
        """Takes each node and its literal results in turn, and returns the results to use."""
        if op.kind == "QuantizeLinear":
            return [self._quantize(op, results[0].dtype) or results[0]]
        if results[0].dtype != np.float32 or not results[0].size or not op.node.outputs[0]:
            return results
        with self._b.layer(op.node.name):
            if op.kind == "DequantizeLinear":
                self._dequantize(op)
            elif op.kind in ("Conv", "Gemm", "MatMul"):
                self._multiply(op)
            elif op.kind in _CLAMPS and op.node.inputs[0] in self._products:
                self._clamp(op)
            elif op.kind == "Add" and not self._products.keys().isdisjoint(op.node.inputs):
                self._add_bias(op, results[0])
            elif op.kind in _ELEMENTWISE:
                self._map_table(op, results[0])
            elif op.kind in (*_SELECTING, "Concat"):
                self._select(op)
        return results

    def _dequantize(self, op: Operands) -> None:
        b, x, name = self._b, op[0], op.node.outputs[0]
        if all(operand.data is not None for operand in op.tensors if operand):
            if not op.attribute("block_size"):
                self._constants[name] = op
        elif x.dtype in BYTES and (quant := per_tensor(op, 1)):
            (table,) = lower_node(b, op.replaced({0: b.constant(_ALL_BYTES.view(x.dtype))}))
            self._coded[name] = _Coded(b.with_quant(x, quant), table)

    def _affine(self, name: str) -> Tensor | None:
        coded = self._coded.get(name)
        return coded.codes if coded and coded.codes.quant else None

    def _select(self, op: Operands) -> None:
        names = op.node.inputs if op.kind == "Concat" else op.node.inputs[:1]
        codes = [x for x in map(self._affine, names) if x]
        if len(codes) < len(names) or op.attribute("mode") == "linear":
            return
        dtype, quant = codes[0].dtype, codes[0].quant
        if any((x.dtype, x.quant) != (dtype, quant) for x in codes):
            return
        if op.kind == "Pad" and pad_value(op):
            return
        results = lower_node(self._b, op.replaced(dict(enumerate(codes))))
        for name, x in zip(op.node.outputs, results, strict=False):
            if name:
                self._coded[name] = _Coded(
                    self._b.with_quant(x, quant), self._coded[names[0]].table
                )

    def _map_table(self, op: Operands, result: Tensor) -> None:
        """Applies the node to the 256 values, if all else that it reads is a scalar constant."""
        b, tables, sources = self._b, {}, []
        for position, (name, x) in enumerate(zip(op.node.inputs, op.tensors, strict=True)):
            if name in self._coded:
                tables[position] = self._coded[name].table
                sources.append(self._coded[name].codes)
            elif x and (x.data is None or x.size != 1):
                return
        if len({(x.base, x.layout) for x in sources}) == 1 and sources[0].shape == result.shape:
            if op.kind == "Clip" and list(tables) != [0]:
                return
            (table,) = lower_node(b, op.replaced(tables))
            coded = _Coded(b.with_quant(sources[0], None), b.reshape(table, (256,)))
            self._coded[op.node.outputs[0]] = coded

    def _multiply(self, op: Operands) -> None:
        b, x = self._b, self._affine(op.node.inputs[0])
        if x is None or op.attribute("alpha", 1) != 1 or op.attribute("beta", 1) != 1:
            return
        weights = self._weights(op)
        converted = weights.for_kernels(b, x.dtype) if weights else None
        if weights is None or converted is None:
            return
        layer: Layer = (
            functools.partial(convolve, b, op) if op.kind == "Conv" else b.fully_connected
        )
        x, no_bias = gemm_matrix(b, op, 0, x), np.zeros(weights.channels, np.int32)
        largest_bias = np.maximum(2**31 - 1 - weights.largest_sums(), 0)
        product = _Product(op.node.name, layer, x, converted, largest_bias, no_bias, 0.0)
        if biased := self._with_bias(product, op, 2) if op.optional(2) else product:
            self._products[op.node.outputs[0]] = biased

    def _weights(self, op: Operands) -> Weights | None:
        """The node's 8-bit weights, if their scales are per tensor or per output channel."""
        source = self._constants.get(op.node.inputs[1])
        if source is None or source[0].dtype not in BYTES or not source[0].size:
            return None
        if op.kind != "Conv" and source[0].ndim != 2:
            return None
        scales = source.constant(1)
        zero_points = source.constant(2) if source.optional(2) else np.zeros(1, np.int8)
        axis = 0 if op.kind == "Conv" or op.attribute("transB") else 1
        per_axis = max(scales.size, zero_points.size) > 1
        if per_axis and source.attribute("axis", 1) % source[0].ndim != axis:
            return None
        if not (np.isfinite(scales) & (scales >= 0)).all():
            return None
        if op.attribute("transB"):
            return Weights(source.constant(0).T, scales, zero_points, 1)
        return Weights(source.constant(0), scales, zero_points, axis)

    def _with_bias(self, product: _Product, op: Operands, position: int) -> _Product | None:
        """Counts the bias in the accumulator's unit, which quantisers have usually done."""
        real = bias_row(op[position], product.bias.size)
        if real is None:
            return None
        source = self._constants.get(op.node.inputs[position])
        if source and not (source.optional(2) and source.constant(2).any()):
            real = source.constant(0).ravel() * source.constant(1).ravel().astype(np.float64)
        assert product.x.quant is not None
        with np.errstate(all="ignore"):
            unit = np.float32(product.x.quant.scale) * np.float32(product.weights[1].scale)
            steps = np.nan_to_num(np.rint(np.divide(real, unit, dtype=np.float64)))
            bias = (product.bias + steps).clip(-product.largest_bias, product.largest_bias)
            error = float(np.abs((bias - product.bias) * unit - real).max())
        return replace(product, bias=bias.astype(np.int32), bias_error=product.bias_error + error)

    def _add_bias(self, op: Operands, result: Tensor) -> None:
        """A linear layer on more than two dimensions is exported as MatMul and Add."""
        position = int(op.node.inputs[1] in self._products)
        product = self._products[op.node.inputs[position]]
        is_linear = product.weights[0].ndim == 2 and product.bounds == (-math.inf, math.inf)
        if not is_linear or op[position].shape != result.shape:
            return
        if biased := self._with_bias(product, op, 1 - position):
            self._products[op.node.outputs[0]] = biased

    def _clamp(self, op: Operands) -> None:
        if bounds := clamp_bounds(op):
            product = self._products[op.node.inputs[0]]
            low, high = np.clip(product.bounds, *bounds).tolist()
            self._products[op.node.outputs[0]] = replace(product, bounds=(low, high))

    def _quantize(self, op: Operands, dtype: np.dtype) -> Tensor | None:
        b, name = self._b, op.node.inputs[0]
        with b.layer(op.node.name):
            quant = per_tensor(op, 1) if dtype in BYTES else None
            if quant and (coded := self._coded.get(name)):
                table = lower_node(b, op.replaced({0: coded.table}))[0].data
                assert table is not None
                same = np.array_equal(table, _ALL_BYTES.view(coded.codes.dtype))
                return coded.codes if same else b.lookup(coded.codes, table, quant)
            product = self._products.get(name)
            if not (quant and product and product.bias_error <= _MAX_BIAS_ERROR * quant.scale):
                return None
            # Bounds that lie on the output's grid leave no tie for the kernels to break.
            ends = b.quantize(b.constant(np.array(product.bounds, np.float32)), quant, dtype).data
            assert ends is not None
            low, high = ((end - quant.zero_point) * float(quant.scale) for end in ends.tolist())
        with b.layer(product.name):
            operands = (product.layer, product.x, product.weights, product.bias)
            return requantized(b, *operands, quant, dtype, (low, high))

"""Writes a `Net` as TFLite."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from armcore._bench.net import Net, Step
from armcore.runtime.tensor import Shape

_ACTIVATIONS = {
    None: schema.ActivationFunctionType.NONE,
    "relu": schema.ActivationFunctionType.RELU,
    "relu6": schema.ActivationFunctionType.RELU6,
}


def to_tflite(net: Net) -> bytes:
    writer = _Writer(net)
    for step in net.steps:
        getattr(writer, step.kind)(step)
    graph = writer.graph
    graph.outputs = [writer.indices[net.steps[-1].name]]
    builder = flatbuffers.Builder()
    model = schema.ModelT(3, writer.codes, [graph], buffers=writer.buffers)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _quantization(scales: Any, zero_point: int, axis: int = 0) -> schema.QuantizationParametersT:
    scales = np.array(scales, np.float32, ndmin=1)
    zero_points = np.full(len(scales), zero_point, np.int64)
    return schema.QuantizationParametersT(
        scale=scales, zeroPoint=zero_points, quantizedDimension=axis
    )


class _Writer:
    def __init__(self, net: Net) -> None:
        self._net, self.dtype, self.scales = net, net.x.dtype, net.scales
        self.graph = schema.SubGraphT(tensors=[], inputs=[0], operators=[])
        self.buffers = [schema.BufferT()]
        self.codes: list[schema.OperatorCodeT] = []
        quantization = self._codes("input")
        self.indices = {"input": self._tensor(net.x.shape, self.dtype, quantization)}

    def conv(self, step: Step) -> None:
        *sides, depth, outputs = step.weights.shape
        extents = [(side - 1) * gap + 1 for side, gap in zip(sides, step.dilation, strict=True)]
        x, size, fields = self._windowed(step, extents)
        fields |= {"dilationHFactor": step.dilation[0], "dilationWFactor": step.dilation[1]}
        if step.groups > 1 and depth == 1:
            op, weights, axis = "DEPTHWISE_CONV_2D", step.weights.transpose(2, 0, 1, 3), 3
            multiplier = outputs // step.groups
            options = schema.DepthwiseConv2DOptionsT(depthMultiplier=multiplier, **fields)
        else:
            op, weights, axis = "CONV_2D", step.weights.transpose(3, 0, 1, 2), 0
            options = schema.Conv2DOptionsT(**fields)
        scales = self.scales
        zero_point = self._net.weight_zero_point if scales else 0
        operands = [
            x,
            self._constant(weights, scales and _quantization(scales.weights, zero_point, axis)),
            self._constant(step.bias, scales and _quantization(scales.input * scales.weights, 0)),
        ]
        self._step(step, op, operands, (*size, outputs), options)

    def max_pool(self, step: Step) -> None:
        # Padding with zeros is right because the pools here follow a ReLU.
        x, size, fields = self._windowed(step, [step.window] * 2)
        options = schema.Pool2DOptionsT(filterWidth=step.window, filterHeight=step.window, **fields)
        self._step(step, "MAX_POOL_2D", [x], (*size, self._shape(x)[3]), options)

    def add(self, step: Step) -> None:
        operands = [self.indices[name] for name in step.inputs]
        self._step(step, "ADD", operands, self._shape(operands[0]), schema.AddOptionsT())

    def mean(self, step: Step) -> None:
        x = self.indices[step.inputs[0]]
        operands, shape = [x, self._constant(np.array([1, 2], np.int32))], self._shape(x)[::3]
        self.indices[step.name] = self._operator("MEAN", operands, shape, schema.ReducerOptionsT())

    def fully_connected(self, step: Step) -> None:
        x = self.indices[step.inputs[0]]
        operands = [x, self._constant(step.weights.T), self._constant(step.bias)]
        options = schema.FullyConnectedOptionsT()
        self._step(step, "FULLY_CONNECTED", operands, (self._shape(x)[0], len(step.bias)), options)

    def _windowed(self, step: Step, extents: Sequence[int]) -> tuple[int, Shape, dict[str, Any]]:
        """The input, padded by an operator of its own unless "same" will do, as converters do;
        the output's batch, rows and columns; and the operator's options."""
        x = self.indices[step.inputs[0]]
        batch, *sizes, channels = self._shape(x)
        padded, output, same = [], [], True
        for size, extent, stride, pads in zip(
            sizes, extents, step.stride, step.padding, strict=True
        ):
            padded.append(size + sum(pads))
            output.append((padded[-1] - extent) // stride + 1)
            needed = max((output[-1] - 1) * stride + extent - size, 0)
            same &= output[-1] == -(-size // stride) and pads[0] == needed // 2
        if not same and padded != sizes:
            widths = self._constant(np.array([(0, 0), *step.padding, (0, 0)], np.int32))
            quantization = self._codes("input")
            x = self._operator("PAD", [x, widths], (batch, *padded, channels), schema.PadOptionsT())
            self.graph.tensors[x].quantization = quantization
        padding = schema.Padding.SAME if same else schema.Padding.VALID
        options = {"padding": padding, "strideH": step.stride[0], "strideW": step.stride[1]}
        return x, (batch, *output), options

    def _codes(self, side: str) -> Any:
        return self.scales and _quantization(getattr(self.scales, side), self._net.zero_point)

    def _step(self, step: Step, op: str, operands: list[int], shape: Shape, options: Any) -> None:
        options.fusedActivationFunction = _ACTIVATIONS[step.activation]
        self.indices[step.name] = self._operator(op, operands, shape, options)

    def _operator(self, op: str, operands: list[int], shape: Shape, options: Any) -> int:
        quantization = self._codes("output")
        output = self._tensor(shape, self.dtype, quantization)
        code = getattr(schema.BuiltinOperator, op)
        kind = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
        operator = schema.OperatorT(len(self.codes), operands, [output], kind, options)
        self.graph.operators.append(operator)
        self.codes.append(schema.OperatorCodeT(code, builtinCode=code))
        return output

    def _constant(self, array: np.ndarray, quantization: Any = None) -> int:
        self.buffers.append(schema.BufferT(np.frombuffer(array.tobytes(), np.uint8)))
        return self._tensor(array.shape, array.dtype, quantization, len(self.buffers) - 1)

    def _tensor(self, shape: Shape, dtype: np.dtype, quantization: Any, buffer: int = 0) -> int:
        tensors, kind = self.graph.tensors, getattr(schema.TensorType, dtype.name.upper())
        tensors.append(schema.TensorT(list(shape), kind, buffer, str(len(tensors)), quantization))
        return len(tensors) - 1

    def _shape(self, index: int) -> Shape:
        return tuple(self.graph.tensors[index].shape)

"""Writes a `Net` as TFLite."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from benchmarks.net import ZERO_POINT, Net, Step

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


def _quantization(scales, zero_point: int, axis: int = 0) -> schema.QuantizationParametersT:
    scales = np.atleast_1d(np.float32(scales))
    zero_points = np.full(len(scales), zero_point, np.int64)
    return schema.QuantizationParametersT(
        scale=scales, zeroPoint=zero_points, quantizedDimension=axis
    )


class _Writer:
    def __init__(self, net: Net) -> None:
        self.dtype, self.scales = net.x.dtype, net.scales
        self.graph = schema.SubGraphT(tensors=[], inputs=[0], operators=[])
        self.buffers = [schema.BufferT()]
        self.codes: list[schema.OperatorCodeT] = []
        quantization = net.scales and _quantization(net.scales.input, ZERO_POINT)
        self.indices = {"input": self._tensor(net.x.shape, self.dtype, quantization)}

    def conv(self, step: Step) -> None:
        side, _, _, outputs = step.weights.shape
        x, size, fields = self._windowed(step, (side - 1) * step.dilation + 1)
        fields |= {"dilationWFactor": step.dilation, "dilationHFactor": step.dilation}
        if step.groups > 1:
            op, weights, axis = "DEPTHWISE_CONV_2D", step.weights.transpose(2, 0, 1, 3), 3
            multiplier = outputs // step.groups
            options = schema.DepthwiseConv2DOptionsT(depthMultiplier=multiplier, **fields)
        else:
            op, weights, axis = "CONV_2D", step.weights.transpose(3, 0, 1, 2), 0
            options = schema.Conv2DOptionsT(**fields)
        scales = self.scales
        operands = [
            x,
            self._constant(weights, scales and _quantization(scales.weights, 0, axis)),
            self._constant(step.bias, scales and _quantization(scales.input * scales.weights, 0)),
        ]
        self._step(step, op, operands, (1, size, size, outputs), options)

    def max_pool(self, step: Step) -> None:
        # Padding with zeros is right because the pools here follow a ReLU.
        x, size, fields = self._windowed(step, step.window)
        options = schema.Pool2DOptionsT(filterWidth=step.window, filterHeight=step.window, **fields)
        self._step(step, "MAX_POOL_2D", [x], (1, size, size, self._shape(x)[3]), options)

    def add(self, step: Step) -> None:
        operands = [self.indices[name] for name in step.inputs]
        self._step(step, "ADD", operands, self._shape(operands[0]), schema.AddOptionsT())

    def mean(self, step: Step) -> None:
        x = self.indices[step.inputs[0]]
        operands, shape = [x, self._constant(np.int32([1, 2]))], (1, self._shape(x)[3])
        self.indices[step.name] = self._operator("MEAN", operands, shape, schema.ReducerOptionsT())

    def fully_connected(self, step: Step) -> None:
        x = self.indices[step.inputs[0]]
        operands = [x, self._constant(step.weights.T), self._constant(step.bias)]
        options = schema.FullyConnectedOptionsT()
        self._step(step, "FULLY_CONNECTED", operands, (1, len(step.bias)), options)

    def _windowed(self, step: Step, extent: int) -> tuple[int, int, dict]:
        """The input, padded by an operator of its own unless "same" will do, as converters do."""
        x = self.indices[step.inputs[0]]
        _, size, _, channels = self._shape(x)
        before, after = step.padding
        padded = size + before + after
        output_size = (padded - extent) // step.stride + 1
        needed = max((output_size - 1) * step.stride + extent - size, 0)
        same = output_size == -(-size // step.stride) and before == needed // 2
        if not same and padded > size:
            widths = self._constant(np.int32([(0, 0), step.padding, step.padding, (0, 0)]))
            shape = (1, padded, padded, channels)
            x = self._operator("PAD", [x, widths], shape, schema.PadOptionsT())
        padding = schema.Padding.SAME if same else schema.Padding.VALID
        return x, output_size, {"padding": padding, "strideW": step.stride, "strideH": step.stride}

    def _step(self, step: Step, op: str, operands: list[int], shape, options) -> None:
        options.fusedActivationFunction = _ACTIVATIONS[step.activation]
        self.indices[step.name] = self._operator(op, operands, shape, options)

    def _operator(self, op: str, operands: list[int], shape, options) -> int:
        quantization = self.scales and _quantization(self.scales.output, ZERO_POINT)
        output = self._tensor(shape, self.dtype, quantization)
        code = getattr(schema.BuiltinOperator, op)
        kind = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
        operator = schema.OperatorT(len(self.codes), operands, [output], kind, options)
        self.graph.operators.append(operator)
        self.codes.append(schema.OperatorCodeT(code, builtinCode=code))
        return output

    def _constant(self, array: np.ndarray, quantization=None) -> int:
        self.buffers.append(schema.BufferT(np.frombuffer(array.tobytes(), np.uint8)))
        return self._tensor(array.shape, array.dtype, quantization, len(self.buffers) - 1)

    def _tensor(self, shape, dtype: np.dtype, quantization, buffer: int = 0) -> int:
        tensors, kind = self.graph.tensors, getattr(schema.TensorType, dtype.name.upper())
        tensors.append(schema.TensorT(list(shape), kind, buffer, str(len(tensors)), quantization))
        return len(tensors) - 1

    def _shape(self, index: int) -> list[int]:
        return self.graph.tensors[index].shape

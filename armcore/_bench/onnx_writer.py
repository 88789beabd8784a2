"""Writes a `Net` as ONNX, and edits ONNX files, with the reader's own messages."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from armcore._bench.net import Net, Step
from armcore.graph.onnx.messages import ModelProto
from armcore.runtime.tensor import Array, Shape

_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "float16": 10}
_INT, _INTS = 2, 7  # types of attributes
# The reader's messages lack these two fields: IR version 8, and the graph's name "g".
_IR_VERSION, _GRAPH_NAME = b"\x08\x08", b"\x12\x01g"


def to_onnx(net: Net, *, channels_last: bool, qdq: bool = False) -> bytes:
    """It takes NCHW, or takes and gives NHWC. Codes are uint8, which is the peers' best.

    With `qdq`, a quantised convolution is a float one between conversions. Its input is quantised
    anew, which OpenVINO needs to see before it runs the layer in integers, and then leaves out.
    """
    model = ModelProto.FromString(_IR_VERSION)
    model.opset_import.add(domain="", version=17)
    model.graph.MergeFromString(_GRAPH_NAME)
    writer, x = _Writer(model.graph), net.x if channels_last else net.x.transpose(0, 3, 1, 2)
    y = "input"
    if qdq and net.scales:
        y = writer.node("DequantizeLinear", [y, np.float32(net.scales.input), np.uint8(0)])
    names = {"input": writer.node("Transpose", [y], perm=[0, 3, 1, 2]) if channels_last else y}
    for step in net.steps:
        inputs = [names[name] for name in step.inputs]
        if net.scales:
            y = writer.quantized_conv(net, inputs[0], qdq)
        else:
            y = writer.float_step(step, inputs)
        names[step.name] = y
    if channels_last:
        writer.node("Transpose", [y], perm=[0, 2, 3, 1])
    model.graph.node[-1].output[0] = "output"
    dtype = "uint8" if net.scales else x.dtype.name
    _declare(model.graph.input.add(name="input"), dtype, x.shape)
    _declare(model.graph.output.add(name="output"), dtype)
    return model.SerializeToString()


def resized(file: bytes, shapes: Mapping[str, Shape]) -> bytes:
    """The file with other shapes for its inputs, and none for the tensors that follow from them."""
    model = ModelProto.FromString(file)
    model = _with_graph(model, model.graph.node, model.graph.input, model.graph.output)
    for value in model.graph.input:
        if value.name in shapes:
            _declare(value, None, shapes[value.name])
    for value in model.graph.output:
        value.type.tensor_type.ClearField("shape")
    return model.SerializeToString()


def piece(model: Any, node: Any) -> bytes:
    """One float32 node of a model, as a model."""
    single = _with_graph(model, [node], [], [])
    _declare(single.graph.input.add(name=node.input[0]), "float32")
    _declare(single.graph.output.add(name=node.output[0]), "float32")
    return single.SerializeToString()


def _with_graph(model: Any, nodes: Any, inputs: Any, outputs: Any) -> Any:
    """A copy that keeps the graph's constants, but not the shapes that it notes."""
    copy = ModelProto()
    copy.CopyFrom(model)
    copy.ClearField("graph")
    graph = copy.graph
    graph.MergeFromString(_GRAPH_NAME)
    graph.node.extend(nodes)
    graph.input.extend(inputs)
    graph.output.extend(outputs)
    graph.initializer.extend(model.graph.initializer)
    graph.sparse_initializer.extend(model.graph.sparse_initializer)
    return copy


def _declare(value: Any, dtype: str | None, shape: Shape = ()) -> None:
    tensor = value.type.tensor_type
    if dtype:
        tensor.elem_type = _TYPES[dtype]
    del tensor.shape.dim[:]
    for size in shape:
        tensor.shape.dim.add(dim_value=size)
    if not shape:
        tensor.ClearField("shape")


def _geometry(step: Step) -> dict[str, Any]:
    (top, bottom), (left, right) = step.padding
    return {"strides": step.stride, "pads": [top, left, bottom, right], "dilations": step.dilation}


class _Writer:
    def __init__(self, graph: Any) -> None:
        self._graph = graph

    def node(self, op: str, operands: Sequence[Any], **attributes: Any) -> str:
        """Appends a node. Operands are tensor names, or arrays that become constants."""
        names = [x if isinstance(x, str) else self._constant(np.asarray(x)) for x in operands]
        output = f"tensor_{len(self._graph.node)}"
        node = self._graph.node.add(op_type=op, input=names, output=[output], name=output)
        for name, value in attributes.items():
            if isinstance(value, int):
                node.attribute.add(name=name, type=_INT, i=value)
            else:
                node.attribute.add(name=name, type=_INTS, ints=value)
        return output

    def _constant(self, x: Array) -> str:
        name, kind = f"constant_{len(self._graph.initializer)}", _TYPES[x.dtype.name]
        fields = {"dims": x.shape, "data_type": kind, "raw_data": x.tobytes()}
        self._graph.initializer.add(name=name.encode(), **fields)
        return name

    def float_step(self, step: Step, inputs: list[str]) -> str:
        if step.kind == "conv":
            operands = [*inputs, step.oihw_weights, step.bias]
            y = self.node("Conv", operands, group=step.groups, **_geometry(step))
        elif step.kind == "max_pool":
            y = self.node("MaxPool", inputs, kernel_shape=[step.window] * 2, **_geometry(step))
        elif step.kind == "mean":
            y = self.node("Flatten", [self.node("GlobalAveragePool", inputs)])
        elif step.kind == "fully_connected":
            y = self.node("Gemm", [*inputs, step.weights, step.bias])
        else:
            y = self.node("Add", inputs)
        if step.activation == "relu6":
            return self.node("Clip", [y, np.float32(0), np.float32(6)])
        return self.node("Relu", [y]) if step.activation else y

    def quantized_conv(self, net: Net, x: str, qdq: bool) -> str:
        (step,), scales = net.steps, net.scales
        assert scales
        weight_scales = scales.weights.squeeze()
        zero_points = np.full(weight_scales.shape, net.weight_zero_point, step.weights.dtype)
        codes = [x, np.float32(scales.input), np.uint8(0)]
        weights = [step.oihw_weights, weight_scales, zero_points]
        output = [np.float32(scales.output), np.uint8(0)]
        geometry = {"group": step.groups, **_geometry(step)}
        if not qdq:
            return self.node("QLinearConv", [*codes, *weights, *output, step.bias], **geometry)
        codes[0] = self.node("QuantizeLinear", codes)
        real = [self.node("DequantizeLinear", operands, axis=0) for operands in (codes, weights)]
        bias = (step.bias * scales.input * scales.weights).astype(np.float32)
        return self.node("QuantizeLinear", [self.node("Conv", [*real, bias], **geometry), *output])

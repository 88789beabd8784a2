"""Writes a `Net` as ONNX."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.net import ZERO_POINT, Net, Step


def to_onnx(net: Net) -> onnx.ModelProto:
    """A float net takes NCHW. A quantised one takes and gives NHWC uint8, ONNX Runtime's best."""
    writer = _Writer()
    if net.scales:
        writer.quantized_conv(net)
        dtype, shape = onnx.TensorProto.UINT8, net.x.shape
    else:
        for step in net.steps:
            writer.float_step(step)
        dtype, shape = onnx.TensorProto.FLOAT, net.x.transpose(0, 3, 1, 2).shape
    graph = helper.make_graph(
        writer.nodes,
        "net",
        [helper.make_tensor_value_info("input", dtype, shape)],
        [helper.make_tensor_value_info(net.steps[-1].name, dtype, None)],
        writer.constants,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return onnx.shape_inference.infer_shapes(model)


def _geometry(step: Step) -> dict:
    before, after = step.padding
    return {
        "strides": [step.stride] * 2,
        "pads": [before, before, after, after],
        "dilations": [step.dilation] * 2,
    }


class _Writer:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def node(self, op: str, operands: list, output: str | None = None, **attributes) -> str:
        """Appends a node. Operands are tensor names, or arrays that become constants."""
        names = []
        for operand in operands:
            if isinstance(operand, str):
                names.append(operand)
            else:
                names.append(f"constant_{len(self.constants)}")
                self.constants.append(numpy_helper.from_array(np.asarray(operand), names[-1]))
        output = output or f"tensor_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [output], output, **attributes))
        return output

    def float_step(self, step: Step) -> None:
        x, output = step.inputs[0], None if step.activation else step.name
        if step.kind == "conv":
            operands = [x, step.oihw_weights, step.bias]
            y = self.node("Conv", operands, output, group=step.groups, **_geometry(step))
        elif step.kind == "max_pool":
            y = self.node("MaxPool", [x], output, kernel_shape=[step.window] * 2, **_geometry(step))
        elif step.kind == "mean":
            y = self.node("Flatten", [self.node("GlobalAveragePool", [x])], output)
        elif step.kind == "fully_connected":
            y = self.node("Gemm", [x, step.weights, step.bias], output)
        else:
            y = self.node("Add", list(step.inputs), output)
        if step.activation == "relu":
            self.node("Relu", [y], step.name)
        elif step.activation == "relu6":
            self.node("Clip", [y, np.float32(0), np.float32(6)], step.name)

    def quantized_conv(self, net: Net) -> None:
        (step,), scales, zero_point = net.steps, net.scales, np.uint8(ZERO_POINT + 128)
        x = self.node("Transpose", ["input"], perm=[0, 3, 1, 2])
        operands = [
            *(x, np.float32(scales.input), zero_point),
            *(step.oihw_weights, scales.weights, np.zeros(len(scales.weights), np.int8)),
            *(np.float32(scales.output), zero_point, step.bias),
        ]
        y = self.node("QLinearConv", operands, group=step.groups, **_geometry(step))
        self.node("Transpose", [y], step.name, perm=[0, 2, 3, 1])

"""Spells out the operators that ONNX Runtime's quantiser adds to the standard's, in QDQ form."""

from __future__ import annotations

from typing import Any

from armcore.graph.onnx.tensors import onnx, text

_DOMAIN = "com.microsoft"
_UNARY = ("Sigmoid", "LeakyRelu", "Softmax", "AveragePool", "GlobalAveragePool")
_INPUT_COUNTS = {
    **{f"QLinear{kind}": range(5, 6) for kind in _UNARY},
    "QLinearAdd": range(8, 9),
    "QLinearMul": range(8, 9),
    "QLinearConcat": range(5, 2**31, 3),
    "QGemm": range(6, 10),
}


def spell_out_quantized(graph: Any, opset: int) -> None:
    """Changes `graph` in place. A node of another form stays, to be refused by its name."""
    for index in range(len(graph.node)):
        node = graph.node[index]
        known = node.domain == _DOMAIN and len(node.input) in _INPUT_COUNTS.get(node.op_type, ())
        if known and len(node.output) == 1:
            _Rewrite(graph, node).apply(opset)


class _Rewrite:
    """The node becomes the float operator, and keeps its name. Nodes need not be in order."""

    def __init__(self, graph: Any, node: Any) -> None:
        self._graph, self._node, self._output = graph, node, text(node.output[0])

    def apply(self, opset: int) -> None:
        node = self._node
        names = list(map(text, node.input))
        if node.op_type == "QGemm":
            names += [""] * (9 - len(names))
            kind, inputs, quant = "Gemm", self._gemm_inputs(names), names[7:]
        else:
            kind = node.op_type.removeprefix("QLinear")
            coded, quant = (names[2:], names[:2]) if kind == "Concat" else (names[:-2], names[-2:])
            inputs = [
                self._add("DequantizeLinear", f"input {start // 3}", *coded[start : start + 3])
                for start in range(0, len(coded), 3)
            ]
        # Any other value of these stays, and is refused as an attribute that the operator lacks.
        implied = {"channels_last": 0, "opset": opset}
        for attribute in list(node.attribute):
            if implied.get(attribute.name) == attribute.i:
                node.attribute.remove(attribute)
        node.name = node.name or self._output
        node.op_type, node.domain, node.input[:] = kind, "", inputs
        if any(quant):
            node.output[0] = f"{self._output} (float)"
            self._append("QuantizeLinear", "output", [node.output[0], *quant], self._output)

    def _gemm_inputs(self, names: list[str]) -> list[str]:
        """Columns are put on axis 1, the only one that DequantizeLinear has before opset 13."""
        left, left_scale, left_zero, right, right_scale, right_zero, bias = names[:7]
        for attribute in list(self._node.attribute):
            if attribute.name == "alpha":  # It scales the bias too.
                self._node.attribute.append(onnx.helper.make_attribute("beta", attribute.f))
            elif attribute.name == "transB" and attribute.i:
                right, attribute.i = self._add("Transpose", "transposed", right), 0
        inputs = [
            self._add("DequantizeLinear", "input 0", left, left_scale, left_zero),
            self._add("DequantizeLinear", "input 1", right, right_scale, right_zero),
        ]
        if bias:
            unit = self._add("Mul", "bias scale", left_scale, right_scale)
            row = self._add("Flatten", "bias row", bias, axis=0)
            inputs.append(self._add("DequantizeLinear", "bias", row, unit))
        return inputs

    def _add(self, kind: str, role: str, *inputs: str, **attributes: int) -> str:
        output = f"{self._output} ({role})"
        self._append(kind, role, list(inputs), output, **attributes)
        return output

    def _append(
        self, kind: str, role: str, inputs: list[str], output: str, **attributes: int
    ) -> None:
        name = f"{text(self._node.name) or self._output} ({role})"
        self._graph.node.append(onnx.helper.make_node(kind, inputs, [output], name, **attributes))

import json

import numpy as np
import pytest

from armcore.cli import main


class Command:
    """Runs `armcore` in this process."""

    def __init__(self, capsys):
        self._capsys = capsys

    def _run(self, arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *self._capsys.readouterr()

    def text(self, *arguments):
        status, out, err = self._run(arguments)
        assert (status, err) == (0, "")
        return out

    def json(self, *arguments):
        return json.loads(self.text(*arguments, "--json"))

    def error(self, *arguments, statuses=(1, 2)):
        status, out, err = self._run(arguments)
        assert status in statuses
        assert out == ""
        assert err.count("\n") == 1
        return err


@pytest.fixture
def command(capsys):
    return Command(capsys)


@pytest.fixture
def onnx_file(tmp_path):
    """Writes a float32 model from (operator, inputs, output) nodes, each named as its output."""
    onnx = pytest.importorskip("onnx")
    helper = onnx.helper

    def write(nodes, inputs, constants=None, outputs=None):
        def described(name, shape=None):
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

        graph = helper.make_graph(
            [helper.make_node(op, reads, [name], name) for op, reads, name in nodes],
            "test",
            [described(name, shape) for name, shape in inputs.items()],
            [described(name) for name in outputs or [nodes[-1][2]]],
            [onnx.numpy_helper.from_array(np.float32(v), k) for k, v in (constants or {}).items()],
        )
        path = tmp_path / "model.onnx"
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
        onnx.save(onnx.shape_inference.infer_shapes(model), path)
        return path

    return write


@pytest.fixture
def colour_model(onnx_file):
    """Scores three classes: the mean of each channel."""
    nodes = [("GlobalAveragePool", ["x"], "pool"), ("Flatten", ["pool"], "scores")]
    return onnx_file(nodes, {"x": (1, 3, 4, 4)})

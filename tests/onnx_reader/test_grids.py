"""A file's products get the grids that only a network has."""

import pytest

from tests.kernels.test_many_cores import plan_for
from tests.kernels.test_network_grids import grid_of
from tests.onnx_reader.sketch import Sketch
from tests.onnx_reader.test_dynamic import dynamic_layer, weights_of


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_models_layers_have_grids(monkeypatch, is_dynamic):
    plan_for(monkeypatch, 2)
    s = Sketch()
    x = s.input(3, 2048)
    if is_dynamic:
        y = dynamic_layer(s, "MatMulInteger", x, weights_of(s, "int8", 2048, 192), s.random(192))
    else:
        y = s("MatMul", x, s.random(2048, 192))
    *_, (_, kernel, _, _) = s.finish(y).load().plan()._launches
    assert min(grid_of(kernel, 64)) > 1

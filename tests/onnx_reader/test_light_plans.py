"""Networks that are over too soon for threads to pay stay on the calling thread."""

from itertools import pairwise

import pytest

import armcore as ac
from tests.onnx_reader.sketch import Sketch


def perceptron(s, widths):
    x = s.input(1, widths[0])
    for depth, width in pairwise(widths):
        x = s("Tanh", s("MatMul", x, s.random(depth, width)))
    return x


def uses_threads(s):
    model = s.load()
    with ac.num_threads(2), ac.profile() as profile:
        model.run(s.feeds)
    return any(record["sub_windows"] > 1 for record in profile.records())


@pytest.mark.parametrize(
    ("widths", "is_shared"),
    [
        ([512, 256, *[64] * 15], False),
        ([256, 256, *[64] * 200], False),
        ([512, 256, 64], True),
        ([1024, 640, *[64] * 15], True),
    ],
    ids=["brief", "long, but of tiny layers", "few layers", "few operations, but many weights"],
)
def test_which_networks_use_the_threads(widths, is_shared):
    s = Sketch()
    assert uses_threads(s.finish(perceptron(s, widths))) == is_shared


@pytest.mark.parametrize(
    ("kind", "shape", "attributes"),
    [("MaxPool", (1, 1, 64, 64), {"kernel_shape": [9, 9]}), ("Softmax", (38_000, 2), {})],
)
def test_a_slow_layer_of_few_operations_keeps_the_threads(kind, shape, attributes):
    s = Sketch()
    assert uses_threads(s.finish(s(kind, s.input(*shape), **attributes), perceptron(s, [16] * 17)))

"""Networks that are over too soon for threads to pay stay on the calling thread."""

from itertools import pairwise

import pytest

import armcore as ac
from tests.onnx_reader.sketch import Sketch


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
    x = s.input(1, widths[0])
    for depth, width in pairwise(widths):
        x = s("Tanh", s("MatMul", x, s.random(depth, width)))
    model = s.finish(x).load()
    with ac.num_threads(2), ac.profile() as profile:
        model.run(s.feeds)
    assert any(record["sub_windows"] > 1 for record in profile.records()) == is_shared

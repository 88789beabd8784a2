"""Layers of real size, which span many cache blocks and take their own threaded splits."""

import pytest

import armcore as ac
from tests.support import assert_close, assert_same_bits
from tests.support.convolutions import random_layer, run_guarded, tolerance


@pytest.mark.parametrize("types", ["f32", "f16", "u8", "s8_per_channel"])
@pytest.mark.parametrize(
    ("kind", "shape", "size", "width", "keywords"),
    [
        ("depthwise", (1, 56, 56, 58), 3, 1, {"stride": 2}),
        ("depthwise", (1, 33, 33, 232), 3, 1, {"dilation": 6}),
        ("depthwise", (1, 3, 700, 24), 5, 4, {}),
        ("depthwise", (1, 2, 3, 5003), 3, 1, {}),
        ("depthwise", (1, 4, 5, 2), 3, 600, {}),
        ("depthwise", (1, 14, 14, 20), 31, 1, {}),
        ("depthwise", (70, 1, 1, 116), 5, 1, {"stride": 2}),
        ("conv", (1, 99, 99, 3), 11, 40, {"stride": 4}),
        ("conv", (1, 7, 7, 320), 1, 1280, {}),
        ("conv", (1, 7, 7, 130), 3, 300, {}),
        ("conv", (2, 28, 28, 58), 1, 116, {"stride": 2}),
        ("conv", (1, 1, 3000, 8), (1, 7), 24, {}),
        ("conv", (1, 14, 14, 128), 3, 4, {"groups": 32}),
    ],
    ids=str,
)
def test_every_kernel_on_one_thread_and_several(rng, kind, shape, size, width, keywords, types):
    layer = random_layer(rng, kind, types, shape, size, width, padding="same", **keywords)
    for name, op in layer.operators().items():
        with ac.num_threads(1):
            serial = run_guarded(op, layer.x, layer.expected)
        assert_close(serial, layer.expected, tolerance(name), name)
        with ac.num_threads(3):
            assert_same_bits(run_guarded(op, layer.x, serial, "start"), serial, name)

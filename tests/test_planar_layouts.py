"""Planar and channels-last arrays, and the memory order of results."""

import pickle

import numpy as np
import pytest

import armcore as ac
from tests.support import assert_same_bits
from tests.support.convolutions import KINDS, random_layer


def channels_last(x):
    return np.ascontiguousarray(x.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)


@pytest.mark.parametrize("kind", KINDS)
def test_order_k_follows_the_input(rng, kind):
    layer = random_layer(rng, kind, "f32", (2, 9, 11, 6)).as_nchw()
    usual, keeping, last = layer.operator(), layer.operator(order="K"), channels_last(layer.x)
    expected = usual(layer.x)
    for _ in range(2):  # The second call of each takes the shortcut.
        for op, x in [(usual, last), (keeping, layer.x)]:
            assert op(x).flags.c_contiguous
            assert_same_bits(op(x), expected)
        for _ in range(2):
            with ac.profile() as profile:
                keeping(last)
            assert len(profile.records()) == 1
            assert keeping(last).transpose(0, 2, 3, 1).flags.c_contiguous
            assert_same_bits(keeping(last), expected)


def test_order_k_keeps_planes_under_nhwc(rng):
    layer = random_layer(rng, "conv", "f32", (2, 9, 11, 6))
    result = layer.operator(order="K")(layer.as_nchw().x.transpose(0, 2, 3, 1))
    assert result.transpose(0, 3, 1, 2).flags.c_contiguous
    assert_same_bits(result, layer.operator()(layer.x))


def test_a_new_axis_is_not_channels_last():
    op = ac.Conv2d(np.ones((4, 1, 3, 3), np.float32), layout="NCHW", order="K")
    assert op(np.ones((8, 8), np.float32)[None, None]).flags.c_contiguous


def test_only_a_new_order_needs_format_2(rng):
    layer = random_layer(rng, "depthwise", "f32", (1, 5, 5, 4)).as_nchw()
    _, version, _, keywords = layer.operator(order="C").__reduce__()[1]
    assert (version, "order" in keywords) == (1, False)
    keeping = layer.operator(order="K")
    assert keeping.__reduce__()[1][1] == 2
    assert not pickle.loads(pickle.dumps(keeping))(channels_last(layer.x)).flags.c_contiguous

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


def method_of(op, x):
    (default,) = (kernel for kernel in op.kernels(x.shape, x.dtype) if kernel.is_default)
    assert op.plan(x.shape, x.dtype).kernel == default.name
    return default.method


@pytest.mark.parametrize("types", ["f32", "f16", "u8", "s8_per_channel"])
@pytest.mark.parametrize("multiplier", [1, 3, 16])
def test_a_group_for_each_channel_is_depthwise(rng, types, multiplier):
    depthwise = random_layer(rng, "depthwise", types, (1, 14, 14, 32), 3, multiplier)
    weights, keywords = depthwise.weights[:, :, None], depthwise.keywords
    op = ac.Conv2d(weights, depthwise.bias, groups=32, **keywords)
    assert method_of(op, depthwise.x) == "depthfirst"
    assert_same_bits(op(depthwise.x), depthwise.operator()(depthwise.x))
    released = ac.Conv2d(weights, depthwise.bias, groups=32, method="gemm", **keywords)
    assert_same_bits(released(depthwise.x), op(depthwise.x))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [3, 15])
def test_planes_and_grey_images_are_filtered_along_their_rows(rng, kind, size):
    grey = random_layer(rng, kind, "f32", (1, 64, 256, 1), size, 1, padding="same")
    groups = {"groups": 24} if kind == "conv" else {}
    planes = random_layer(rng, kind, "f32", (1, 20, 20, 24), size, 1, **groups).as_nchw()
    assert [method_of(layer.operator(), layer.x) for layer in (grey, planes)] == ["planar"] * 2


def test_the_plans_working_space_serves_any_strides(rng):
    layer = random_layer(rng, "depthwise", "f32", (1, 30, 30, 40)).as_nchw()
    op = layer.operator()
    space = bytearray(ac.get_num_threads() * op.plan(layer.x.shape).working_size)
    assert_same_bits(op(channels_last(layer.x), working_space=space), op(layer.x))


def test_only_a_new_order_needs_format_2(rng):
    layer = random_layer(rng, "depthwise", "f32", (1, 5, 5, 4)).as_nchw()
    _, version, _, keywords = layer.operator(order="C").__reduce__()[1]
    assert (version, "order" in keywords) == (1, False)
    keeping = layer.operator(order="K")
    assert keeping.__reduce__()[1][1] == 2
    assert not pickle.loads(pickle.dumps(keeping))(channels_last(layer.x)).flags.c_contiguous

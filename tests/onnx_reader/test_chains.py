"""Pools, copies and arithmetic in a chain of row bands give the bits that they give apart."""

import numpy as np
import pytest

import armcore as ac
from armcore.ops.conv import chain
from armcore.runtime import threads
from tests.onnx_reader.sketch import Sketch, assert_outputs
from tests.support import assert_same_bits

CHANNELS, ROWS, COLUMNS = 16, 67, 41
IMAGE_BYTES = 4 * CHANNELS * ROWS * COLUMNS


def convolve(s, x, *residual, size=1):
    weights = s.random(CHANNELS, CHANNELS, size, size) / 4
    y = s("Conv", x, weights, pads=[size // 2] * 4, strides=[1 + size // 2] * 2)
    return s("Add", y, *residual) if residual else y


def filtered(s, x):
    return s("Conv", x, s.random(CHANNELS, 1, 3, 3), pads=[1] * 4, group=CHANNELS)


def shared(s, x):
    """A tensor whose channels are last, and which is stored since it has two readers."""
    y = convolve(s, x)
    s.finish(s("GlobalMaxPool", y))
    return y


def stem(s, x):
    return s("MaxPool", convolve(s, x), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)


def dilated_pool(s, x):
    pooled = s("MaxPool", convolve(s, shared(s, x)), kernel_shape=[2, 2], dilations=[3, 1])
    return convolve(s, pooled, size=3)


def skipping_pool(s, x):
    y = filtered(s, shared(s, x))
    return s("AveragePool", y, kernel_shape=[2, 1], strides=[4, 1], ceil_mode=1)


def inner_residual(s, x):
    x = shared(s, x)
    return filtered(s, convolve(s, convolve(s, x), x))


def excited(s, x):
    x = shared(s, x)
    gate = s("Sigmoid", convolve(s, s("GlobalAveragePool", x)))
    return convolve(s, s("Sub", x, s("Mul", gate, x)))


def by_row_and_column(s, x):
    y = s("Div", s.random(ROWS, 1), s("Exp", filtered(s, shared(s, x))))
    return s("Max", y, s.random(COLUMNS))


def enlarged(s, x):
    y = s("Resize", shared(s, x), "", np.float32([1, 1, 1.25, 1]), mode="linear")
    return filtered(s, y)


@pytest.mark.parametrize(
    ("make", "operators"),
    [
        (stem, "Copy + Conv2d + MaxPool"),
        (dilated_pool, "Conv2d + MaxPool + Conv2d"),
        (skipping_pool, "DepthwiseConv2d + AveragePool"),
        (inner_residual, "Conv2d + Conv2d + DepthwiseConv2d"),
        (excited, "Mul + Sub + Conv2d"),
        (by_row_and_column, "DepthwiseConv2d + Div + Max"),
        (enlarged, "Resize + DepthwiseConv2d"),
    ],
)
def test_a_chain_gives_the_bits_of_its_layers(monkeypatch, make, operators):
    monkeypatch.setattr(threads, "usable_cores", lambda: 2)
    s = Sketch()
    s.finish(make(s, s.input(2, CHANNELS, ROWS, COLUMNS)))
    monkeypatch.setattr(chain, "l2_size", lambda: 8 * IMAGE_BYTES)
    expected = s.load().run(s.feeds)
    assert_outputs(expected, s.expected(), 1e-4)
    monkeypatch.setattr(chain, "l2_size", lambda: IMAGE_BYTES // 2)
    model = s.load()
    for count in (1, 3):
        with ac.num_threads(count), ac.profile() as profile:
            actual = model.run(s.feeds)
        assert any(row["operator"].startswith(operators) for row in profile.records())
        for name, wanted in expected.items():
            assert_same_bits(actual[name], wanted)


def test_many_threads_do_not_share_a_chain_of_few_rows(monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: 32)
    monkeypatch.setattr(chain, "l2_size", lambda: IMAGE_BYTES // 2)
    s = Sketch()
    model = s.finish(stem(s, s.input(1, CHANNELS, ROWS, COLUMNS))).check()
    assert not any(" + " in layer.name for layer in model.plan().layers)

"""8-bit GEMMs on inputs like a network's, whose few outliers the `split` tiles multiply apart."""

import numpy as np
import pytest

import armcore as ac
from tests.support import SIDES
from tests.support.convolutions import Layer

pytestmark = pytest.mark.dot_product


def with_outliers(rng, shape, share, zero_point, dtype):
    """Near an unsigned `zero_point`, but for pairs of extreme codes."""
    codes = rng.integers(max(0, zero_point - 30), min(255, zero_point + 30), shape, np.uint8)
    flat = codes.reshape(-1)
    for at in np.flatnonzero(rng.random(flat.size) < share):
        flat[at : at + 2] = rng.choice([0, 255, 255])
    return (codes ^ (128 * (dtype == np.int8))).view(dtype)


def layer_of(rng, shape, size, outputs, share, zero_point, dtype, **keywords):
    """Its weights are extreme, so that any product left to saturate would show."""
    depth = shape[3] // keywords.get("groups", 1)
    weights = rng.choice(np.int8([-128, -128, 127, 127, 3]), (size, size, depth, outputs))
    offset = np.iinfo(dtype).min
    quants = {
        "input_quant": ac.Quantization(1.0, zero_point + offset),
        "weight_quant": ac.Quantization(1.0),
        "output_quant": ac.Quantization(130.0 * size * depth**0.5, 128 + offset),
    }
    x = with_outliers(rng, shape, share, zero_point, dtype)
    return Layer("conv", x, weights, None, quants | {"padding": "same"} | keywords)


@pytest.mark.parametrize("zero_point", [0, 72, 130, 255])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_outliers_either_side_of_any_zero_point(rng, dtype, zero_point):
    for share in (0, 0.004, 0.02):
        layer = layer_of(rng, (1, 9, 13, 64), 1, 40, share, zero_point, dtype)
        layer.check(family="gemm", sides=SIDES)


@pytest.mark.parametrize(
    ("channels", "size", "keywords"),
    [
        (37, 1, {}),
        (44, 1, {"stride": 2}),
        (13, 3, {"activation": "hard_swish"}),
        (64, 3, {"stride": 2, "dilation": 2}),
        (136, 3, {"groups": 2}),
    ],
)
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_outliers_in_each_way_of_gathering(rng, dtype, channels, size, keywords):
    layer = layer_of(rng, (2, 7, 6, channels), size, 42, 0.004, 100, dtype, **keywords)
    layer.check(family="gemm", sides=SIDES)


def test_blocks_of_quads_and_of_pairs_follow_each_other(rng):
    layer = layer_of(rng, (5, 10, 10, 96), 1, 24, 0.004, 0, np.uint8)
    layer.x[1::2] = with_outliers(rng, layer.x[1::2].shape, 0.3, 0, np.uint8)
    layer.check(family="gemm")

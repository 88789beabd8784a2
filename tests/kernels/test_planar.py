"""The planar and grouped kernels, and the others on planar tensors."""

import numpy as np
import pytest

import armcore as ac
from tests.support import SIDES, assert_same_bits, thinned
from tests.support.convolutions import plain_layer, random_layer, run_guarded
from tests.support.layers import run_every_way

TYPES = ["f32", "f16", "u8", "s8_per_channel"]
# The input's shape, the filter's size, the multiplier, and the keywords.
DEPTHWISE = [
    ((2, 19, 300, 1), 3, 1, {"padding": "same", "activation": "relu"}),
    ((1, 12, 37, 3), (3, 4), 1, {"padding": 5, "stride": (2, 1)}),
    ((1, 17, 35, 2), 5, 3, {"padding": 2, "stride": 2}),
    ((1, 2, 150, 5), (1, 7), 1, {"stride": (1, 3), "dilation": 2}),
    ((1, 11, 9, 2), 3, 1, {"padding": "same", "dilation": (9, 300)}),
]
# Each group's inputs and outputs, the filter's size, and the keywords.
GROUPED = [
    (4, 4, 3, {"padding": 1}),
    (8, 8, 3, {"padding": 1, "stride": 2}),
    (16, 16, 3, {"padding": "same", "dilation": 2}),
    (12, 20, 1, {"activation": "relu6"}),
]
DENSE = [
    ("planar_mixing", "f32", (1, 3, 101, 3), 3, 17, {"padding": 1, "stride": (1, 2)}),
    ("planar_mixing", "f16", (2, 7, 9, 6), 1, 5, {"groups": 2}),
    ("planar_mixing", "f32", (1, 9, 40, 20), 1, 16, {"activation": "relu"}),
    ("planar_mixing", "f32", (2, 11, 13, 26), 1, 11, {"groups": 2, "activation": "silu"}),
    ("winograd_4x4", "f32", (1, 70, 70, 17), 3, 18, {"padding": 1}),
    ("gemm", "u8", (3, 9, 7, 35), 3, 33, {"padding": ((30, 20), (1, 1)), "stride": 2}),
]


def check_planes(layer, kernel):
    """Planar tensors give the bits that channels-last ones do."""
    planar = layer.as_nchw()
    name = layer.operator(kernel=kernel).plan(layer.x.shape, layer.x.dtype).kernel
    expected = layer.operator(kernel=name)(layer.x).transpose(0, 3, 1, 2).copy()
    op = planar.operator(kernel=name)
    assert_same_bits(run_guarded(op, planar.x, expected), expected)
    assert_same_bits(run_every_way(op, planar.x), expected)


@pytest.mark.parametrize("types", thinned(TYPES))
@pytest.mark.parametrize(("shape", "size", "multiplier", "keywords"), DEPTHWISE)
def test_depthwise(rng, shape, size, multiplier, keywords, types):
    layer = random_layer(rng, "depthwise", types, shape, size, multiplier, **keywords)
    layer.check(family="planar", sides=SIDES)
    result = run_every_way(layer.operator(method="planar"), layer.x)
    assert_same_bits(result, layer.operator(method="native")(layer.x))
    check_planes(layer, "planar")


@pytest.mark.parametrize(
    ("shape", "multiplier", "keywords"),
    [
        ((2, 9, 530, 1), 1, {"padding": 1, "activation": "relu"}),
        ((1, 6, 3001, 1), 1, {"activation": "silu"}),
        ((1, 5, 175, 3), 1, {"padding": ((4, 0), (2, 37))}),
        ((1, 2, 515, 2), 2, {"padding": 3}),
        ((1, 7, 1, 520), 1, {"padding": 1}),
    ],
)
def test_wide_rows_are_filtered_where_they_lie(rng, shape, multiplier, keywords):
    layer = random_layer(rng, "depthwise", "f32", shape, 3, multiplier, **keywords)
    expected, op = layer.operator(method="native")(layer.x), layer.operator(method="planar")
    for side in SIDES:
        assert_same_bits(run_guarded(op, layer.x, expected, side), expected)
    assert_same_bits(run_every_way(op, layer.x), expected)
    check_planes(layer, "planar")


def test_sums_beyond_what_float32_holds_are_exact():
    x, weights = np.full((1, 19, 19, 1), 255, np.uint8), np.full((19, 19, 1), 255, np.uint8)
    bias = np.int32([7 - 19 * 19 * 255 * 255])
    op = plain_layer("depthwise", x, weights, bias).operator(method="planar")
    assert op(x).ravel().tolist() == [7]


@pytest.mark.parametrize("types", thinned(TYPES))
@pytest.mark.parametrize(("inputs", "outputs", "size", "keywords"), GROUPED)
def test_narrow_groups(rng, inputs, outputs, size, keywords, types):
    shape = 1, 5, 31, 3 * inputs
    layer = random_layer(rng, "conv", types, shape, size, outputs, groups=3, **keywords)
    layer.check(family="grouped", sides=SIDES)
    run_every_way(layer.operator(method="grouped"), layer.x)


def test_a_nan_stays_in_its_group():
    x = np.ones((1, 3, 3, 16), np.float32)
    x[0, 1, 1, 5] = np.nan
    y = ac.conv2d(x, np.ones((3, 3, 4, 16), np.float32), groups=4, method="grouped")
    np.testing.assert_array_equal(y.ravel(), [36] * 4 + [np.nan] * 4 + [36] * 8)


@pytest.mark.parametrize(("kernel", "types", "shape", "size", "width", "keywords"), DENSE)
def test_planes_of_other_layers(rng, kernel, types, shape, size, width, keywords):
    layer = random_layer(rng, "conv", types, shape, size, width, **keywords)
    if kernel == "planar_mixing":
        layer.check(family=kernel)
    check_planes(layer, kernel)

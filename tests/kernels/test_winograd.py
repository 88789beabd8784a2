"""Each Winograd form, fused in Conv2d and stage by stage."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

import armcore as ac
from armcore.ops.conv.winograd_matrices import matrices
from armcore.winograd import Winograd
from tests.support import SIDES, assert_close, assert_same_bits, guarded, guarded_empty, thinned
from tests.support.convolutions import FLOAT_TYPES, WINOGRAD_FORMS, random_layer, tolerance

every_form = pytest.mark.parametrize(("name", "tile", "size"), WINOGRAD_FORMS, ids=str)


@pytest.mark.parametrize(("tile", "size"), [(1, 1), (2, 3), (4, 3), (6, 3), (2, 5), (4, 5), (2, 7)])
def test_the_matrices_give_a_correlation_in_exact_arithmetic(tile, size):
    """Both sides are bilinear, so agreeing on every pair of unit vectors proves the identity."""
    at, g, bt = matrices(tile, size)
    points = range(tile + size - 1)
    assert all(type(entry) is Fraction for row in (*at, *g, *bt) for entry in row)
    assert (len(at), len(g), len(bt)) == (tile, len(points), len(points))
    for output, tap, pixel in itertools.product(range(tile), range(size), points):
        weight = sum(at[output][p] * g[p][tap] * bt[p][pixel] for p in points)
        assert weight == (pixel == output + tap)


@pytest.mark.parametrize("types", FLOAT_TYPES)
@every_form
def test_partial_tiles_borders_and_channel_tails(rng, name, tile, size, types):
    for n in thinned(range(1, 8)):
        shape = (1 + n % 2, n, 1 + 3 * n % 14, [1, 17, 8, 33, 3, 16, 21][n - 1])
        padding = [(k // 2 + n % 3, k // 2 + n % 2 * 8) for k in size]
        layer = random_layer(rng, "conv", types, shape, size, 78 - 11 * n, padding=padding)
        layer.check(family=name, sides=SIDES)


@every_form
def test_many_blocks_of_tiles_with_an_activation(rng, name, tile, size):
    layer = random_layer(rng, "conv", "f32", (3, 29, 31, 6), size, 9, activation=(-4, 6))
    with ac.num_threads(1):
        layer.check(family=name)


@every_form
def test_a_nan_stays_in_the_tiles_that_read_it(rng, name, tile, size):
    layer = random_layer(
        rng, "conv", "f32", (3, 17, 17, 3), size, padding="same", activation="relu6"
    )
    op = layer.operator(kernel=name)
    clean, first = (
        op(layer.x),
        [np.arange(17) // t * t - k // 2 for t, k in zip(tile, size, strict=True)],
    )
    for pixel in [(0, 0), (5, 6), (8, 11), (16, 12)]:
        x = layer.x.copy()
        x[(1, *pixel, 2)] = np.nan
        rows, columns = (
            (start <= p) & (p < start + t + k - 1)
            for start, p, t, k in zip(first, pixel, tile, size, strict=True)
        )
        reached = np.zeros(clean.shape, bool)
        reached[1] = np.outer(rows, columns)[..., np.newaxis]
        y = op(x)
        assert_same_bits(y[~reached], clean[~reached])
        assert np.isnan(y[np.isnan(layer.but(x=x).expected)]).all()


@pytest.mark.parametrize(("padding", "side"), [("same", "end"), ("valid", "start")])
@every_form
def test_the_stages_make_the_convolution_in_exactly_their_storage(
    rng, name, tile, size, padding, side
):
    layer = random_layer(rng, "conv", "f32", (3, 9, 11, 19), size, 21, padding=padding)
    stages = Winograd(layer.x.shape, layer.weights.shape, padding=padding, tile=max(tile))
    sizes = stages.weight_storage_size(), stages.input_storage_size(), stages.output_storage_size()
    storage = [guarded_empty(count, np.float32, side) for count in sizes]
    out = guarded_empty(stages.output_shape, np.float32, side)

    weights = stages.transform_weights(guarded(layer.weights, side), storage[0])
    inputs = stages.transform_input(guarded(layer.x, side), storage[1])
    products = stages.multiply(inputs, weights, storage[2])
    assert stages.transform_output(products, guarded(layer.bias, side), out) is out

    assert_close(out, layer.expected, tolerance(name))
    for stack, given in zip((weights, inputs, products), storage, strict=True):
        assert len(stack) == np.prod(np.add(tile, size) - 1)
        assert np.isfinite(given).all()
        assert (stack.ctypes.data, stack.size) == (given.ctypes.data, given.size)

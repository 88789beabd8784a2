"""The rolling 8-bit depthwise tiles: their factored weights, and their blocks of channels."""

import itertools

import numpy as np
import pytest

import armcore as ac
from armcore.ops.conv.packing import pack_triples
from armcore.scheduler import Hints
from tests.support import SIDES, assert_same_bits
from tests.support.convolutions import ROUNDINGS, plain_layer, random_layer, run_guarded

pytestmark = pytest.mark.dot_product

EDGES = [-128, -127, -126, -65, -64, -2, -1, 0, 1, 2, 63, 64, 65, 126, 127]


def as_filters(columns):
    """Each column of three weights, three times over."""
    return np.array(columns).T[:, np.newaxis].repeat(3, axis=1)


def assert_factors(weights, centre):
    lanes = pack_triples(weights, centre, True).reshape(3, 2, -1, 1)
    brackets = lanes[:, 0].view(np.int8).reshape(3, -1, 2, 2).astype(int)
    terms = lanes[:, 1].view(np.int16)[..., np.newaxis] * brackets
    rows = [terms[..., 0, 0], terms[..., 1].sum(-1), terms[..., 1, 0]]
    np.testing.assert_array_equal(rows, weights.astype(int) - centre)
    assert 255 * brackets.clip(0, None).sum(-1).max() < 2**15
    assert 255 * brackets.clip(None, 0).sum(-1).min() >= -(2**15)


def test_every_column_of_bytes_has_factors_that_cannot_saturate():
    codes = np.arange(-128, 128, dtype=np.int8)
    for axes in ([EDGES, codes, EDGES], [codes, EDGES, codes]):
        columns = np.stack(np.meshgrid(*map(np.int8, axes)))
        assert_factors(columns.reshape(3, 3, -1), 0)


@pytest.mark.parametrize("centre", [90, 151])
def test_weights_of_nine_bits_have_factors(centre):
    codes = [0, 1, centre - 1, centre, centre + 1, 200, 254, 255]
    columns = [c for c in itertools.product(codes, repeat=3) if c[0] != c[2]]
    assert_factors(as_filters(columns).astype(np.uint8), centre)


def test_weights_without_factors_take_another_tile(rng):
    weights = as_filters([(251, 1, 251)] * 16).astype(np.uint8)
    assert pack_triples(weights, 0, True) is None
    x = rng.integers(0, 2, (1, 5, 5, 16), np.uint8)
    layer = plain_layer("depthwise", x, weights, output_quant=ac.Quantization(8.0))
    assert not any("rolling" in name for name in layer.operators())
    layer.check()


@pytest.mark.parametrize("stride", [1, 2])
def test_extreme_weights_meet_extreme_inputs(rng, stride):
    weights = as_filters(list(itertools.product(EDGES[::2], repeat=3))).astype(np.int8)
    x = rng.choice(np.int8([-128, 127]), (1, 7, 7, weights.shape[2]))
    quant = ac.Quantization(1200.0)
    plain_layer("depthwise", x, weights, stride=stride, output_quant=quant).check(family="3x3")


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("types", ["u8", "s8_per_channel"])
def test_every_kind_of_last_block(rng, types, stride):
    cases = zip([16, 23, 32, 40, 48, 63, 64, 70, 120], itertools.cycle(ROUNDINGS))
    for channels, rounding in cases:
        options = {"stride": stride, "padding": 1, "rounding": rounding}
        layer = random_layer(rng, "depthwise", types, (1, 9, 4, channels), **options)
        layer.but(activation="relu" if channels % 16 else None).check(family="3x3", sides=SIDES)


@pytest.mark.parametrize("channels", [70, 88, 144])
def test_no_channel_passes_through_a_table_twice(rng, channels):
    """The last block may overlap the one before it."""
    shape = 1, 6, 5, channels
    layer = random_layer(rng, "depthwise", "s8_per_channel", shape, activation="hard_swish")
    for name, op in layer.operators("3x3").items():
        with ac.num_threads(3):
            y = run_guarded(op, layer.x, layer.expected, hints=Hints(0, "dynamic", 1000), mws=1)
        assert_same_bits(y, layer.expected, name)

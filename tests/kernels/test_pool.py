import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import armcore as ac
from armcore.reference import layers, quantized_layers
from tests.support import assert_close
from tests.support.layers import CHANNELS, layer_types, run_every_way, values
from tests.support.operators import AveragePool, MaxPool

POOLS = {"max": MaxPool, "average": AveragePool}
every_kind = pytest.mark.parametrize("kind", POOLS)


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def check(x, kind, size, **geometry):
    reference = layers if x.dtype == np.float32 else quantized_layers
    y = run_every_way(POOLS[kind](size, **geometry), x)
    assert_close(y, reference.pool(x, kind, size, **geometry))


@every_kind
@given(
    layer_types,
    pairs(1, 9),
    pairs(1, 4),
    st.fixed_dictionaries(
        {
            "stride": pairs(1, 3),
            "dilation": pairs(1, 3),
            "padding": st.tuples(pairs(0, 3), pairs(0, 3)),
            "ceil_mode": st.booleans(),
        }
    ),
    st.booleans(),
)
def test_any_geometry(kind, dtype, image, size, geometry, count_padding):
    for axis in range(2):
        reach = (size[axis] - 1) * geometry["dilation"][axis] + 1
        assume(reach <= image[axis] + sum(geometry["padding"][axis]))
    if kind == "average" and dtype == np.float32:
        geometry["count_include_pad"] = count_padding
    check(values(np.random.default_rng(0), (2, *image, 19), dtype), kind, size, **geometry)


@every_kind
@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int8])
@pytest.mark.parametrize("size", [(2, 2), (3, 3)])
def test_any_channel_count(rng, kind, dtype, size):
    for channels in CHANNELS:
        check(values(rng, (1, 4, 5, channels), dtype), kind, size, padding=((1, 1), (0, 1)))


@pytest.mark.parametrize("channels", [3, 20])
@every_kind
def test_activations(rng, kind, channels):
    x, quant = values(rng, (1, 5, 5, channels), np.int8), ac.Quantization(0.1, -3)
    plain, clamped = POOLS[kind](2), POOLS[kind](2, activation="relu6", quant=quant)
    assert_close(clamped(x), plain(x).clip(-3, 57))
    assert_close(clamped(np.float32(x)), plain(np.float32(x)).clip(0, 6))


def test_averages_of_codes_round_away_from_zero():
    x = np.int8([[1, -1, 127, -128], [2, -2, 126, -127]]).reshape(1, 1, 2, 4)
    assert AveragePool((1, 2))(x).ravel().tolist() == [2, -2, 127, -128]


def test_a_sum_beyond_float32_divides_exactly():
    x = np.full((1, 600, 600, 2), 255, np.uint8)
    x[0, :300] = 254
    x[0, -1, -1, 1] = 254
    assert AveragePool(600)(x).ravel().tolist() == [255, 254]


@every_kind
def test_nan_reaches_only_its_windows(kind):
    x = np.zeros((1, 4, 4, 20), np.float32)
    x[0, 1, 1, 17] = np.nan
    found = np.argwhere(np.isnan(POOLS[kind](2, activation="relu")(x)))
    assert found.tolist() == [[0, row, column, 17] for row in (0, 1) for column in (0, 1)]


def test_same_padding_puts_the_odd_one_after():
    x = np.arange(4, dtype=np.float32).reshape(1, 1, 4, 1)
    assert MaxPool(3, stride=2, padding="same")(x).ravel().tolist() == [2, 3]


def test_refusals():
    with pytest.raises(ValueError, match="larger than the padded input"):
        MaxPool(3, dilation=2)(np.zeros((1, 4, 4, 1), np.float32))
    with pytest.raises(ValueError, match=r"expected \(N, H, W, C\)"):
        MaxPool(1)(np.zeros((4, 4), np.float32))
    with pytest.raises(ValueError, match="cannot average"):
        AveragePool(4096).plan((1, 4096, 4096, 1), np.uint8)

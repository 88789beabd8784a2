import numpy as np
import pytest

from armcore.reference import layers
from tests.support import assert_close, assert_same_bits
from tests.support.layers import CHANNELS, run_every_way, values
from tests.support.operators import Resize

SIZES = [(8, 14), (1, 1), (3, 10), (4, 7), (13, 2)]
every_placement = pytest.mark.parametrize(
    "coordinates",
    [
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_half_pixel_for_nn",
    ],
)


@every_placement
@pytest.mark.parametrize("nearest", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_nearest(rng, coordinates, nearest):
    x, options = values(rng, (2, 4, 7, 3), np.int16), dict(coordinates=coordinates, nearest=nearest)
    for size in SIZES:
        assert_same_bits(Resize(size, **options)(x), np.int16(layers.resize(x, size, **options)))


@every_placement
def test_linear(rng, coordinates):
    x, options = values(rng, (2, 4, 7, 3), np.float32), dict(mode="linear", coordinates=coordinates)
    for size in SIZES:
        assert_close(Resize(size, **options)(x), layers.resize(x, size, **options))
    expected = layers.resize(x, (6, 4), scales=(1.7, 0.6), **options)
    assert_close(Resize((6, 4), scales=(1.7, 0.6), **options)(x), expected)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int8])
def test_any_channel_count(rng, mode, dtype):
    """Doubling has weights in quarters, so every rule for codes is exact before it rounds."""
    for channels in CHANNELS:
        x = values(rng, (2, 3, 2, channels), dtype)
        expected = layers.resize(x, (6, 4), mode)
        if dtype != np.float32:
            expected = np.trunc(expected + np.copysign(0.5, expected)).astype(dtype)
        assert_close(run_every_way(Resize((6, 4), mode=mode, rule="tflite"), x), expected)

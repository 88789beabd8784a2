"""The kernel for few output channels. The convolutions' sweeps also run it where it applies."""

import numpy as np
import pytest

from armcore.runtime.cpu import LANES
from tests.support import SIDES, assert_close, thinned
from tests.support.convolutions import random_layer, random_values
from tests.support.layers import run_every_way
from tests.support.weighted import Bound

# The kind, the input's shape, the filter's size and width, and the keywords.
LAYERS = [
    ("conv", (1, 1, 2300, 1), (1, 70), 1, {"stride": (1, 2)}),
    ("conv", (2, 23, 19, 33), (5, 3), 1, {"padding": "same"}),
    ("conv", (1, 9, 21, 5), 3, 2, {"padding": 12, "stride": (2, 3)}),
    ("conv", (1, 4, 9, 16), (2, 1), 2, {"activation": "relu6"}),
]


@pytest.mark.parametrize("types", thinned(["f32", "f16"]))
@pytest.mark.parametrize(("kind", "shape", "size", "width", "keywords"), LAYERS)
def test_bands_borders_and_splits(rng, kind, shape, size, width, keywords, types):
    layer = random_layer(rng, kind, types, shape, size, width, **keywords)
    layer.check(family="direct", sides=SIDES)
    run_every_way(layer.operator(method="direct"), layer.x)


def test_every_number_of_output_channels(rng):
    for width in range(1, LANES // 2 + 1):
        random_layer(rng, "conv", "f32", (1, 4, 11, 7), 3, width).check(family="direct_filter")


def test_the_epilogue_and_a_nan(rng):
    layer = random_layer(rng, "conv", "f32", (1, 6, 20, 3), 3, 2, padding=1)
    layer.x[0, 2, 9] = np.nan
    residual, slopes = (
        random_values(rng, shape, np.float32)
        for shape in (layer.expected.shape, layer.expected.shape[3])
    )
    op = Bound(layer.but(method="direct"), slopes, residual=True, function="prelu")
    total = layer.expected + residual
    assert_close(op._run((layer.x, residual)), np.where(total < 0, total * slopes, total))

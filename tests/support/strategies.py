"""Hypothesis strategies for schedules and convolution layers."""

import numpy as np
from hypothesis import strategies as st

from armcore.scheduler import Hints
from tests.support.convolutions import ROUNDINGS, TYPES, random_layer

hints = st.builds(
    Hints,
    st.sampled_from([0, 1, 2, 3, 4, 5, "all"]),
    st.sampled_from(["static", "dynamic"]),
    st.integers(0, 12),
)
activations = st.sampled_from([None, "relu", "relu6", (-1.5, 2.25)])


def _pairs(*values):
    """Mostly equal on both axes, as the specialised kernels need."""
    one = st.sampled_from(values)
    return st.one_of(one.map(lambda n: (n, n)), one.map(lambda n: (n, n)), st.tuples(one, one))


@st.composite
def layers(draw, kind):
    size = draw(_pairs(3, 3, 5, 1, 2, 7))
    stride, dilation = draw(_pairs(1, 1, 2, 3)), draw(_pairs(1, 1, 1, 2, 3))
    sides = st.tuples(st.integers(0, 4), st.integers(0, 4))
    padding = draw(st.tuples(sides, sides))
    image = [
        max(1, (k - 1) * d + 1 - sum(p)) + draw(st.integers(0, 17))
        for k, d, p in zip(size, dilation, padding, strict=True)
    ]
    keywords = {
        "stride": stride,
        "dilation": dilation,
        "padding": draw(st.sampled_from([padding, "same"])),
        "activation": draw(activations),
        "rounding": draw(st.sampled_from(ROUNDINGS)),
    }
    if kind == "depthwise":
        channels, width = draw(st.integers(1, 70)), draw(st.sampled_from([1, 1, 2, 3]))
    else:
        keywords["groups"] = draw(st.sampled_from([1, 1, 2, 3]))
        channels, width = keywords["groups"] * draw(st.integers(1, 20)), draw(st.integers(1, 70))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = (draw(st.integers(1, 2)), *image, channels)
    types = draw(st.sampled_from(["f32", *TYPES]))
    return random_layer(rng, kind, types, shape, size, width, **keywords)

"""ShuffleNet stages as PyTorch exports them, whose shuffles should cost few copies."""

import math

import numpy as np
import pytest

from tests.onnx_reader.sketch import Sketch, assert_outputs, is_copy, qdq

BATCH, SIZE = 2, (3, 5)


def convolve(s, x, inputs, outputs, **attributes):
    weights = s.random(outputs, inputs, 1, 1) / np.float32(inputs**0.5)
    return s("Relu", s("Conv", x, weights, s.random(outputs), **attributes))


def deal(s, x, width):
    """The even and the odd channels."""
    pairs = s("Transpose", s("Reshape", x, [BATCH * width, 2, -1]), perm=[1, 0, 2])
    halves = s("Reshape", pairs, [2, BATCH, width, *SIZE])
    return s("Gather", halves, 0), s("Gather", halves, 1)


def stage(s, width, blocks, branch=None):
    branch = branch or (lambda x: convolve(s, x, width, width))
    image = s.input(BATCH, 3, *SIZE)
    x = s("Concat", convolve(s, image, 3, width), convolve(s, image, 3, width), axis=1)
    for _ in range(blocks):
        kept, read = deal(s, x, width)
        x = s("Concat", kept, branch(read), axis=1)
    return s.finish(convolve(s, x, 2 * width, 1))


def copied_channels(model):
    """Leaves out the input's own transpose."""
    layers = filter(is_copy, model.plan().layers)
    return sum(math.prod(layer.output_shape) for layer in layers) / (BATCH * math.prod(SIZE)) - 3


@pytest.mark.parametrize("width", [1, 2, 3, 8, 13, 24])
@pytest.mark.parametrize("blocks", [1, 2, 7])
def test_any_width_and_depth(width, blocks):
    stage(Sketch(13), width, blocks).check()


def test_a_block_copies_a_quarter_of_its_channels():
    s = stage(Sketch(13), 16, 4)
    assert copied_channels(s.check()) == 4 * 8 + 16  # The last concatenation takes its older half.
    assert copied_channels(s.check(optimize=False)) == 4 * 32


def test_any_one_tensor_can_be_asked_for_with_the_output():
    s = stage(Sketch(13), 6, 3)
    names = [node.output[0] for node in s.graph.node]
    model, expected = s.load(), s.expected(extra=names[:-1])
    for name in names[:-1]:
        wanted = {key: expected[key] for key in (name, names[-1])}
        assert_outputs(model.run(s.feeds, list(wanted)), wanted)


@pytest.mark.parametrize(
    "branch",
    [
        lambda s, x: s("Sigmoid", convolve(s, x, 8, 8)),
        lambda s, x: convolve(s, s("Tanh", x), 8, 8),
        lambda s, x: convolve(s, x, 4, 8, group=2),
        lambda s, x: s("Add", s("Conv", x, s.random(8, 8, 1, 1)), x),
        lambda s, x: s("Concat", *[convolve(s, x, 8, 4)] * 2, axis=1),
        lambda s, x: s("Concat", convolve(s, x, 8, 3), convolve(s, x, 8, 5), axis=1),
        lambda s, x: x,
    ],
    ids=[
        "ends otherwise",
        "starts otherwise",
        "grouped",
        "residual",
        "twice",
        "two readers",
        "none",
    ],
)
def test_other_branches(branch):
    s = Sketch(13)
    stage(s, 8, 3, lambda x: branch(s, x)).check()


def test_per_channel_scales_follow_their_filters():
    s, quant = Sketch(13), (2**-4, np.int8(-5))

    def layer(x):
        scales = np.float32(2.0 ** s.rng.integers(-9, -6, 8))
        weights = s("DequantizeLinear", s.random(8, 8, 1, 1, dtype=np.int8), scales, axis=0)
        return qdq(s, s("Conv", x, weights), *quant)

    image = qdq(s, s.input(BATCH, 8, *SIZE), *quant)
    x = s("Concat", layer(image), layer(image), axis=1)
    for _ in range(3):
        kept, read = deal(s, x, 8)
        x = qdq(s, s("Concat", kept, layer(read), axis=1), *quant)
    model = s.finish(x).check(tolerance=0)
    assert copied_channels(model) < 3 * 16


@pytest.mark.parametrize("width", [8, 7, 2])
def test_a_shuffle_that_is_then_halved_is_not_copied_for_each_half(width):
    """torchvision's form. Halves of an odd width cut a pair, so they come from one whole copy."""
    s = Sketch(13)
    x = convolve(s, s.input(BATCH, 3, *SIZE), 3, 2 * width)
    x = s("Transpose", s("Reshape", x, [BATCH, 2, width, *SIZE]), perm=[0, 2, 1, 3, 4])
    x = s("Reshape", x, [BATCH, -1, *SIZE])
    halves = [s("Slice", x, [start], [start + width], [1]) for start in (0, width)]
    model = s.finish(s("Add", *(convolve(s, half, width, 1) for half in halves))).check()
    assert copied_channels(model) == 2 * width

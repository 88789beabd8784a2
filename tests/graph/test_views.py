"""Views and concatenations give NumPy's results, and copy only where they must."""

import re

import numpy as np
import pytest

from tests.graph.sketches import floats, sketch

NHWC, NCHW = (0, 2, 3, 1), (0, 3, 1, 2)


def random_shape(rng, size):
    shape = []
    for _ in range(rng.integers(0, 4)):
        shape.append(rng.choice([n for n in range(1, size + 1) if size % n == 0]))
        size //= shape[-1]
    return rng.permutation([*shape, size])


def random_step(rng, b, pairs):
    """Applies one random operator to a (tensor, array) pair, in the graph and in NumPy."""
    x, array = pairs[-rng.integers(1, min(len(pairs), 2) + 1)]
    axis = rng.integers(x.ndim)
    before = (slice(None),) * axis
    match rng.integers(9):
        case 0 | 1:
            order = rng.permutation(x.ndim)
            return b.transpose(x, order), array.transpose(order)
        case 2 | 3:
            shape = random_shape(rng, x.size)
            return b.reshape(x, shape), array.reshape(shape)
        case 4:
            key = (*before, slice(rng.integers(x.shape[axis]), None, rng.choice([1, 1, 2, -1, -2])))
            return b.index(x, key), array[key]
        case 5:
            parts = [(x, array), (b.clamp(x, 0, np.inf), array.clip(0)), *pairs]
            others = np.delete(x.shape, axis).tolist()
            parts = [p for p in parts if p[0].ndim == x.ndim]
            parts = [p for p in parts if np.delete(p[0].shape, axis).tolist() == others][:3]
            return b.concat([p[0] for p in parts], axis), np.concatenate(
                [p[1] for p in parts], axis
            )
        case 6:
            pads = [(1, 2) if i == axis else (0, 0) for i in range(x.ndim)]
            return b.pad(x, pads, "edge"), np.pad(array, pads, "edge")
        case 7:
            indices = rng.integers(-x.shape[axis], x.shape[axis], rng.integers(1, 4))
            return b.take(x, b.constant(indices), axis), array.take(indices, axis)
        case _:
            first = (*before, slice(0, 1))
            spread = b.broadcast(b.index(x, first), x.shape)
            return b.binary(x, spread, "sub"), array - array[first]


@pytest.mark.parametrize("seed", range(200))
def test_random_programs_equal_numpy(seed):
    image, expected = floats(2, 3, 4, 6), {}

    def build(b, x):
        rng, pairs = np.random.default_rng(seed), [(x, image)]
        for _ in range(8):
            pairs.append(random_step(rng, b, pairs))
        named = dict(zip([*"abcdefg", "y"], pairs[1:], strict=True))
        expected.update({name: array for name, (_, array) in named.items()})
        return {name: tensor for name, (tensor, _) in named.items()}

    model = sketch(build, image)
    for names in (["y"], ["g", "d", "y"], list(expected)):
        for name, actual in model.run({"x": image}, names).items():
            np.testing.assert_array_equal(actual, expected[name], strict=True)


def nchw_conv(b, x, channels):
    weights = b.constant(floats(1, 1, x.shape[1], channels))
    return b.transpose(b.conv2d(b.transpose(x, NHWC), weights), NCHW)


def copies(model):
    return sum(bool(re.search("copy|transpose", layer.kernel)) for layer in model.plan().layers)


@pytest.mark.parametrize("batch", [1, 3])
def test_nchw_is_converted_only_at_the_edges(batch):
    def build(b, x):
        x = nchw_conv(b, x, 8)
        gate = b.unary(nchw_conv(b, b.mean(x, (2, 3), keepdims=True), 8), "sigmoid")
        x = b.binary(b.binary(x, gate, "mul"), b.constant(floats(8, 1, 1)), "prelu")
        x = b.pad(b.softmax(x, 1), [(0, 0), (0, 0), (1, 1), (2, 0)], "reflect")
        return {"y": nchw_conv(b, b.concat([nchw_conv(b, x, 4), nchw_conv(b, x, 5)], 1), 6)}

    assert copies(sketch(build, floats(batch, 3, 5, 7))) == 2


@pytest.mark.parametrize("batch", [1, 3])
def test_an_nchw_channel_shuffle_is_one_copy(batch):
    def build(b, x):
        x = b.reshape(b.transpose(x, NCHW), (batch, 2, 6, 5, 7))
        x = b.reshape(b.transpose(x, (0, 2, 1, 3, 4)), (batch, 12, 5, 7))
        return {"y": b.transpose(nchw_conv(b, x, 4), NHWC)}

    image = floats(batch, 5, 7, 12)
    model = sketch(build, image)
    shuffled = image[..., np.arange(12).reshape(2, 6).T.ravel()]
    np.testing.assert_allclose(model(image), shuffled @ floats(12, 4), atol=1e-5)
    assert copies(model) == 1


def test_split_and_concatenated_channels_are_used_in_place():
    def build(b, x):
        halves = [b.index(x, (*[slice(None)] * 3, slice(i, i + 4))) for i in (0, 4)]
        return {
            "y": b.concat([b.conv2d(half, b.constant(floats(1, 1, 4, 3))) for half in halves], 3)
        }

    image = floats(2, 5, 7, 8)
    model = sketch(build, image)
    expected = (image.reshape(2, 5, 7, 2, 4) @ floats(4, 3)).reshape(2, 5, 7, 6)
    np.testing.assert_allclose(model(image), expected, atol=1e-5)
    assert len(model.plan().layers) == 2

"""Each fold removes the layers that it should, and none changes a result."""

import numpy as np
import pytest

from armcore.graph.evaluate import reference_outputs
from tests.graph.litert_oracle import assert_matches
from tests.graph.sketches import floats, sketch

BORDER = [(0, 0), (1, 2), (0, 1), (0, 0)]


def conv(b, x, seed=1, groups=1):
    weights = floats(3, 3, x.shape[3] // groups, 6, seed=seed)
    return b.conv2d(x, b.constant(weights), b.constant(floats(6)), padding="same", groups=groups)


def relu(b, x):
    return b.clamp(x, 0, np.inf)


def apply(b, x, operation, *shape):
    return b.binary(x, b.constant(floats(*shape, seed=2)), operation)


def batch_norm(b, x):
    for operation in ("sub", "div", "mul", "add"):
        x = apply(b, x, operation, 6)
    return x


def rectified_and_plain(b, x):
    y = conv(b, x)
    return b.binary(relu(b, y), y, "sub")


def doubled(b, x):
    y = conv(b, x)
    return b.binary(y, y, "add")


def residual_into_concat(b, x):
    return b.concat([b.binary(conv(b, x), x, "add"), conv(b, x, seed=2)], 3)


def residual_from_a_view(b, x):
    return b.binary(conv(b, x), b.index(x, (slice(None), slice(None, None, -1))), "add")


CASES = {  # The network, and the layers that remain.
    "padding": (lambda b, x: conv(b, b.pad(b.pad(x, BORDER), BORDER)), 1),
    "padding before depthwise": (lambda b, x: conv(b, b.pad(x, BORDER), groups=6), 1),
    "padding before a transpose": (
        lambda b, x: conv(b, b.transpose(b.pad(x, BORDER), (0, 2, 1, 3))),
        1,
    ),
    "padding that becomes channels": (
        lambda b, x: conv(b, b.transpose(b.pad(x, BORDER), (0, 3, 2, 1))),
        3,
    ),
    "padding before a crop": (
        lambda b, x: conv(b, b.index(b.pad(x, BORDER), [slice(1, None)] * 2)),
        2,
    ),
    "padding with ones": (lambda b, x: conv(b, b.pad(x, BORDER, value=1.0)), 2),
    "reflection": (lambda b, x: conv(b, b.pad(x, BORDER, "reflect")), 2),
    "channel padding": (lambda b, x: conv(b, b.pad(x, [(0, 0), (0, 0), (0, 0), (0, 2)])), 2),
    "padding before a pool": (lambda b, x: b.pool(b.pad(x, BORDER), "max", (2, 2)), 2),
    "batch norm": (lambda b, x: relu(b, batch_norm(b, conv(b, x))), 1),
    "batch norm after depthwise": (lambda b, x: batch_norm(b, conv(b, x, groups=6)), 1),
    "scale after an activation": (lambda b, x: apply(b, relu(b, conv(b, x)), "mul", 6), 2),
    "scale by column": (lambda b, x: apply(b, conv(b, x), "mul", 6, 1), 2),
    "constant minus": (lambda b, x: b.binary(b.constant(floats(6)), conv(b, x), "sub"), 2),
    "residual": (lambda b, x: relu(b, b.binary(x, conv(b, x), "add")), 1),
    "two branches": (lambda b, x: b.binary(conv(b, x), conv(b, x, seed=2), "add"), 2),
    "residual after an activation": (lambda b, x: b.binary(x, relu(b, conv(b, x)), "add"), 2),
    "scale after a residual": (lambda b, x: apply(b, b.binary(x, conv(b, x), "add"), "mul", 6), 2),
    "residual into a concatenation": (residual_into_concat, 3),
    "residual from a view": (residual_from_a_view, 2),
    "added to itself": (doubled, 2),
    "two readers": (rectified_and_plain, 3),
    "two activations": (lambda b, x: b.clamp(relu(b, conv(b, x)), -2, -1), 2),
    "activation of a sum": (lambda b, x: relu(b, apply(b, x, "add", 6)), 1),
}


@pytest.mark.parametrize("name", CASES)
def test_folding_keeps_the_result(name):
    (network, layers), image = CASES[name], floats(2, 5, 6, 6)
    folded, plain = (sketch(lambda b, x: {"y": network(b, x)}, image, on) for on in (True, False))
    assert len(folded.plan().layers) == layers
    assert_matches(folded(image), plain(image), tolerance=1e-5)
    assert_matches(folded(image), reference_outputs(folded, {"x": image})["y"], tolerance=1e-5)


def test_division_by_zero_is_not_folded():
    def build(b, x):
        return {"y": b.binary(conv(b, x), b.constant(np.zeros(6, np.float32)), "div")}

    image = floats(1, 4, 4, 3)
    assert np.isinf(sketch(build, image)(image)).all()


def test_a_tensor_that_folding_would_remove_can_be_asked_for():
    def build(b, x):
        padded = b.pad(x, BORDER)
        linear = conv(b, padded)
        return {"padded": padded, "linear": linear, "y": relu(b, linear)}

    image = floats(1, 4, 4, 3)
    results = sketch(build, image).run({"x": image}, ["padded", "linear", "y"])
    np.testing.assert_array_equal(results["padded"], np.pad(image, BORDER))
    assert results["linear"].min() < 0
    np.testing.assert_array_equal(results["y"], results["linear"].clip(0))


@pytest.mark.parametrize(
    ("average", "side", "layers"),
    [
        (lambda b, x: b.mean(x, (1, 2), True), 24, 2),
        (lambda b, x: b.mean(x, (1, 2), True), 8, 1),
        (lambda b, x: b.pool(x, "average", (24, 24)), 24, 2),
        (lambda b, x: b.pool(x, "average", (24, 24), stride=(24, 24), padding="same"), 24, 2),
        (lambda b, x: b.pool(x, "average", (24, 24), padding="same"), 24, 1),
        (
            lambda b, x: b.pool(x, "average", (24, 24), stride=(24, 24), padding=((1, 0),) * 2),
            24,
            1,
        ),
        (lambda b, x: b.pool(x, "average", (24, 24), activation=(0, 6)), 24, 1),
    ],
)
def test_a_large_image_is_averaged_by_rows(average, side, layers):
    x = floats(2, side, side, 20)
    split, whole = (sketch(lambda b, x: {"y": average(b, x)}, x, on) for on in (True, False))
    assert len(split.plan(x.shape).layers) == layers
    np.testing.assert_allclose(split(x), whole(x), atol=1e-6)

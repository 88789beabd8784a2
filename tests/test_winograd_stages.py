"""The storage and the refusals of armcore.winograd."""

import numpy as np
import pytest

import armcore as ac
from armcore.ops.conv.winograd_matrices import matrices
from armcore.winograd import Winograd
from tests.support import assert_close, assert_same_bits, awkward_layouts
from tests.support.convolutions import random_layer

SHAPES = (2, 5, 7, 3), (3, 3, 3, 5)


@pytest.fixture
def layer(rng):
    return random_layer(rng, "conv", "f32", SHAPES[0], padding="same")


@pytest.fixture
def calls(layer):
    """Each stage with valid arguments; the next parameter is where it writes."""
    stages = Winograd(*SHAPES)
    weights, inputs = stages.transform_weights(layer.weights), stages.transform_input(layer.x)
    return [
        (stages.transform_weights, [layer.weights]),
        (stages.transform_input, [layer.x]),
        (stages.multiply, [inputs, weights]),
        (stages.transform_output, [stages.multiply(inputs, weights), layer.bias]),
    ]


@pytest.mark.parametrize(
    ("shape", "outputs", "padding", "sizes"),
    [
        ((1, 8, 8, 16), 16, "same", (16 * 16 * 16, 16 * 16 * 16, 16 * 16 * 16)),
        ((3, 5, 5, 7), 17, "same", (16 * 7 * 32, 16 * 28 * 7, 16 * 3 * 12 * 32)),
        ((3, 5, 3, 7), 1, "valid", (16 * 7 * 16, 16 * 8 * 7, 16 * 3 * 4 * 16)),
    ],
)
def test_storage_sizes_are_acls(shape, outputs, padding, sizes):
    stages = Winograd(shape, (3, 3, shape[3], outputs), padding=padding)
    found = stages.weight_storage_size(), stages.input_storage_size(), stages.output_storage_size()
    assert found == sizes


def test_each_stage_is_its_formula(layer, calls):
    weights, inputs, products, y = (stage(*arguments) for stage, arguments in calls)
    _, g, bt = (np.array(matrix, np.float64) for matrix in matrices(2, 3))
    padded = np.pad(layer.x, [(0, 0), (1, 2), (1, 2), (0, 0)])
    tiles = np.lib.stride_tricks.sliding_window_view(padded, (4, 4), (1, 2))[:, ::2, ::2]
    assert_close(inputs, np.einsum("pi,qj,nhwcij->pqnhwc", bt, bt, tiles).reshape(16, 24, 3))
    transformed = np.einsum("pi,qj,ijco->pqco", g, g, layer.weights).reshape(16, 3, 5)
    assert_close(weights, np.pad(transformed, [(0, 0), (0, 0), (0, 11)]), 1e-7)
    assert_close(products, inputs.astype(np.float64) @ weights)
    assert_close(y, layer.expected)
    assert_close(Winograd(*SHAPES).transform_output(products), layer.but(bias=None).expected)


def test_any_layout_of_any_argument(calls):
    for stage, arguments in calls:
        expected = stage(*arguments)
        for index, argument in enumerate(arguments):
            for name, array in awkward_layouts(argument).items():
                changed = [*arguments[:index], array, *arguments[index + 1 :]]
                assert_same_bits(stage(*changed), expected, (stage, name))


def test_any_layout_of_the_storage(calls):
    for stage, arguments in calls[:3]:
        expected = stage(*arguments)
        for name, storage in awkward_layouts(np.full(expected.size + 5, 7, np.float32)).items():
            if storage.flags.writeable:
                stage(*arguments, storage)
                assert storage.tolist() == [*expected.ravel().tolist(), *[7] * 5], (stage, name)


def test_a_stage_may_write_over_its_input(calls):
    for stage, (first, *rest) in calls[:3]:
        expected = stage(first, *rest)
        storage = np.resize(first, max(first.size, expected.size))
        assert_same_bits(
            stage(storage[: first.size].reshape(first.shape), *rest, storage), expected
        )


def test_unusable_storage_is_refused_and_left_alone(calls):
    for stage, arguments in calls[:3]:
        size = stage(*arguments).size
        storage = np.full(size, 7, np.float32)
        for given, error, words in [
            (storage[1:], ValueError, f"storage.*{size - 1}.*{size}"),
            (storage.view(np.int32), TypeError, "storage.*int32"),
            (np.broadcast_to(storage, size), ValueError, "storage.*read-only"),
        ]:
            with pytest.raises(error, match=words):
                stage(*arguments, given)
        assert (storage == 7).all()


def test_arguments_of_another_shape_or_type_are_refused(calls):
    for stage, (first, *rest) in calls:
        with pytest.raises(ValueError, match="shape"):
            stage(first[1:], *rest)
        with pytest.raises(TypeError, match="float64"):
            stage(first.astype(np.float64), *rest)


@pytest.mark.parametrize(
    ("shapes", "keywords", "words"),
    [
        (((5, 7, 3), SHAPES[1]), {}, "input_shape"),
        ((SHAPES[0], (3, 3, 4, 5)), {}, "channels"),
        ((SHAPES[0], (4, 4, 3, 5)), {}, "winograd_2x2_3x3"),
        (((1, 2, 7, 3), SHAPES[1]), {"padding": "valid"}, "kernel"),
        (SHAPES, {"tile": 3}, "tile"),
        (SHAPES, {"padding": 1}, "padding"),
    ],
)
def test_an_impossible_problem_is_refused(shapes, keywords, words):
    with pytest.raises(ValueError, match=words):
        Winograd(*shapes, **keywords)


@pytest.mark.parametrize("shape", [(2, 40, 40, 32), (0, 4, 4, 32)])
def test_the_same_bits_on_any_thread_count(rng, shape):
    layer = random_layer(rng, "conv", "f32", shape, 3, 32, padding="same")
    stages, results = Winograd(shape, layer.weights.shape, tile=4), []
    for threads in (1, 3):
        with ac.num_threads(threads):
            inputs = stages.transform_input(layer.x)
            products = stages.multiply(inputs, stages.transform_weights(layer.weights))
            results.append(stages.transform_output(products, layer.bias))
    assert_same_bits(*results)
    assert_close(results[0], layer.expected, 2e-5)


def test_a_shape_that_is_not_a_sequence_is_named():
    with pytest.raises(TypeError, match="input_shape"):
        Winograd(5, SHAPES[1])


@pytest.mark.parametrize("shape", [(0, 5, 7, 3), (2, 0, 7, 3)])
def test_an_empty_input_passes_through_every_stage(layer, shape):
    stages = Winograd(shape, SHAPES[1])
    inputs = stages.transform_input(np.zeros(shape, np.float32))
    products = stages.multiply(inputs, stages.transform_weights(layer.weights))
    assert stages.transform_output(products).shape == (*shape[:3], 5)

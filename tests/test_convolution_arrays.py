"""An array gives the same result however it is held, and an operator owns what it needs."""

import copy
import pickle
import sys
import tracemalloc

import numpy as np
import pytest

import armcore as ac
from armcore.scheduler import Hints, Window, run
from tests.support import assert_close, assert_same_bits, awkward_layouts
from tests.support.convolutions import KINDS, plain_layer, random_layer


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(params=["f32", "f16", "s8_per_channel"])
def layer(request, rng, kind):
    return random_layer(rng, kind, request.param, (2, 9, 11, 7), padding=1, activation="relu6")


@pytest.mark.parametrize("argument", ["x", "weights", "bias"])
@pytest.mark.parametrize("nchw", [False, True])
def test_any_layout_of_any_argument(layer, nchw, argument):
    layer = layer.as_nchw() if nchw else layer
    expected = layer.operator()(layer.x)
    for name, array in awkward_layouts(getattr(layer, argument)).items():
        changed = layer.but(**{argument: array})
        assert_same_bits(changed.operator()(changed.x), expected, name)


@pytest.mark.parametrize("argument", ["x", "weights", "bias"])
def test_broadcast_arguments(layer, argument):
    array = getattr(layer, argument)
    for axis in range(array.ndim):
        repeated = np.broadcast_to(array.take([0], axis), array.shape)
        changed, dense = layer.but(**{argument: repeated}), layer.but(**{argument: repeated.copy()})
        for name, op in changed.operators().items():
            assert_same_bits(op(changed.x), dense.operator(kernel=name)(dense.x), name)


def test_any_layout_of_the_scales(rng, kind):
    layer = random_layer(rng, kind, "s8_per_channel", (1, 5, 5, 7))
    for name, scales in awkward_layouts(np.array(layer.keywords["weight_quant"].scale)).items():
        y = layer.operator(weight_quant=ac.Quantization(scales))(layer.x)
        assert_same_bits(y, layer.expected, name)


@pytest.mark.parametrize("nchw", [False, True])
def test_any_layout_of_out(layer, nchw):
    layer = layer.as_nchw() if nchw else layer
    op = layer.operator()
    expected = op(layer.x)
    for name, out in awkward_layouts(np.full_like(expected, 99)).items():
        if out.flags.writeable:
            assert op(layer.x, out) is out
            assert_same_bits(out.astype(expected.dtype), expected, name)


def test_a_known_shape_in_another_layout_is_not_mistaken_for_it(layer):
    op = layer.operator()
    expected = op(layer.x)
    for name, x in awkward_layouts(layer.x).items():
        assert_same_bits(op(x), expected, name)
        assert_same_bits(op(x), expected, name)


@pytest.mark.parametrize("shift", [0, 1, -1])
def test_an_out_that_overlaps_the_input(rng, kind, shift):
    layer = random_layer(rng, kind, "f32", (1, 20, 20, 8), 3, 8 if kind == "conv" else 1, padding=1)
    memory = np.pad(layer.x, [(0, 0), (1, 1), (0, 0), (0, 0)])
    op = layer.operator()
    assert_same_bits(op(memory[:, 1:21], memory[:, 1 + shift : 21 + shift]), op(layer.x))


@pytest.mark.parametrize("types", ["f32", "f16", "u8"])
@pytest.mark.parametrize(("width", "dilation"), [(1, 1), (1, 2), (2, 1)])
def test_crops_and_channel_slices_are_used_in_place(rng, kind, width, dilation, types):
    layer = random_layer(rng, kind, types, (2, 64, 64, 24), 3, width, dilation=dilation)
    x = np.pad(layer.x, 2)[2:-2, 2:-2, 2:-2, 2:-2]
    out = np.pad(np.zeros(layer.expected.shape, x.dtype), 2)[2:-2, 2:-2, 2:-2, 2:-2]
    for name, op in layer.operators().items():
        with ac.profile() as profile:
            op(x, out)
        tracemalloc.start()
        op(x, out)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert "Copy" not in str(profile), name
        assert peak < min(x.nbytes, max(out.nbytes, 20000)), name
        assert_same_bits(out, op(layer.x), name)


def test_scattered_channels_need_no_launch_of_their_own(rng, kind):
    layer = random_layer(rng, kind, "f32", (1, 16, 16, 8))
    with ac.profile() as profile:
        layer.operator()(np.asfortranarray(layer.x))
    assert len(profile.records()) == 1


def test_later_writes_to_the_arguments_change_nothing(layer):
    expected = {name: op(layer.x) for name, op in layer.operators().items()}
    operators = layer.operators()
    layer.weights[...], layer.bias[...] = 1, 1
    for name, op in operators.items():
        assert_same_bits(op(layer.x), expected[name], name)
        assert_same_bits(pickle.loads(pickle.dumps(op))(layer.x), expected[name], name)


class InterfaceOnly:
    def __init__(self, values):
        self.values, self.__array_interface__ = values, values.__array_interface__


@pytest.mark.parametrize("wrap", [memoryview, np.ctypeslib.as_ctypes, InterfaceOnly])
def test_weights_are_copied_from_any_kind_of_array(rng, kind, wrap):
    layer = random_layer(rng, kind, "f32", (1, 5, 5, 3))
    expected = layer.operator()(layer.x)
    op = layer.but(weights=wrap(layer.weights), bias=wrap(layer.bias)).operator()
    layer.weights[...], layer.bias[...] = 1, 1
    assert_same_bits(op(layer.x), expected)
    assert_same_bits(pickle.loads(pickle.dumps(op))(layer.x), expected)


def test_a_subclass_runs_the_weights_that_it_passes_on(rng, kind):
    layer = random_layer(rng, kind, "f32", (1, 5, 5, 3))
    passed = -layer.weights

    class Negated(type(layer.operator())):
        def __init__(self, weights):
            super().__init__(passed, layer.bias)

    op = Negated(layer.weights)
    passed[...] = 0
    assert_close(op(layer.x), layer.but(weights=-layer.weights).expected)


@pytest.mark.parametrize("shape", [(2, 0, 5, 3), (2, 5, 0, 3), (0, 0, 0, 3)])
@pytest.mark.parametrize("padding", ["same", 2])
@pytest.mark.parametrize("types", ["f32", "u8"])
def test_an_empty_axis_with_padding(rng, kind, types, padding, shape):
    layer = random_layer(rng, kind, types, shape, padding=padding)
    for name, op in layer.operators().items():
        assert_close(op(layer.x), layer.expected, 2e-5, name)


def test_tiny_weights_and_scales_where_numpy_is_set_to_raise(rng, kind):
    floats = random_layer(rng, kind, "f32", (1, 5, 5, 3))
    floats = floats.but(weights=floats.weights * np.float32(1e-40))
    codes = random_layer(rng, kind, "s8", (1, 5, 5, 3), activation=(1e-50, 6))
    expected, zero_point = floats.expected, codes.keywords["output_quant"].zero_point
    with np.errstate(all="raise"):
        results = [op(floats.x) for op in floats.operators().values()]
        y = codes.operator(weight_quant=ac.Quantization(1e-39))(codes.x)
    assert (y == zero_point).all()
    for result in results:
        assert_close(result, expected)


def test_a_call_leaves_its_input_and_earlier_results_alone(layer):
    op, x = layer.operator(), layer.x.copy()
    first = op(x)
    kept = first.copy()
    op(np.flip(x).copy())
    assert_same_bits(x, layer.x)
    assert_same_bits(first, kept)
    assert first.flags.c_contiguous and first.flags.writeable


def test_copies_and_pickles_work_alike(layer):
    op = layer.operator(stride=(2, 1))
    for clone in (copy.copy(op), copy.deepcopy(op), pickle.loads(pickle.dumps(op))):
        assert_same_bits(clone(layer.x), op(layer.x))


def test_the_one_shot_form_is_the_operator(layer):
    function = ac.conv2d if layer.kind == "conv" else ac.depthwise_conv2d
    expected = layer.operator()(layer.x)
    out = np.zeros_like(expected)
    assert function(layer.x, layer.weights, layer.bias, out=out, **layer.keywords) is out
    assert_same_bits(out, expected)


def test_an_operator_may_be_called_from_a_scheduled_function(layer):
    op = layer.operator()
    expected = [op(image[np.newaxis]) for image in layer.x]
    y = np.zeros_like(expected)

    def convolve(window, info):
        with ac.num_threads(3):
            op(layer.x[slice(*window[0])], y[window[0][0]], mws=1)

    with ac.num_threads(2):
        run(convolve, Window([(0, 2, 1)]), Hints(0))
    assert_same_bits(y, np.array(expected))


def test_each_spelling_of_the_geometry(rng, kind):
    layer = random_layer(rng, kind, "f32", (1, 8, 7, 3), (4, 3))
    for spelling, padding in [
        ({"padding": 2}, ((2, 2), (2, 2))),
        ({"padding": [1, np.int64(2)]}, ((1, 1), (2, 2))),
        ({"padding": np.array([[0, 1], [2, 3]])}, ((0, 1), (2, 3))),
        ({"padding": "valid"}, ((0, 0), (0, 0))),
        ({"padding": "same"}, ((1, 2), (1, 1))),
        ({"padding": "same", "stride": [3, np.uint8(2)]}, ((1, 1), (1, 1))),
        ({"padding": "same", "stride": 5, "dilation": (1, 2)}, ((0, 1), (1, 2))),
    ]:
        expected = layer.but(**spelling | {"padding": padding}).expected
        assert_close(layer.operator(**spelling)(layer.x), expected, message=str(spelling))


@pytest.mark.skipif(sys.platform != "linux", reason="relies on memory that is mapped lazily")
def test_offsets_beyond_32_bits(rng, kind, tmp_path):
    """Rows lie 2³⁰ elements apart in a sparse file, of which only those rows are touched."""
    layer = random_layer(rng, kind, "s8", (1, 6, 5, 8), 3, 8 if kind == "conv" else 1, padding=1)
    memory = np.memmap(tmp_path / "sparse", np.int8, "w+", shape=(2, 1, 6, 2**27, 8))
    x, out = memory[:, :, :, :5]
    x[...] = layer.x
    for name, op in layer.operators().items():
        out[...] = 0
        assert_same_bits(np.asarray(op(x, out)), layer.expected, name)
    (tmp_path / "sparse").unlink()


def test_an_input_of_over_2_31_elements(kind):
    rows = np.arange(2**16, dtype=np.uint32).astype(np.uint8)
    x = np.broadcast_to(rows[np.newaxis, :, np.newaxis, np.newaxis], (1, 2**16, 2**16 + 1, 1))
    layer = plain_layer(kind, x, np.ones((1, 1, 1), np.uint8), stride=(4099, 4096))
    for name, op in layer.operators().items():
        assert_same_bits(op(x), x[:, ::4099, ::4096].copy(), name)

"""`Model`: its description, its arguments, its options, and life inside a larger program."""

import gc
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import armcore as ac
from armcore.graph.evaluate import reference_outputs
from tests.graph.litert_oracle import assert_matches, litert_tensors
from tests.graph.sketches import floats, small_cnn
from tests.graph.tflite_writer import Writer


@pytest.fixture
def path(tmp_path):
    return small_cnn().save(tmp_path)


@pytest.fixture
def model(path):
    return ac.load(path)


def kernel_of(model, name):
    return next(layer.kernel for layer in model.plan().layers if layer.name == name)


def test_inputs_and_outputs_are_described(tmp_path):
    model = ac.load(str(small_cnn(np.int8, (-1, 8, 8, 3)).save(tmp_path)))
    (image,), (scores,) = model.inputs, model.outputs
    assert (image.name, image.shape, image.dtype) == ("image", (None, 8, 8, 3), np.int8)
    assert image.default_shape == (1, 8, 8, 3)
    assert (scores.name, scores.shape) == ("scores", (None, 4))
    assert scores.quantization == ac.Quantization(1 / 256, -128)
    assert (model.name, model.format, model.rounding) == ("model.tflite", "tflite", "tflite")
    assert {"image", "padded", "stem", "scores"} < set(model.tensor_names())


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
@pytest.mark.parametrize("shape", [(1, 8, 8, 3), (3, 5, 21, 3)])
def test_each_tensor_alone_equals_litert(tmp_path, dtype, shape):
    path = small_cnn(dtype).save(tmp_path)
    model, x = ac.load(path), (floats(*shape) * (30 if dtype == np.int8 else 1)).astype(dtype)
    for name, expected in litert_tensors(path, [x]).items():
        assert_matches(model.run({"image": x}, [name])[name], expected, name)


@pytest.mark.parametrize("rounding", ["acl", "tflite", "float"])
def test_rounding_reaches_the_convolutions(tmp_path, rounding):
    path = small_cnn(np.int8).save(tmp_path)
    model, feed = ac.load(path, rounding), {"image": (30 * floats(4, 40, 40, 3)).astype(np.int8)}
    actual = model.run(feed, ["mixed"])["mixed"]
    np.testing.assert_array_equal(actual, reference_outputs(model, feed, ["mixed"])["mixed"])
    if rounding == "float":
        assert (actual != ac.load(path).run(feed, ["mixed"])["mixed"]).any()


def test_results_belong_to_the_caller(model):
    x = floats(1, 8, 8, 3)
    first = model.run({"image": x}, ["image", "mean", "flat"])
    kept = {name: array.copy() for name, array in first.items()}
    model.run({"image": -x}, list(first))
    assert not np.shares_memory(first["image"], x)
    assert not np.shares_memory(first["mean"], first["flat"])
    for name, array in kept.items():
        np.testing.assert_array_equal(first[name], array)


def test_awkward_arrays_give_the_same_result(model):
    x = floats(2, 8, 8, 3)
    misaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    read_only = np.frombuffer(x.tobytes(), np.float32).reshape(x.shape)
    reversed_twice = x[:, ::-1].copy()[:, ::-1]
    swapped = x.astype(x.dtype.newbyteorder())
    for same in (misaligned, read_only, reversed_twice, swapped, np.asfortranarray(x), x.data):
        np.testing.assert_array_equal(model(same), model(x))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m, x: m(x.astype(float)), TypeError, "'image' is float64; expected float32"),
        (lambda m, x: m(x[0]), ValueError, r"'image' has shape \(8, 8, 3\); expected \(None,"),
        (lambda m, x: m(x[..., :2]), ValueError, r"has shape \(1, 8, 8, 2\)"),
        (lambda m, x: m(x[:0, :, :, :2]), ValueError, r"has shape \(0, 8, 8, 2\)"),
        (lambda m, x: m(x, x), TypeError, "got 2 inputs; expected 1"),
        (lambda m, x: m.run(x), TypeError, "expected a dict"),
        (lambda m, x: m.run({"input": x}), ValueError, r"\['input'\]; expected \['image'\]"),
        (lambda m, x: m.run({"image": x}, ["stam"]), ValueError, "'stam'.*'stem'"),
        (lambda m, x: m.run({"image": x}, "stem"), TypeError, "expected a list"),
    ],
)
def test_bad_arguments_are_named(model, call, error, message):
    with pytest.raises(error, match=message):
        call(model, floats(1, 8, 8, 3))


@pytest.mark.parametrize("batch", [-1, 1])
def test_an_empty_batch_gives_an_empty_result(tmp_path, batch):
    y = ac.load(small_cnn(signature=(batch, 8, 8, 3)).save(tmp_path))(floats(0, 8, 8, 3))
    assert (y.shape, y.dtype) == ((0, 4), np.float32)


def test_a_kernel_can_be_forced_for_one_layer(path, model):
    forced, x = ac.load(path, kernels={"filtered": "native"}), floats(1, 8, 8, 3)
    assert "native" in kernel_of(forced, "filtered")
    assert not any("native" in layer.kernel for layer in model.plan().layers)
    assert_matches(forced(x), model(x))
    assert "native" in kernel_of(pickle.loads(pickle.dumps(forced)), "filtered")


def test_an_open_size_written_as_1_by_1_is_no_default(tmp_path):
    file = small_cnn()
    file.tensors[0]["shape"] = (1, 1, 1, 3)
    file.operators[7]["options"]["Padding"] = 1  # The pool no longer fits one pixel.
    model = ac.load(file.save(tmp_path), kernels={"filtered": "native"})
    assert model.inputs[0].default_shape is None
    x = floats(1, 8, 8, 3)
    assert set(model.run({"image": x}, model.tensor_names())) >= {"image", "stem", "scores"}


def test_a_misspelt_layer_gets_the_nearest_names(path):
    with pytest.raises(ValueError, match=r"'filter', .* \['filtered'"):
        ac.load(path, kernels={"filter": "native"})


def test_bad_options_fail_at_load(path):
    with pytest.raises(ValueError, match=r"layer 'filtered'.*native"):
        ac.load(path, kernels={"filtered": "nonsense"})
    with pytest.raises(ValueError, match="'pooled', which is not a convolution"):
        ac.load(path, kernels={"pooled": "gemm"})
    with pytest.raises(ValueError, match="rounding is 'up'"):
        ac.load(path, "up")
    with pytest.raises(TypeError, match="kernels is 'gemm'"):
        ac.load(path, kernels="gemm")
    with pytest.raises(TypeError, match="limits is 5"):
        ac.load(path, limits=5)


def test_passes_can_be_turned_off(path):
    names = [layer.name for layer in ac.load(path, optimize=False).plan().layers]
    assert names[:6] == ["padded", "stem", "rectified", "filtered", "mixed", "sum"]


def test_a_pickle_needs_no_file_and_names_no_target(path, model):
    data, x = pickle.dumps(model), floats(1, 8, 8, 3)
    path.unlink()
    assert ac.cpu_info().isa.encode() not in data
    np.testing.assert_array_equal(pickle.loads(data)(x), model(x))


def test_a_pickle_from_elsewhere(model):
    restore, (state,) = model.__reduce__()
    with pytest.raises(ValueError, match="version 99"):
        restore({**state, "version": 99})
    with pytest.warns(RuntimeWarning, match="sve_f32"):
        restored = restore({**state, "kernels": {"filtered": "sve_f32_3x3"}})
    assert_matches(restored(floats(1, 8, 8, 3)), model(floats(1, 8, 8, 3)))


def test_concurrent_first_calls_equal_serial_ones(path, model):
    images = [floats(1 + i % 2, 8 + i % 20, 9, 3, seed=i) for i in range(60)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(ac.load(path), images))
    for image, result in zip(images, results, strict=True):
        np.testing.assert_array_equal(result, model(image))


def test_memory_is_flat_over_a_stream_of_shapes(model, monkeypatch):
    monkeypatch.setattr("armcore.graph.plan.planner.MOST_PLANS", 16)

    def used_after(sizes):
        for size in sizes:
            model(floats(1, size, 4, 3))
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        full = used_after(range(80, 60, -1))
        assert used_after(range(60, 20, -1)) < 1.2 * full
    finally:
        tracemalloc.stop()


def test_an_open_axis_that_cannot_be_1(tmp_path):
    file = Writer()
    x = file.input((1, 3), np.float32, signature=(-1, 3))
    file.operator("RESHAPE", [x, file.constant([-1, 2, 3])], [file.tensor()])
    model, x = ac.load(file.save(tmp_path)), floats(4, 3)
    np.testing.assert_array_equal(model(x), x.reshape(2, 2, 3))
    with pytest.raises(ValueError, match=r"cannot reshape \(3, 3\)"):
        model(x[:3])

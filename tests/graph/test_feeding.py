"""`model.run` on intermediate tensors, and what `model.tensor` says of them."""

import weakref

import numpy as np
import pytest

import armcore as ac
from tests.graph.sketches import floats, small_cnn
from tests.graph.test_streams import X, running_sum
from tests.graph.tflite_writer import Writer

sketches = pytest.importorskip("tests.onnx_reader.sketch")
Sketch, equal = sketches.Sketch, np.testing.assert_array_equal


def cases():
    for sketch in (sketches.small_cnn(), sketches.small_qdq_cnn(), sketches.small_integer_cnn()):
        yield sketch.load(), sketch.feeds
    for dtype in (np.float32, np.int8):
        yield (
            ac.load(small_cnn(dtype).serialize()),
            {"image": (9 * floats(1, 8, 8, 3)).astype(dtype)},
        )


def test_each_tensor_is_described_and_may_be_fed_back():
    for model, inputs in cases():
        expected = model.run(inputs)
        other = model.run({name: x + x for name, x in inputs.items()}, model.tensor_names())
        for name, x in model.run(inputs, model.tensor_names()).items():
            spec = model.tensor(name)
            assert (spec.name, spec.dtype, spec.default_shape) == (name, x.dtype, x.shape)
            if not np.array_equal(x, other[name]):
                sketches.assert_outputs(model.run(inputs | {name: x}), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_a_tensor_inside_a_fused_layer_replaces_the_input(dtype):
    model = ac.load(small_cnn(dtype).serialize())
    assert model.tensor("stem").shape == (None, None, None, 8)
    for size in [(1, 8, 8), (3, 5, 7), (0, 4, 4)]:
        stem = (9 * floats(*size, 8)).astype(dtype)
        found = model.run({"stem": stem}, ["rectified", "stem", "scores"])
        equal(found["rectified"], stem.clip(*((0, 6) if dtype == np.float32 else (-3, 117))))
        equal(found["stem"], stem)
        assert found["scores"].shape == (size[0], 4)


def test_codes_expose_their_quantisation_and_run_the_integer_kernel():
    model = ac.load(small_cnn(np.int8).serialize())
    assert model.tensor("stem").quantization == ac.Quantization(0.05, -3)
    assert model.tensor("image") == model.inputs[0]
    s = sketches.small_qdq_cnn()
    model = s.load()
    assert model.tensor("QuantizeLinear0:0").quantization == ac.Quantization(2**-5, 3)
    assert model.tensor("stem:0").quantization is None
    codes = model.run(s.feeds, ["QuantizeLinear0:0"])
    with ac.profile() as profile:
        found = model.run(codes)
    sketches.assert_outputs(found, s.expected(), 0)
    assert "f32" not in next(x["kernel"] for x in profile.records() if x["name"] == "stem")
    integer = sketches.small_integer_cnn().load().tensor("QLinearConv0:0")
    assert integer.quantization == ac.Quantization(np.float32(0.02) * np.float32(9), 128)


def test_one_output_of_a_split_is_fed_and_the_other_computed():
    s = Sketch(13)
    left, right = s("Split", s.input(4), outputs=2)
    s.finish(s("Sub", left, right, name="y"))
    file = Writer()
    halves = [file.tensor((2,), name=name) for name in (left, right)]
    x = file.input((4,), name="x0")
    file.operator("SPLIT", [file.constant(0), x], halves, "Split", NumSplits=2)
    file.operator("SUB", halves, [file.tensor((2,), name="y:0")], "Sub")
    for model in (s.load(), ac.load(file.serialize())):
        found = model.run({"x0": np.float32([1, 2, 3, 4]), left: np.float32([10, 20])})
        equal(found["y:0"], [7, 16])


def test_tensors_on_both_sides_of_a_cut():
    s = Sketch()
    mask = s("Greater", s.input(5), np.float32(0))
    indices = s("NonZero", mask)
    model = s.finish(s("Neg", indices, name="y"), dtype=np.int64).load()
    assert model.tensor(indices).shape is None
    equal(model.run({mask: np.array([0, 1, 0, 1, 1], bool)})["y:0"], [[-1, -3, -4]])
    equal(model.run({indices: np.int64([[7, 8]])})["y:0"], [[-7, -8]])


@pytest.mark.parametrize("declared", [(2, 3), ("n", 3)])
def test_an_input_is_needed_for_its_shape_only_if_that_is_open(declared):
    s = Sketch()
    x = s.input(2, 3, declared=declared)
    flat = s("Flatten", x, axis=0)
    model = s.finish(s("Reshape", flat, s("Shape", x), name="y")).load()
    fed = {flat: floats(1, 6)}
    equal(model.run(fed | s.feeds)["y:0"], fed[flat].reshape(2, 3))
    if declared == (2, 3):
        equal(model.run(fed)["y:0"], fed[flat].reshape(2, 3))
    else:
        with pytest.raises(ValueError, match=r"expected \['x0'\] too"):
            model.run(fed)


def test_a_stream_keeps_what_was_fed():
    stream = ac.load(running_sum().serialize()).stream()
    equal(stream.run({"y": 100 * X})["y"], [100, 200])
    equal(stream(X), [101, 202])
    with pytest.raises(ValueError, match=r"\['x'\] too, without which the variables"):
        stream.run({}, [])
    equal(stream(X), [102, 204])


@pytest.mark.parametrize(
    ("signature", "inputs", "error", "message"),
    [
        (1, {"stam": floats(1)}, ValueError, "no tensor named 'stam'.*'stem'"),
        (1, {"stem": np.zeros((1, 8, 8, 8))}, TypeError, "'stem' is float64; expected float32"),
        (1, {"stem": floats(1, 8, 8, 2)}, ValueError, r"'stem' has shape .* \(1, 8, 8, 8\)"),
        (-1, {"stem": floats(1, 8, 8, 2)}, ValueError, r"'stem' has shape .* \(None, 8, 8, 8\)"),
        (1, {"mixed": floats(1, 8, 8, 8)}, ValueError, r"\['image'\] too, without which 'scores'"),
    ],
)
def test_bad_feeds_are_named(signature, inputs, error, message):
    model = ac.load(small_cnn(signature=(signature, 8, 8, 3)).serialize())
    with pytest.raises(error, match=message):
        model.run(inputs)


def test_a_part_keeps_forced_kernels_and_goes_with_its_model():
    model = ac.load(small_cnn().serialize(), kernels={"filtered": "native", "stem": "gemm"})
    with ac.profile() as profile:
        model.run({"rectified": floats(1, 8, 8, 8)}, ["filtered"])
    assert ["native" in x["kernel"] for x in profile.records()] == [True]
    planner = weakref.ref(model._planner)
    del model, profile
    assert planner() is None


@pytest.mark.parametrize(
    ("declared", "given"), [([(1, 3), (1,)], [(1, 3), (0,)]), ([("n", 3)] * 2, [(2, 3), (0, 3)])]
)
def test_an_empty_operand_is_not_taken_for_an_empty_batch(declared, given):
    s = Sketch()
    inputs = [s.input(*[1] * len(shape), declared=shape) for shape in declared]
    with pytest.raises(ValueError, match=r"\(0,"):
        s.finish(s("Add", *inputs)).load()(*(floats(*shape) for shape in given))

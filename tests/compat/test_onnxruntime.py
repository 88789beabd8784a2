"""armcore.compat.onnxruntime, side by side with ONNX Runtime."""

import json
import pickle
import queue
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

import armcore as ac
from armcore.compat import onnxruntime as ours
from armcore.graph.plan import plan

onnx, theirs = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
on_both = pytest.mark.parametrize("ort", [ours, theirs], ids=["armcore", "onnxruntime"])

X = np.arange(-3, 3, dtype=np.float32).reshape(2, 1, 3)
W = np.float32([1, 2, 3])


def proto(graph, ir_version=8):
    return onnx.parser.parse_model(f'<ir_version: {ir_version}, opset_import: ["": 17]> {graph}')


def written(graph, ir_version=8):
    return proto(graph, ir_version).SerializeToString()


SUM = written("""sum (float[n, ?, 3] x, float[3] w = {1, 2, 3})
    => (float[n, ?, 3] y, float[n, ?, 3] z) { y = Add(x, w)  inner = Relu(y)  z = Neg(inner) }""")


def described(arguments):
    return [(x.name, x.type, x.shape) for x in arguments]


def errors(ort):
    return ort.capi.onnxruntime_pybind11_state


def assert_same(actual, expected):
    assert type(actual) is list
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


@pytest.mark.parametrize(
    "model",
    [
        SUM,
        written("g (float[3] x, float[3] w = {1, 2, 3}) => (float[3] y) { y = Add(x, w) }", 3),
        written("g (double x, bool[2] b) => (double y, bool[2] c) { y = Neg(x) c = Not(b) }"),
        written("g (float16[a] x) => (int64[?] y, uint8[a] z) { y = Shape(x) z = Cast<to=2>(x) }"),
        written("g (float[] x) => (float[] y) { y = Neg(x) }"),
        written("g (float[4, 2] x) => (float[] y, float[a, b] z) { y = Neg(x) z = Abs(x) }"),
        written("g (float[n, 5] x) => (float[a, b] y) { y = Concat<axis=1>(x, x) }"),
        written("g (float[n] x) => (int64[1, count] y) { y = NonZero(x) }"),
    ],
    ids=["sum", "old", "scalar", "types", "no rank", "fixed", "inferred", "from values"],
)
def test_inputs_and_outputs_are_described_alike(model):
    a, b = ours.InferenceSession(model), theirs.InferenceSession(model)
    for method in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        assert described(getattr(a, method)()) == described(getattr(b, method)())
    assert str(a.get_inputs()[0]) == str(b.get_inputs()[0])


@pytest.mark.parametrize("is_filled", [False, True])
def test_metadata(is_filled):
    model = onnx.load_from_string(SUM)
    if is_filled:
        model.producer_name, model.domain, model.model_version = "maker", "org.example", 0
        model.doc_string, model.graph.doc_string = "of the model", "of the graph"
        onnx.helper.set_model_props(model, {"character": "字\n母", "empty": ""})
    a, b = (x.InferenceSession(model.SerializeToString()).get_modelmeta() for x in (ours, theirs))
    assert vars(a) == {name: getattr(b, name) for name in dir(b) if name[0] != "_"}


@on_both
def test_run(ort, tmp_path):
    (path := tmp_path / "sum.bin").write_bytes(SUM)
    session, y, z = ort.InferenceSession(path), X + W, -np.maximum(X + W, 0)
    for names in (None, []):
        assert_same(session.run(names, {"x": X}), [y, z])
    assert_same(session.run(("z", "y", "z"), {"x": X}), [z, y, z])
    assert_same(session.run((name for name in "zy"), {"x": X, "w": None, "absent": None}), [z, y])
    for x in (X.tolist(), list(X), np.asfortranarray(X), ort.OrtValue.ortvalue_from_numpy(X)):
        assert_same(session.run(["y"], {"x": x}), [y])
    assert_same(session.run(["y"], {"x": X[:0]}), [y[:0]])
    assert_same(session.run(["y"], {"w": -W, "x": X}), [X - W])
    assert_same(session.run(["y"], {"x": X}), [y])


def test_results_are_new_arrays():
    model = written(
        "g (float[3] x) => (float[3] y, float[3] c) <float[3] c = {1, 2, 3}> { y = Identity(x) }"
    )
    session, x = ours.InferenceSession(model), W.copy()
    for result in session.run(None, {"x": x}):
        result[:] = 0
    assert_same([x, *session.run(None, {"x": x})], [W, W, W])


@on_both
def test_a_scalar_input_takes_any_shape(ort):
    session = ort.InferenceSession(written("g (int64 x) => (int64 y) { y = Neg(x) }"))
    for x in (np.array(5), np.array([5]), np.array(6)):
        assert_same(session.run(None, {"x": x}), [np.asarray(-x)])


@on_both
@pytest.mark.parametrize(
    ("names", "feed"),
    [
        (None, {"x": X.astype(np.float64)}),
        (None, {"x": X[0]}),
        (None, {"x": X[..., :2]}),
        (None, {"x": X, "w": W[:1]}),
        (None, {"x": X, "inner": X}),
        (["inner"], {"x": X}),
    ],
)
def test_invalid_arguments(ort, names, feed):
    with pytest.raises(errors(ort).InvalidArgument):
        ort.InferenceSession(SUM).run(names, feed)


@on_both
def test_other_failures(ort, tmp_path):
    session = ort.InferenceSession(
        written("g (float[a] x, float[b] w) => (float[c] y) { y = Add(x, w) }")
    )
    stop = ort.RunOptions()
    stop.terminate = True
    for error, call in [
        (ValueError, lambda: session.run(None, {"x": W})),
        (TypeError, lambda: session.run("y", {"x": W, "w": W})),
        (errors(ort).Fail, lambda: session.run(None, {"x": W, "w": W[:2]})),
        (errors(ort).Fail, lambda: session.run(None, {"x": W, "w": W}, stop)),
        (errors(ort).NoSuchFile, lambda: ort.InferenceSession(tmp_path / "absent.onnx")),
        (errors(ort).InvalidProtobuf, lambda: ort.InferenceSession(b"junkjunk")),
        (
            errors(ort).InvalidGraph,
            lambda: ort.InferenceSession(written("g (float x) => (float y) { y = Foo(x) }")),
        ),
        (RuntimeError, lambda: session.run(None, {"x": [[1], [1, 2]], "w": W})),
        (RuntimeError, lambda: ort.OrtValue.ortvalue_from_numpy([1.0])),
        (TypeError, lambda: ort.InferenceSession(7)),
        (TypeError, lambda: pickle.dumps(session)),
        (AttributeError, lambda: setattr(ort.SessionOptions(), "threads", 1)),
        (RuntimeError, lambda: ort.SessionOptions().get_session_config_entry("absent")),
        (RuntimeError, lambda: ort.OrtValue.ortvalue_from_numpy(X, "cuda")),
    ]:
        with pytest.raises(error):
            call()


@on_both
def test_providers(ort):
    cpu = "CPUExecutionProvider"
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ort.InferenceSession(SUM, providers=[("CUDAExecutionProvider", {"device_id": 0})])
    session.set_providers([cpu], [{"arena_extend_strategy": "kSameAsRequested"}])
    assert (session.get_providers(), session.get_provider_options()) == ([cpu], {cpu: {}})
    assert (ort.get_available_providers()[-1], ort.get_device()) == (cpu, "CPU")
    for arguments in [([cpu], []), ([3], None), ([cpu], [3]), ({cpu}, None)]:
        with pytest.raises(ValueError, match="provider"):
            session.set_providers(*arguments)
        with pytest.raises(ValueError, match="provider"):
            ort.InferenceSession(SUM, None, *arguments, enable_fallback=0)
        with pytest.warns(UserWarning, match="falling back") if ort is ours else nullcontext():
            assert ort.InferenceSession(SUM, None, *arguments).get_providers() == [cpu]


@on_both
def test_the_private_attributes_that_libraries_read(ort):
    session = ort.InferenceSession(SUM)
    assert session._providers == list(session._provider_options) == ["CPUExecutionProvider"]
    assert [x.name for x in session._inputs_meta + session._outputs_meta] == ["x", "y", "z"]
    assert session.get_outputs().index(session.get_outputs()[1]) == 1


def test_options_have_the_same_defaults_and_enums():
    for name in ("SessionOptions", "RunOptions"):
        a, b = getattr(ours, name)(), getattr(theirs, name)()
        for key in [key for key in a.__slots__ if key[0] != "_"]:
            x, y = getattr(a, key), getattr(b, key)
            assert x == (int(y) if isinstance(x, int) else y), key
    for name in ours.__all__:
        if members := getattr(getattr(theirs, name), "__members__", None):
            ours_members = getattr(ours, name).__members__
            assert ours_members == {key: int(members[key]) for key in ours_members}


@on_both
def test_options_that_only_tune(ort):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.execution_mode, options.inter_op_num_threads = ort.ExecutionMode.ORT_PARALLEL, 2
    options.enable_cpu_mem_arena, options.intra_op_num_threads = False, -1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.set_denormal_as_zero", "0")
    session = ort.InferenceSession(SUM, options, disabled_optimizers=["ConstantFolding"])
    run_options = ort.RunOptions()
    run_options.add_run_config_entry("disable_synchronize_execution_providers", "1")
    assert_same(session.run(["y"], {"x": X}, run_options), [X + W])
    kept = session.get_session_options()
    assert kept.get_session_config_entry("session.intra_op.allow_spinning") == "0"


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("add_session_config_entry", ("optimization.enable_gelu_approximation", "1")),
        ("add_session_config_entry", ("session.set_denormal_as_zero", "1")),
        ("add_session_config_entry", ("session.load_model_format", "ORT")),
        ("register_custom_ops_library", ("libextensions.so",)),
        ("add_external_initializers", (["w"], [None])),
    ],
)
def test_options_that_would_change_results_raise(method, arguments):
    with pytest.raises(errors(ours).NotImplemented, match="armcore does not support"):
        getattr(ours.SessionOptions(), method)(*arguments)


def test_the_ort_format_and_adapters_are_refused_by_name(tmp_path):
    options, path = theirs.SessionOptions(), tmp_path / "sum.ort"
    options.optimized_model_filepath = str(path)
    theirs.InferenceSession(SUM, options)
    for source in (path, path.read_bytes()):
        with pytest.raises(errors(ours).NotImplemented, match="ORT format"):
            ours.InferenceSession(source)
    with pytest.raises(errors(ours).NotImplemented, match="LoRA"):
        ours.LoraAdapter()


def test_a_sessions_thread_count_is_its_own(monkeypatch):
    counts = []
    monkeypatch.setattr(plan, "get_num_threads", lambda: counts.append(ac.get_num_threads()) or 1)
    options = ours.SessionOptions()
    options.intra_op_num_threads = 3
    own, default = ours.InferenceSession(SUM, options), ours.InferenceSession(SUM)
    options.use_per_session_threads = False
    ours.set_global_thread_pool_sizes(4, 1)
    pooled = ours.InferenceSession(SUM, options)
    ours.set_global_thread_pool_sizes(0, 0)
    with ac.num_threads(5):
        for session in (own, default, pooled):
            session.run(None, {"x": X})
        assert (counts, ac.get_num_threads()) == ([3, 5, 4], 5)


@on_both
def test_free_dimensions_and_initializers(ort):
    model = proto(
        "g (float[n, m, 3] x) => (float[n, m, 3] y) <float[3] w = {1, 2, 3}> { y = Add(x, w) }"
    )
    model.graph.input[0].type.tensor_type.shape.dim[1].denotation = "DATA_TIME"
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(-W)
    options.add_free_dimension_override_by_name("n", 2)
    options.add_free_dimension_override_by_denotation("data_time", 1)
    options.add_initializer("w", value)
    session = ort.InferenceSession(model.SerializeToString(), options)
    assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == [2, 1, 3]
    assert_same(session.run(None, {"x": X}), [X - W])
    with pytest.raises(errors(ort).InvalidArgument):
        session.run(None, {"x": X[:1]})


@pytest.mark.parametrize("setting", ["default", "level", "entry"])
def test_qdq_can_be_kept_in_float(setting):
    """The bias, 2^24 + 1, is exact only as an integer. The products sum to -2^24."""
    model = proto("""g (uint8[1, 1024, 1, 1] x) => (uint8[1, 1, 1, 1] y)
        <float s = {1}, uint8 z = {0}, uint8 half = {128}, int32[1] b = {16777217}> {
        a = DequantizeLinear(x, s, z)  v = DequantizeLinear(w, s, half)  c = DequantizeLinear(b, s)
        f = Conv(a, v, c)  y = QuantizeLinear(f, s, z) }""")
    x = np.full((1, 1024, 1, 1), 128, np.uint8)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.zeros_like(x), "w"))
    options = ours.SessionOptions()
    if setting == "level":
        options.graph_optimization_level = ours.GraphOptimizationLevel.ORT_ENABLE_BASIC
    if setting == "entry":
        options.add_session_config_entry("session.disable_quant_qdq", "1")
    (y,) = ours.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})
    assert y.item() == (setting == "default")


@on_both
def test_the_optimized_model_can_be_loaded(ort, tmp_path):
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    ort.InferenceSession(SUM, options)
    assert_same(theirs.InferenceSession(tmp_path / "saved.onnx").run(["y"], {"x": X}), [X + W])


def test_external_weights(tmp_path):
    model, path = onnx.load_from_string(SUM), tmp_path / "sum.onnx"
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(W, "w"))
    onnx.save(model, path, save_as_external_data=True, size_threshold=0)
    options = ours.SessionOptions()
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(tmp_path)
    )
    assert_same(ours.InferenceSession(path.read_bytes(), options).run(["y"], {"x": X}), [X + W])
    (tmp_path / "cache").mkdir()
    for name in ("cache/saved.onnx", "saved.ort"):
        options.optimized_model_filepath = str(tmp_path / name)
        with pytest.raises(errors(ours).NotImplemented, match="saving"):
            ours.InferenceSession(path, options)
        assert not (tmp_path / name).exists()


def test_profiling(tmp_path):
    assert (
        ours.InferenceSession(SUM).end_profiling() == theirs.InferenceSession(SUM).end_profiling()
    )
    options = ours.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    session = ours.InferenceSession(SUM, options)
    session.run(["y"], {"x": X})
    trace = Path(session.end_profiling())
    assert trace.parent == tmp_path
    assert "y" in [event["name"] for event in json.loads(trace.read_text())["traceEvents"]]


def test_run_async():
    session, answers = ours.InferenceSession(SUM), queue.Queue()
    session.run_async(["y"], {"x": X}, lambda *answer: answers.put(answer), "first")
    results, *rest = answers.get(timeout=60)
    assert_same(results, [X + W])
    assert rest == ["first", ""]
    session.run_async(["y"], {"x": X[0]}, lambda *answer: answers.put(answer), None)
    assert "shape" in answers.get(timeout=60)[2]


@on_both
def test_values(ort):
    x = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(x)
    facts = value.shape(), value.data_type(), value.element_type(), value.device_name()
    assert facts == ([2, 1, 3], "tensor(float)", 1, "cpu")
    assert (value.data_ptr(), value.is_tensor()) == (x.ctypes.data, True)
    value.update_inplace(-X)
    (y,) = ort.InferenceSession(SUM).run_with_ort_values(["y"], {"x": value})
    assert_same([x, y.numpy()], [-X, W - X])
    assert ort.OrtValue.ortvalue_from_shape_and_type([2], 7).numpy().dtype == np.int64
    with pytest.raises(RuntimeError):
        value.update_inplace(W)


@on_both
def test_io_binding(ort):
    session, x, y = ort.InferenceSession(SUM), X.copy(), np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    binding.bind_output("z")
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    x += 1
    session.run_with_iobinding(binding)
    assert_same([*binding.copy_outputs_to_cpu(), y], [-np.maximum(x + W, 0), x + W, x + W])

    binding.clear_binding_outputs()
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(y))
    session.run_with_iobinding(binding)
    assert_same([binding.get_outputs()[0].numpy(), y], [X + W, X + W])
    binding.bind_cpu_input("x", X[:1])
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    with pytest.raises(RuntimeError):
        binding.bind_cpu_input("absent", X)


class Reopening(ours.InferenceSession):
    def __getstate__(self):
        return self._model_bytes

    def __setstate__(self, model):
        self.__init__(model)


def test_a_subclass_may_pickle_itself():
    assert_same(pickle.loads(pickle.dumps(Reopening(SUM))).run(["y"], {"x": X}), [X + W])

"""armcore.compat.litert, side by side with LiteRT."""

import numpy as np
import pytest

import armcore as ac
from armcore.compat import litert as ours
from armcore.graph.plan import plan
from tests.graph.test_streams import handle, read, running_sum, starting_from
from tests.graph.tflite_writer import Writer

theirs = pytest.importorskip("ai_edge_litert.interpreter")
on_both = pytest.mark.parametrize("litert", [ours, theirs], ids=["armcore", "litert"])

X = np.float32([[1, -2]])
PAIR = np.float32([1, 2])


def doubled_and_negated():
    """Tensor 0 is the input, 1 a constant, 2 their product, and 3 the output."""
    file = Writer(signatures={"serving_default": 0})
    x = file.input((1, 2), name="x", signature=(-1, 2))
    y = file.operator("MUL", [x, file.constant(np.float32([2]))], [file.tensor((1, 2))])
    file.operator("NEG", [y], [file.tensor((1, 2), name="z", signature=(-1, 2))])
    return file


def quantized():
    """Scales its sums by a quarter, at which one rounding and two differ."""
    file = Writer()
    x = file.input((1, 1, 8, 1), np.int8, (1, -3))
    weights = file.constant(np.ones((2, 1, 1, 1), np.int8), ([1, 1], 0, 0))
    bias = file.constant(np.zeros(2, np.int32), ([1, 1], 0, 0))
    y = file.tensor((1, 1, 8, 2), np.int8, (4, 2))
    file.operator("CONV_2D", [x, weights, bias], [y], "Conv2D", StrideH=1, StrideW=1)
    return file


def sparse():
    file, levels = Writer(), [2, (np.int32([0, 1, 2]), np.int32([1, 0]))]
    weights = file.tensor((2, 2), data=PAIR.tobytes(), sparsity=([0, 1], None, levels))
    dense = file.operator("DENSIFY", [weights], [file.tensor((2, 2), name="Densify_output")])
    file.operator("ADD", [file.input((2, 2)), dense], [file.tensor((2, 2))])
    return file


def recurrent():
    """Adds its inputs up. Tensor 4 is its state."""
    file, eye = Writer(), np.eye(2, dtype=np.float32)
    inputs = [file.input((1, 2)), *map(file.constant, (eye, eye, np.zeros(2, np.float32)))]
    state = file.tensor((1, 2), is_variable=True)
    file.operator("RNN", [*inputs, state], [file.tensor((1, 2))], "RNN")
    return file


def opened(litert, file, resolver="BUILTIN_REF", **keywords):
    keywords["experimental_op_resolver_type"] = litert.OpResolverType[resolver]
    return litert.Interpreter(model_content=file.serialize(), **keywords)


def allocated(*arguments, **keywords):
    interpreter = opened(*arguments, **keywords)
    interpreter.allocate_tensors()
    return interpreter


def call(interpreter, x):
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).tolist()


def comparable(value):
    """With the types, and without the key that only newer releases of LiteRT have."""
    if isinstance(value, dict):
        return {key: comparable(x) for key, x in value.items() if key != "block_size"}
    if isinstance(value, list | tuple):
        return type(value)(map(comparable, value))
    return (value.dtype, value.tolist()) if isinstance(value, np.ndarray) else (type(value), value)


@pytest.mark.parametrize("make", [doubled_and_negated, quantized, sparse, recurrent, running_sum])
def test_details(make):
    a, b = allocated(ours, make()), allocated(theirs, make())
    for method in (
        "get_input_details",
        "get_output_details",
        "get_signature_list",
        "num_subgraphs",
    ):
        assert comparable(getattr(a, method)()) == comparable(getattr(b, method)())
    for number, graph in enumerate([make(), *make().subgraphs]):
        expected = b.get_tensor_details(number)[: len(graph.tensors)]  # Its temporaries follow.
        assert comparable(a.get_tensor_details(number)) == comparable(expected)


@pytest.mark.parametrize("resolver", ["AUTO", "BUILTIN", "BUILTIN_REF"])
def test_rounding_follows_the_resolver(resolver):
    x = np.arange(-3, 5, dtype=np.int8).reshape(1, 1, 8, 1)
    codes = [2, 3, 3, 3, 3, 4, 4, 4] if resolver == "BUILTIN_REF" else [2, 2, 2, 3, 3, 3, 4, 4]
    for litert in (ours, theirs):
        assert call(allocated(litert, quantized(), resolver), x) == [[[[c, c] for c in codes]]]


@on_both
def test_tensors_are_copied(litert, tmp_path):
    interpreter = litert.Interpreter(doubled_and_negated().save(tmp_path), num_threads=1)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x := X.copy())
    x[:] = 0
    interpreter.invoke()
    first = interpreter.get_tensor(3)
    interpreter.get_tensor(3)[:] = interpreter.get_tensor(0)[:] = interpreter.get_tensor(1)[:] = 0
    interpreter.invoke()
    assert interpreter.get_tensor(3).tolist() == [[-2, 4]]
    assert call(interpreter, -X) == [[2, -4]]
    assert first.tolist() == [[-2, 4]]


@on_both
def test_views(litert):
    interpreter = allocated(litert, doubled_and_negated())
    x, z = interpreter.tensor(0), interpreter.tensor(3)
    for value in (3, 4):
        x().fill(value)
        interpreter.invoke()
        assert z().tolist() == [[-2 * value] * 2]
    assert call(interpreter, X) == z().tolist() == (-2 * x()).tolist()


def test_a_view_that_is_held_stays_current():
    interpreter = allocated(ours, doubled_and_negated())
    x, z = interpreter.tensor(0)(), interpreter.tensor(3)()
    assert call(interpreter, X) == z.tolist() == (-2 * x).tolist()
    x[:] = 5
    assert interpreter.get_tensor(2).tolist() == (2 * X).tolist()


@pytest.mark.parametrize(("litert", "preserved"), [(ours, False), (ours, True), (theirs, True)])
def test_inner_tensors(litert, preserved):
    interpreter = allocated(
        litert, doubled_and_negated(), experimental_preserve_all_tensors=preserved
    )
    call(interpreter, X)
    interpreter.set_tensor(0, -X)
    assert interpreter.get_tensor(2).tolist() == [[2, -4]]


@on_both
def test_resizing(litert):
    interpreter = opened(litert, doubled_and_negated())
    for shape, strict in [((3, 2), True), ((1, 2), True), ((2, 5), False), ((2, 1, 3), False)]:
        interpreter.resize_tensor_input(0, shape, strict=strict)
        assert interpreter.get_input_details()[0]["shape"].tolist() == [*shape]
        with pytest.raises(RuntimeError):
            interpreter.invoke()
        interpreter.allocate_tensors()
        shapes = [tuple(x["shape"]) for x in interpreter.get_tensor_details()]
        assert shapes == [shape, (1,), shape, shape]
        assert interpreter.get_output_details()[0]["shape_signature"].tolist() == [-1, 2]
        assert call(interpreter, np.ones(shape, np.float32)) == np.full(shape, -2).tolist()


@on_both
def test_an_outputs_size_may_depend_on_values(litert):
    file = Writer()
    file.operator("WHERE", [file.input((3,), bool)], [file.tensor((1, 1), np.int64)])
    interpreter = allocated(litert, file)
    for mask, places in [([1, 0, 1], [[0], [2]]), ([0, 1, 0], [[1]])]:
        assert call(interpreter, np.array(mask, bool)) == places
        assert interpreter.get_output_details()[0]["shape"].tolist() == [len(places), 1]


@on_both
def test_failures(litert, tmp_path):
    fresh, ready = opened(litert, doubled_and_negated()), allocated(litert, doubled_and_negated())
    misfit = opened(litert, sparse())
    misfit.resize_tensor_input(2, [3, 3])
    for error, function, *arguments in [
        (ValueError, fresh.set_tensor, 0, X),
        (ValueError, fresh.get_tensor, 3),
        (RuntimeError, fresh.invoke),
        (RuntimeError, misfit.allocate_tensors),
        (ValueError, ready.set_tensor, 0, X.astype(np.float64)),
        (ValueError, ready.set_tensor, 0, X[0]),
        (ValueError, ready.set_tensor, 99, X),
        (ValueError, ready.get_tensor, -1),
        (ValueError, ready.get_tensor_details, 1),
        (RuntimeError, ready.resize_tensor_input, 0, [1, 3], True),
        (RuntimeError, ready.resize_tensor_input, 99, [1, 2]),
        (ValueError, ready.resize_tensor_input, 0, [[1, 2]]),
        (ValueError, ready.get_signature_runner, "absent"),
        (ValueError, opened(litert, doubled_and_negated()).get_signature_runner()),
        (ValueError, litert.Interpreter),
        (ValueError, litert.Interpreter, tmp_path / "absent.tflite"),
        (ValueError, litert.Interpreter, None, b"junk" * 9),
        (ValueError, litert.Interpreter, None, quantized().serialize(), None, 0),
    ]:
        with pytest.raises(error):
            function(*arguments)


def test_what_plugs_into_litert_raises():
    for error in (ValueError, OSError):
        with pytest.raises(error, match="libedgetpu"):
            ours.load_delegate("libedgetpu.so.1")
    with pytest.raises(ValueError, match="experimental_delegates"):
        opened(ours, quantized(), experimental_delegates=[object()])
    with pytest.raises(ValueError, match="register"):
        ours.InterpreterWithCustomOps(["Register"], model_content=quantized().serialize())
    with pytest.raises(ValueError, match="tensor 1 is not"):
        allocated(ours, doubled_and_negated()).set_tensor(1, np.float32([3]))


def test_an_interpreters_thread_count_is_its_own(monkeypatch):
    counts = []
    monkeypatch.setattr(plan, "get_num_threads", lambda: counts.append(ac.get_num_threads()) or 1)
    with ac.num_threads(5):
        for count in (3, None):
            call(allocated(ours, doubled_and_negated(), num_threads=count), X)
        assert (counts, ac.get_num_threads()) == ([3, 5], 5)


@on_both
def test_a_recurrent_state_is_kept_until_it_is_reset(litert):
    interpreter = allocated(litert, recurrent())
    assert [call(interpreter, X) for _ in range(2)] == [[[1, -2]], [[2, -4]]]
    interpreter.allocate_tensors()
    assert interpreter.get_tensor(4).tolist() == [[2, -4]]
    interpreter.set_tensor(4, 10 * X)
    assert call(interpreter, X) == [[11, -22]]
    interpreter.reset_all_variables()
    assert call(interpreter, X) == [[1, -2]]


@on_both
def test_variables_behind_handles_outlast_a_reset(litert):
    interpreter = allocated(litert, running_sum())
    assert [call(interpreter, PAIR) for _ in range(2)] == [[11, 22], [12, 24]]
    interpreter.reset_all_variables()
    assert call(interpreter, PAIR) == [13, 26]


@on_both
def test_a_runner_resizes(litert):
    interpreter = opened(litert, doubled_and_negated())
    runner = interpreter.get_signature_runner()
    for x in (X, np.tile(X, (3, 1)), X):
        assert {key: y.tolist() for key, y in runner(in0=x).items()} == {"out0": (-2 * x).tolist()}
        assert runner.get_output_details()["out0"]["shape"].tolist() == [*x.shape]
    assert runner.get_input_details()["in0"]["name"] == "x"


@on_both
def test_signatures_share_variables_and_invoke_runs_the_first_subgraph(litert):
    file, reader = running_sum(), starting_from()
    reader.subgraphs = []
    reader.operator(
        "MUL", [read(reader, handle(reader)), reader.input((2,))], [reader.tensor((2,))]
    )
    file.subgraphs.append(reader)
    file.signatures = {"add": 0, "serving_default": 2}
    interpreter = allocated(litert, file)
    assert call(interpreter, PAIR) == [11, 22]
    add, scale = map(interpreter.get_signature_runner, file.signatures)
    assert scale(in0=PAIR)["out0"].tolist() == [11, 44]
    assert add(in0=PAIR)["out0"].tolist() == [12, 24]
    assert scale(in0=PAIR)["out0"].tolist() == [12, 48]
    with pytest.raises(ValueError, match="ignature"):
        interpreter.get_signature_runner()


@on_both
def test_a_placeholder_size_may_be_allocated_before_a_resize(litert):
    file, window = Writer(), dict(StrideH=1, StrideW=1, FilterHeight=2, FilterWidth=2, Padding=1)
    x, y = (make((1, 1, 1, 1), signature=(1, -1, -1, 1)) for make in (file.input, file.tensor))
    file.operator("MAX_POOL_2D", [x], [y], "Pool2D", **window)
    interpreter = allocated(litert, file)
    interpreter.resize_tensor_input(x, [1, 2, 2, 1], strict=True)
    interpreter.allocate_tensors()
    assert call(interpreter, np.arange(4, dtype=np.float32).reshape(1, 2, 2, 1)) == [[[[3]]]]


@on_both
def test_a_recurrent_layer_takes_another_batch(litert):
    interpreter, x = allocated(litert, recurrent()), np.concatenate([X, -X])
    call(interpreter, X)
    for index in (0, 4):
        interpreter.resize_tensor_input(index, x.shape)
    interpreter.allocate_tensors()
    assert [call(interpreter, x) for _ in range(2)] == [x.tolist(), (2 * x).tolist()]

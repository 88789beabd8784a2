"""A network's repeated calls skip the plan, and must not differ from its first."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import armcore as ac
from armcore.graph.plan.plan import Plan

onnx = pytest.importorskip("onnx")


def loaded(graph):
    return ac.load(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}'))


@pytest.fixture
def model():
    return loaded("""g (float[n, 3] a, float[n, 3] b) => (float[n, 3] y, float[n, 1] z) {
        y = Sub(a, b)  square = Mul(y, y)  z = ReduceMax<axes = [1]>(square) }""")


@pytest.fixture(params=[2, 30_000], ids=["serial", "team"])
def rows(request):
    return request.param


def operands(rng, rows):
    return rng.integers(-9, 9, (2, rows, 3)).astype(np.float32)


def check(results, a, b):
    y, z = results.values() if isinstance(results, dict) else results
    np.testing.assert_array_equal(y, a - b, strict=True)
    np.testing.assert_array_equal(z, np.square(a - b).max(1, keepdims=True), strict=True)


def test_each_call_has_its_own_inputs_and_results(model, rng, rows, monkeypatch):
    model(*operands(rng, rows))
    monkeypatch.delattr(Plan, "_run")
    inputs = [operands(rng, rows) for _ in range(4)]
    results = [model(a, b) for a, b in inputs[:2]]
    results += [model.run({"b": b, "a": a}) for a, b in inputs[2:]]
    for result, (a, b) in zip(results, inputs, strict=True):
        check(result, a, b)


def test_other_shapes_and_strides_take_the_plan(model, rng, rows):
    for count in (rows, rows, 5, rows, 0, rows):
        a, b = operands(rng, count)
        for given in (a, np.asfortranarray(a), a.astype(">f4")):
            check(model.run({"a": given, "b": b}), a, b)


def test_bad_inputs_are_still_refused(model, rng, rows):
    a, b = operands(rng, rows)
    model(a, b)
    with pytest.raises(TypeError, match="is int32"):
        model.run({"a": a.view(np.int32), "b": b})
    with pytest.raises(ValueError, match="'c'"):
        model.run({"a": a, "c": b})


def test_a_profile_sees_repeated_calls(model, rng, rows):
    a, b = operands(rng, rows)
    model(a, b)
    with ac.profile() as profile:
        model(a, b)
    assert len(profile.records()) == len(model.plan(a.shape, b.shape).layers)


@pytest.mark.parametrize(("rows", "calls"), [(40, 400), (30_000, 24)])
def test_callers_do_not_share_memory(model, rng, rows, calls):
    with ThreadPoolExecutor(4) as pool:
        inputs = [operands(rng, rows) for _ in range(calls)]
        for result, (a, b) in zip(pool.map(lambda x: model(*x), inputs), inputs, strict=True):
            check(result, a, b)


def test_a_repeated_call_takes_the_thread_count_of_the_moment(model, rng, monkeypatch):
    counts = iter([1, 3, 2])
    monkeypatch.setattr("armcore.graph.plan.plan.get_num_threads", counts.__next__)
    a, b = operands(rng, 30_000)
    for _ in range(3):
        check(model(a, b), a, b)
    assert not list(counts)


@pytest.mark.parametrize("function", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_softmax_takes_the_place_of_an_input_that_nothing_else_reads(rng, function, axis):
    def network(outputs):
        return loaded(f"""g (float[37, 131] x) => ({outputs}) {{
            inner = Neg(x)  y = {function}<axis = {axis}>(inner) }}""")

    x = rng.standard_normal((37, 131), np.float32)
    alone, both = network("float[37, 131] y"), network("float[37, 131] y, float[37, 131] inner")
    y, inner = both(x)
    assert alone.plan().arena_size == 0
    np.testing.assert_array_equal(alone(x), y)
    np.testing.assert_array_equal(inner, -x)


@pytest.mark.parametrize(("rows", "is_shared"), [(2, False), (2000, True)])
def test_many_tiny_layers_stay_on_the_calling_thread(monkeypatch, rows, is_shared):
    asked = []
    monkeypatch.setattr("armcore.graph.plan.plan.get_num_threads", lambda: asked.append(2) or 2)
    layers = " ".join(f"x{i + 1} = Softmax(x{i})" for i in range(20))
    model = loaded(f"g (float[n, 64] x0) => (float[n, 64] x20) {{ {layers} }}")
    np.testing.assert_array_equal(model(np.zeros((rows, 64), np.float32)), 1 / 64)
    assert bool(asked) == is_shared

"""A model of open sizes is built once, and each shape then gives what its file means."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import armcore as ac
from armcore.graph.plan import planner
from armcore.ops.conv import packing
from tests.onnx_reader.sketch import Sketch, assert_outputs, is_copy, qdq, small_cnn

OPEN = ["n", 4, "h", "w"]
SHAPES = [(2, 4, 12, 12), (3, 4, 20, 8), (5, 4, 8, 36), (2, 4, 44, 28)]


def size_of(s, x, axis):
    return s("Gather", s("Shape", x), axis)


def sizes_from_floats(s, x):
    sizes = s(
        "Floor", s("Mul", s("Cast", s("Slice", s("Shape", x), [2], [4]), to=1), np.float32(1.5))
    )
    whole = s("Concat", s("Slice", s("Shape", x), [0], [2]), s("Cast", sizes, to=7), axis=0)
    return s("Resize", x, "", "", whole, mode="linear")


def grid(s, x):
    columns = s("Cast", s("Range", 0, size_of(s, x, 3), 1), to=1)
    return s("Add", x, s("Sqrt", s("Expand", columns, s("Slice", s("Shape", x), [2], [4]))))


def expanded_as_exporters_do(s, x):
    wanted = s("Concat", s("Slice", s("Shape", x), [0], [1]), [-1, -1, -1], axis=0)
    wanted = s("Where", s("Equal", wanted, -1), [1, 1, 1, 1], wanted)
    return s("Mul", x, s("Expand", s.random(1, 4, 1, 1), wanted))


def positions(s, x):
    return s("Add", x, s("Slice", s.random(64), [0], s("Slice", s("Shape", x), [3], [4])))


def padded_to_a_multiple(s, x):
    extra = s("Sub", [64], s("Slice", s("Shape", x), [3], [4]))
    return s("Pad", x, s("Concat", [0] * 7, extra, axis=0))


def anchors(s, x):
    width = s("Cast", size_of(s, x, 3), to=1)
    return s("Add", x, s("Range", np.float32(0), width, np.float32(1)))


def computed_same_padding(s, x):
    for window in (3, 5):
        sizes = s("Slice", s("Shape", x), [2], [4])
        total = s("Sub", window - 1, s("Mod", s("Sub", sizes, 1), 2))
        before = s("Div", total, 2)
        pads = s("Concat", [0, 0], before, [0, 0], s("Sub", total, before), axis=0)
        x = s("Conv", s("Pad", x, pads), s.random(4, 4, window, window), strides=[2, 2])
    return x


def padded_to_a_skip(s, x):
    y = s("MaxPool", x, kernel_shape=[3, 3], strides=[3, 3])
    y = s("Resize", y, "", np.float32([1, 1, 3, 3]))
    missing = s("Sub", s("Shape", x), s("Shape", y))
    before = s("Div", missing, 2)
    return s("Add", x, s("Pad", y, s("Concat", before, s("Sub", missing, before), axis=0)))


def quantised(s, x):
    weights = s("DequantizeLinear", s.random(4, 4, 3, 3, dtype=np.int8), np.float32(2**-8))
    x = qdq(s, s("Conv", qdq(s, x, 2**-5, np.int8(3)), weights, pads=[1] * 4), 2**-4, np.int8(0))
    return qdq(s, s("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), 2**-3, np.uint8(128))


NETWORKS = {
    "same padding": lambda s, x: s(
        "Conv", x, s.random(6, 4, 3, 3), auto_pad="SAME_UPPER", strides=[3, 3]
    ),
    "ceil mode": lambda s, x: s("AveragePool", x, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
    "global maximum": lambda s, x: s("GlobalMaxPool", x),
    "tokens": lambda s, x: s(
        "MatMul", s("Transpose", s("Reshape", x, [0, 4, -1]), perm=[0, 2, 1]), s.random(4, 7)
    ),
    "halves": lambda s, x: s("Sub", *s("Split", x, axis=3, num_outputs=2, outputs=2)),
    "reversed": lambda s, x: s("Slice", x, [-2], [0], [3], [-2]),
    "last row": lambda s, x: s("Gather", x, -1, axis=2),
    "divided by a size": lambda s, x: s("Div", x, s("Cast", s("Size", x), to=1)),
    "sizes as the output": lambda s, x: s("Cast", s("Shape", x), to=1),
    "a scale of 0.75": lambda s, x: s("Resize", x, "", np.float32([1, 1, 0.75, 0.75])),
    "sizes from floats": sizes_from_floats,
    "grid": grid,
    "expand": expanded_as_exporters_do,
    "positions": positions,
    "computed pads": padded_to_a_multiple,
    "quantised": quantised,
    "anchors": anchors,
    "computed same padding": computed_same_padding,
    "padded to a skip": padded_to_a_skip,
}


def builds(model):
    return len(model._planner._builds)


def open_network(name):
    s = Sketch()
    return s.finish(NETWORKS[name](s, s.input(*SHAPES[0], declared=OPEN)))


@pytest.mark.parametrize("name", NETWORKS)
def test_one_build_serves_ordinary_shapes(name):
    s = open_network(name)
    model = s.load()
    for shape in SHAPES:
        feeds = {"x0": s.random(*shape)}
        assert_outputs(model.run(feeds), s.expected(feeds))
    assert builds(model) == 1


@pytest.mark.parametrize("name", NETWORKS)
def test_shapes_that_break_a_condition_are_right_whatever_came_before(name):
    s = open_network(name)
    model = s.load()
    for shape in [SHAPES[0], (1, 4, 12, 12), (2, 4, 3, 4), (1, 4, 5, 6), (4, 4, 4, 4), SHAPES[1]]:
        feeds = {"x0": s.random(*shape)}
        actual = model.run(feeds)
        assert_outputs(actual, s.expected(feeds))
        assert_outputs(actual, s.load().run(feeds), tolerance=0)


def test_what_follows_from_sizes_alone_is_computed_once_for_each_shape():
    assert len(open_network("grid").load().plan(SHAPES[0]).layers) == 1


def test_computed_same_padding_is_the_convolutions_own_at_every_parity():
    s = open_network("computed same padding")
    model = s.load()
    for side in range(9, 17):
        feeds = {"x0": s.random(2, 4, side, 2 * side - 5)}
        assert_outputs(model.run(feeds), s.expected(feeds))
        assert len(model.plan(feeds["x0"].shape).layers) == 4  # With a transpose at each edge.
    assert builds(model) == 1


@pytest.mark.parametrize(("code", "squarings"), [(6, 2), (7, 40)])
def test_arithmetic_on_sizes_wraps_as_its_type_does(code, squarings):
    s = Sketch()
    size = s("Cast", size_of(s, s.input(3, declared=["n"]), 0), to=code)
    for _ in range(squarings):
        size = s("Mul", size, size)
    model = s.finish(s("Cast", size, to=7), dtype=np.int64).load()
    bits = 32 if code == 6 else 64
    for length in (3, 1301, 7):
        wrapped = (pow(length, 2**squarings, 2**bits) + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)
        assert model(np.ones(length, np.float32)) == wrapped


def test_an_unread_node_cannot_fail_a_later_shape():
    s = Sketch()
    x = s.input(2, 3, declared=["n", 3])
    s("Gather", np.arange(4), s("Shape", x))
    model = s.finish(s("Relu", x)).load()
    assert [model(np.ones((n, 3), np.float32)).shape for n in (2, 9)] == [(2, 3), (9, 3)]


def test_plans_go_with_their_build():
    s = Sketch()
    x = s.input(*SHAPES[0], declared=OPEN)
    model = s.finish(
        s("Conv", x, s("Div", s.random(3, 4, 1, 1), s("Cast", size_of(s, x, 3), to=1)))
    ).load()
    used = model.plan((2, 4, 2, 2))
    for width in range(3, 40):
        model.plan((2, 4, 2, width))
        assert model.plan((2, 4, 2, 2)) is used
    assert len(model._planner._plans) == builds(model) == planner.MOST_BUILDS


def test_weights_that_follow_from_a_size_get_a_build_for_each_shape():
    s = Sketch()
    x = s.input(*SHAPES[0], declared=OPEN)
    weights = s("Div", s.random(3, 4, 1, 1), s("Cast", size_of(s, x, 3), to=1))
    model = s.finish(s("Conv", x, weights)).load()
    for shape in SHAPES[:2]:
        feeds = {"x0": s.random(*shape)}
        assert_outputs(model.run(feeds), s.expected(feeds))


def test_a_shape_that_does_not_fit_is_refused_with_its_own_sizes():
    model = small_cnn(declared=["n", 3, "h", "w"]).load()
    model(np.ones((2, 3, 8, 8), np.float32))
    with pytest.raises(ValueError, match=r"layer 'Add\d+': shapes .*9, 11.* do not broadcast"):
        model(np.ones((2, 3, 9, 11), np.float32))


def test_the_limits_hold_for_a_shape_that_shares_a_build():
    model = open_network("tokens").load(limits=ac.Limits(max_bytes=1 << 20))
    model.plan(SHAPES[0])
    with pytest.raises(ValueError, match="over the limit"):
        model.plan((2, 4, 400, 400))


def test_the_least_recently_used_plan_is_dropped():
    model = open_network("global maximum").load()
    used, unused = (model.plan((2, 4, 2, width)) for width in (2, 3))
    for width in range(4, planner.MOST_PLANS + 10):
        model.plan((2, 4, 2, width))
        assert model.plan((2, 4, 2, 2)) is used
    assert len(model._planner._plans) == planner.MOST_PLANS >= 200
    assert model.plan((2, 4, 2, 3)) is not unused


@pytest.fixture
def packings(monkeypatch):
    """One item for each launch of the packing kernel."""
    launches, run = [], packing._Job.run
    monkeypatch.setattr(packing._Job, "run", lambda *job: launches.append(run(*job)))
    return launches


def normalised_convolution():
    s = Sketch()
    x = s(
        "Conv",
        s.input(1, 32, 8, 8, declared=["n", 32, "h", "w"]),
        s.random(48, 32, 3, 3),
        pads=[1] * 4,
    )
    statistics = [s.random(48), s.random(48), s.random(48), s.random(48) ** 2 + 1]
    return s.finish(s("BatchNormalization", x, *statistics))


def test_all_builds_and_plans_share_two_packings_at_most(packings):
    model = normalised_convolution().load()
    for batch in (1, 2):
        for side in (1, 2, 3, 7, 14, 30, 64, 200):
            model.plan((batch, 32, side, side + 1))
    assert builds(model) > 1
    assert 1 <= len(packings) <= 2


@pytest.mark.parametrize("columns", [256, 1000, 2048])
def test_a_large_matrix_is_packed_once(packings, columns):
    s = Sketch()
    x = s.input(1, 1024, declared=["n", 1024])
    model = s.finish(s("Gemm", x, s.random(columns, 1024), transB=1)).load()
    for rows in (1, 2, 6, 64, 500):
        model.plan((rows, 1024))
    assert len(packings) == 1


def test_activations_join_a_convolution_of_one_axis():
    s = Sketch()
    x = s.input(2, 8, 30, declared=["n", 8, "t"])
    statistics = [s.random(8), s.random(8), s.random(8), s.random(8) ** 2 + 1]
    y = s("BatchNormalization", s("Conv", x, s.random(8, 8, 1), name="first"), *statistics)
    y = s("PRelu", y, s.random(8, 1))
    y = s("Add", y, s("Conv", y, s.random(8, 1, 3), group=8, pads=[1, 1], name="second"))
    model = s.finish(s("Mul", y, s("Sigmoid", y))).check()
    assert [x.name for x in model.plan((2, 8, 30)).layers if not is_copy(x)] == ["first", "second"]


def test_callers_that_arrive_together_build_and_pack_once(packings, monkeypatch):
    model, barrier, lowered = normalised_convolution().load(), threading.Barrier(6), []
    lower = model._source.lower
    monkeypatch.setattr(model._source, "lower", lambda *args: lowered.append(1) or lower(*args))

    def call(_):
        barrier.wait()
        return model(np.ones((1, 32, 20, 20), np.float32))

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(call, range(6)))
    assert (len(lowered), len(packings)) == (1, 1)
    assert all(np.array_equal(result, results[0]) for result in results)

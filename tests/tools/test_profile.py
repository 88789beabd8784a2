import json
import threading
from html.parser import HTMLParser

import numpy as np
import pytest

import armcore as ac
from armcore.runtime.kernel import Kernel
from armcore.runtime.recording import Call, recording
from armcore.runtime.tensor import TensorInfo
from armcore.scheduler import Hints

X = np.ones((1, 32, 32, 8), np.float32)
HOSTILE = "<script>[red]$x^{$\x1b[2J\n</td>"


def depthwise():
    return ac.DepthwiseConv2d(np.ones((3, 3, 8), np.float32), padding="same")


def profile_of(*timings, name="layer"):
    """A profile of one made-up kernel, so that every figure is known."""
    keep = (np.zeros(100, np.uint8), [np.zeros(100, np.uint8)])
    kernel = Kernel(
        "made_up", (0, b""), [(0, 8, 1)], split_dimension=0, mws=2, flops=8000, keep=keep
    )
    info = TensorInfo.dense((10, 10), np.float32)
    with ac.profile() as profile:
        recording.get().extend(Call(name, kernel, (info,), info, np.array(t)) for t in timings)
    return profile


def test_figures_follow_from_the_timings():
    (record,) = profile_of([(-1, 0, 4000), (0, 0, 1000), (1, 0, 1000), (0, 1000, 3000)]).records()
    assert record == {
        "name": "layer",
        "operator": "layer",
        "kernel": "made_up",
        "tensors": (),
        "input_shapes": ((10, 10),),
        "output_shape": (10, 10),
        "dtype": "float32",
        "calls": 1,
        "time_us": 4.0,
        "share": 1.0,
        "flops": 8000,
        "gflops": 2.0,
        "bytes": 1000,
        "gbps": 0.25,
        "sub_windows": 3,
        "threads": 2,
        "mws": 2,
        "working_size": 0,
        "imbalance": 0.5,
    }


def test_repeated_calls_give_one_row_with_the_median():
    (record,) = profile_of(*([(-1, 0, t), (0, 0, t)] for t in (9000, 1000, 2000))).records()
    assert (record["calls"], record["time_us"]) == (3, 2.0)


def test_a_record_agrees_with_the_plan():
    op = depthwise()
    with ac.num_threads(3), ac.profile() as profile:
        op(X, mws=1)
        plan = op.plan(X.shape, mws=1)
    (record,) = profile.records()
    assert (record["name"], record["kernel"]) == ("DepthwiseConv2d", plan.kernel)
    assert (record["sub_windows"], record["mws"]) == (len(plan.sub_windows), 1)
    assert record["working_size"] == plan.working_size
    assert record["flops"] == 2 * 9 * X.size
    assert record["bytes"] >= 2 * X.nbytes + 9 * 8 * 4


def test_operators_of_one_shape_keep_their_own_rows():
    first, second = depthwise(), depthwise()
    with ac.profile() as profile:
        for op in (first, second, first):
            op(X)
    assert [record["calls"] for record in profile.records()] == [2, 1]


def test_a_model_has_a_row_per_planned_layer_and_the_same_result(rng):
    model, x = ac.builtin_model("mobilenet_v2"), rng.random((1, 32, 32, 3), np.float32)
    with ac.profile() as profile:
        y = model(x)
    np.testing.assert_array_equal(y, model(x))
    records, layers = profile.records(), model.plan(x.shape).layers
    assert [(r["name"], r["kernel"]) for r in records] == [(la.name, la.kernel) for la in layers]
    assert sum(record["share"] for record in records) == pytest.approx(1)
    assert f"{len(layers)} layers" in str(profile)
    json.dumps(records, allow_nan=False)


def test_only_calls_inside_the_block_and_on_its_thread_are_recorded():
    op = depthwise()
    op(X)
    with pytest.raises(KeyError), ac.profile() as profile:
        op(X)
        other = threading.Thread(target=op, args=(X,))
        other.start()
        other.join()
        raise KeyError
    op(X)
    assert [record["calls"] for record in profile.records()] == [1]


def test_an_outer_profile_sees_the_inner_one():
    with ac.profile() as outer:
        ac.pad(X, 1)
        with ac.profile() as inner:
            depthwise()(X)
        with pytest.raises(RuntimeError, match="already recording"), outer:
            pass
    assert [record["name"] for record in inner.records()] == ["DepthwiseConv2d"]
    assert [record["name"] for record in outer.records()] == ["Pad", "DepthwiseConv2d"]


def test_an_empty_profile_prints_and_saves(tmp_path):
    with ac.profile() as profile:
        pass
    profile.save(tmp_path / "trace.json")
    assert str(profile) == "No operator calls were recorded."
    assert [e["ph"] for e in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]] == [
        "M"
    ]


@pytest.mark.parametrize("strategy", ["static", "dynamic"])
def test_the_trace_has_a_span_per_sub_window_on_named_tracks(tmp_path, strategy):
    op, overrides = depthwise(), {"hints": Hints(1, strategy, 6), "mws": 1}
    with ac.num_threads(2), ac.profile() as profile:
        op(X, **overrides)
        op(X, **overrides)
        windows = len(op.plan(X.shape, **overrides).sub_windows)
    profile.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert len(spans) == 2 * windows
    tracks = {event["tid"] for event in events if event["name"] == "thread_name"}
    assert tracks == {span["tid"] for span in spans}
    for track in tracks:
        times = sorted((span["ts"], span["dur"]) for span in spans if span["tid"] == track)
        edges = np.round([(start, start + length) for start, length in times], 3).ravel()
        assert edges[0] >= 0 and (np.diff(edges) >= 0).all()


def test_a_fused_layer_has_a_line_for_each_part():
    _, first, second, _ = str(profile_of([(-1, 0, 9), (0, 0, 9)], name="a + b")).splitlines()
    assert (first.split()[:2], second) == (["a", "made_up"], "+ b")


def test_names_stay_text(tmp_path):
    profile = profile_of([(-1, 0, 10), (0, 0, 10)], name=HOSTILE)
    shown = r"<script>[red]$x^{$\x1b[2J\n</td>"
    assert str(profile).splitlines()[1].startswith(shown)

    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.handle_data = texts.append
    parser.feed(profile._repr_html_())
    assert tags == {"table", "caption", "thead", "tbody", "tr", "th", "td"}
    assert shown in texts

    profile.save(tmp_path / "trace.json")
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"][-1]["name"] == HOSTILE

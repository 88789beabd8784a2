"""`precision=`: which layers it reaches, and what it leaves as it was."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import armcore as ac
from armcore.ops.conv import choice
from armcore.ops.matmul import engines
from armcore.ops.matmul.scaled import scaled_tiles
from tests.graph.sketches import floats, small_cnn
from tests.support import assert_same_bits

onnx = pytest.importorskip("onnx")
parser = pytest.importorskip("onnx.parser")


def network(x_shape, body, **weights):
    sizes = ", ".join(map(str, x_shape))
    model = parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 17]> g (float[{sizes}] x) => (float[] y) {{{body}}}'
    )
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, weights.values(), weights))
    return model


@pytest.fixture
def asked(monkeypatch):
    """The settings for which layers have looked up their engines."""
    settings, look_up = [], engines.engine_tiles

    def spy(dtype, precision="highest"):
        settings.append(precision)
        return look_up(dtype, precision)

    for module in (choice, engines):
        monkeypatch.setattr(module, "engine_tiles", spy)
    return settings


@pytest.mark.parametrize(
    "body",
    [
        "y = Conv(x, filter)",
        "y = ConvTranspose<strides = [2, 2]>(x, filter)",
        "y = MatMul(x, matrix)",
        "y = MatMul(x, x)",
        "k = Transpose<perm = [0, 1, 3, 2]>(x) s = MatMul(x, k) p = Softmax(s) y = MatMul(p, x)",
    ],
)
@pytest.mark.parametrize("precision", engines.PRECISIONS)
def test_it_reaches_each_kind_of_layer(asked, body, precision):
    file = network((1, 4, 8, 8), body, filter=floats(4, 4, 2, 2), matrix=floats(8, 8))
    ac.load(file, precision=precision).plan()
    assert set(asked) == {precision}


def test_a_filter_of_one_channel_stays_in_float32(asked):
    ac.Conv2d(floats(1, 256, 1, 64), precision="medium").plan((1, 1, 4000, 1))
    assert set(asked) == {"highest"}


@pytest.mark.parametrize(("depth", "is_rounded"), [(64, False), (512, True)])
def test_shallow_layers_gain_too_little_from_int16(monkeypatch, depth, is_rounded):
    def with_vnni(module):
        return scaled_tiles(SimpleNamespace(has_vnni=True, tile_rows=module.tile_rows))

    (int16,) = (engine for engine in engines.ENGINES if engine.name == "int16")
    monkeypatch.setattr(engines, "ENGINES", [int16._replace(tiles=with_vnni)])
    plan = ac.Conv2d(floats(1, 1, depth, 64), precision="high").plan((1, 60, 80, depth))
    assert plan.kernel.endswith("_int16") == is_rounded


@pytest.mark.parametrize(
    ("bias", "precision", "taken"),
    [(1, "high", "high"), (10, "high", "highest"), (10, "medium", "high")],
)
def test_a_network_of_large_offsets_is_held_to_a_stricter_setting(asked, bias, precision, taken):
    body = " ".join(f"{y}0 = Conv({x}, w, b) {y} = Tanh({y}0)" for x, y in ["xp", "pq", "qr", "ry"])
    file = network((1, 4, 2, 2), body, w=floats(4, 4, 1, 1), b=np.full(4, bias, np.float32))
    ac.load(file, precision=precision).plan()
    assert set(asked) == {taken}


@pytest.mark.parametrize(("precision", "bound"), [("high", 1e-3), ("medium", 5e-2)])
def test_a_network_is_within_bounds_and_the_same_on_any_threads(precision, bound):
    x = floats(1, 96, 96, 3)
    model = ac.builtin_model("mobilenet_v2", precision=precision)
    expected = ac.builtin_model("mobilenet_v2")(x)
    with ac.num_threads(1):
        y = model(x)
    assert np.linalg.norm(y - expected) <= bound * np.linalg.norm(expected)
    with ac.num_threads(3):
        assert_same_bits(model(x), y)


def test_integer_layers_ignore_it():
    data, x = small_cnn(np.int8).serialize(), (40 * floats(1, 8, 8, 3)).astype(np.int8)
    strict, loose = ac.load(data), ac.load(data, precision="medium")
    assert loose.plan().layers == strict.plan().layers
    assert_same_bits(loose(x), strict(x))


@pytest.mark.parametrize("value", ["low", "HIGH", None, 1])
def test_a_bad_value_is_refused(value):
    w = floats(1, 1, 2, 2)
    for call in (
        lambda: ac.Conv2d(w, precision=value),
        lambda: ac.conv2d(w, w, precision=value),
        lambda: ac.load(b"", precision=value),
        lambda: ac.builtin_model("resnet18", precision=value),
    ):
        with pytest.raises(ValueError, match="precision must be one of 'highest', 'high', 'med"):
            call()


@pytest.mark.parametrize(("precision", "version"), [("highest", 1), ("high", 2), ("medium", 2)])
def test_pickles_keep_it_and_need_format_2_only_then(asked, precision, version):
    op = ac.Conv2d(floats(1, 1, 2, 2), precision=precision)
    model = ac.load(small_cnn().serialize(), precision=precision)
    (_, op_version, _, keywords), (state,) = op.__reduce__()[1], model.__reduce__()[1]
    assert op_version == state["version"] == version
    assert ("precision" in keywords) == ("precision" in state) == (version == 2)
    pickle.loads(pickle.dumps(op)).plan((1, 1, 1, 2))
    assert pickle.loads(pickle.dumps(model)).precision == precision
    assert set(asked) == {precision}

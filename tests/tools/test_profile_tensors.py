"""A record names the tensors that its layer writes, as `model.run` accepts them."""

import math
from pathlib import Path

import numpy as np
import pytest

import armcore as ac
from armcore.ops.conv import chain

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "models"


def recorded(model, *inputs):
    with ac.profile() as profile:
        model(*inputs)
    return profile.records()


def written(records):
    return [(record["operator"], *record["tensors"]) for record in records]


@pytest.mark.parametrize(
    "name", ["fastestdet_f32.onnx", "yunet_n_int8_qdq.onnx", "vww_96_f32.tflite"]
)
def test_real_networks_with_chains(name, monkeypatch):
    if not FOLDER.is_dir():
        pytest.skip("../shared/models is absent")
    monkeypatch.setattr(chain, "l2_size", lambda: 1 << 17)
    model = ac.load(FOLDER / name)
    (spec,) = model.inputs
    x = np.zeros(spec.default_shape, spec.dtype)
    records = recorded(model, x)
    assert any(" + " in record["operator"] for record in records)
    assert [record["calls"] for record in records] == [1] * len(model.plan().layers)
    names = {name for record in records for name in record["tensors"]}
    assert {spec.name for spec in model.outputs} <= names <= set(model.tensor_names())
    values = model.run({spec.name: x}, sorted(names))
    for record in records:
        assert record["tensors"] or record["name"].endswith("(input)")
        for name in record["tensors"] * (record["operator"] != "Concat"):
            assert values[name].size == math.prod(record["output_shape"])


def test_a_fused_layer_writes_its_last_tensor_and_the_views_of_that(onnx_file):
    nodes = [
        ("Gemm", ["x", "w"], "product"),
        ("Relu", ["product"], "relu"),
        ("Flatten", ["relu"], "flat"),
        ("Softmax", ["flat"], "y"),
    ]
    model = ac.load(onnx_file(nodes, {"x": (2, 8)}, {"w": np.ones((8, 8))}))
    records = recorded(model, np.ones((2, 8), np.float32))
    assert written(records) == [("Linear", "relu", "flat"), ("Softmax", "y")]
    assert records[0]["name"] == "product"


def test_a_chain_writes_its_last_layers_tensor(monkeypatch):
    monkeypatch.setattr(chain, "l2_size", lambda: 1 << 14)
    records = recorded(ac.builtin_model("mobilenet_v2"), np.zeros((1, 32, 32, 3), np.float32))
    first = next(record for record in records if " + " in record["name"])
    assert first["tensors"] == (first["name"].split(" + ")[-1],)
    assert first["operator"] == "Conv2d + DepthwiseConv2d + Conv2d"


def onnx_model(text):
    parser = pytest.importorskip("onnx.parser")
    return ac.load(parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {text}'))


def test_float16_tensors_that_are_held_as_float32():
    model = onnx_model(
        "g (float16[2, 8] x) => (float16[2, 8] y) { soft = Softmax(x) y = Softmax(soft) }"
    )
    assert ("Softmax", "soft") in written(recorded(model, np.ones((2, 8), np.float16)))


def test_a_part_that_is_requantised_writes_its_concatenation():
    model = onnx_model("""g (uint8[1, 64] a, uint8[1, 64] b) => (uint8[1, 128] y)
        <float fine = {0.1}, float coarse = {0.3}, uint8 zero = {0}> {
        left = DequantizeLinear(a, fine, zero)
        right = DequantizeLinear(b, coarse, zero)
        both = Concat<axis = 1>(left, right)
        y = QuantizeLinear(both, coarse, zero)
    }""")
    x = np.ones((1, 64), np.uint8)
    assert sorted(written(recorded(model, x, x))) == [("Concat", "y"), ("Lookup", "y")]


def test_both_sides_of_a_cut_and_the_arena_that_they_need():
    model = onnx_model("""g (float[8] x, int64[2] n) => (float[?, ?] y) {
        soft = Softmax(x)
        size = Add(n, n)
        wide = Expand(soft, size)
        again = Softmax(wide)
        y = ReduceMax<axes = [1]>(again)
    }""")
    first_plans = model.plan().arena_size
    found = written(recorded(model, np.ones(8, np.float32), np.int64([500, 4])))
    assert {("Softmax", "soft"), ("Add", "size"), ("Softmax", "again")} <= set(found)
    assert first_plans < 1000 * 8 * 4 <= model.plan().live_size <= model.plan().arena_size


def test_both_sides_of_a_tflite_branch():
    pytest.importorskip("ai_edge_litert")
    from tests.graph.test_tflite_branches import YES, A, B, Writer, branch, choose

    file = Writer(subgraphs=[branch("ADD"), branch("MUL")])
    condition, a, b = file.input((1,), bool), file.input((2,)), file.input((2,))
    computed = file.operator("LOGICAL_NOT", [condition], [file.tensor((1,), bool)])
    choose(file, [computed, file.operator("SUB", [a, b], [file.tensor((2,))]), b], 1, 2)
    model = ac.load(file.serialize())
    feed = dict(zip([spec.name for spec in model.inputs], (YES, A, B), strict=True))
    values = {
        record["operator"]: [x.tolist() for x in model.run(feed, record["tensors"]).values()]
        for record in recorded(model, YES, A, B)
        if record["tensors"]
    }
    assert (values["Sub"], values["Mul"]) == ([[-3, -4]], [[-15, -28]])

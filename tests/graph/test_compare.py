"""`ac.compare` and `armcore compare`."""

import json
import math

import numpy as np
import pytest

import armcore as ac
from armcore.cli import main
from armcore.graph import compare as walk
from armcore.graph.comparison import relative_error
from tests.graph.sketches import floats, small_cnn
from tests.graph.tflite_writer import Writer

sketches = pytest.importorskip("tests.onnx_reader.sketch")
Sketch, NAN, INF = sketches.Sketch, math.nan, math.inf


def by_name(reference, model, inputs):
    return {x["name"]: x for x in ac.compare(reference, model, inputs).records()}


def chain(spoil=lambda weights: weights, bias=0.0):
    s = Sketch(17)
    x = s.input(1, 16, 12, 12)
    for i in range(4):
        weights = s.random(16, 16, 3, 3) / 8
        weights = spoil(weights) if i == 1 else weights
        x = s("Conv", x, weights, np.full(16, bias, np.float32), pads=[1] * 4, name=f"conv{i}")
        x = s("Relu", x, name=f"relu{i}")
    s.finish(x).graph.output[0].type.CopyFrom(s.graph.input[0].type)
    return s


def dead_outlier(weights):
    weights[0] = -300 * np.abs(weights[0])
    return weights


def test_only_the_changed_layer_has_an_own_error():
    s = chain()
    reference, model = s.load(), chain(lambda weights: weights * np.float32(1.25)).load()
    found = by_name(reference, model, s.feeds)
    assert list(found) == [f"{kind}{i}:0" for i in range(4) for kind in ("conv", "relu")]
    assert [x["own_error"] for x in found.values()] == pytest.approx([0, 0, 0.25] + [0] * 5, 1e-4)
    assert [x["error"] for x in found.values()] == pytest.approx([0, 0] + [0.25] * 6, 1e-4)


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_the_ruined_layer_is_found_in_each_of_onnx_runtimes_forms(tmp_path, form):
    q = pytest.importorskip("onnxruntime.quantization")
    s, paths = chain(dead_outlier), (tmp_path / "float.onnx", tmp_path / "int8.onnx")
    paths[0].write_bytes(s.model.SerializeToString())

    class Reader(q.CalibrationDataReader):
        get_next = [None, s.feeds].pop

    if form == "dynamic":
        q.quantize_dynamic(*paths)
    else:
        q.quantize_static(*paths, Reader(), q.QuantFormat[form], activation_type=q.QuantType.QUInt8)
    reference, model = map(ac.load, paths)
    found = by_name(reference, model, s.feeds)
    if form == "dynamic":  # The dead channel dwarfs the others until the ReLU.
        assert "at relu1:0, which magnifies" in str(ac.compare(reference, model, s.feeds))
        assert all(0 < found[f"conv{i}:0"]["own_error"] < 0.03 for i in range(4))
        assert found["relu1:0"]["own_error"] == 0 < 0.5 < found["relu1:0"]["error"]
        return
    assert list(found) == ["x0", "relu0:0", "relu1:0", "relu2:0", "relu3:0"]
    for records in (found.values(), ac.compare(model, reference, s.feeds).records()):
        assert [x["own_error"] > 0.5 for x in records] == [False, False, True, False, False]
        assert [0 < x["own_error"] < 0.03 for x in records] == [True, True, False, True, True]
    before, after = (model.tensor(found[f"relu{i}:0"]["model_name"]) for i in (1, 2))
    exact = reference.run(s.feeds, ["relu1:0", "relu2:0"])
    codes = np.rint(exact["relu1:0"] / np.float32(before.quantization.scale)).clip(0, 255)
    codes = model.run({before.name: codes.astype(np.uint8)}, [after.name])[after.name]
    distance = np.linalg.norm(codes * after.quantization.scale - exact["relu2:0"])
    assert found["relu2:0"]["own_error"] == pytest.approx(
        distance / np.linalg.norm(exact["relu2:0"]), 1e-4
    )


def test_a_rounding_shows_in_the_layers_that_it_governs():
    data = small_cnn(np.int8).serialize()
    inputs = {"image": (40 * floats(1, 16, 16, 3)).clip(-128, 127).astype(np.int8)}
    found = by_name(ac.load(data), ac.load(data, "float"), inputs)
    erring = {name for name, x in found.items() if x["own_error"]}
    assert set() < erring <= {"stem", "filtered", "mixed", "logits"}
    assert ac.compare(ac.load(data), ac.load(data), inputs).worst() is None


def test_a_relu_before_the_codes_does_not_take_the_layer_off_its_integer_kernel():
    s = Sketch()
    x = sketches.qdq(s, s.input(1, 1, 1, 1), 1, np.int8(0))
    x = s("Conv", x, s("DequantizeLinear", np.ones((1, 1, 1, 1), np.int8), np.float32(1)))
    s.finish(sketches.qdq(s, s("Relu", x), 4, np.int8(0)))
    inputs = {"x0": np.float32([[[[5]]]])}  # 5 / 4 is 1 when rounded once, and 2 when twice.
    last = ac.compare(s.load(rounding="float"), s.load(rounding="tflite"), inputs).records()[-1]
    assert last["own_error"] == last["error"] == 1


def test_layers_run_at_the_precision_of_the_whole_network(monkeypatch):
    seen, planner = set(), walk.PartPlanner
    monkeypatch.setattr(walk, "PartPlanner", lambda *x: seen.add(x[-1]) or planner(*x))
    for bias, expected in [(0, "medium"), (9, "high")]:
        s = chain(bias=bias)
        seen.clear()
        ac.compare(s.load(), s.load(precision="medium"), s.feeds)
        assert seen == {"highest", expected}


def test_work_and_memory_follow_the_length_of_the_network(monkeypatch):
    s = Sketch()
    x = s.input(8)
    for _ in range(12):
        x = s("Add", s("Tanh", x), x)
    model, sizes, computed = s.finish(x).load(), [], walk._Side.computed

    def counted(side, number, values):
        sizes.append((len(side._parts[number].steps), len(values)))
        return computed(side, number, values)

    monkeypatch.setattr(walk._Side, "computed", counted)
    assert len(ac.compare(model, model, s.feeds).records()) == 24
    assert np.max(sizes, axis=0).tolist() == [1, 2]


def test_inputs_are_converted_between_floats_and_codes():
    def doubling(suffix, dtype, quant):
        file = Writer()
        x = file.input((4,), dtype, quant, name=f"x{suffix}")
        file.operator("ADD", [x, x], [file.tensor((4,), dtype, quant, name=f"y{suffix}")], "Add")
        return ac.load(file.serialize())

    exact, coded = doubling("", np.float32, None), doubling("_int8", np.int8, (0.5, 3))
    found = by_name(exact, coded, {"x": np.float32([0.6, 0, 0, 0])})
    errors = [x[key] for x in found.values() for key in ("error", "own_error", "input_error")]
    assert errors == pytest.approx([1 / 6, 1 / 6, 0, 1 / 6, 1 / 6, 1 / 6], 1e-5)
    assert found["y"]["rounded_inputs"] == ["x"]
    assert by_name(exact, coded, {"x_int8": np.int8([5, 3, 3, 9])})["y"]["error"] == 0
    with pytest.raises(TypeError, match="'x' is float64; expected float32 or int8"):
        ac.compare(exact, coded, {"x": np.zeros(4)})
    with pytest.raises(ValueError, match=r"names \['z'\]; expected \['x'\]"):
        ac.compare(exact, coded, {"z": np.zeros(4)})
    with pytest.raises(TypeError, match="model is a str"):
        ac.compare(exact, "int8.tflite", {})


def test_masks_and_counts_that_differ():
    def picking(threshold):
        s = Sketch()
        mask = s("Greater", s.input(4), np.float32(threshold), name="mask")
        return s.finish(s("NonZero", mask, name="picks"), dtype=np.int64).load()

    found = by_name(picking(0), picking(2), {"x0": np.float32([1, 3, 4, 5])})
    assert [(x["error"], x["own_error"]) for x in found.values()] == [(0.5, 0.5), (INF, 0)]


def test_other_shapes_are_left_out_and_strangers_refused():
    def through(shape, last):
        s = Sketch()
        x = s("Neg", s("Reshape", s.input(6), shape, name="folded"), name="negated")
        return s.finish(s("Reshape", x, last, name="y")).load()

    inputs = {"x0": floats(6)}
    result = ac.compare(through([2, 3], [6]), through([3, 2], [6]), inputs)
    assert result.unlike == ("folded:0", "negated:0")
    assert [(x["name"], x["own_error"]) for x in result.records()] == [("y:0", 0)]
    assert "folded:0, negated:0" in str(result)
    with pytest.raises(ValueError, match="share no tensor"):
        ac.compare(through([2, 3], [6]), through([3, 2], [1, 6]), inputs)


@pytest.mark.parametrize(
    ("found", "expected", "error"),
    [
        ([0, 0], [0, 0], 0),
        ([0, 1], [0, 0], INF),
        ([], [], 0),
        ([NAN, -INF, 3], [NAN, -INF, 2], 0.5),
        ([NAN, 1], [1, 1], INF),
        ([INF], [-INF], INF),
        ([3e300], [2e300], 0.5),
        ([3e-300], [2e-300], 0.5),
        (np.uint8([1]), np.uint8([2]), 0.5),
        ([2 + 1j], [2 + 0j], 0.5),
    ],
)
def test_the_measure(found, expected, error):
    assert relative_error(np.array(found), np.array(expected)) == pytest.approx(error)


def test_the_command(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "60")
    s, other = chain(), chain(lambda weights: weights * np.float32(1.25))
    for name, sketch in (("a.onnx", s), ("b.onnx", other)):
        (tmp_path / name).write_bytes(sketch.model.SerializeToString())
    np.save("x.npy", floats(2, 1, 16, 12, 12))
    assert main(["compare", "a.onnx", "b.onnx"]) == 0
    for text in (capsys.readouterr().out, str(ac.compare(s.load(), other.load(), s.feeds))):
        lines = text.splitlines()
        assert [line.split()[0] for line in lines if "<< worst" in line] == ["conv1:0"]
        assert max(len(line) for line in lines if ":0 " in line[:9]) <= 60
    assert main(["compare", "a.onnx", "b.onnx", "x.npy", "--top", "1", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["samples"] == 2
    assert [(x["name"], round(x["own_error"], 3)) for x in result["tensors"]] == [("conv1:0", 0.25)]
    assert main(["compare", "a.onnx", "x.npy", "--precision", "high"]) == 0
    assert "a.onnx (precision high) against a.onnx (precision highest)" in capsys.readouterr().out
    assert main(["compare", "a.onnx"]) == 2


def test_the_command_warns_of_seeded_data_in_a_quantised_model(tmp_path, capsys):
    parser = pytest.importorskip("onnx.parser")
    bodies = {
        "float": "r = Identity(x)",
        "int8": "q = QuantizeLinear(x, scale) r = DequantizeLinear(q, scale)",
    }
    for name, body in bodies.items():
        model = parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 17]>
            g (float[8] x) => (float[8] y) <float scale = {{0.1}}> {{ {body} y = Softmax(r) }}""")
        (tmp_path / f"{name}.onnx").write_bytes(model.SerializeToString())
    np.save(tmp_path / "x.npy", floats(8))
    words = [str(tmp_path / name) for name in ("float.onnx", "int8.onnx", "x.npy")]
    for given, is_seeded in ((words, False), (words[:2], True)):
        assert main(["compare", *given]) == 0
        assert ("give a real input" in capsys.readouterr().out) == is_seeded

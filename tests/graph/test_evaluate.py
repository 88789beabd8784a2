"""`reference_outputs` must notice a fault in the product's own tables and positions."""

import ast
from pathlib import Path

import numpy as np
import pytest

import armcore as ac
from armcore import _fixed_point, reference
from armcore.graph.evaluate import evaluate, reference_outputs
from armcore.graph.ir.builder import Builder
from armcore.graph.rewrite import optimized
from armcore.ops.constants import ConstantStore
from armcore.ops.in_numpy import STEPS
from armcore.ops.movement import resize
from armcore.ops.pointwise import byte_tables
from tests.graph.sketches import floats, sketch, small_cnn
from tests.graph.tflite_case import Case
from tests.support import assert_close
from tests.support.layers import values


def plant(monkeypatch, owner, name, spoil):
    right = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: spoil(right(*arguments)))


def disagrees(case):
    model = ac.load(case.save(case.folder))
    feed = {model.inputs[0].name: case.arrays[0]}
    (actual,), (expected,) = model.run(feed).values(), reference_outputs(model, feed).values()
    return not np.allclose(actual, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("kind", ["RELU", "TANH", "LOGISTIC", "HARD_SWISH", "EXP", "QUANTIZE"])
def test_one_wrong_entry_in_a_byte_table(tmp_path, monkeypatch, kind):
    case = Case(np.int8, tmp_path)
    x = case.fed(np.arange(256).astype(np.int8), case.quant())
    case.operator(kind, [x], [case.y(0.03, 0)])
    assert not disagrees(case)
    plant(monkeypatch, byte_tables, "_output_steps", lambda steps: steps + (np.arange(256) == 9))
    assert disagrees(case)


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8])
@pytest.mark.parametrize("kind", ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
def test_shifted_resize_positions(tmp_path, monkeypatch, dtype, kind):
    case = Case(dtype, tmp_path)
    case.operator(kind, [case.x(), case.constant([13, 5])], [case.y()])
    assert not disagrees(case)
    plant(monkeypatch, resize, "_tflite_positions", lambda positions: np.roll(positions, 1))
    assert disagrees(case)


def test_wrong_exponentials_in_a_softmax(tmp_path, monkeypatch):
    case = Case(np.int8, tmp_path)
    case.operator("SOFTMAX", [case.x()], [case.y(1 / 256, -128)], "Softmax", Beta=1.0)
    assert not disagrees(case)
    plant(monkeypatch, _fixed_point, "exp_of_negative", lambda values: values // 2**24 * 2**24)
    assert disagrees(case)


@pytest.mark.parametrize("kind", ["ADD", "MUL", "MEAN"])
def test_a_wrong_multiplier(tmp_path, monkeypatch, kind):
    case = Case(np.int8, tmp_path)
    x = case.x()
    case.operator(kind, [x, case.constant([1]) if kind == "MEAN" else x], [case.y(0.07)])
    assert not disagrees(case)
    plant(monkeypatch, _fixed_point.Multiplier, "of", lambda m: m._replace(mantissa=m[0] // 2))
    assert disagrees(case)


@pytest.mark.parametrize("folded_by", ["step", "kernel"])
def test_a_wrongly_folded_constant(monkeypatch, folded_by):
    def build(b, x):
        codes = b.constant(np.arange(256).astype(np.int8), ac.Quantization(0.02))
        offsets = b.dequantize(b.unary(codes, "tanh", output_quant=ac.Quantization(0.01)))
        return {"y": b.binary(x, b.binary(offsets, offsets, "mul"), "add")}

    def error():
        model = sketch(build, x)
        return np.abs(model(x) - reference_outputs(model, {"x": x})["y"]).max()

    x = floats(256)
    assert error() < 1e-6
    if folded_by == "step":
        monkeypatch.setitem(STEPS, "binary", lambda a, b, operation: a + b)
    else:
        plant(monkeypatch, byte_tables, "_output_steps", lambda steps: steps + 1)
    assert error() > 0.01


def test_a_chain_of_constants_longer_than_the_stack():
    def build(b, x):
        total = one = b.constant(np.ones(3, np.float32))
        for _ in range(1200):
            total = b.binary(total, one, "add")
        return {"y": b.binary(x, total, "add")}

    x = np.zeros(3, np.float32)
    assert reference_outputs(sketch(build, x), {"x": x})["y"].tolist() == [1201] * 3


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_the_fused_graph_gives_what_the_model_does(rng, tmp_path, dtype):
    model, x = ac.load(small_cnn(dtype).save(tmp_path)), values(rng, (2, 9, 8, 3), dtype)
    graph = model._planner.graph((x.shape,), model._requested(None))
    graph = optimized(graph, Builder(model.rounding, ac.Limits(), ConstantStore()))
    epilogues = [node.op.epilogue for node in graph.nodes if hasattr(node.op, "epilogue")]
    assert any(epilogue.high == pytest.approx(6) for epilogue in epilogues)
    assert any(epilogue.residual for epilogue in epilogues) == (dtype == np.float32)
    assert_close(model(x), *evaluate(graph, [x]), 1e-5)


def test_the_references_import_only_each_other():
    """Imports for type checking are nested, and so do not count."""
    for path in Path(reference.__file__).parent.glob("*.py"):
        for node in ast.parse(path.read_text()).body:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            for name in [node.module] if isinstance(node, ast.ImportFrom) else names:
                assert name.startswith("armcore.reference") or "armcore" not in name, path.name

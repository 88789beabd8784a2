"""`armcore bench --against`, and the scripts beside an installed armcore."""

import importlib.util
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from armcore.cli import main

ROOT = Path(__file__).parents[2]
QUICK = ("--seconds", "0.005", "-t", "1")


@pytest.fixture
def race(capsys):
    def run(*arguments):
        assert main(["bench", *QUICK, "--json", *map(str, arguments)]) == 0
        result = json.loads(capsys.readouterr().out)
        assert result["sweep"][0]["median_ms"] > 0
        return result, {row["name"]: row for row in result["peers"]}

    return run


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Puts a module before the installed ones, for the processes that a race starts."""

    def write(name, code):
        (tmp_path / f"{name}.py").write_text(code)
        monkeypatch.syspath_prepend(tmp_path)

    return write


@pytest.fixture
def model(tmp_path):
    """It has two outputs, fixed sizes throughout, and its weights in a second file."""
    onnx = pytest.importorskip("onnx")
    helper, weights = onnx.helper, np.random.default_rng(0).random((8, 8, 3, 3), np.float32)
    nodes = [helper.make_node("Conv", ["x", "w"], ["y"]), helper.make_node("Tanh", ["y"], ["t"])]
    nodes.append(helper.make_node("Neg", ["t"], ["z"]))
    x, z, y = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (1, 8, side, side))
        for name, side in (("x", 8), ("z", 6), ("y", 6))
    )
    constants = [onnx.numpy_helper.from_array(weights, "w")]
    graph = helper.make_graph(nodes, "g", [x], [z, y], constants)
    file = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    path = tmp_path / "model.onnx"
    onnx.save(onnx.shape_inference.infer_shapes(file), path, save_as_external_data=True)
    return path


def need_peers():
    pytest.importorskip("onnxruntime")
    for name in ("openvino", "ai_edge_litert"):  # Importing OpenVINO here might report usage.
        if not importlib.util.find_spec(name):
            pytest.skip(f"{name} is not installed")


def test_a_resized_model_is_raced_and_openvino_reports_nothing(race, model, stand_in, tmp_path):
    need_peers()
    stand_in("openvino_telemetry", f"open({str(tmp_path / 'imported')!r}, 'w').close()")
    result, peers = race("--shape", "2x8x9x11", "--against", model)
    assert not (tmp_path / "imported").exists()
    for name in ("ONNX Runtime", "OpenVINO"):
        row = peers[name]
        assert row["status"] == "ok" and row["error"] < 1e-5
        assert row["ratio"] == pytest.approx(row["median_ms"] / result["sweep"][0]["median_ms"])
    assert peers["LiteRT"]["reason"] == "does not read .onnx files"
    assert {"onnxruntime", "openvino"} < result["versions"].keys()


def test_all_three_compute_a_layer(race):
    need_peers()
    flags = "--layer 2x9x12x8 --out-channels 16 --groups 2 --filter 3x2 --stride 1x2 --dtype uint8"
    _, peers = race(*flags.split(), "--against")
    assert [row["status"] for row in peers.values()] == ["ok"] * 3


def test_a_crash_and_an_absence_cost_only_those_peers(race, model, stand_in):
    pytest.importorskip("onnxruntime")
    stand_in("openvino", "import os; print('last words', flush=True); os._exit(7)")
    stand_in("ai_edge_litert", "raise ModuleNotFoundError(name='ai_edge_litert')")
    _, peers = race(model, "--against", "openvino,litert", "onnxruntime")
    assert [(row["status"], row.get("reason")) for row in peers.values()] == [
        ("failed", "its process ended with status 7: last words"),
        ("missing", "ai_edge_litert is not installed"),
        ("ok", None),
    ]


def test_a_wrong_output_gets_no_ratio(race, model, stand_in):
    pytest.importorskip("onnxruntime")
    stand_in(
        "openvino",
        """
from unittest.mock import MagicMock as Mock
import numpy as np
__version__, PartialShape, Core = "0", list, Mock()
Core().read_model().inputs = [Mock(names={"x"})]
compiled = Core().compile_model()
compiled.outputs = [Mock(names={name}) for name in "yz"]
compiled.get_property().get_type_name = lambda: "f32"
compiled.create_infer_request().get_tensor = lambda port: Mock(
    data=np.zeros((1, 8, 8, 8) if port == "x" else (1, 8, 6, 6))
)
""",
    )
    row = race(model, "--against", "openvino")[1]["OpenVINO"]
    assert (row["status"], "ratio" in row, row["median_ms"] > 0) == ("wrong", False, True)
    assert "off by 1," in row["reason"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("time-kernels 12 16 --seconds 1e-4", "(default)"),
        ("sweep-schedule 4 16 -d --seconds 1e-4", "always split"),
        ("race pad -k 8x8 -t 1 --burst 1 --results results", "numpy.pad"),
    ],
)
def test_the_scripts_run_from_an_unbuilt_clone(tmp_path, line, words):
    ignore = shutil.ignore_patterns("*.so", "__pycache__", "results")
    for folder in ("benchmarks", "scripts"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=ignore)
    (tmp_path / "armcore").mkdir()
    (tmp_path / "armcore" / "__init__.py").write_text("raise SystemExit('the unbuilt clone')")
    command = [sys.executable, *f"scripts/{line}".split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and words in done.stdout, done.stderr

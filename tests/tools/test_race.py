import csv
import json
import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import armcore as ac
from armcore._bench import workers
from armcore._bench.cases import UnavailableError
from armcore._bench.contenders import check
from armcore._bench.layer import Layer
from armcore._bench.network import GivenNetwork
from armcore._bench.race import race_case
from armcore._bench.workers import Workers
from benchmarks import engines, one_layer, zoo
from benchmarks.__main__ import main, parser, selected, starters
from benchmarks.contenders import Entrant
from benchmarks.layers import depthwise, typed
from benchmarks.results import Results
from benchmarks.scores import score
from benchmarks.suites import ARMCORE, AS_FLOAT32, PEERS, SUITES, XNNPACK, Suite, Target
from tests.graph.tflite_writer import Writer

LAYERS = (depthwise(8, 16, 3, 2), depthwise(9, 5, dilation=2), Layer(8, 16, 20, 3))
ODD = (
    Layer((9, 12), 8, 12, (3, 2), (1, 2), batch=2, groups=4),
    Layer((7, 5), 6, 12, 3, dilation=(2, 1), depthwise=True, padding="valid", batch=3),
    Layer((6, 9), 1, 16, (1, 5), padding=(2, 3)),
)
MACHINE = {"cpu": "Some CPU", "cpus": 2, "isa": "avx2", "system": "Linux"}


def heat(**seconds):
    entries = {name: {"seconds": value} for name, value in seconds.items()}
    return {"1": {"limit": None, "entries": entries}}


@pytest.mark.parametrize("entrant", [ARMCORE, *PEERS[:2]], ids=lambda entrant: entrant.name)
@pytest.mark.parametrize(
    "layer",
    LAYERS + typed(LAYERS, "int8") + ODD + typed(ODD, "int8") + typed(ODD[1:], "uint8"),
    ids=lambda layer: f"{layer.label} {layer.dtype}",
)
def test_contenders_compute_the_same_layer(entrant, layer):
    try:
        prepared = entrant.prepare(layer, 1)
    except UnavailableError as error:
        pytest.skip(str(error))
    expected = layer.expected()
    assert len(np.unique(expected)) > 30
    assert check(entrant, layer, prepared.read(prepared.run()), expected) <= 1


@pytest.mark.parametrize("spoil", [lambda y: y * 1.001, lambda y: y * np.nan, lambda y: y[0]])
def test_a_wrong_output_is_caught(spoil):
    expected = LAYERS[0].expected()
    with pytest.raises(ValueError, match="wrong output"):
        check(ARMCORE, LAYERS[0], spoil(expected), expected)


@pytest.mark.parametrize("entrant", PEERS[:2], ids=lambda entrant: entrant.name)
def test_a_built_in_network_is_written_out_for_the_peers(entrant):
    feed = {"input": np.random.default_rng(0).random((2, 33, 40, 3), np.float32)}
    case = GivenNetwork("mobilenet_v2", "builtin", feed)
    try:
        prepared = entrant.prepare(case, 1)
    except UnavailableError as error:
        pytest.skip(str(error))
    assert check(entrant, case, prepared.read(prepared.run()), case.expected()) < 1e-4


@pytest.mark.parametrize("signature", [None, "other"])
def test_litert_runs_the_signature_and_shape_that_armcore_does(tmp_path, signature):
    pytest.importorskip("ai_edge_litert")
    file = Writer(subgraphs=[other := Writer()], signatures={"other": 1, "serving_default": 0})
    file.operator("RELU", [file.input((1, 3), name="x")], [file.tensor(name="y")])
    other.operator("TANH", [other.input((1, 3), name="x")], [other.tensor(name="y")])
    feed = {"x": np.float32([[-1, 0, 1], [2, 3, 4]])}
    case = GivenNetwork(str(file.save(tmp_path)), "tflite", feed, signature, is_resized=True)
    prepared = XNNPACK.prepare(case, 1)
    assert check(XNNPACK, case, prepared.read(prepared.run()), case.expected()) < 1e-5


def test_missing_and_failing_contenders_get_no_time():
    bad, gone = Entrant("bad", "armcore", {"kernel": "none"}), Entrant("gone", "absent")
    entrants, layer = [ARMCORE, AS_FLOAT32, bad, gone], typed(LAYERS, "int8")[0]
    with Workers() as processes:
        heats = race_case(processes, layer, entrants, [1], rounds=2, burst=1e-3)
    entries = heats["1"]["entries"]
    assert entries["armcore"]["seconds"] > 0 and entries["armcore f32"]["seconds"] > 0
    assert entries["armcore"]["note"].startswith(ac.cpu_info().isa)
    assert list(entries["bad"]) == ["failed"]
    assert list(entries["gone"]) == ["missing"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's affinity")
def test_a_turn_can_be_held_to_one_cpu(monkeypatch):
    allowed, cpu, seen = os.sched_getaffinity(0), workers.favoured_cpu(), set()
    note = SimpleNamespace(
        activate=int, calls=1, run=lambda: seen.add(frozenset(os.sched_getaffinity(0)))
    )
    monkeypatch.setitem(workers._ready, "note", note)
    workers.burst("note", 1e-3, cpu)
    assert seen == {frozenset([cpu])}
    assert cpu in allowed == os.sched_getaffinity(0)


def test_ratios_verdicts_and_partial_reruns(tmp_path):
    entrants = (ARMCORE, Entrant("a", "ncnn"), Entrant("b", "litert"))
    target = Target("fastest peer", mean=1.5, each=0.75)
    suite, results = (
        Suite("s", "S", LAYERS[:2], entrants, (target,)),
        Results(tmp_path / "r", MACHINE),
    )
    first, second = (layer.label for layer in suite.cases)

    results.record("s", first, heat(armcore=1, a=8, b=9), {}, merge=False)
    assert score(results, suite, target, 1).verdict == "incomplete"
    results.record("s", second, heat(armcore=4, a=3, b=2), {}, merge=False)
    scored = score(results, suite, target, 1)
    assert (scored.mean, scored.worst, scored.verdict) == (pytest.approx(2), 0.5, "missed")
    assert scored.rivals == {first: "a", second: "b"}
    losses = pytest.importorskip("benchmarks.page").losses(results, [suite])
    assert f"`{second}` 0.50× b (1)" in losses and first not in losses

    results.save()
    results = Results(tmp_path / "r")
    results.record("s", second, heat(armcore=1), {}, merge=True)
    scored = score(results, suite, target, 1)
    assert (scored.ratios, scored.verdict) == ({first: 8, second: 2}, "met")
    assert score(results, suite, Target("with c", needs="c"), 1).ratios == {}


def test_labels_are_unique_in_each_suite():
    for suite in SUITES:
        assert len({case.label for case in suite.cases}) == len(suite.cases), suite.name


def test_the_command_rewrites_only_its_part_of_the_page(tmp_path, capsys):
    writer = pytest.importorskip("benchmarks.page")
    page, folder = tmp_path / "page.md", tmp_path / "results"
    page.write_text(f"before\n{writer.START}\nstale\n{writer.END}\nafter\n")
    options = ["-t", "1", "--burst", "1", "--results", str(folder), "--docs", str(page)]
    assert main(["pad", "serial-f32", "-k", "8x8", "dw 4x8", *options]) == 0
    text = page.read_text(encoding="utf-8")
    assert text.startswith("before\n") and text.endswith("after\n") and "stale" not in text
    assert "1 of 8 cases" in text and f"numpy {np.__version__}" in text
    assert "Target" not in text and "missed" not in text
    (stored,) = folder.glob("*.json")
    (data,) = tmp_path.glob("data/*.csv")
    row = next(csv.DictReader(data.read_text("utf-8").splitlines()))
    seconds = Results(stored).heats("pad", row["case"])["1"]["entries"]["armcore"]["seconds"]
    assert data.name in text and float(row["microseconds"]) == pytest.approx(seconds * 1e6)
    assert list(json.loads(first := stored.read_text())["suites"]) == ["pad", "serial-f32"]
    assert main(["pad", "-k", "8x8", "--resume", *options]) == 0
    assert stored.read_text() == first


@pytest.mark.parametrize(
    ("kind", "words"),
    [("kernels", ["(default)", "native"]), ("schedule", ["dynamic", "always split"])],
)
def test_layer_scripts(kind, words, monkeypatch, capsys):
    flags = "6 16 32 -d -k 5 -s 2 --dilation 2 --dtype int8 --rounding acl -t 2 --seconds 1e-4"
    monkeypatch.setattr(sys, "argv", ["script", *flags.split()])
    assert one_layer.sweep(kind, "") == 0
    output = capsys.readouterr().out
    assert all(word in output for word in ["dw 6x16 k5 s2 d2 m2, int8", "threads: 2", *words])


def test_the_zoo_races_only_those_that_read_a_file_and_differ():
    (suite,) = selected(["zoo"])
    cases = {case.label: case for case in suite.cases}
    assert len(cases) == 36 and {case.label for case in zoo.BATCHED} < cases.keys()

    def names(label, *flags):
        options = parser().parse_args(["-x", "*AVX2", *flags])
        return [entrant.name for entrant in starters(suite, cases[label], options)]

    assert names("yamnet", "--quick") == ["armcore", "LiteRT", "OpenVINO"]
    assert names("x_unet", "--quick") == ["armcore", "ONNX Runtime", "OpenVINO", "ncnn"]
    assert names("x_yolo11n_qdq", "-c", "onnxruntime", "ncnn") == [
        "ONNX Runtime",
        "ONNX Runtime as installed",
    ]


def test_no_case_is_defined_in_the_script_that_races_it(tmp_path):
    """A contender's process could not import it from __main__."""
    cases = [case for race in engines.races(tmp_path).values() for case in race.cases]
    assert cases and engines.__name__ not in {type(case).__module__ for case in cases}


@pytest.mark.parametrize(
    ("target", "avx_vnni", "is_held"),
    [
        ("avx2", False, True),
        ("avx512bw", False, True),
        ("avx2", True, False),
        ("avx512", False, False),
    ],
)
def test_onnx_runtime_is_slowed_only_without_vnni(monkeypatch, target, avx_vnni, is_held):
    pytest.importorskip("onnxruntime")
    peer = Entrant("ONNX Runtime", "onnxruntime").module()
    cpu = SimpleNamespace(
        runnable_targets=lambda: ["portable", target], known_engines=lambda: {"avx_vnni": avx_vnni}
    )
    monkeypatch.setattr(peer, "native", cpu)
    entries = {}
    monkeypatch.setattr(peer.ort.SessionOptions, "add_session_config_entry", entries.__setitem__)
    peer.prepare(typed(LAYERS, "int8")[2], 1)
    assert entries == ({"session.x64quantprecision": "1"} if is_held else {})

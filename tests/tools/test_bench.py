import json

import numpy as np
import pytest

import armcore as ac
from armcore._bench.network import Answer, Network
from armcore._bench.sweeps import defaults_and_best

QUICK = ("--seconds", "1e-4", "-t", "1")


def timing(low, median, high, **fields):
    return {"threads": 1, "low_ms": low, "median_ms": median, "high_ms": high, **fields}


@pytest.fixture
def saved(tmp_path):
    def save(name, content, encoding="utf-8"):
        (tmp_path / name).write_text(json.dumps(content), encoding)
        return tmp_path / name

    return save


@pytest.fixture
def two_layers(onnx_file):
    nodes = [("Conv", ["x", "w"], "first"), ("Relu", ["first"], "y"), ("Conv", ["y", "w"], "last")]
    return onnx_file(nodes, {"x": (1, 8, 12, 12)}, {"w": np.ones((8, 8, 3, 3))})


def test_a_layer_and_its_conditions_are_recorded(command, tmp_path):
    flags = "--layer 2x9x7x8 --out-channels 12 --filter 3x1 --stride 2 --groups 4 --dtype int8"
    result = command.json("bench", *flags.split(), *QUICK, "-o", tmp_path / "a.json")
    assert json.loads((tmp_path / "a.json").read_text()) == result
    assert result["model"] == "9x7x8-12 k3x1 s2 g4 batch 2, int8"
    assert result["inputs"]["input"] == {"shape": [2, 9, 7, 8], "dtype": "int8", "file": None}
    assert result["flops"] == 2 * (2 * 5 * 4) * (3 * 2 * 12)
    assert result["options"]["rounding"] == "float"
    assert result["cpu"]["model"] == ac.cpu_info().model
    assert result["versions"]["numpy"] == np.__version__


def test_a_layers_kernel_can_be_forced(command):
    for kernel in ("gemm", "winograd"):
        result = command.json("bench", "--layer", "8x8x8", "--kernel", f"*={kernel}", *QUICK)
        assert kernel in result["kernel"]


def test_two_patterns_both_apply(command):
    flags = ("--kernel", "*=gemm", "--kernel", "*=native", "--shape", "1x32x32x3", "--runs", 1)
    kernels = {x["name"]: x["kernel"] for x in command.json("profile", *flags)["layers"]}
    assert "native" in kernels["block3.depthwise"] and "gemm" in kernels["block3.expand"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--layer 8x8", "NxHxWxC"),
        ("--layer 8x8x6 --groups 4", "4 groups do not divide 6"),
        ("--layer 2x2x4 --padding valid", "larger than its padded input"),
        ("--layer 8x8x8 resnet18", "MODEL has no meaning with --layer"),
        ("--layer 8x8x8 --kernel conv=gemm", "'*=KERNEL'"),
        ("--layer 8x8x8 --stride 0", "from 1"),
        ("--dtype int8", "--dtype has no meaning without --layer"),
        ("--only stem", "without --sweep"),
        ("--against tensorrt", "expected onnxruntime, litert, openvino"),
        ("--against --sweep kernels", "not allowed with"),
        ("--compare a b -t 2", "--threads has no meaning with --compare"),
    ],
)
def test_bad_options(command, flags, message):
    assert message in command.error("bench", *flags.split(), statuses=[2])


def test_a_models_kernels_are_swept_layer_by_layer(command, two_layers):
    rows = command.json("bench", two_layers, "--sweep", "kernels", *QUICK)["kernels"]
    planned = {(x.name, x.kernel) for x in ac.load(two_layers).plan().layers}
    defaults = {row["layer"]: row["kernel"] for row in rows if row["is_default"]}
    assert list(defaults) == ["first", "last"] and defaults.items() <= planned
    every = ac.Conv2d(np.ones((3, 3, 8, 8), np.float32)).kernels((1, 10, 10, 8))
    assert {row["kernel"] for row in rows if row["layer"] == "last"} == {k.name for k in every}
    flags = ("--sweep", "kernels", *QUICK, "--plot", two_layers.with_name("sweep.svg"))
    pytest.importorskip("matplotlib")
    command.text("bench", two_layers, *flags)
    assert "<!-- last -->" in flags[-1].read_text("utf-8")
    assert "['first'" in command.error("bench", two_layers, "--sweep", "kernels", "--only", "frst")


def test_kernels_that_win_are_tried_in_the_whole_model(command, two_layers, monkeypatch):
    def sweep(layer, threads, seconds):
        row = {"layer": layer.name, "threads": threads}
        slow = timing(9, 9, 9, kernel="winograd", is_default=True, **row)
        return [timing(1, 1, 1, kernel="gemm", is_default=False, **row), slow]

    monkeypatch.setattr("armcore._bench.sweeps.kernels", sweep)
    arguments = "bench", two_layers, "--sweep", "kernels", *QUICK
    (tuned,) = command.json(*arguments)["tuned"]
    assert tuned["kernels"] == {"first": "gemm", "last": "gemm"}
    assert "With the faster kernels the model takes" in command.text(*arguments)


def test_a_models_schedule_is_swept(command, two_layers):
    flags = ("--sweep", "schedule", "--only", "l*", "--seconds", "1e-4", "-t", "2")
    rows = command.json("bench", two_layers, *flags)["schedules"]
    assert {row["layer"] for row in rows} == {"last"} and rows[0]["split"] == "default"
    assert {row["windows"] for row in rows if "static" in row["split"]} == {1, 2}


def test_only_a_clear_win_displaces_the_default():
    default = timing(9.9, 10, 10.1, layer="a", is_default=True)
    close, clear = (timing(7, 8, high, layer="a", is_default=False) for high in (9.5, 8.5))
    assert defaults_and_best([close, default]) == [(default, default)]
    assert defaults_and_best([close, clear, default]) == [(default, clear)]


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        ((7.5, 8, 8.9), "faster"),
        ((7, 8, 8.9), "noise"),
        ((10.15, 10.2, 10.3), "noise"),
        ((11.5, 12, 13), "slower"),
    ],
)
def test_a_change_within_the_spread_is_noise(command, saved, after, verdict):
    files = (
        saved("a", {"sweep": [timing(9.9, 10, 10.1)]}),
        saved("b", {"sweep": [timing(*after, threads=1.0)]}),
    )
    (row,) = command.json("bench", "--compare", *files)["timings"]
    assert (row["verdict"], row["change"]) == (verdict, pytest.approx(after[1] / 10 - 1))


def test_a_comparison_says_how_the_set_ups_differ(command, saved, two_layers):
    first = command.json("bench", two_layers, *QUICK)
    second = command.json("bench", two_layers, *QUICK, "--shape", "2x8x9x9", "--precision", "high")
    files = saved("a", first), saved("b", second, "utf-16")  # as PowerShell redirects
    result = command.json("bench", "--compare", *files)
    assert not result["same_work"] and result["not_recorded"] == []
    assert [tuple(row.values()) for row in result["differences"]] == [
        ("inputs.x.shape", [1, 8, 12, 12], [2, 8, 9, 9]),
        ("options.precision", "highest", "high"),
    ]
    assert "options.precision: highest -> high" in command.text("bench", "--compare", *files)

    released = {"model": first["model"], "isa": "neon", "sweep": [timing(1, 2, 3, threads=4)]}
    text = command.text("bench", "--compare", saved("old", released), files[0])
    assert all(words in text for words in ("isa: neon ->", "only before", "only after", "cpu, "))
    assert "same work" not in text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "Expecting value"),
        (b"\x08\xff\xfe model", "decode"),
        (b"[1]", "no timings"),
        (b'{"model": "m", "layers": []}', "no timings"),
        (b'{"sweep": [{"threads": 1}]}', "no 'low_ms'"),
        (b'{"sweep": 5}', "not iterable"),
        (json.dumps({"peers": [timing(1, 2, 3, name="a", status="OK")]}).encode(), "is 'OK'"),
        (json.dumps({"sweep": [timing(1, "2", 3)]}).encode(), "expected times"),
        (json.dumps({"sweep": [timing(0, 0, 0)]}).encode(), "expected times"),
        (json.dumps({"sweep": [timing(1, float("nan"), 3)]}).encode(), "expected times"),
    ],
)
def test_another_kind_of_file_is_refused(command, tmp_path, content, cause):
    (path := tmp_path / "other.json").write_bytes(content)
    message = command.error("bench", "--compare", path, path, statuses=[1])
    assert "other.json is not the JSON of `armcore bench`" in message and cause in message


def test_a_sweep_fits_the_terminal(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "72")
    lines = command.text("bench", "--layer", "8x8x16", "--sweep", "kernels", *QUICK).splitlines()
    assert max(map(len, lines)) <= 72 and "of the best" in lines[1]


def test_every_output_of_a_network_is_checked_in_real_values():
    wanted = {"a": np.float32([3, 4, np.inf, np.nan]), "b": np.uint8([131, 132])}
    answer, error = Answer(wanted, {"b": 128}, 0), Network().error
    assert error(dict(reversed(wanted.items())), answer) == 0
    assert error({"x": wanted["a"][None], "y": np.uint8([131, 133])}, answer) == pytest.approx(0.2)
    assert error(wanted | {"a": np.float32([3, np.nan, np.inf, np.nan])}, answer) == np.inf
    with pytest.raises(ValueError, match="'b' has shape"):
        error(wanted | {"b": np.uint8([131])}, answer)

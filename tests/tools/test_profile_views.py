"""A profile's wall time, sorted and summed rows, narrow tables, files and roofs."""

import csv
import json

import numpy as np
import pytest

import armcore as ac
from armcore.ops.matmul.engines import ENGINES
from armcore.profiler import roofs
from armcore.profiler.events import exclusive_times, typical_run
from armcore.profiler.names import cells, distinct
from armcore.runtime import engines
from armcore.runtime.cpu import ISA
from armcore.runtime.kernel import Kernel
from armcore.runtime.recording import Call, Period, periods, recording
from armcore.runtime.tensor import TensorInfo

INFO = TensorInfo.dense((10, 10), np.float32)
X, WEIGHTS = np.ones((1, 8, 8, 16), np.float32), np.ones((3, 3, 16, 16), np.float32)
PHASES = "building_ms", "packing_ms", "reshaping_ms"


def call(name, us, kernel="k", operator="Op", flops=0, start=0, output=INFO):
    task = Kernel(kernel, (0, b""), [(0, 1, 1)], split_dimension=0, flops=flops)
    timing = np.array([(thread, start, start + round(1000 * us)) for thread in (-1, 0)])
    return Call(name, task, (INFO,) * bool(output), output, timing, operator, (f"{name}:0",))


def profile_of(*calls):
    with ac.profile() as profile:
        recording.get().extend(calls)
    return profile


@pytest.fixture
def four():
    return profile_of(
        call("b", 1, "copy", "Copy"),
        call("d", 4, "gemm", "Conv2d", flops=4000),
        *[call("a", 3, "gemm", "Linear", flops=9000)] * 3,
        call("c", 6, "winograd", "Conv2d", flops=12000),
    )


@pytest.mark.parametrize(
    ("view", "names"),
    [
        ({}, "bdac"),
        ({"sort": "time"}, "acdb"),
        ({"sort": "time_us"}, "cdab"),
        ({"sort": "name"}, "abcd"),
        ({"top": 2}, "ac"),
        ({"top": 9}, "acdb"),
        ({"top": 3, "sort": "flops"}, "cad"),
        ({"by": "operator"}, ["Conv2d", "Linear", "Copy"]),
        ({"by": "kernel", "top": 2}, ["gemm", "winograd"]),
        ({"by": "kernel", "sort": "kernel"}, ["copy", "gemm", "winograd"]),
    ],
)
def test_rows_are_summed_then_cut_then_sorted(four, view, names):
    assert [row["name"] for row in four.records(**view)] == list(names)
    lines = four.table(**view).splitlines()[1:]
    assert [line.split()[0] for line in lines[: len(names)]] == list(names)


def test_a_sum_has_its_layers_figures(four):
    assert four.records(by="kernel")[0] == pytest.approx(
        {"name": "gemm", "kernel": "gemm", "layers": 2, "calls": 4, "time_us": 7, "share": 0.65}
        | {"flops": 13000, "bytes": 1600, "gflops": 13 / 7, "gbps": 1.6 / 7}
    )
    assert "The slowest 2: 75.0% of 4 layers, 0.014 ms" in four.table(top=2)
    assert four.table(top=2)._repr_html_().count("<tr>") == 3


@pytest.mark.parametrize(
    "view", [{"sort": "speed"}, {"by": "layer"}, {"top": 0}, {"by": "kernel", "sort": "imbalance"}]
)
def test_a_wrong_view_is_named(four, view):
    with pytest.raises(ValueError, match=list(view)[-1]):
        four.records(**view)


def test_no_instant_is_counted_twice():
    nested = [
        Period("packing", 20, 30),
        Period("building", 10, 50),
        Period("packing", 60, 65),
        Period("reshaping", 10, 70),
    ]
    launches = [call("a", 0.1, start=100), call("b", 0.1, start=190), call("in b", 0.01, start=200)]
    expected = {"kernels": 190, "building": 30, "packing": 15, "reshaping": 15}
    assert exclusive_times(launches, nested) == expected


def make_model_call():
    model = ac.builtin_model("mobilenet_v2")
    return lambda: model(np.zeros((1, 32, 32, 3), np.float32))


def make_operator_call():
    op = ac.Conv2d(WEIGHTS)
    return lambda: op(X)


@pytest.mark.parametrize("make", [make_model_call, make_operator_call])
def test_only_the_first_call_builds_packs_and_reshapes(make):
    with ac.profile() as both:
        with ac.profile() as cold:
            (run := make())()
        with ac.profile() as warm:
            run()
    assert periods.get() is None
    for phase in PHASES:
        assert both.times()[phase] == cold.times()[phase] > 0 == warm.times()[phase]
    # What packing launches is no layer.
    assert [r["name"] for r in cold.records()] == [r["name"] for r in warm.records()]
    wall, *parts = both.times().values()
    assert sum(parts) == pytest.approx(wall)
    assert "packing" in str(cold) and "packing" not in str(warm)


def test_a_one_call_function_packs_every_time(tmp_path):
    with ac.profile() as profile:
        for _ in range(3):
            ac.conv2d(X, WEIGHTS)
    assert all(profile.times()[phase] > 0 for phase in PHASES)
    assert [line[:10] for line in str(profile).splitlines()[1:4]] == [
        f"Conv2d [{n}]" for n in (1, 2, 3)
    ]
    profile.save(tmp_path / "trace")
    events = json.loads((tmp_path / "trace").read_text())["traceEvents"]
    depths = np.cumsum([{"b": 1, "e": -1}[e["ph"]] for e in events if e.get("cat") == "phase"])
    assert depths.min() == depths[-1] == 0 and depths.max() > 1


@pytest.mark.parametrize("width", [50, 80, 120])
def test_the_table_fits_and_no_two_rows_read_alike(monkeypatch, width):
    names = [f"model/block_{n}/Relu;model/block_{n}/{'BatchNorm;' * 20}" for n in range(12)]
    names += [f"/encoder/{'stage/' * 9}{n}/{'attention/' * 9}MatMul" for n in range(3)]
    names += ["卷积" * 40 + "甲", "卷积" * 40 + "乙"]
    calls = [call(name, 12345, "avx512bw_f32_winograd_4x4_3x3_transposed") for name in names]
    calls += [call("Concat", 1)._replace(part=part) for part in range(11)]
    monkeypatch.setenv("COLUMNS", str(width))
    lines = str(profile_of(*calls)).splitlines()
    assert max(map(cells, lines)) <= width
    assert len({line.split("  ")[0] for line in lines[1 : len(calls) + 1]}) == len(calls)
    assert {"us", "share"} <= set(lines[0].split()) and "12345.0" in lines[1]


def test_a_name_loses_what_says_least():
    assert distinct(["net/a/Relu;net/a/Conv;net/a/Bias", "b"], 16) == [["net/a/Relu.."], ["b"]]
    assert distinct(["Relu;Conv;BiasAdd (input)"], 16) == [["Relu.. (input)"]]
    assert distinct(["/backbone/stem/one/Conv", "/backbone/stem/two/Conv"], 16) == [
        ["../one/Conv"],
        ["../two/Conv"],
    ]
    names = [f"layer_{n}_depthwise_convolution" for n in range(3)]
    assert distinct(names, 14) == [[f"layer_{n}..ution"] for n in range(3)]


def test_a_kernel_loses_its_target_first():
    kernels = [f"{ISA}_f32_gemm_6x64", f"{ISA}_f32_winograd"]
    assert distinct(kernels, 11) == [["..gemm_6x64"], [".._winograd"]]


def test_numbers_fit_when_cutting_for_them_leaves_more_alike():
    names = [f"{a}{'x' * 9}{b}zzzzzzzz" for a in "ab" for b in "cdefgh" for _ in range(2)]
    labels = [line for (line,) in distinct(names, 12)]
    assert max(map(len, labels)) == 12 and len(set(labels)) == len(names)


def test_a_fused_row_is_told_apart_by_its_first_line():
    assert distinct(["a + b", "a"], 12) == [["a [1]", "+ b"], ["a [2]"]]


def test_a_row_keeps_its_number_among_the_slowest():
    profile = profile_of(*(call("a", us)._replace(part=n) for n, us in enumerate((1, 9, 2))))
    assert profile.table(top=1).splitlines()[1].startswith("a [2] ")


def test_save_follows_the_extension(tmp_path):
    name = 'a,"b"\n'
    profile = profile_of(call(name, 2, flops=100), call("mine", 1, start=2000, output=None))
    profile.save(tmp_path / "p.CSV")
    with (tmp_path / "p.CSV").open(newline="") as file:
        first, second = csv.DictReader(file)
    assert list(first) == list(profile.records()[0])
    assert (first["name"], first["output_shape"], first["time_us"]) == (name, "10x10", "2.0")
    assert json.loads(first["tensors"]) == [f"{name}:0"] and second["output_shape"] == "-"
    profile.save(str(tmp_path / "p.trace"))
    assert json.loads((tmp_path / "p.trace").read_text())["traceEvents"][-1]["name"] == "mine"


def test_a_picture_names_layers_and_roofs_and_shows_short_spans(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    from armcore.profiler import figure

    monkeypatch.setattr(figure, "copy_gbps", lambda *_: 10.0)
    profile = profile_of(
        call("$slow^{$", 9000, f"{ISA}_s8_gemm_6x16", flops=10**8),
        call("quick", 0.01, start=9 * 10**6, output=None),
        call("wino", 1000, f"{ISA}_f32_winograd_4x4_3x3", flops=10**8, start=9 * 10**6 + 10),
    )
    with ac.profile() as outer:
        drawn = figure.profile_figure("", profile._calls, profile._calls, ())
        profile.save(tmp_path / "p.png")
    assert outer.records() == [] and (tmp_path / "p.png").read_bytes()[:4] == b"\x89PNG"
    ranking, timeline, roofline = drawn.axes
    assert [t.get_text().split()[0] for t in ranking.get_yticklabels()] == [
        "$slow^{$",
        "wino",
        "quick",
    ]
    widths = [np.ptp(path.vertices[:, 0]) for path in timeline.collections[0].get_paths()]
    assert len(widths) == 3 and min(widths) > 10 / 1000
    legend = " ".join(text.get_text() for text in roofline.get_legend().get_texts())
    assert "float32 FMA" in legend and "int16 pairs" in legend
    assert roofline.collections[0].get_offsets()[0, 1] == pytest.approx(100 / 4)


def test_a_picture_names_a_fused_layer_after_its_convolution():
    figure = pytest.importorskip("matplotlib.figure")
    from armcore.profiler.figure import _draw_ranking

    records = profile_of(call("a (input) + a", 5, "transpose + gemm")).records()
    _draw_ranking(axes := figure.Figure().subplots(), records, records)
    assert axes.get_yticklabels()[0].get_text() == "a (+1)   1"
    assert axes.texts[0].get_text() == "5 µs, gemm (+1)"


def test_an_empty_profile_leaves_a_picture_as_it_was(tmp_path):
    (path := tmp_path / "p.png").write_text("old")
    with pytest.raises(ValueError, match="nothing to plot"):
        profile_of().save(path)
    assert path.read_text() == "old"


def test_the_timeline_is_of_the_median_run_if_the_block_repeats():
    calls = [call(name, us) for us in (5, 1, 3) for name in "ab"]
    assert typical_run(calls)[0] is calls[4] and len(typical_run(calls)) == 2
    assert len(typical_run(calls[:5])) == 5


@pytest.mark.parametrize(
    ("kernel", "title"),
    [
        ("f32_gemm_6x16", "float32 FMA"),
        ("s8_add", "float32 FMA"),
        ("u8_3x3_s1_2x4", "8-bit, as int16 pairs"),
        ("s8_winograd_2x2_3x3", "8-bit, as int16 pairs"),
        ("s8_gemm_8x48_dot_transposed", "8-bit dot products"),
        ("f32_attention_6x16_int16", "scaled int16"),
        ("f32_gemm_6x16_avx_vnni_int16", "AVX-VNNI, scaled int16"),
        ("f32_product_32x32_amx_bf16x3", "AMX, three bfloat16"),
    ],
)
def test_a_kernel_stands_under_its_own_roof(kernel, title):
    assert [unit.title for unit in roofs.units(f"{ISA}_{kernel}")] == [title]


@pytest.mark.parametrize("engine", ENGINES, ids=lambda engine: engine.name)
def test_each_engine_has_a_measured_roof(monkeypatch, engine):
    monkeypatch.setattr(roofs, "_ROUNDS", 1)
    monkeypatch.setattr(roofs, "_PRODUCTS", [((1, 1, 64, 64), (4, 8))])
    (unit,) = roofs.units(f"{ISA}_f32_gemm_4x8_{engine.name}")
    with engines.twins(engine.module):
        assert roofs.measured([unit], 1)[unit] > 0
    with engines.twins():
        assert bool(roofs.measured([unit], 1)) == engine.is_family


def test_the_command_cuts_sums_and_fits(command, monkeypatch, tmp_path):
    monkeypatch.setenv("COLUMNS", "60")
    small = "profile", "mobilenet_v2", "--shape", "1x32x32x3", "--runs", 1
    text = command.text(*small, "--top", 3, "--csv", tmp_path / "rows")
    assert max(map(len, text.splitlines())) <= 60 and "The slowest 3" in text and "packing" in text
    assert len((tmp_path / "rows").read_text().splitlines()) == 4
    assert "scratch" in command.text(*small, "--wide")
    result = command.json(*small, "--by", "operator", "--sort", "name")
    names = [row["operator"] for row in result["sums"]]
    assert names == sorted({layer["operator"] for layer in result["layers"]}) and "Conv2d" in names
    assert result["first_call"]["packing_ms"] > 0 == result["median_run"]["packing_ms"]
    assert "sort" in command.error(*small, "--by", "kernel", "--sort", "operator", statuses=[2])

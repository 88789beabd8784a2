"""Published TFLite networks against their recorded outputs, and layer by layer against LiteRT."""

from pathlib import Path

import numpy as np
import pytest

import armcore as ac
from tests.graph.litert_oracle import assert_matches, litert_tensors

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "models"
QUANTISED = [
    "mobilenet_v1_025_128_uint8",
    "mobilenet_v2_224_int8",
    "kws_dscnn_int8",
    "resnet8_int8",
]
MODELS = [*QUANTISED, "vww_96_f32", "resnet8_f32", "blazeface_f16"]

pytest.importorskip("tflite")
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="../shared/models is absent")


def recorded(stem):
    """Pairs of an input and the outputs that it should give."""
    with np.load(FOLDER / f"{stem}.npz") as file:
        outputs = [file[key] for key in sorted(file.files) if key.startswith("output")]
        return list(zip(file["input"], zip(*outputs, strict=True), strict=True))


@pytest.mark.parametrize("stem", MODELS)
@pytest.mark.parametrize("optimize", [True, False])
def test_recorded_outputs(stem, optimize):
    model = ac.load(FOLDER / f"{stem}.tflite", optimize=optimize)
    for threads, (x, expected) in enumerate(recorded(stem), 1):
        with ac.num_threads(threads):
            results = model(x)
        results = results if len(expected) > 1 else [results]
        for actual, wanted in zip(results, expected, strict=True):
            assert_matches(actual, wanted)


@pytest.mark.parametrize("stem", MODELS)
def test_every_intermediate_equals_litert(stem):
    path, (x, _) = FOLDER / f"{stem}.tflite", recorded(stem)[0]
    model, expected = ac.load(path), litert_tensors(path, [x])
    for threads in (1, 3):
        with ac.num_threads(threads):
            results = model.run({model.inputs[0].name: x}, list(expected))
        for name, wanted in expected.items():
            assert_matches(results[name], wanted, name)


@pytest.mark.parametrize("stem", QUANTISED)
@pytest.mark.parametrize("rounding", ["float", "acl"])
def test_other_roundings_pick_the_same_class(stem, rounding):
    model = ac.load(FOLDER / f"{stem}.tflite", rounding)
    x, (expected,) = recorded(stem)[1]
    assert model.rounding == rounding
    assert model(x).argmax() == expected.argmax()


@pytest.mark.parametrize("stem", MODELS)
def test_arena_is_near_the_largest_live_set(stem):
    plan = ac.load(FOLDER / f"{stem}.tflite").plan()
    assert 0 < plan.live_size <= plan.arena_size <= 1.25 * plan.live_size

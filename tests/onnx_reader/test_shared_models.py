"""Published ONNX networks against their recorded outputs."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import armcore as ac
from tests.onnx_reader.sketch import assert_outputs, is_copy, kernels, onnxruntime_outputs

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "models"
DETECTOR, QUANTISED = FOLDER / "fastestdet_f32.onnx", FOLDER / "yunet_n_int8_qdq.onnx"

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="../shared/models is absent")


def recording(path, count):
    """The inputs, and each of the first `count` outputs for all of them."""
    with np.load(path.with_suffix(".npz")) as file:
        return file["input"], [file[f"output_{i}" if i else "output"] for i in range(count)]


@pytest.mark.parametrize("optimize", [True, False])
def test_fastestdet_matches(optimize):
    model, (inputs, (expected,)) = ac.load(DETECTOR, optimize=optimize), recording(DETECTOR, 1)
    np.testing.assert_allclose([model(x) for x in inputs], expected, rtol=0, atol=1e-4)


def test_every_fastestdet_tensor_matches_onnxruntime():
    file, feeds = onnx.load(DETECTOR), {"input.1": recording(DETECTOR, 0)[0][0]}
    expected = onnxruntime_outputs(file, feeds, [node.output[0] for node in file.graph.node[:-1]])
    assert_outputs(ac.load(DETECTOR).run(feeds, list(expected)), expected, 1e-4)


def test_fastestdet_copies_under_half_of_what_it_shuffles():
    layers = ac.load(DETECTOR).plan().layers
    copied = sum(np.prod(layer.output_shape) for layer in layers if is_copy(layer))
    edges = 3 * 352 * 352 + 85 * 22 * 22
    shuffles = 3 * 48 * 44 * 44 + 7 * 96 * 22 * 22 + 3 * 192 * 11 * 11
    assert edges <= copied < edges + shuffles / 2
    assert all(layer.kernel != "numpy" for layer in layers)


def test_yunet_is_as_near_as_onnxruntimes_exact_int8_mode():
    model, file = ac.load(QUANTISED), onnx.load(QUANTISED)
    inputs, expected = recording(QUANTISED, 12)

    def largest_error(run):
        results = zip(*(run({"input": x}).values() for x in inputs), strict=True)
        return max(np.abs(np.array(a) - b).max() for a, b in zip(results, expected, strict=True))

    theirs = largest_error(lambda feeds: onnxruntime_outputs(file, feeds, exact_int8=True))
    assert largest_error(model.run) <= theirs


def test_yunet_convolves_in_integers():
    planned = kernels(ac.load(QUANTISED))
    names = [node.name for node in onnx.load(QUANTISED).graph.node if node.op_type == "Conv"]
    assert len(names) == 59
    assert all("s8" in planned[name] for name in names)
    assert "numpy" not in planned.values()


@pytest.mark.parametrize("path", [DETECTOR, QUANTISED], ids=lambda path: path.stem)
def test_arena_is_near_the_largest_live_set(path):
    plan = ac.load(path).plan()
    assert 0 < plan.live_size <= plan.arena_size <= 1.25 * plan.live_size

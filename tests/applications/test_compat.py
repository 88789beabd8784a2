"""Unmodified applications give what they give on ONNX Runtime, where that cannot be imported."""

import importlib.util
import json
from pathlib import Path

import numpy as np
import pytest

from benchmarks.applications import RUNTIMES, run
from benchmarks.pages import draw_page


def on_both(application, files):
    for package in (application, "onnxruntime"):
        if not importlib.util.find_spec(package):  # Importing it here would only take time.
            pytest.skip(f"{package} is not installed")
    return zip(*(run(runtime, application, 1, files).results for runtime in RUNTIMES), strict=True)


def test_rapidocr(tmp_path):
    pages = [draw_page(420, 160), draw_page(300, 330, seed=1)]
    files = [tmp_path / "label.png", tmp_path / "note.png"]
    for (image, _), file in zip(pages, files, strict=True):
        image.save(file)
    for (theirs, ours), (_, lines) in zip(on_both("rapidocr", files), pages, strict=True):
        assert len(ours["texts"]) == len(lines)
        assert (ours["texts"], ours["boxes"]) == (theirs["texts"], theirs["boxes"])
        np.testing.assert_allclose(ours["scores"], theirs["scores"], atol=1e-4)


def test_magika(tmp_path):
    (tmp_path / "json").write_text(json.dumps([{"id": n, "name": f"row {n}"} for n in range(50)]))
    (tmp_path / "python").write_bytes(Path(__file__).read_bytes())
    for name in ("png", "pdf"):
        draw_page(200, 100)[0].save(tmp_path / name, name)
    files = sorted(tmp_path.iterdir())
    for (theirs, ours), file in zip(on_both("magika", files), files, strict=True):
        assert ours["label"] == file.name
        assert ours == theirs | {"score": pytest.approx(theirs["score"], abs=1e-4)}

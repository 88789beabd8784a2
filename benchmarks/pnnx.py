"""Converts ONNX for ncnn. That takes longer than a race, so the results are kept in build/pnnx."""

from __future__ import annotations

import hashlib
import importlib.util
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from armcore._bench.cases import UnavailableError
from armcore._files import write_whole

FOLDER = Path(__file__).resolve().parents[1] / "build" / "pnnx"
_PATIENCE = 240  # seconds


def converted(source: Path | bytes, shapes: Sequence[tuple[int, ...]]) -> tuple[Path, Path]:
    """ncnn's parameters and its float32 weights. A refusal is remembered too."""
    if not (package := importlib.util.find_spec("pnnx")):  # Importing it would import PyTorch.
        raise UnavailableError("pnnx is not installed")
    program = Path(package.origin).with_name("pnnx")
    model = source if isinstance(source, bytes) else source.read_bytes()
    argument = "inputshape=" + ",".join(str([*shape]).replace(" ", "") for shape in shapes)
    key = hashlib.sha256(f"{argument} {program.stat().st_size}".encode() + model).hexdigest()[:16]
    parameters, weights, refusal = (FOLDER / f"{key}.{end}" for end in ("param", "bin", "refused"))
    if not (parameters.exists() or refusal.exists()):
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as name:
            Path(name, "net.onnx").write_bytes(model)
            line = [program, "net.onnx", argument, "fp16=0"]
            status = subprocess.run(
                line, cwd=name, capture_output=True, timeout=_PATIENCE
            ).returncode
            if status or not Path(name, "net.ncnn.param").exists():
                write_whole(refusal, f"pnnx cannot convert it (status {status})".encode())
            else:
                shutil.move(Path(name, "net.ncnn.bin"), weights)
                shutil.move(Path(name, "net.ncnn.param"), parameters)
    if refusal.exists():
        raise UnavailableError(refusal.read_text())
    return parameters, weights

"""Builds and runs the examples of docs/own-kernels.md, against armcore as it is installed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import armcore as ac
from armcore.scheduler import Kernel

PAGE = (Path(__file__).parents[2] / "docs" / "own-kernels.md").read_text("utf-8")
INTRODUCTION, *SECTIONS = re.split(r"^## ", PAGE, flags=re.M)


def blocks(text):
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S)


@pytest.mark.parametrize(
    ("title", "needs"), [("C", []), ("Cython", ["Cython", "setuptools"]), ("Numba", ["numba"])]
)
def test_the_example_builds_and_runs(title, needs, tmp_path):
    for module in needs:
        pytest.importorskip(module)
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(Path(ac.__file__).parents[1]),
        "ARMCORE_NUM_THREADS": "3",
    }

    def output_of(*command):
        result = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    (section,) = (text for text in SECTIONS if text.startswith(f"{title}\n"))
    program = ""
    for language, code in blocks(INTRODUCTION + section):
        if language == "python":
            program += code
        elif language == "sh":
            output_of("sh", "-ec", code)
        else:  # Its first line is a comment that names the file.
            (tmp_path / code.split()[1]).write_text(code)
    assert re.search(r"^moving_sum .* 300x496 ", output_of(sys.executable, "-c", program), re.M)


@pytest.mark.parametrize(
    "signature",
    ["void(voidptr, voidptr, voidptr, float64)", "int64(voidptr, voidptr, voidptr, voidptr)"],
)
def test_a_cfunc_of_another_signature_is_refused(signature):
    numba = pytest.importorskip("numba")
    result = None if signature.startswith("void") else 0
    with pytest.raises(TypeError, match="four pointers"):
        Kernel(numba.cfunc(signature)(lambda args, window, tensors, thread: result))


def test_a_jitted_function_is_refused():
    numba = pytest.importorskip("numba")
    with pytest.raises(TypeError, match="a Numba cfunc"):
        Kernel(numba.njit(lambda args, window, tensors, thread: None))

"""Runs the Python examples of the README and the docs: a page's blocks in one interpreter."""

import os
import re
from pathlib import Path

import pytest

from tests.support.processes import run_python

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_BLOCK = re.compile(r"^(?P<skip><!-- not run: .+ -->\n)?```python\n(?P<code>(?s:.*?))^```", re.M)


def examples(text):
    """The blocks that run, on their own line numbers, so that a traceback points into the page."""
    code = ""
    for block in _BLOCK.finditer(text):
        if not block["skip"]:
            code += "\n" * (text.count("\n", 0, block.start("code")) - code.count("\n"))
            code += block["code"]
    return code


def pages(keep):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if keep(page.read_text("utf-8"))], ids=lambda p: p.name
    )


def skip_without_opencl():
    pytest.importorskip("pyopencl")
    from armcore import opencl

    if not opencl.devices():
        pytest.skip("there is no OpenCL device")


@pages(examples)
def test_examples_run(page, tmp_path):
    code = examples(page.read_text("utf-8"))
    if "opencl" in code and os.environ.get("ARMCORE_REQUIRE_OPENCL") != "1":
        skip_without_opencl()
    program = (
        f"import os; os.chdir({str(tmp_path)!r}); "
        f"exec(compile({code!r}, {str(page)!r}, 'exec'), {{'__name__': '__main__'}})"
    )
    run_python(program, PYTHONPATH=str(ROOT), MPLBACKEND="agg", XDG_CACHE_HOME=str(tmp_path))


@pages(bool)
def test_links_lead_to_files(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text("utf-8"))
    links = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_blocks_keep_their_line_numbers():
    text = "a\n```python\nx = 1\n```\n<!-- not run: why -->\n```python\ny\n```\n```python\nz\n```\n"
    assert examples(text) == "\n\nx = 1\n" + "\n" * 6 + "z\n"

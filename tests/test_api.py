"""docs/api.md lists exactly the public names, with their real parameters."""

import importlib
import inspect
import re
from pathlib import Path

import pytest

import armcore

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text("utf-8")
SECTIONS = dict(re.findall(r"^## `([\w.]+)`\n(.*?)(?=^## |\Z)", PAGE, re.M | re.S))


def test_every_public_module_has_a_section():
    modules = (*armcore._SUBMODULES, "scheduler", "quantization")
    assert set(SECTIONS) == {"armcore", *(f"armcore.{name}" for name in modules)}


@pytest.mark.parametrize("name", SECTIONS)
def test_a_section_lists_its_modules_all(name):
    module = importlib.import_module(name)
    rows = re.findall(r"^\| `(\w+)(?:\((.*?)\))?`", SECTIONS[name], re.M)
    assert sorted(entry for entry, _ in rows) == sorted(module.__all__)
    for entry, arguments in rows:
        value = getattr(module, entry)
        if arguments:
            signature = inspect.signature(value.__init__ if inspect.isclass(value) else value)
            assert set(re.findall(r"(?:^|, )(\w+)", arguments)) <= set(signature.parameters), entry

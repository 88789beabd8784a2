import re
from pathlib import Path

import pytest

README = Path(__file__).parents[2] / "README.md"


def test_the_first_example_prints_what_the_page_shows(capsys):
    hub = pytest.importorskip("huggingface_hub")
    pytest.importorskip("tokenizers", "1")
    code, shown = re.findall(r"(?s)```(?:python|text)\n(.*?)```", README.read_text("utf-8"))[:2]
    try:
        exec(code, {})
    except (hub.errors.LocalEntryNotFoundError, hub.errors.HfHubHTTPError):
        pytest.skip("the model hub cannot be reached")
    assert capsys.readouterr().out == shown

"""`from_torch`, against the module that it was given. Exports take seconds, so they are few."""

import copy
import logging
import pickle
import re
import sys
import warnings
from collections import defaultdict, namedtuple
from pathlib import Path

import numpy as np
import pytest

import armcore as ac

torch = pytest.importorskip("torch")
pytest.importorskip("onnxscript")
nn = torch.nn


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected.detach().numpy(), rtol=1e-4, atol=1e-5)


def module_of(forward):
    return type("Sketch", (nn.Module,), {"forward": forward})()


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.drop = nn.Conv2d(4, 4, 3, 1, 1), nn.BatchNorm2d(4), nn.Dropout()
        self.norm.running_mean.uniform_(-1, 1)

    def forward(self, image, skip):
        y = self.drop(self.norm(self.conv(image))).relu() + skip
        return y, y.mean((2, 3))


def test_a_training_module_is_exported_in_eval_mode_and_leaves_no_trace(
    tmp_path, monkeypatch, capfd, caplog
):
    monkeypatch.chdir(tmp_path)
    module, x = Residual(), torch.rand(1, 4, 8, 8)
    module.conv.eval()
    before, streams = copy.deepcopy(module), (sys.stdout, sys.stderr)
    axes = {0: "batch", 2: "height"}
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        model = ac.from_torch(module, (x, x), dynamic_shapes=(axes, axes), precision="high")
    logged = [record for record in caplog.records if record.levelno > logging.DEBUG]
    assert (warned, logged, list(tmp_path.iterdir())) == ([], [], [])
    assert capfd.readouterr() == ("", "")
    assert (sys.stdout, sys.stderr) == streams and logging.root.manager.disable == logging.NOTSET
    assert [part.training for part in module.modules()] == [True, False, True, True]
    torch.testing.assert_close(module.state_dict(), before.state_dict(), rtol=0, atol=0)

    assert (model.name, model.precision) == ("Residual", "high")
    assert [spec.name for spec in model.inputs] == ["image", "skip"]
    assert [spec.name for spec in model.outputs] == ["output_0", "output_1"]
    assert model.inputs[0].shape == (None, 4, None, 8)

    module.conv.weight.data.zero_()
    image, skip = torch.rand(2, 3, 4, 5, 8)
    expected = before.eval()(image, skip)
    image = image.contiguous(memory_format=torch.channels_last)
    for each in (model, pickle.loads(pickle.dumps(model))):
        for actual, wanted in zip(each(image, skip), expected, strict=True):
            assert np.linalg.norm(actual - wanted.detach().numpy()) < 1e-3 * wanted.norm()


def test_named_arguments_and_results():
    def forward(self, a, b, times=1):
        return {"difference": times * a - b, "nothing": None, "rest": [a * b, a + 1]}

    a, b = torch.rand(2, 3, 4)
    model = ac.from_torch(module_of(forward), {"b": b, "a": a.numpy(), "times": 3})
    assert [spec.name for spec in model.inputs] == ["b", "a"]
    results = model.run({"a": a, "b": b})
    assert list(results) == ["difference", "rest_0", "rest_1"]
    for actual, wanted in zip(results.values(), (3 * a - b, a * b, a + 1), strict=True):
        assert_close(actual, wanted)


def test_nested_inputs_and_clashing_results_are_named_after_forward():
    pair = namedtuple("Pair", "low high")

    def forward(self, X, unused, x, *rest):
        levels = defaultdict(list, {3: X * rest[0], 5: x.high - rest[1]["add"]})
        return {"X": X - x.low, "same": X, "levels": levels}

    a, b, c, d = torch.rand(4, 3)
    examples = a, None, pair(a, a.numpy()), np.float32(2), {"add": a}
    model = ac.from_torch(module_of(forward), examples)
    feed = {"X": a, "x_low": b, "x_high": c, "rest_0": np.float32(7), "rest_1_add": d}
    assert [spec.name for spec in model.inputs] == list(feed)
    results = model.run(feed)
    assert list(results) == ["output_X", "same", "levels_3", "levels_5"]
    for actual, wanted in zip(results.values(), (a - b, a, 7 * a, c - d), strict=True):
        assert_close(actual, wanted)


class Caching(nn.Module):
    """Does more in `train` than set a flag, and keeps what its first call computes."""

    gain = 1

    def train(self, mode=True):
        self.gain = 1 if mode else 3
        return super().train(mode)

    def forward(self, x):
        if not hasattr(self, "grid"):
            self.grid = torch.arange(3.0)
            self.register_buffer("ones", torch.ones(3))
        return self.gain * x + self.grid + self.ones


def test_train_is_called_where_it_can_be_and_no_cache_is_left():
    x, caching = torch.rand(3), Caching()
    module = nn.Sequential(torch.export.export(nn.Tanh(), (x,)).module(), caching)
    assert_close(ac.from_torch(module, x)(x), 3 * x.tanh() + torch.arange(1, 4))
    assert all(part.training for part in module.modules())
    assert not hasattr(caching, "grid") and not hasattr(caching, "ones")
    assert_close(caching(x), x + torch.arange(1, 4))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_is_refused_for_the_exporters_reason():
    module = torch.jit.script(nn.BatchNorm1d(3))
    with pytest.raises(ValueError, match="a ScriptModule is not supported"):
        ac.from_torch(module, torch.ones(2, 3))
    assert module.training and len(list(module.buffers())) == 3


def test_a_failed_export_gives_its_reason_quietly_and_restores_the_mode(capfd):
    module = module_of(lambda self, x: x if x.sum() > 0 else -x)
    with pytest.raises(ValueError, match=r"PyTorch cannot export Sketch: .*data-dependent"):
        ac.from_torch(module, torch.ones(3))
    assert module.training and capfd.readouterr() == ("", "")


def test_an_operator_that_armcore_lacks_is_named():
    module = module_of(lambda self, named: torch.linalg.det(named["matrix"]))
    with pytest.raises(ValueError, match=r"cannot load Sketch: .*Det"):
        ac.from_torch(module, ({"matrix": torch.eye(3)},))


def test_wrong_arguments_are_refused_before_exporting(monkeypatch):
    monkeypatch.setattr(torch.onnx, "export", None)
    x = torch.ones(3)
    with pytest.raises(TypeError, match=r"expected a torch\.nn\.Module"):
        ac.from_torch(torch.relu, (x,))
    with pytest.raises(TypeError, match="example_inputs has the type int"):
        ac.from_torch(nn.ReLU(), 3)
    with pytest.raises(ValueError, match="precision"):
        ac.from_torch(nn.ReLU(), (x,), precision="low")
    with pytest.raises(ValueError, match="lazy parameters"):
        ac.from_torch(nn.LazyLinear(2), (x,))


@pytest.mark.parametrize("missing", ["torch", "onnxscript"])
def test_a_missing_package_names_the_extra(monkeypatch, missing):
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(ImportError, match=rf"needs {missing}.*\[torch\]"):
        ac.from_torch(nn.ReLU(), (torch.ones(3),))


def test_the_pages_examples_run():
    page = (Path(__file__).parents[2] / "docs" / "pytorch.md").read_text("utf-8")
    examples = re.findall(
        r"tests/applications runs it -->\n```python\n(.*?)^```", page, re.M | re.S
    )
    assert len(examples) == 2
    exec("".join(examples), {})

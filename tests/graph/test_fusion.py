"""Convolutions fused over row bands give what they give apart."""

import numpy as np
import pytest

import armcore as ac
from armcore.ops.conv import chain
from armcore.runtime import threads as team
from tests.graph.litert_oracle import assert_matches
from tests.graph.sketches import floats, small_cnn


@pytest.fixture(autouse=True)
def tiny_cache(monkeypatch):
    monkeypatch.setattr(chain, "l2_size", lambda: 8192)
    monkeypatch.setattr(team, "usable_cores", lambda: 2)


def names(plan):
    return [layer.name for layer in plan.layers]


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
@pytest.mark.parametrize("threads", [1, 3])
def test_a_fused_result_equals_the_unfused_one(tmp_path, dtype, threads):
    path, x = small_cnn(dtype).save(tmp_path), (30 * floats(2, 37, 29, 3)).astype(dtype)
    fused, apart = ac.load(path), ac.load(path, optimize=False)
    assert "filtered + mixed" in names(fused.plan(x.shape))
    with ac.num_threads(threads):
        for wanted in (["sum"], ["joined"], ["filtered", "sum"], ["mixed"]):
            expected = apart.run({"image": x}, wanted)
            for name, actual in fused.run({"image": x}, wanted).items():
                assert_matches(actual, expected[name], name, 1e-6)


def test_an_inverted_residual_block_becomes_one_layer():
    block, x = "block3.expand + block3.depthwise + block3.project", floats(1, 64, 48, 3)
    model = ac.builtin_model("mobilenet_v2")
    assert block in names(model.plan(x.shape))
    assert_matches(model(x), ac.builtin_model("mobilenet_v2", optimize=False)(x), tolerance=1e-5)


def test_a_layer_with_a_forced_kernel_stays_alone(tmp_path):
    model = ac.load(small_cnn().save(tmp_path), kernels={"filtered": "native"})
    assert "filtered" in names(model.plan((2, 37, 29, 3)))

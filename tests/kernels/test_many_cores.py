"""The splits that only larger machines choose, whose windows overhang in both dimensions."""

import itertools

import numpy as np
import pytest

import armcore as ac
from armcore.runtime.cpu import LANES
from tests.support import assert_close
from tests.support.convolutions import random_layer, run_guarded, tolerance


def plan_for(monkeypatch, cores):
    monkeypatch.setattr("armcore.runtime.threads.usable_cores", lambda: cores)


@pytest.mark.parametrize(
    ("family", "types", "channels", "size"),
    [
        ("winograd_4x4_3x3", "f32", 120, 3),
        ("winograd_2x2_3x3", "f16", 120, 3),
        ("gemm", "f32", 520, 1),
        ("gemm", "s8_per_channel", 120, 3),
    ],
)
def test_blocks_stay_inside_the_tensors(monkeypatch, rng, family, types, channels, size):
    """Which problems are split in blocks depends on the target, so this looks for one."""
    monkeypatch.setattr("armcore.ops.matmul.engines.ENGINES", [])
    for outputs, cores, side in itertools.product((70, 134, 262), (8, 16, 32), range(3, 24, 2)):
        plan_for(monkeypatch, cores)
        shape = 1, side, side, channels
        layer = random_layer(rng, "conv", types, shape, size, outputs, padding="same")
        op = layer.operator(kernel=family)
        if (plan := op.plan(shape, layer.x.dtype)).hints.split_dimension == "all":
            break
    assert plan.hints.split_dimension == "all" and plan.window[1][2] > 1
    for count in (1, 3, 4):
        with ac.num_threads(count):
            y = run_guarded(op, layer.x, layer.expected)
        assert_close(y, layer.expected, tolerance(family))


@pytest.mark.parametrize("cores", [4, 16, 96])
def test_the_default_split_is_right_on_any_machine(monkeypatch, rng, cores):
    plan_for(monkeypatch, cores)
    layer = random_layer(rng, "conv", "f32", (1, 19, 19, 48), 3, 136, padding="same")
    with ac.num_threads(4):
        layer.check(family="winograd_4x4_3x3")


def test_a_small_deep_layer_gives_sixteen_cores_work(monkeypatch, rng):
    plan_for(monkeypatch, 16)
    layer = random_layer(rng, "conv", "f32", (1, 28, 28, 128), 3, 128, padding="same")
    with ac.num_threads(16):
        plan = ac.Conv2d(layer.weights, padding="same").plan(layer.x.shape)
    assert len(plan.sub_windows) >= 8


def test_few_pixels_and_few_panels_are_split_in_blocks(monkeypatch):
    plan_for(monkeypatch, 16)
    monkeypatch.setattr("armcore.ops.matmul.engines.ENGINES", [])
    with ac.num_threads(16):
        plan = ac.Conv2d(np.ones((1, 1, 2304, 80), np.float32)).plan((1, 7, 7, 2304))
    assert len(plan.sub_windows) >= 8


def test_eight_panels_give_sixteen_cores_work(monkeypatch):
    plan_for(monkeypatch, 16)
    monkeypatch.setattr("armcore.ops.matmul.engines.ENGINES", [])
    weights = np.ones((1, 1, 8192, 8 * 2 * LANES), np.float32)
    with ac.num_threads(16):
        plan = ac.Conv2d(weights, kernel=f"x{2 * LANES}").plan((1, 7, 7, 8192))
    assert sum(w.num_iterations(0) * w.num_iterations(1) > 0 for w in plan.sub_windows) == 16


@pytest.mark.parametrize("cores", [2, 8])
def test_each_core_gets_whole_images_of_a_batch(monkeypatch, cores):
    plan_for(monkeypatch, cores)
    monkeypatch.setattr("armcore.ops.matmul.engines.ENGINES", [])
    plan = ac.builtin_model("mobilenet_v2").plan((8, 160, 160, 3))
    large = [
        x
        for x, layer in zip(plan._launches, plan.layers, strict=True)
        if layer.output_shape[1] in (40, 80)
    ]
    assert large
    for _, kernel, _, _ in large:
        *_, outermost = (d for d, (start, end, step) in enumerate(kernel.triples) if end > step)
        assert kernel.policy[0] == outermost and len(kernel.workloads(cores)) == cores

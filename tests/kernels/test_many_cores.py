"""The splits that only larger machines choose, whose windows overhang in both dimensions."""

import pytest

import armcore as ac
from armcore.runtime import sharing
from tests.support.convolutions import random_layer


@pytest.mark.parametrize(
    ("family", "types", "shape", "size"),
    [
        ("winograd_4x4_3x3", "f32", (1, 17, 19, 24), 3),
        ("winograd_2x2_3x3", "f16", (1, 9, 9, 24), 3),
        ("gemm", "f32", (1, 7, 7, 72), 1),
        ("gemm", "s8_per_channel", (1, 7, 7, 24), 3),
    ],
)
@pytest.mark.parametrize("threads", [1, 3, 4])
def test_blocks_stay_inside_the_tensors(monkeypatch, rng, family, types, shape, size, threads):
    blocks = []

    def overhanging_blocks(cycles, extents):
        blocks.extend(sharing._in_blocks(cycles, extents))
        return blocks[-1:]

    monkeypatch.setattr(sharing, "_along_one", overhanging_blocks)
    layer = random_layer(rng, "conv", types, shape, size, 70, padding="same")
    with ac.num_threads(threads):
        layer.check(family=family)
    assert blocks


@pytest.mark.parametrize("cores", [4, 16, 96])
def test_the_default_split_is_right_on_any_machine(monkeypatch, rng, cores):
    monkeypatch.setattr(sharing, "usable_cores", lambda: cores)
    layer = random_layer(rng, "conv", "f32", (1, 19, 19, 48), 3, 136, padding="same")
    with ac.num_threads(4):
        layer.check(family="winograd_4x4_3x3")


def test_a_small_deep_layer_gives_sixteen_cores_work(monkeypatch, rng):
    monkeypatch.setattr(sharing, "usable_cores", lambda: 16)
    layer = random_layer(rng, "conv", "f32", (1, 28, 28, 128), 3, 128, padding="same")
    with ac.num_threads(16):
        plan = ac.Conv2d(layer.weights, padding="same").plan(layer.x.shape)
    assert len(plan.sub_windows) >= 8

"""The layers in the race."""

import math
import random
from dataclasses import replace

from armcore._bench.layer import Layer


def depthwise(size, channels, kernel=3, stride=1, *, dilation=1, multiplier=1) -> Layer:
    return Layer(size, channels, channels * multiplier, kernel, stride, dilation, depthwise=True)


def typed(layers: tuple[Layer, ...], dtype: str) -> tuple[Layer, ...]:
    return tuple(replace(layer, dtype=dtype) for layer in layers)


def draw(count: int, seed: int, most_flops: float = 1e9) -> tuple[Layer, ...]:
    """Layers that nothing was tuned on: depthwise, 1x1, 3x3 and 7x7 stems, each kind in turn."""
    rng = random.Random(seed)

    def between(low: int, high: int) -> int:
        return round(low * math.exp(rng.random() * math.log(high / low)))

    def either(usual: int, other: int) -> int:
        return usual if rng.random() < 0.7 else other

    kinds = (
        lambda: depthwise(between(7, 150), between(3, 1024), either(3, 5), either(1, 2)),
        lambda: Layer(between(7, 150), between(3, 1024), between(3, 1024), 1),
        lambda: Layer(between(7, 150), between(3, 1024), between(3, 1024), 3, either(1, 2)),
        lambda: Layer(between(32, 150), 3, between(8, 128), 7, 2),
    )
    layers: list[Layer] = []
    while len(layers) < count:
        layer = kinds[len(layers) % len(kinds)]()
        if layer.flops <= most_flops:
            layers.append(layer)
    return tuple(layers)


DEPTHWISE = (
    depthwise(112, 32),
    depthwise(112, 96, 3, 2),
    depthwise(56, 144),
    depthwise(56, 144, 3, 2),
    depthwise(28, 192),
    depthwise(14, 384),
    depthwise(14, 576),
    depthwise(7, 960),
    depthwise(28, 240, 5),
    depthwise(14, 672, 5, 2),
)
ODD_DEPTHWISE = (
    depthwise(33, 576, dilation=2),
    depthwise(33, 960, dilation=4),
    depthwise(65, 128, dilation=6),
    depthwise(56, 32, multiplier=2),
    depthwise(112, 3, 7, 2, multiplier=8),
    depthwise(56, 96, 7),
    depthwise(14, 384, 7),
    depthwise(28, 58),
    depthwise(14, 116),
    depthwise(7, 232),
)
GEMM = (
    Layer(224, 3, 32, 3, 2),
    Layer(112, 16, 96, 1),
    Layer(56, 144, 24, 1),
    Layer(28, 32, 192, 1),
    Layer(14, 384, 64, 1),
    Layer(7, 320, 1280, 1),
    Layer(56, 64, 256, 1),
    Layer(14, 1024, 256, 1),
    Layer(56, 64, 128, 3, 2),
)
THREE_BY_THREE = (
    Layer(56, 64, 64, 3),
    Layer(28, 128, 128, 3),
    Layer(14, 256, 256, 3),
    Layer(7, 512, 512, 3),
    Layer(112, 64, 128, 3),
    Layer(56, 256, 256, 3),
)
TUNED = DEPTHWISE + GEMM + THREE_BY_THREE
# Change the seed after tuning against these, or they are no longer untuned.
UNTUNED = draw(24, seed=1)
LARGE = (
    depthwise(112, 144),
    depthwise(112, 96, 7),
    Layer(112, 128, 256, 1),
    Layer(112, 64, 128, 3, 2),
    Layer(112, 64, 128, 3),
    Layer(56, 256, 256, 3),
)
TINY = (depthwise(4, 8), Layer(4, 8, 8, 1), Layer(4, 8, 8, 3))
SMALL = (depthwise(7, 64), depthwise(14, 64), Layer(7, 64, 64, 1), Layer(14, 16, 16, 3))

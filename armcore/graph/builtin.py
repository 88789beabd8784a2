"""MobileNetV2 and ResNet-18 with seeded weights: real shapes and costs, meaningless scores."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from armcore.graph.anatomy import Anatomy, Role, Slice, Step
from armcore.graph.ir.builder import Builder
from armcore.graph.ir.nodes import Tensor
from armcore.graph.source import TensorSpec

CLASSES = 1000


@dataclass(frozen=True)
class BuiltinLayer:
    """One layer, with batch normalisation already folded in. Its output is called `name`."""

    kind: str
    name: str
    inputs: tuple[str, ...]
    weights: np.ndarray | None = None
    bias: np.ndarray | None = None
    stride: int = 1
    padding: int = 0
    groups: int = 1
    window: int = 1


class _Network:
    def __init__(self, seed: int) -> None:
        # The one generator whose stream NumPy promises never to change, as pickles need.
        self._random = np.random.RandomState(seed)
        self.layers: list[BuiltinLayer] = []
        self.channels = {"input": 3}

    def add(self, kind: str, name: str, *inputs: str, **fields: Any) -> str:
        self.layers.append(BuiltinLayer(kind, name, inputs, **fields))
        self.channels[name] = len(fields["bias"]) if "bias" in fields else self.channels[inputs[0]]
        return name

    def parameters(self, shape: tuple[int, ...], gain: float) -> dict[str, np.ndarray]:
        """Uniform weights that multiply the signal's power by `gain`, and a small bias."""
        bound = math.sqrt(3 * gain / math.prod(shape[:-1]))
        return {
            "weights": self._random.uniform(-bound, bound, shape).astype(np.float32),
            "bias": self._random.uniform(-0.1, 0.1, shape[-1]).astype(np.float32),
        }

    def conv(
        self,
        name: str,
        x: str,
        channels: int,
        window: int,
        stride: int = 1,
        activation: str | None = None,
        groups: int = 1,
    ) -> str:
        shape = (window, window, self.channels[x] // groups, channels)
        geometry = {"window": window, "stride": stride, "padding": window // 2, "groups": groups}
        self.add("conv", name, x, **geometry, **self.parameters(shape, 2 if activation else 1))
        return self.add(activation, f"{name}.{activation}", name) if activation else name

    def classify(self, x: str) -> None:
        x = self.add("mean", "pool", x)
        self.add("fully_connected", "logits", x, **self.parameters((self.channels[x], CLASSES), 1))


def _mobilenet_v2(net: _Network) -> None:
    stages = [  # Expansion, channels, blocks, and the first block's stride.
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    ]
    blocks = [(t, c, 1 if i else stride) for t, c, count, stride in stages for i in range(count)]
    x = net.conv("stem", "input", 32, 3, 2, "relu6")
    for number, (expansion, channels, stride) in enumerate(blocks, 1):
        block, hidden, y = f"block{number}", net.channels[x] * expansion, x
        if expansion > 1:
            y = net.conv(f"{block}.expand", y, hidden, 1, 1, "relu6")
        y = net.conv(f"{block}.depthwise", y, hidden, 3, stride, "relu6", groups=hidden)
        y = net.conv(f"{block}.project", y, channels, 1)
        keeps_shape = stride == 1 and net.channels[x] == channels
        x = net.add("add", f"{block}.add", y, x) if keeps_shape else y
    net.classify(net.conv("head", x, 1280, 1, 1, "relu6"))


def _resnet18(net: _Network) -> None:
    x = net.conv("stem", "input", 64, 7, 2, "relu")
    x = net.add("max_pool", "stem.pool", x, window=3, stride=2, padding=1)
    for number, channels in enumerate((64, 64, 128, 128, 256, 256, 512, 512), 1):
        block, stride = f"block{number}", channels // net.channels[x]
        shortcut = x if stride == 1 else net.conv(f"{block}.shortcut", x, channels, 1, stride)
        y = net.conv(f"{block}.conv1", x, channels, 3, stride, "relu")
        y = net.conv(f"{block}.conv2", y, channels, 3)
        x = net.add("relu", f"{block}.relu", net.add("add", f"{block}.add", y, shortcut))
    net.classify(x)


_NETWORKS = {"mobilenet_v2": _mobilenet_v2, "resnet18": _resnet18}
NAMES = tuple(_NETWORKS)


def layers(name: str, seed: int = 0) -> list[BuiltinLayer]:
    """The network's layers in execution order, from "input" to "logits"."""
    if name not in _NETWORKS:
        raise ValueError(f"name is {name!r}; expected one of {', '.join(NAMES)}")
    net = _Network(seed)
    _NETWORKS[name](net)
    return net.layers


def _lower_layer(builder: Builder, layer: BuiltinLayer, x: Tensor, *others: Tensor) -> Tensor:
    pads = (layer.padding, layer.padding)
    geometry: dict[str, Any] = {"stride": (layer.stride, layer.stride), "padding": (pads, pads)}
    if layer.weights is not None:
        assert layer.bias is not None
        parameters = builder.file_constant(layer.weights), builder.file_constant(layer.bias)
        if layer.kind == "conv":
            return builder.conv2d(x, *parameters, groups=layer.groups, **geometry)
        return builder.fully_connected(x, *parameters)
    if layer.kind == "add":
        return builder.binary(x, others[0], "add")
    if layer.kind == "max_pool":
        return builder.pool(x, "max", (layer.window, layer.window), **geometry)
    if layer.kind == "mean":
        return builder.mean(x, (1, 2), keepdims=False)
    return builder.clamp(x, 0, {"relu": math.inf, "relu6": 6}[layer.kind])


def _lowered(
    builder: Builder, layers: Iterable[BuiltinLayer], given: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    named = dict(given)
    for layer in layers:
        with builder.layer(layer.name):
            named[layer.name] = _lower_layer(builder, layer, *(named[x] for x in layer.inputs))
    return named


class BuiltinAnatomy(Anatomy):
    def __init__(self, layers: list[BuiltinLayer]) -> None:
        self._layers = layers
        steps = [Step(x.name, Role.COMPUTES, x.inputs, [x.name]) for x in layers]
        dtypes = dict.fromkeys(("input", *(x.name for x in layers)), np.dtype(np.float32))
        super().__init__({"input"}, steps, dtypes, {})

    def lower(
        self, builder: Builder, part: Slice, given: Mapping[str, Tensor], state: Sequence[Tensor]
    ) -> dict[str, Tensor]:
        return _lowered(builder, [self._layers[position] for position in part.steps], given)


class BuiltinSource:
    format = "builtin"
    rounding = "acl"

    def __init__(self, name: str, seed: int) -> None:
        self._layers = layers(name, seed)
        self._recipe = {"name": name, "seed": int(seed)}
        self.metadata: dict[str, Any] = {}
        float32 = np.dtype(np.float32)
        image = TensorSpec("input", (None, None, None, 3), float32, None, (1, 224, 224, 3))
        self.inputs: tuple[TensorSpec, ...] = (image,)
        self.outputs: tuple[TensorSpec, ...] = (TensorSpec("logits", (None, CLASSES), float32),)
        self.tensor_names = ("input", *(layer.name for layer in self._layers))

    def serialize(self) -> bytes:
        return json.dumps(self._recipe).encode()

    def lower(self, builder: Builder, inputs: list[Tensor]) -> dict[str, Tensor]:
        return _lowered(builder, self._layers, {"input": inputs[0]})


def restore(data: bytes) -> BuiltinSource:
    """The inverse of `BuiltinSource.serialize`."""
    return BuiltinSource(**json.loads(data))

"""Each rounding rule against the library that it is named for."""

import platform

import numpy as np
import pytest

import armcore as ac
from tests.support import assert_same_bits
from tests.support.convolutions import KINDS, Layer, near_ties, random_layer
from tests.support.peers import on_litert, on_onnxruntime
from tests.support.weighted import Bound

GEOMETRIES = [
    (3, 1, {"padding": "same"}),
    (3, 2, {"stride": 2, "padding": "same", "activation": "relu6"}),
    (5, 1, {"padding": "same", "activation": "relu"}),
    (3, 3, {"dilation": 2, "activation": (-1, 1)}),
    (1, 17, {}),
]
ON_X86 = platform.machine() == "x86_64"


def litert_layers(rng, kind, types, rounding):
    layers = [random_layer(rng, kind, types, (2, 9, 10, 11), *g[:2], **g[2]) for g in GEOMETRIES]
    # At these scales the activation's bounds fall halfway between two codes. XNNPACK and ONNX
    # round those alike only if the zero point is even.
    for activation, scale in [("relu6", 12 / 13), ((-1, 1), 0.4)]:
        zero_point = layers[0].keywords["output_quant"].zero_point
        quant = ac.Quantization(scale, zero_point // 2 * 2 + (rounding != "float"))
        layers.append(layers[0].but(activation=activation, output_quant=quant))
    layers += [near_ties(rng, kind, types) for _ in range(3)]
    for layer in layers:
        if types == "s8":  # LiteRT takes only symmetric int8 weights.
            layer = layer.but(weight_quant=ac.Quantization(layer.keywords["weight_quant"].scale))
        yield layer.but(rounding=rounding)


def check_against(layer, expected):
    assert_same_bits(layer.expected, expected, ("the reference", layer))
    layer.check(expected)


@pytest.mark.parametrize("types", ["u8", "s8", "s8_per_channel"])
@pytest.mark.parametrize("kind", KINDS)
def test_tflite_is_literts_reference(rng, kind, types):
    for layer in litert_layers(rng, kind, types, "tflite"):
        check_against(layer, on_litert(layer, layer.expected.shape))


@pytest.mark.parametrize("types", ["u8", "s8", "s8_per_channel"] if ON_X86 else ["s8_per_channel"])
@pytest.mark.parametrize("kind", KINDS)
def test_float_is_xnnpack(rng, kind, types):
    for layer in litert_layers(rng, kind, types, "float"):
        check_against(layer, on_litert(layer, layer.expected.shape, xnnpack=True))


@pytest.mark.parametrize("types", ["u8", "s8", "u8_per_channel", "s8_per_channel"])
@pytest.mark.parametrize("kind", KINDS)
def test_float_is_onnx_runtime(rng, kind, types):
    layers = [near_ties(rng, kind, types, size=1).but(padding=0) for _ in range(3)]
    for size, width, _ in GEOMETRIES:
        layer = random_layer(rng, kind, types, (2, 9, 10, 11), size, width, stride=2, padding=1)
        layers.append(layer)
    for layer in layers:
        check_against(layer.but(rounding="float"), np.ascontiguousarray(on_onnxruntime(layer)))


@pytest.mark.parametrize("types", ["u8", "s8", "s8_per_channel"])
def test_fully_connected_rounds_once_as_litert_does(rng, types):
    for _ in range(3):
        ties = near_ties(rng, "conv", types, size=1)
        quants = {name: value for name, value in ties.keywords.items() if name != "padding"}
        layer = Layer(
            "fully_connected", ties.x.reshape(-1, 1), ties.weights[0, 0], ties.bias, quants
        )
        y = Bound(layer.but(rounding="tflite"))(layer.x)
        assert_same_bits(y, on_litert(layer, y.shape))

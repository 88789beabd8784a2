"""Activations and residuals join the layer before them, and give what they give apart."""

import numpy as np
import pytest

import armcore as ac
from armcore.ops.conv import chain
from tests.graph.litert_oracle import assert_matches, litert_tensors
from tests.graph.sketches import floats, sketch
from tests.graph.tflite_writer import Writer

CHANNELS = 20


def weighted(b, x, *window, groups=1, seed=1):
    weights = 0.3 * floats(*window, CHANNELS // groups, CHANNELS, seed=seed)
    return b.conv2d(
        x, b.constant(weights), b.constant(floats(CHANNELS)), padding="same", groups=groups
    )


def by(b, x, operation, value):
    return b.binary(x, b.constant(np.float32(value)), operation)


def gate(b, x):
    return b.clamp(by(b, x, "add", 3), 0, 6)


LAYERS = {
    "gemm": lambda b, x: weighted(b, x, 1, 1),
    "winograd": lambda b, x: weighted(b, x, 3, 3),
    "depthwise": lambda b, x: weighted(b, x, 3, 3, groups=CHANNELS),
    "linear": lambda b, x: b.fully_connected(x, b.constant(floats(CHANNELS, CHANNELS))),
    "residual": lambda b, x: b.binary(x, weighted(b, x, 1, 1), "add"),
    "depthwise residual": lambda b, x: b.binary(weighted(b, x, 3, 3, groups=CHANNELS), x, "add"),
    "product": lambda b, x: b.binary(x, x, "mul"),
}
EXACT = {
    "silu": lambda b, x: b.binary(x, b.unary(x, "sigmoid"), "mul"),
    "silu, commuted": lambda b, x: b.binary(b.unary(x, "sigmoid"), x, "mul"),
    "hard-swish": lambda b, x: b.unary(x, "hard_swish"),
    "hard sigmoid times x": lambda b, x: b.binary(b.unary(x, "hard_sigmoid", 1 / 6, 0.5), x, "mul"),
    "leaky relu": lambda b, x: b.unary(x, "leaky_relu", 0.1),
    "prelu": lambda b, x: b.binary(x, b.constant(floats(CHANNELS, seed=3)), "prelu"),
    "prelu of one slope": lambda b, x: by(b, x, "prelu", -0.3),
    "tanh of relu6": lambda b, x: b.unary(b.clamp(x, 0, 6), "tanh"),
}
SPELLED_OUT = {
    "x * gate / 6": lambda b, x: by(b, b.binary(x, gate(b, x), "mul"), "div", 6),
    "gate * x * (1 / 6)": lambda b, x: by(b, b.binary(gate(b, x), x, "mul"), "mul", 1 / 6),
    "x * (gate / 6)": lambda b, x: b.binary(x, by(b, gate(b, x), "div", 6), "mul"),
    "x / 6 * gate": lambda b, x: b.binary(by(b, x, "div", 6), gate(b, x), "mul"),
}


def fused_and_apart(network, x):
    return (sketch(lambda b, x: {"y": network(b, x)}, x, on) for on in (True, False))


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("name", [*EXACT, *SPELLED_OUT])
def test_an_activation_joins_its_layer(layer, name):
    activation, x = (EXACT | SPELLED_OUT)[name], floats(2, 13, 11, CHANNELS)
    fused, apart = fused_and_apart(lambda b, x: activation(b, LAYERS[layer](b, x)), x)
    (planned,) = fused.plan().layers
    assert layer != "winograd" or "winograd" in planned.kernel
    if name in EXACT:
        np.testing.assert_array_equal(fused(x), apart(x))
    else:
        np.testing.assert_allclose(fused(x), apart(x), rtol=1e-6, atol=1e-6)


NEAR_MISSES = {
    "another tensor's sigmoid": lambda b, x: b.binary(
        x, b.unary(by(b, x, "mul", 2), "sigmoid"), "mul"
    ),
    "a transposed sigmoid": lambda b, x: b.binary(
        x, b.transpose(b.unary(x, "sigmoid"), (0, 2, 1, 3)), "mul"
    ),
    "divided by five": lambda b, x: by(b, b.binary(x, gate(b, x), "mul"), "div", 5),
    "six divided by it": lambda b, x: b.binary(
        b.constant(np.float32(6)), b.binary(x, gate(b, x), "mul"), "div"
    ),
    "another clip": lambda b, x: by(
        b, b.binary(x, b.clamp(by(b, x, "add", 3), 0, 5), "mul"), "div", 6
    ),
    "slopes by column": lambda b, x: b.binary(x, b.constant(floats(7, 1)), "prelu"),
    "a clamp after a function": lambda b, x: b.clamp(b.unary(x, "tanh"), 0.2, 0.5),
    "a residual after a function": lambda b, x: b.binary(b.unary(x, "tanh"), x, "add"),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_keeps_its_meaning(name):
    x = floats(2, 7, 7, CHANNELS)
    fused, apart = fused_and_apart(lambda b, x: NEAR_MISSES[name](b, weighted(b, x, 1, 1)), x)
    np.testing.assert_array_equal(fused(x), apart(x))


def test_an_inner_tensor_with_another_reader_stays():
    def build(b, x):
        with b.layer("product"):
            y = weighted(b, x, 1, 1)
        with b.layer("activation"):
            sigmoid = b.unary(y, "sigmoid")
            return {"sigmoid": sigmoid, "y": b.binary(y, sigmoid, "mul")}

    x = floats(1, 5, 5, CHANNELS)
    model = sketch(build, x)
    assert [layer.name for layer in model.plan().layers] == ["product"]
    both = model.run({"x": x}, ["sigmoid", "y"])
    np.testing.assert_array_equal(both["y"], model(x))
    assert both["sigmoid"].min() >= 0 > both["y"].min()


@pytest.mark.parametrize("name", EXACT)
def test_activations_run_inside_row_bands(name, monkeypatch):
    def block(b, x):
        y = EXACT[name](b, weighted(b, x, 1, 1))
        y = EXACT[name](b, weighted(b, y, 3, 3, groups=CHANNELS))
        return EXACT[name](b, b.binary(weighted(b, y, 1, 1, seed=2), x, "add"))

    monkeypatch.setattr(chain, "l2_size", lambda: 8192)
    x = floats(2, 37, 29, CHANNELS)
    fused, apart = fused_and_apart(block, x)
    (planned,) = fused.plan().layers
    assert planned.kernel.count(" + ") == 2
    np.testing.assert_array_equal(fused(x), apart(x))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("kind", ["CONV_2D", "DEPTHWISE_CONV_2D"])
@pytest.mark.parametrize("name", ["SILU", "SPELLED", "HARD_SWISH", "LEAKY_RELU", "PRELU"])
def test_fused_integers_equal_unfused_ones_and_litert(tmp_path, rng, dtype, kind, name):
    file, middle, limits = Writer(), 128 * (dtype == np.uint8), np.iinfo(dtype)

    def codes(*shape):
        return rng.integers(limits.min + 1, limits.max, shape, dtype, endpoint=True)

    def add(kind, inputs, scale, zero, *table, **options):
        output = file.tensor((), dtype, (scale, middle + zero), name=f"{kind}{len(file.tensors)}")
        return file.operator(kind, inputs, [output], *table, **options)

    def scalar(value):
        return file.constant(np.array([middle + 100], dtype), (value / 100, middle))

    image = codes(1, 9, 8, CHANNELS)
    x = file.input(image.shape, dtype, (0.05, middle - 3), name="image")
    shape = (CHANNELS, 1, 1, CHANNELS) if kind == "CONV_2D" else (1, 3, 3, CHANNELS)
    weights = file.constant(codes(*shape), (0.002, middle))
    bias = file.constant(rng.integers(-999, 999, CHANNELS, np.int32), (0.0001, 0))
    table = "Conv2D" if kind == "CONV_2D" else "DepthwiseConv2D"
    y = add(kind, [x, weights, bias], 0.04, 5, table, StrideH=1, StrideW=1)
    if name == "SILU":
        add("MUL", [y, add("LOGISTIC", [y], 1 / 256, -128)], 0.03, -90, "Mul")
    elif name == "SPELLED":
        clipped = add("ADD", [y, scalar(3)], 6 / 255, -128, "Add", FusedActivationFunction=3)
        add("MUL", [add("MUL", [y, clipped], 0.2, -90, "Mul"), scalar(1 / 6)], 0.03, -90, "Mul")
    elif name == "PRELU":
        add(name, [y, file.constant(codes(1, 1, CHANNELS), (0.005, middle + 7))], 0.03, -20)
    else:
        options = {"Alpha": 0.2} if name == "LEAKY_RELU" else {}
        add(name, [y], 0.03, -60, *["LeakyRelu"][: len(options)], **options)

    path = file.save(tmp_path)
    fused, apart = ac.load(path), ac.load(path, optimize=False)
    assert len(fused.plan().layers) == 1 < len(apart.plan().layers)
    assert len(np.unique(fused(image))) > 30
    np.testing.assert_array_equal(fused(image), apart(image))
    assert_matches(fused(image), litert_tensors(path, [image])[fused.outputs[0].name])


@pytest.mark.parametrize("rounding", ["acl", "tflite", "float"])
def test_a_fused_clamp_breaks_a_tie_as_its_own_layer_does(tmp_path, rounding):
    file, quant = Writer(), (0.096, -128)  # 6 is 62.5 steps.
    x = file.input((1, 1, 1, 1), np.int8, (1.0, 0))
    inputs = [
        x,
        file.constant(np.int8([[[[1]]]]), (1.0, 0)),
        file.constant(np.int32([0]), (1.0, 0)),
    ]
    y = file.operator(
        "CONV_2D", inputs, [file.tensor((), np.int8, quant)], "Conv2D", StrideH=1, StrideW=1
    )
    file.operator("RELU6", [y], [file.tensor((), np.int8, quant)])
    model = ac.load(file.save(tmp_path), rounding)
    assert len(model.plan().layers) == 1
    assert model(np.int8([[[[100]]]])).item() == -65


def test_folded_constants_keep_the_sign_of_a_zero():
    def build(b, x):
        minus = b.constant(np.float32([-1]))
        return {"y": b.concat([b.unary(minus, "leaky_relu", slope) for slope in (0.0, -0.0)], 0)}

    assert np.signbit(sketch(build, floats(1))(floats(1))).tolist() == [True, False]

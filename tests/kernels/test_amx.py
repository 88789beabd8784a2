"""AMX's kernels: on the twin everywhere, and on the tiles where there are any."""

import numpy as np
import pytest

import armcore as ac
from armcore.graph.references import Operand, reference_of
from armcore.ops.matmul.attention import Attend
from armcore.ops.matmul.product import BLOCK_DEPTH, Multiply
from armcore.ops.matmul.requantize import ACCUMULATORS
from armcore.scheduler import Hints
from tests.kernels import test_products as products
from tests.kernels import test_transposed as transposed
from tests.support import SIDES, assert_close, assert_same_bits, guarded, surrounded
from tests.support.convolutions import ROUNDINGS, random_layer, run_guarded
from tests.support.engines import FORMS, force, using
from tests.support.layers import random_quant, run_every_way, values
from tests.support.weighted import Bound

# As a share of the largest output: bfloat16 has 8 bits, and two of them about 16.
TOLERANCES = {"amx": 0, "amx_bf16x3": 4e-5, "amx_bf16": 1e-2}
BYTES, FLOATS = ["amx"], ["amx_bf16x3", "amx_bf16"]
# The input's shape, the filter's size, a group's outputs, and the geometry.
LAYERS = {
    "pointwise": ((2, 5, 7, 70), 1, 49, {}),
    "one pixel": ((1, 1, 1, 1), 1, 1, {}),
    "strided pointwise": ((1, 7, 8, 64), 1, 16, dict(stride=2, padding=1)),
    "3x3": ((2, 4, 5, 63), 3, 33, dict(padding=1)),
    "strided": ((1, 7, 9, 60), 3, 7, dict(stride=(2, 3), padding=(1, 2))),
    "stem": ((2, 9, 12, 3), (5, 7), 17, dict(stride=2, padding=3)),
    "dilated": ((1, 6, 7, 55), (2, 3), 5, dict(dilation=(3, 2), stride=(2, 1), padding="same")),
    "far taps": ((1, 12, 13, 62), 2, 3, dict(dilation=(10, 11), padding=1)),
    "groups": ((1, 3, 6, 15), 3, 18, dict(groups=3, dilation=(1, 2), padding=2)),
    "strips": ((1, 2, 150, 2), (2, 1), 2, dict(padding=(1, 0))),
    "bands": ((1, 40, 30, 1), (2, 2), 1, {}),
    "long": ((1, 1, 300, 4), 1, 2, {}),
}


@pytest.fixture(params=FORMS)
def tolerance(request, monkeypatch, engine):
    with using("amx", request.param):
        force(monkeypatch, engine)
        yield TOLERANCES[engine]


def make_layer(rng, engine, name, types="s8_per_channel", **keywords):
    shape, size, width, geometry = LAYERS[name]
    types = "f32" if engine in FLOATS else types
    return random_layer(rng, "conv", types, shape, size, width, **geometry, **keywords)


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("engine", TOLERANCES)
def test_convolutions(rng, engine, tolerance, name):
    index = list(LAYERS).index(name)
    types = ("u8", "s8_per_channel", "s8", "u8_per_channel")[index % 4]
    layer = make_layer(rng, engine, name, types, activation=("relu6", None)[index % 2])
    op = layer.operator()
    assert op.plan(layer.x.shape, layer.x.dtype).kernel.endswith(engine)
    y = run_guarded(op, layer.x, layer.expected)
    assert_close(y, layer.expected, tolerance * (1 + 2 * (index % 2 == 0)))
    split = {"hints": Hints((0, 1, "all")[index % 3], "dynamic", 5), "mws": 1}
    with ac.num_threads(3):
        assert_same_bits(run_guarded(op, layer.x, y, SIDES[1], **split), y)


@pytest.mark.parametrize("name", ["pointwise", "stem"])
@pytest.mark.parametrize("engine", ["amx", "amx_bf16"])
def test_crops_and_channel_slices(rng, engine, tolerance, name):
    layer = make_layer(rng, engine, name)
    op = layer.operator()
    whole = guarded(np.pad(layer.x[:, ::-1, ::-1], [(0, 0), (2, 0), (1, 0), (3, 0)]))
    with surrounded(layer.expected.shape, layer.x.dtype) as out:
        assert_same_bits(op(whole[:, :1:-1, :0:-1, 3:], out), op(layer.x))


@pytest.mark.parametrize(("pixels", "channels"), [(32, 64), (64, 70), (67, 20), (290, 1)])
@pytest.mark.parametrize("types", ["s8_per_channel", "u8_per_channel"])
@pytest.mark.parametrize("engine", BYTES)
def test_bytes_that_are_read_in_place(rng, engine, tolerance, types, pixels, channels):
    layer = random_layer(rng, "conv", types, (1, 1, pixels, channels), 1, 33)
    for side in SIDES:
        y = run_guarded(layer.operator(), layer.x, layer.expected, side)
        assert_same_bits(y, layer.expected)


@pytest.mark.parametrize("engine", BYTES)
def test_roundings_sums_and_tables(rng, engine, tolerance):
    for rounding in ROUNDINGS:
        layer = make_layer(rng, engine, "pointwise", "u8", rounding=rounding)
        assert_same_bits(layer.operator()(layer.x), layer.expected)
    layer = make_layer(rng, engine, "stem", "u8")
    table = rng.permutation(256).astype(np.uint8)
    assert_same_bits(Bound(layer, table=table.tobytes())._run((layer.x,)), table[layer.expected])
    sums = Bound(layer.but(output_quant=ACCUMULATORS))._run((layer.x,))
    x, w = (
        array.astype(float) - layer.keywords[quant].zero_point
        for array, quant in [(layer.x, "input_quant"), (layer.weights, "weight_quant")]
    )
    expected = ac.reference.conv2d(x, w, layer.bias.astype(float), **LAYERS["stem"][3])
    assert_same_bits(sums, expected.astype(np.int32))


@pytest.mark.parametrize("engine", FLOATS)
def test_residual_and_slopes(rng, engine, tolerance):
    layer = make_layer(rng, engine, "groups")
    y = layer.operator()(layer.x)
    residual, slopes = values(rng, y.shape, np.float32), values(rng, y.shape[-1], np.float32)
    fused = Bound(layer, slopes, residual=True, function="prelu")._run((layer.x, guarded(residual)))
    assert_same_bits(fused, np.where(y + residual < 0, (y + residual) * slopes, y + residual))


@pytest.mark.parametrize("engine", FLOATS)
def test_nan_and_infinity_reach_their_outputs_and_no_others(rng, engine, tolerance):
    layer = make_layer(rng, engine, "stem")
    layer.x[0, 0, 0, 0], layer.x[0, 8, 11, 2] = np.inf, -np.inf
    layer.x.view(np.int32)[1, 4, 0, 1] = 0x7F800001  # A NaN that truncation would lose.
    layer.weights[..., 0], layer.weights[2, 3, 0, 1] = 0.5, -np.inf
    with np.errstate(invalid="ignore"):
        expected = layer.expected
    assert all(test(expected).any() for test in (np.isnan, np.isposinf, np.isneginf, np.isfinite))
    assert_close(layer.operator()(layer.x), expected, tolerance)


@pytest.mark.parametrize("name", ["overlapping", "wide"])
@pytest.mark.parametrize("engine", ["amx", "amx_bf16"])
def test_transposed_convolutions(rng, engine, tolerance, name):
    op, operands = transposed.layer(rng, name, np.uint8 if engine in BYTES else np.float32)
    operator, x = transposed.operator(op, operands), operands[0].array
    assert engine in operator.plan(x.shape, x.dtype).kernel
    assert_close(operator(guarded(x)), reference_of(op, operands), tolerance)


@pytest.mark.parametrize("engine", TOLERANCES)
def test_products(rng, engine, tolerance):
    types = (np.int8, np.uint8) if engine in BYTES else (np.float32, np.float32)
    quants = [random_quant(rng, each) for each in types] if engine in BYTES else []
    for size in [(2, 1, 2), (34, 66, 17), (3, 35, 50), (3, 0, 4)]:
        arrays = products.operands(rng, size, *types, ((), ()))
        products.check(Multiply(), arrays, quants, tolerance)


@pytest.mark.parametrize("engine", ["amx_bf16"])
def test_a_product_of_several_blocks(rng, engine, tolerance):
    left, right = (rng.integers(-3, 4, (n, BLOCK_DEPTH + 7)).astype(np.float32) for n in (2, 3))
    operator = products.Standalone(Multiply(), [None] * 2)
    assert_same_bits(operator(left, right.T), (left[:, None] * right).sum(2))


@pytest.mark.parametrize("engine", BYTES)
def test_gemmlowp(rng, engine, tolerance):
    for rows, depth, columns in [(1, 1, 1), (35, 70, 21), (2, 0, 3)]:
        a, b = values(rng, (2, rows, depth), np.int8), values(rng, (2, depth, columns), np.int8)
        for each in (b, b[0]):
            expected = (a.astype(np.int32) + 5) @ (each.astype(np.int32) - 9)
            with ac.profile() as profile:
                sums = ac.gemmlowp(guarded(a), guarded(each), a_zero_point=-5, b_zero_point=9)
            assert_same_bits(sums, expected)
            assert "_amx" in str(profile)


@pytest.mark.parametrize("engine", FLOATS)
def test_attention(rng, engine, tolerance):
    for op, size in [
        (Attend(0.02), (19, 35, 33, 17)),
        (Attend(0.02), (2, 300, 2, 3)),
        (Attend(0.02, offset=45, before=5, after=0), (40, 90, 2, 2)),
    ]:
        arrays = [x[0, 0] for x in products.heads(rng, *size)]
        result = run_every_way(products.Standalone(op, [None] * 3), *arrays)
        assert_close(result, reference_of(op, [Operand(x, None) for x in arrays]), 2 * tolerance)

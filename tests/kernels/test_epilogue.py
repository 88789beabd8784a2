"""Every kernel's epilogue gives the bits of the separate kernels that it stands for."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armcore as ac
from armcore.ops.epilogue import Epilogue
from armcore.ops.walk import Walker
from armcore.reference import layers as reference
from armcore.reference import quantized_layers
from armcore.runtime.cpu import kernels
from armcore.runtime.tensor import TensorInfo
from armcore.scheduler import Hints
from tests.kernels.test_chain import fuse_with_cache
from tests.support import (
    SIDES,
    assert_close,
    assert_same_bits,
    guarded,
    guarded_empty,
    poisoned,
    surrounded,
    thinned,
)
from tests.support.convolutions import FLOAT_TYPES, TYPES, random_layer, random_values, tolerance
from tests.support.operators import Binary, Unary
from tests.support.strategies import hints, layers
from tests.support.weighted import Bound

# These cover each kind of sweep. test_op_references.py puts every function in every layer.
FUNCTIONS = ["clamp", "leaky_relu", "sigmoid", "tanh", "hard_sigmoid", "hard_swish", "exp", "sqrt"]
FUNCTIONS += ["silu", "hard_gate", "prelu", "gelu"]
GATES = {"silu": "sigmoid", "hard_gate": "hard_sigmoid"}
ALPHA, BETA, BOUNDS = 0.3, 0.6, (-5.5, 6.25)
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40, 20.5, -20.5, 88.5, -88.5, -88.9, 104, -104]
# The input's shape, the filter's size and the layer's width, and keywords. Between them they have
# ragged vectors, rows too narrow for one, and more results than are finished at once.
SHAPES = {
    "pointwise": ("conv", (2, 9, 11, 3), 1, 200, {}),
    "narrow": ("conv", (1, 13, 6, 4), 3, 3, {"stride": 2}),
    "grouped": ("conv", (2, 5, 7, 6), 3, 21, {"groups": 3}),
    "winograd": ("conv", (2, 9, 90, 2), 3, 37, {}),
    "depthwise": ("depthwise", (2, 5, 45, 139), 3, 1, {}),
    "multiplied": ("depthwise", (1, 15, 9, 7), 3, 3, {"stride": 2}),
    "dilated": ("depthwise", (1, 9, 10, 32), 5, 1, {"dilation": 2}),
}


def with_function(rng, function, channels, dtype=np.float32):
    slopes = random_values(rng, channels, dtype) if function == "prelu" else None
    return {"function": function, "alpha": ALPHA, "beta": BETA, "slopes": slopes}


def prelu_quants(rng, quant, dtype):
    middle = np.iinfo(dtype).min + 128
    scales = rng.uniform(0.005, 0.01), quant.scale * rng.uniform(0.6, 1.2)
    return quant, *(ac.Quantization(scale, middle + rng.integers(-40, 40)) for scale in scales)


def on_bytes(rng, step, quant, channels, dtype):
    """The epilogue's fields for a table or a PReLU."""
    if step == "table":
        return {"table": rng.permutation(256).astype(np.uint8).tobytes()}
    return with_function(rng, "prelu", channels, dtype) | {
        "quants": prelu_quants(rng, quant, dtype)
    }


def unfused(x, function=None, alpha=0, beta=0, slopes=None, table=None, quants=None):
    """What the separate kernels make of `x`, which must agree with the reference."""
    if table is not None:
        return np.frombuffer(table, x.dtype)[x.view(np.uint8)]
    if quants is not None:
        y = Binary("prelu", a_quant=quants[0], b_quant=quants[1], output_quant=quants[2])(x, slopes)
        assert_same_bits(y, quantized_layers.binary(x, slopes, "prelu", quants))
        return y
    if function is None:
        return x
    wide, name = x.astype(np.float32), GATES.get(function, function)
    with np.errstate(all="ignore"):
        if function == "prelu":
            y, exact = Binary(name)(wide, slopes.astype("f4")), reference.binary(x, slopes, name)
        else:
            y, exact = (
                Unary(name, alpha=alpha, beta=beta)(wide),
                reference.unary(x, name, alpha, beta),
            )
        if function in GATES:
            y, exact = Binary("mul")(wide, y), x * exact
        np.testing.assert_allclose(y, exact.astype(np.float32), rtol=2e-6, atol=1e-6)
        return y.astype(x.dtype)


def assert_same(actual, expected, message=""):
    """The compiler chooses which operand's NaN comes out."""
    if actual.dtype.kind == "f":
        actual, expected = (
            np.where(np.isnan(y), y.dtype.type("nan"), y) for y in (actual, expected)
        )
    assert_same_bits(np.ascontiguousarray(actual), np.ascontiguousarray(expected), message)


def check(configure, inputs, expected, *, residual=None, how=None, threads=3, side="end"):
    """Runs a kernel against protected pages, and then into the middle of a larger array."""

    def run(out, alike):
        tensors = [out, *(guarded(x, side) for x in inputs)]
        if residual is not None:
            alike[...] = residual
            tensors.append(alike)
        kernel = configure(*map(TensorInfo.of, tensors)).rescheduled(how, 1)
        space = guarded_empty(threads * kernel.working_size, np.uint8, side)
        kernel.launch(tuple(tensors), threads, space)
        assert_same(out, expected, kernel.name)

    like = expected.shape, expected.dtype
    run(poisoned(expected, side), guarded_empty(*like, side))
    with surrounded(*like, 1) as out, surrounded(*like, 1) as alike:
        run(out, alike)


def clamped_result(layer, kernel, residual=None):
    """What a layer's function or table starts from. One with a residual clamps to BOUNDS."""
    if residual is None:
        return layer.operator(kernel=kernel)(layer.x)
    bare = layer.but(activation=None)
    if layer.x.dtype != np.float16 or (layer.kind != "conv" and "planar" not in kernel):
        return np.clip(bare.operator(kernel=kernel)(layer.x) + residual, *BOUNDS)
    # All but the depthwise tiles add the residual before they round to float16.
    y = Bound(layer.but(kernel=kernel), residual=True)._run((layer.x, residual))
    wide = bare.but(**{name: getattr(bare, name).astype("f4") for name in ("x", "weights", "bias")})
    assert_close(y, np.clip(wide.expected + residual, *BOUNDS), tolerance(kernel))
    return y


def check_layer(layer, kernel, fields, residual=None, **schedule):
    if "planar_mixing" in kernel and fields.get("slopes") is not None:  # It takes none.
        fields = fields | {"function": "leaky_relu", "slopes": None}
    op = Bound(layer.but(kernel=kernel), residual=residual is not None, **fields)
    expected = unfused(clamped_result(layer, kernel, residual), **fields)

    def configure(out, *inputs):
        return op.planner(*inputs)(out, *inputs)

    check(configure, [layer.x], expected, residual=residual, **schedule)


def shaped_layer(rng, shape, types):
    """The layer, its output's shape and the names of its kernels."""
    kind, x, size, width, keywords = SHAPES[shape]
    layer = random_layer(rng, kind, types, x, size, width, padding="same", **keywords)
    op = layer.operator()
    rows = op.kernels(x, layer.x.dtype)
    names = [row.name for row in rows if (row.method == "winograd") == (shape == "winograd")]
    return layer.but(activation=BOUNDS), op.plan(x, layer.x.dtype).output_shape, names


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("types", FLOAT_TYPES)
def test_every_function_after_a_float_layer(rng, types, shape):
    layer, output, names = shaped_layer(rng, shape, types)
    layer.x[0, 2, 2, 0] = np.nan
    for turn, function in thinned(list(enumerate([None, *FUNCTIONS]))):
        fields = with_function(rng, function, output[3], layer.x.dtype)
        how, side = Hints(turn % 3), SIDES[turn // 2 % 2]
        check_layer(layer, names[turn % len(names)], fields, how=how, side=side)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("types", FLOAT_TYPES)
@pytest.mark.parametrize("function", [None, "prelu"])
def test_a_residual_comes_before_the_clamp_and_the_function(rng, function, types, shape):
    layer, output, names = shaped_layer(rng, shape, types)
    residual = 4 * random_values(rng, output, layer.x.dtype)
    residual[0, 1, 1, -1] = np.nan
    fields = with_function(rng, function, output[3], layer.x.dtype)
    for name in thinned(names):
        check_layer(layer, name, fields, residual)


@pytest.mark.dot_product
@pytest.mark.parametrize("shape", [shape for shape in SHAPES if shape != "winograd"])
@pytest.mark.parametrize("types", ["u8", "s8_per_channel"])
@pytest.mark.parametrize("step", ["table", "prelu"])
def test_bytes_are_mapped_after_they_are_requantised(rng, step, types, shape):
    layer, output, names = shaped_layer(rng, shape, types)
    fields = on_bytes(rng, step, layer.keywords["output_quant"], output[3], layer.x.dtype)
    for turn, name in thinned(list(enumerate(names))):
        check_layer(layer, name, fields, how=Hints(turn % 3), side=SIDES[turn % 2])


@given(
    layer=layers("conv") | layers("depthwise"),
    choice=st.integers(0, 2**32),
    how=hints,
    threads=st.integers(1, 4),
    side=st.sampled_from(SIDES),
)
def test_any_layer_under_any_split(layer, choice, how, threads, side):
    rng, dtype, residual = np.random.default_rng(choice), layer.x.dtype, None
    op = layer.operator()
    name = rng.choice([row.name for row in op.kernels(layer.x.shape, dtype)])
    output = op.plan(layer.x.shape, dtype).output_shape
    if dtype.kind != "f":
        step = rng.choice(["table", "prelu"])
        fields = on_bytes(rng, step, layer.keywords["output_quant"], output[3], dtype)
    else:
        fields = with_function(rng, rng.choice(["prelu", *FUNCTIONS]), output[3], dtype)
        if choice % 2:
            layer, residual = layer.but(activation=BOUNDS), random_values(rng, output, dtype)
    check_layer(layer, str(name), fields, residual, how=how, threads=threads, side=side)


@pytest.mark.dot_product
@pytest.mark.parametrize("last", ["depthwise", "conv"])
@pytest.mark.parametrize(
    ("types", "step"),
    [
        *thinned([("f32", function) for function in [None, *FUNCTIONS]]),
        ("f16", "silu"),
        ("s8", "table"),
        ("u8", "prelu"),
    ],
)
def test_each_link_of_a_chain_has_its_epilogue(rng, types, step, last):
    first = x = random_values(rng, (2, 21, 9, 5), TYPES[types][0])
    recipes = [("conv", 1, 19, "gemm"), ("depthwise", 3, 2, ""), ("conv", 1, 11, "gemm")]
    recipes, links, extra = recipes[: 2 + (last == "conv")], [], []
    for recipe in recipes:
        kind, size, width, kernel = recipe
        layer = random_layer(rng, kind, types, x.shape, size, width, padding="same")
        layer, channels = layer.but(x=x, activation=BOUNDS), layer.weights.shape[-1]
        if types in FLOAT_TYPES:
            fields = with_function(rng, step, channels, x.dtype)
            extra = [random_values(rng, (2, 21, 9, channels), x.dtype)] * (recipe == recipes[-1])
        else:
            fields = on_bytes(rng, step, layer.keywords["output_quant"], channels, x.dtype)
        y = unfused(clamped_result(layer, kernel, *extra), **fields)
        op = Bound(layer.but(kernel=kernel), residual=bool(extra), **fields)
        planner = op.planner(*map(TensorInfo.of, (x, *extra)))
        links.append((planner, TensorInfo.of(x), TensorInfo.of(y)))
        x = y
    ((start, stop, kernel),) = fuse_with_cache(links, 0)
    assert (start, stop) == (0, len(recipes))
    for threads in (1, 3):
        out, space = poisoned(y), guarded_empty(threads * kernel.working_size, np.uint8)
        kernel.launch((out, *map(guarded, (first, *extra))), threads, space)
        assert_same(out, y)


def elementwise(fields, bounds=(-np.inf, np.inf), operation=None):
    fields = dict(fields)
    slopes, module = fields.pop("slopes", None), kernels("elementwise")
    struct, keep = Epilogue(*bounds, **fields).struct(slopes)
    if operation:
        arguments = {"epilogue": struct, "operation": module.operations[operation]}
        return Walker("", module.binary, arguments, cycles=1, keep=keep).binary
    return Walker("", module.unary, {"epilogue": struct}, cycles=1, keep=keep).elementwise


def spread_values(rng, shape, dtype=np.float32):
    x = rng.normal(0, 4, shape).astype(dtype)
    x.reshape(-1)[rng.choice(x.size, len(SPECIAL))] = SPECIAL
    return x


ELEMENTWISE_SHAPES = [(1, 1), (70, 1), (3, 5), (67, 24), (5, 131), (2, 3, 2100)]


@pytest.mark.parametrize("function", [None, *FUNCTIONS])
@pytest.mark.parametrize("types", FLOAT_TYPES)
def test_the_unary_kernel_is_an_epilogue_alone(rng, types, function):
    for turn, shape in enumerate(ELEMENTWISE_SHAPES):
        x = spread_values(rng, shape, TYPES[types][0])
        fields = with_function(rng, function, shape[-1], x.dtype)
        schedule = {"how": Hints(turn % 2), "side": SIDES[turn // 2 % 2]}
        check(elementwise(fields), [x], unfused(x, **fields), **schedule)
        check(elementwise(fields, BOUNDS), [x], unfused(x.clip(*BOUNDS), **fields), **schedule)


@pytest.mark.parametrize("step", ["table", "prelu"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_the_unary_kernel_maps_bytes(rng, dtype, step):
    for turn, shape in enumerate([*ELEMENTWISE_SHAPES, *((3, n) for n in range(14, 70))]):
        x = random_values(rng, shape, dtype)
        fields = on_bytes(rng, step, ac.Quantization(0.1, 100), shape[-1], dtype)
        check(elementwise(fields), [x], unfused(x, **fields), how=Hints(0), side=SIDES[turn % 2])


@pytest.mark.parametrize("function", [None, *FUNCTIONS])
def test_every_function_after_a_binary_operation(rng, function):
    operations = list(kernels("elementwise").operations)
    for turn, shape in enumerate(2 * ELEMENTWISE_SHAPES):
        operation = "add" if turn % 2 else operations[turn // 2 % len(operations)]
        other = [shape, shape[-1:], (*shape[:-1], 1), shape, (1,)][turn % 5]
        a, b = spread_values(rng, shape), spread_values(rng, other)
        fields = with_function(rng, function, shape[-1])
        expected = unfused(Binary(operation, activation=BOUNDS)(a, b), **fields)
        check(elementwise(fields, BOUNDS, operation), [a, b], expected, how=Hints(turn // 6))


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_one_slope_serves_every_channel(rng, dtype):
    x = random_values(rng, (3, 150), dtype)
    fields = with_function(rng, "prelu", 1, dtype)
    if dtype == np.int8:
        fields["quants"] = prelu_quants(rng, ac.Quantization(0.1, 3), dtype)
    check(elementwise(fields), [x], unfused(x, **fields))


def test_a_prelu_into_a_far_finer_scale_saturates():
    x, slopes = np.int8([[-128, -1, 0, 1, 127]]), np.int8([100, -100, 5, 5, 5])
    quants = ac.Quantization(1.0), ac.Quantization(1.0), ac.Quantization(1e-8)
    fields = {"function": "prelu", "slopes": slopes, "quants": quants}
    check(elementwise(fields), [x], np.int8([[-128, 127, 0, 127, 127]]))


@pytest.mark.parametrize(
    ("fields", "slopes", "message"),
    [
        ({"function": "gamma"}, None, "function must be one of .*'silu'.*got 'gamma'"),
        ({"function": "prelu"}, None, "takes slopes"),
        ({"function": "silu"}, np.ones(3, np.float32), "takes slopes"),
        ({"function": "prelu"}, np.ones(3, np.int8), "needs quants"),
        ({"table": bytes(255)}, None, "255 bytes"),
        ({"table": bytes(256), "function": "silu"}, None, "a function or a table"),
    ],
)
def test_an_epilogue_that_no_kernel_can_do_is_refused(fields, slopes, message):
    with pytest.raises(ValueError, match=message):
        Epilogue(**fields).struct(slopes)

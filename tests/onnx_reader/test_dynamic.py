"""Files that `quantize_dynamic` writes, and integer products of computed tensors."""

import numpy as np
import pytest
from onnx import TensorProto

import armcore as ac
from tests.onnx_reader.sketch import Sketch, assert_outputs, kernels, reference_outputs
from tests.onnx_reader.test_contrib import contrib, contrib_sketch

F = np.float32
# The weights' type, their zero points, and how far they lie from those.
WEIGHTS = {
    "int8": (np.int8, 0, 127),
    "reduced": (np.int8, [0] * 6, 64),
    "uint8": (np.uint8, 113, 255),
    "uint8 per channel": (np.uint8, [0, 255, 128, 90, 140, 7], 255),
}


def weights_of(s, form, *shape):
    dtype, zero_points, reach = WEIGHTS[form]
    codes = s.random(*shape, dtype=dtype)
    codes = codes.clip(-reach, reach) if dtype == np.int8 else codes
    return codes, np.abs(s.random(*np.shape(zero_points))) / F(99), np.array(zero_points, dtype)


def dynamic_layer(s, kind, x, weights, bias, **attributes):
    codes, scale, zero_point = s("DynamicQuantizeLinear", x, outputs=3, name="quantize")
    sums = s(kind, codes, weights[0], zero_point, weights[2], name="layer", **attributes)
    y = s("Mul", s("Cast", sums, to=TensorProto.FLOAT), s("Mul", scale, weights[1]))
    return s("Add", bias, y)


def check_exactly(s, feeds=None):
    """Fused and unfused, beside onnx's own evaluator, whose sums never saturate."""
    feeds, model = feeds or s.feeds, s.load()
    expected = reference_outputs(s.model, feeds)
    assert_outputs(model.run(feeds), expected, 0)
    assert_outputs(s.load(optimize=False).run(feeds), expected, 0)
    return model


@pytest.mark.parametrize("form", WEIGHTS)
@pytest.mark.parametrize("shape", [(19,), (2, 5, 19), (2, 1, 2, 3, 19)])
def test_a_linear_layer_and_all_that_follows_is_one_launch(form, shape):
    s = Sketch()
    y = dynamic_layer(s, "MatMulInteger", s.input(*shape), weights_of(s, form, 19, 6), s.random(6))
    model = check_exactly(s.finish(s("Relu", s("Add", y, s.input(*shape[:-1], 6)))))
    assert set(kernels(model)) == {"quantize", "layer"}
    assert len(model.plan().layers) == 3 + (form == "uint8 per channel")


@pytest.mark.parametrize("form", ["int8", "uint8"])
@pytest.mark.parametrize("group", [1, 2, 6])
@pytest.mark.parametrize("sides", [(7, 5), (9,)])
def test_a_convolution_pads_with_the_zero_point_of_the_call(form, group, sides):
    s, rank = Sketch(), len(sides)
    weights, bias = weights_of(s, form, 6, 6 // group, *[3] * rank), s.random(6, *[1] * rank)
    x = s.input(2, 6, *sides, declared=["n", 6, *"hw"[:rank]])
    y = dynamic_layer(s, "ConvInteger", x, weights, bias, group=group, pads=[2, 1] * rank)
    s.finish(s("Clip", y, F(-1), F(6)))
    model = check_exactly(s)
    other = {x: s.random(3, 6, *[4] * rank) + F(2)}
    assert_outputs(model.run(other), reference_outputs(s.model, other), 0)
    layers = model.plan(s.feeds[x].shape).layers
    assert {x.name for x in layers if "transpose" not in x.kernel} == {"quantize", "layer"}


@pytest.mark.parametrize("rows", [9, 150])
def test_a_layer_that_threads_run_in_pieces(rows):
    s = Sketch()
    weights = weights_of(s, "uint8", 400, 1100)
    s.finish(dynamic_layer(s, "MatMulInteger", s.input(rows, 400), weights, s.random(1100)))
    with ac.num_threads(2):
        check_exactly(s)


def test_every_tensor_of_a_dynamic_layer_keeps_its_name():
    s = Sketch()
    weights = weights_of(s, "uint8 per channel", 4, 6)
    s.finish(dynamic_layer(s, "MatMulInteger", s.input(3, 4), weights, s.random(6)))
    names = [name for node in s.graph.node for name in node.output]
    expected, model = reference_outputs(s.model, s.feeds, names[:-1]), s.load()
    for name in names:
        assert_outputs(model.run(s.feeds, [name]), {name: np.asarray(expected[name])}, 0)


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3, 4)])
def test_quantizing_a_scalar_nothing_and_a_view(shape):
    s = Sketch()
    x = s("Transpose", s.input(*shape))
    codes, scale, zero_point = s("DynamicQuantizeLinear", x, outputs=3)
    s.finish(codes, zero_point, dtype=np.uint8).finish(scale).check(tolerance=0)


@pytest.mark.parametrize(
    ("shapes", "zero_shapes"),
    [
        (((2, 3, 9), (2, 9, 4)), ((), ())),
        (((2, 3, 9), (9, 4)), ((2, 3, 1), (4,))),
        (((9,), (2, 9, 4)), ((1,), (2, 1, 4))),
        (((3, 9), (9,)), ((3, 1), ())),
    ],
)
@pytest.mark.parametrize("computed", [False, True])
def test_a_product_of_two_activations(shapes, zero_shapes, computed):
    s, types = Sketch(), (np.uint8, np.int8)
    sides = [s.input(*shape, dtype=dtype) for shape, dtype in zip(shapes, types, strict=True)]
    make = s.input if computed else s.random
    zeros = [make(*shape, dtype=dtype) for shape, dtype in zip(zero_shapes, types, strict=True)]
    model = s.finish(s("MatMulInteger", *sides, *zeros, name="product"), dtype=np.int32).load()
    left, right = (
        s.feeds[x].astype(np.int32) - (s.feeds[zero] if computed else zero)
        for x, zero in zip(sides, zeros, strict=True)
    )
    assert_outputs(model.run(s.feeds), {"product:0": left @ right})
    assert any("u8_product" in layer.kernel for layer in model.plan().layers)


def test_zero_points_along_the_depth_are_refused():
    s = Sketch()
    sides = s.input(3, 3, dtype=np.uint8), s.input(3, 3, dtype=np.uint8)
    s.finish(s("MatMulInteger", *sides, np.uint8([[1, 2, 3]])), dtype=np.int32)
    with pytest.raises(ValueError, match=r"zero points of shape \(1, 3\) do not fit"):
        s.load()


@pytest.mark.parametrize("form", ["reduced", "uint8", "uint8 per channel"])
@pytest.mark.parametrize("kind", ["DynamicQuantizeMatMul", "MatMulIntegerToFloat"])
def test_onnx_runtimes_fused_products(kind, form):
    s = contrib_sketch()
    x, (codes, scales, zeros) = s.input(2, 5, 19), weights_of(s, form, 19, 6)
    operands = x, codes, scales, zeros
    if kind == "MatMulIntegerToFloat":
        x, scale, zero_point = s("DynamicQuantizeLinear", x, outputs=3, name="layer ")
        operands = x, codes, scale, scales, zero_point, zeros
    model = s.finish(contrib(s, kind, *operands, s.random(6), name="layer")).check(tolerance=1e-6)
    assert "gemm" in model.plan().layers[-1].kernel

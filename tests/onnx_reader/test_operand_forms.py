"""The rarer types of operands, and operands that are computed where most files have constants."""

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

from tests.onnx_reader.sketch import Sketch, assert_outputs

F = np.float32


def fed(s, value):
    name = s.input(*np.shape(value), dtype=value.dtype)
    s.feeds[name] = np.asarray(value)
    return name


def check(s, tolerance=0):
    (expected,) = ReferenceEvaluator(s.model).run(None, s.feeds)
    assert_outputs(s.load().run(s.feeds), {s.graph.output[0].name: expected}, tolerance)


@pytest.mark.parametrize(
    "kind",
    ["Exp", "Sqrt", "Sigmoid", "Tanh", "LeakyRelu", "HardSigmoid", "Softmax", "ReduceMean", "Relu"],
)
def test_float64(kind):
    s = Sketch()
    x = s.random(3, 4, dtype=float)
    check(s.finish(s(kind, fed(s, abs(x) if kind == "Sqrt" else x)), dtype=float), 1e-14)


def test_the_root_of_a_size():
    s = Sketch(13)
    x = s.input(2, 9, declared=[2, "depth"])
    root = s("Sqrt", s("Cast", s("Gather", s("Shape", x), 1), to=11))
    s.finish(s("Div", x, s("Cast", root, to=1))).check()


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64, np.uint64, np.float64])
@pytest.mark.parametrize("last", [0, 1])
def test_argmax(dtype, last):
    s = Sketch()
    y = s("ArgMax", fed(s, dtype([[1, 5, 5], [7, 2, 7]])), axis=1, select_last_index=last)
    check(s.finish(y, dtype=np.int64))


@pytest.mark.parametrize("dtype", [F, np.uint8, np.float64])
@pytest.mark.parametrize("pads", [[0, 1, 2, 1, 0, 3], [0, -1, 1, 0, 2, -2], [0] * 6])
def test_a_computed_pad_value(dtype, pads):
    s = Sketch()
    x = s("Transpose", s.input(4, 2, 3, dtype=dtype), perm=[1, 2, 0])
    s.finish(s("Pad", x, pads, fed(s, dtype(7))), dtype=dtype).check()


def test_a_computed_pad_value_between_quantizers():
    s, quant = Sketch(), (F(0.5), np.uint8(3))
    x = s("DequantizeLinear", s.input(2, 3, dtype=np.uint8), *quant)
    y = s("QuantizeLinear", s("Pad", x, [1, 0, 0, 2], fed(s, F(7))), *quant)
    check(s.finish(y, dtype=np.uint8))


def test_a_computed_bias():
    s = Sketch()
    s.finish(s("Conv", s.input(2, 3, 5, 5), s.random(4, 3, 3, 3), s.input(4))).check()


GEOMETRY = {"pads": [1, 2, 0, 1], "group": 2, "strides": [1, 2]}


def operands(s, values, computed):
    return [fed(s, x) if position in (0, *computed) else x for position, x in enumerate(values)]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("computed", [(2,), (3,), (2, 3)])
def test_computed_zero_points_of_a_convolution(dtype, computed):
    s = Sketch()
    values = s.random(2, 4, 5, 6, dtype=dtype), s.random(6, 2, 3, 3, dtype=dtype)
    values += dtype(101), s.random(6, dtype=dtype)
    s.finish(s("ConvInteger", *operands(s, values, computed), **GEOMETRY), dtype=np.int32)
    x, weights, zero, weight_zeros = map(F, values)  # These sums are exact in float32.
    real = Sketch()
    y = real("Conv", fed(real, x - zero), weights - weight_zeros.reshape(6, 1, 1, 1), **GEOMETRY)
    expected = real.finish(y).expected()[y].astype(np.int32)
    np.testing.assert_array_equal(s.load()(*s.feeds.values()), expected, strict=True)


@pytest.mark.parametrize("computed", [(1,), (2,), (4,), (5,), (6,), (7,), (1, 2, 4, 5, 6, 7, 8)])
@pytest.mark.parametrize("kind", ["QLinearConv", "QLinearMatMul"])
def test_computed_parameters_give_what_constant_ones_do(kind, computed):
    def output(computed):
        s, is_conv = Sketch(), kind == "QLinearConv"
        weights = s.random(*((6, 2, 3, 3) if is_conv else (6, 6)), dtype=np.int8)
        values = [s.random(2, 4, 5, 6, dtype=np.uint8), F(0.02), np.uint8(120), weights]
        values += [F([1, 2, 3, 4, 5, 6]) / 500, np.zeros(6, np.int8), F(0.06), np.uint8(99)]
        values += [np.int32([900, -50, 7, 0, 1, 2])] * is_conv
        y = s(kind, *operands(s, values, computed), **(GEOMETRY if is_conv else {}))
        return s.finish(y, dtype=np.uint8).load()(*s.feeds.values())

    assert len(np.unique(output(()))) > 20
    np.testing.assert_array_equal(output(computed), output(()), strict=True)


def contrib(opset, kind, dtype, x, /, *rest, **attributes):
    s = Sketch(opset)
    s.model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    y = s(kind, fed(s, x), *rest, domain="com.microsoft", **attributes)
    return s.finish(y, dtype=dtype).load()(x)


@pytest.mark.parametrize("opset", [10, 12, 17])
@pytest.mark.parametrize(
    ("attributes", "share"),
    [
        ({"opset": 12}, 64),
        ({"opset": 13}, 64),
        ({"opset": 12, "axis": 1}, 32),
        ({"opset": 13, "axis": 1}, 128),
    ],
)
def test_quantized_softmax_has_its_own_opset_and_axis(opset, attributes, share):
    x, quants = np.ones((1, 2, 4), np.uint8), (F(0.1), np.uint8(0), F(1 / 256), np.uint8(0))
    y = contrib(opset, "QLinearSoftmax", np.uint8, x, *quants, **attributes)
    np.testing.assert_array_equal(y, np.full_like(x, share))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("left_out", [[], [""]])
@pytest.mark.parametrize(
    ("kind", "other", "attributes", "expected"),
    [
        ("QLinearAdd", True, {}, [-5, 3]),
        ("QLinearMul", True, {}, [-24, 0]),
        ("QLinearLeakyRelu", False, {"alpha": 0.5}, [-4, 0]),
        ("QLinearAveragePool", False, {"kernel_shape": [2]}, [-4]),
    ],
)
def test_no_output_zero_point(kind, other, attributes, expected, left_out, dtype):
    inputs = [dtype([[[2, 10]]]), F(1), dtype(10), *[dtype([3]), F(1), ""] * other]
    y = contrib(13, kind, dtype, *inputs, F(1), *left_out, **attributes)
    np.testing.assert_array_equal(y.ravel(), np.clip(expected, np.iinfo(dtype).min, None))


@pytest.mark.parametrize("shape", [(), (2,), (2, 1), (1, 2), (2, 2)])
@pytest.mark.parametrize("scales", [F(2), F([2, 4])], ids=["one", "each"])
def test_any_bias_of_a_quantized_gemm(shape, scales):
    x, bias = np.uint8([[1, 2], [3, 4]]), np.resize(np.int32([10, 20, 30, 5]), shape)
    weights = np.int8([[1, 0], [0, 1]]), scales, np.zeros_like(scales, np.int8)
    y = contrib(13, "QGemm", np.uint8, x, F(1), np.uint8(0), *weights, bias, F(1), np.uint8(0))
    np.testing.assert_array_equal(y, (x + bias) * scales)

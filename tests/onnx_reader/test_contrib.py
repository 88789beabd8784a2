"""QOperator files, which use ONNX Runtime's own quantised operators beside the standard's."""

import numpy as np
import pytest
from onnx import helper

from tests.onnx_reader.sketch import Sketch, assert_outputs, kernels

F = np.float32


def contrib_sketch(opset=13):
    s = Sketch(opset)
    s.model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return s


def contrib(s, kind, *inputs, **attributes):
    return s(kind, *inputs, domain="com.microsoft", **attributes)


def assert_within_a_step(s):
    """The two compute in floats, in different orders, so they may part at a tie."""
    model = s.load()
    (actual,), (expected,) = model.run(s.feeds).values(), s.expected().values()
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert len(np.unique(expected)) > 3
    assert np.abs(actual.astype(int) - expected).max() <= 1
    return model


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    ("kind", "count", "attributes"),
    [
        ("QLinearAdd", 2, {}),
        ("QLinearMul", 2, {}),
        ("QLinearConcat", 3, {"axis": 1}),
        ("QLinearSigmoid", 1, {}),
        ("QLinearLeakyRelu", 1, {"alpha": 0.3}),
        ("QLinearSoftmax", 1, {"axis": 1, "opset": 13}),
        ("QLinearGlobalAveragePool", 1, {"channels_last": 0}),
        ("QLinearAveragePool", 1, {"kernel_shape": [2, 3], "strides": [2, 1]}),
    ],
)
def test_operator(kind, count, attributes, dtype):
    s, middle = contrib_sketch(), 128 * (dtype == np.uint8)
    inputs = []
    for index in range(count):
        inputs += [s.input(2, 5, 4, 3, dtype=dtype), F(0.013 + index / 99), dtype(middle + index)]
    output = [F(1 / 256), dtype(middle - 128)] if "Softmax" in kind else [F(0.03), dtype(middle)]
    operands = output + inputs if kind == "QLinearConcat" else inputs + output
    assert_within_a_step(s.finish(contrib(s, kind, *operands, **attributes), dtype=dtype))


def exact_sums(x, zero_point, weights):
    """ONNX Runtime's own QGemm saturates without VNNI."""
    return (x.astype(np.int64) - zero_point) @ weights.astype(np.int64)


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize("alpha", [1.0, 0.5])
@pytest.mark.parametrize("scales", [F(0.01), F([0.01, 0.02, 0.005, 0.01])], ids=["one", "each"])
def test_gemm(opset, transposed, alpha, scales):
    s = contrib_sketch(opset)
    weights, bias = s.random(6, 4, dtype=np.int8), np.int32([9000, -5000, 7, 0])
    x = s.input(3, 6, dtype=np.uint8)
    operands = [x, F(0.02), np.uint8(120)]
    operands += [weights.T if transposed else weights, scales, np.zeros_like(scales, np.int8)]
    operands += [bias, F(0.09), np.uint8(128)]
    y = contrib(s, "QGemm", *operands, name="head", transB=transposed, alpha=alpha)
    model = s.finish(y, dtype=np.uint8).load()
    steps = (exact_sums(s.feeds[x], 120, weights) + bias) * alpha * 0.02 * scales / 0.09
    assert_outputs(model.run(s.feeds), {y: np.uint8(np.clip(np.rint(steps) + 128, 0, 255))})
    assert ("f32" in kernels(model)["head"]) == (alpha != 1)


def test_gemm_with_a_float_output():
    s = contrib_sketch()
    x, weights = s.input(3, 6, dtype=np.uint8), s.random(6, 4, dtype=np.int8)
    y = contrib(s, "QGemm", x, F(0.02), np.uint8(120), weights, F(0.01), np.int8(0))
    expected = F(exact_sums(s.feeds[x], 120, weights) * 0.02 * 0.01)
    assert_outputs(s.finish(y).load().run(s.feeds), {y: expected})


def test_channels_last_is_refused():
    s, quant = contrib_sketch(), (F(0.1), np.uint8(3))
    x = s.input(1, 2, 3, 4, dtype=np.uint8)
    y = contrib(s, "QLinearGlobalAveragePool", x, *quant, *quant, channels_last=1)
    with pytest.raises(ValueError, match="channels_last"):
        s.finish(y, dtype=np.uint8).load()

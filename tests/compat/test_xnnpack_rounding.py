"""With LiteRT's default resolver, 8-bit operators give XNNPACK's codes."""

import numpy as np
import pytest

import armcore as ac
from armcore.compat import litert as ours
from armcore.graph.references import Operand
from armcore.ops.pointwise.weighted_sum import MOST_SHIFT, WeightedSum
from tests.graph.test_op_references import check
from tests.graph.tflite_writer import Writer

SHAPE = (1, 16, 16, 256)


def every_pair(dtype):
    a, b = np.meshgrid(*[np.arange(256, dtype=np.uint8).view(dtype)] * 2)
    return a.reshape(SHAPE), b.reshape(SHAPE)


def result(litert, resolver, data, arrays):
    resolver = litert.OpResolverType[resolver]
    interpreter = litert.Interpreter(model_content=data, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    for details, x in zip(interpreter.get_input_details(), arrays, strict=False):
        interpreter.set_tensor(details["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("kind", ["ADD", "SUB", "MUL", "MEAN", "QUANTIZE"])
def test_codes(rng, kind, dtype):
    theirs = pytest.importorskip("ai_edge_litert.interpreter")
    file, middle, arrays = Writer(), np.iinfo(dtype).min + 128, every_pair(dtype)
    inputs, shape, options = [file.input(SHAPE, dtype, (0.05, middle + 3))], SHAPE, {}
    scale = 0.1 if kind in ("ADD", "SUB") else 0.0713
    if kind == "MEAN":
        arrays = [rng.integers(0, 256, SHAPE, np.uint8).view(dtype)]
        inputs, shape = [*inputs, file.constant([1])], (1, 16, 256)
    elif kind != "QUANTIZE":
        inputs.append(file.input(SHAPE, dtype, (0.03, middle - 9)))
        options = {"table": kind.title(), "FusedActivationFunction": 3}
    file.operator(kind, inputs, [file.tensor(shape, dtype, (scale, middle - 20))], **options)
    expected = result(theirs, "AUTO", file.serialize(), arrays)
    np.testing.assert_array_equal(result(ours, "AUTO", file.serialize(), arrays), expected)
    assert (result(ours, "BUILTIN_REF", file.serialize(), arrays) != expected).any()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("factors", [(2**21, 2**21), (2**21, -(2**21)), (1234567, -7)])
@pytest.mark.parametrize("extremes", [("min", "max"), ("max", "min")])
def test_no_weighted_sum_overflows(dtype, factors, extremes):
    source, target = (ac.Quantization(1, getattr(np.iinfo(dtype), side)) for side in extremes)
    operands = [Operand(x.reshape(256, 256)[:, 3:], source) for x in every_pair(dtype)]
    check(WeightedSum(factors, MOST_SHIFT, target), operands, [0, 1])

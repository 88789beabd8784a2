"""An Op may have any number of inputs, outputs and launches."""

from dataclasses import dataclass

import numpy as np
import pytest

from armcore.ops.op import Fact, Op
from armcore.ops.pointwise.binary import Binary
from tests.graph.sketches import floats, sketch


@dataclass(frozen=True)
class SumAndSquare(Op):
    """Gives (a + b) * (a + b), and the least and greatest of a + b."""

    def infer(self, a, b):
        return Fact(a.shape, a.dtype), Fact((1,), a.dtype), Fact((1,), a.dtype)

    def emit(self, emitter, outputs, inputs):
        total = emitter.temporary(outputs[0].shape, outputs[0].dtype)
        Binary("add").emit(emitter, [total], inputs)
        Binary("mul").emit(emitter, outputs[:1], [total, total])
        emitter.call(self.extremes, *outputs[1:], total)

    @staticmethod
    def extremes(least, greatest, total):
        least[0], greatest[0] = total.min(), total.max()


def test_several_outputs_and_launches_with_a_temporary():
    def build(b, x):
        results = b.add(SumAndSquare(), x, b.transpose(x, (1, 0)))
        return dict(zip(("y", "least", "greatest"), results, strict=True))

    x = floats(9, 9)
    total, model = x + x.T, sketch(build, x)
    np.testing.assert_array_equal(model(x), total * total)
    extremes = model.run({"x": x}, ["greatest", "least"])
    assert (extremes["least"], extremes["greatest"]) == (total.min(), total.max())


@dataclass(frozen=True)
class Wide(Op):
    def infer(self, *inputs):
        return (Fact(inputs[0].shape, inputs[0].dtype),)

    def emit(self, emitter, outputs, inputs):
        emitter.launch(None, *outputs, *inputs)


def test_a_launch_of_more_than_16_tensors_is_an_error():
    with pytest.raises(ValueError, match="at most 16 tensors, got 17"):
        sketch(lambda b, x: {"y": b.add(Wide(), *[x] * 16)[0]}, floats(3))

"""A generated TFLite file with its inputs, to compare with LiteRT's reference kernels."""

import numpy as np
import pytest

import armcore as ac
from armcore.graph.evaluate import reference_outputs
from tests.graph.litert_oracle import assert_matches, litert_tensors
from tests.graph.tflite_writer import Writer

IMAGE = (2, 9, 7, 5)
every_type = pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8])


class Case(Writer):
    """A file whose activations all have one type, with values to feed it."""

    def __init__(self, dtype, folder):
        super().__init__()
        self.dtype, self.folder, self.arrays = np.dtype(dtype), folder, []
        self.rng = np.random.default_rng(0)

    def quant(self, scale=0.04, zero_point=-7):
        """`zero_point` is int8's."""
        if self.dtype not in (np.int8, np.uint8):
            return None
        return scale, zero_point + (128 if self.dtype == np.uint8 else 0)

    def values(self, shape, dtype=None):
        dtype = np.dtype(dtype or self.dtype)
        if dtype.kind == "f":
            return np.asarray(3 * self.rng.standard_normal(shape)).astype(dtype)
        if dtype.itemsize > 1:
            return self.rng.integers(-1000, 1000, shape, dtype)
        return self.rng.integers(0, 256, shape, np.uint8).view(dtype)

    def x(self, shape=IMAGE, *quant):
        return self.fed(self.values(shape), self.quant(*quant))

    def fed(self, array, quant=None):
        self.arrays.append(array)
        return self.input(array.shape, array.dtype, quant)

    def y(self, *quant):
        return self.tensor((), self.dtype, self.quant(*quant))

    def parameters(self, shape, axis, per_channel=True):
        """Weights and a bias, for an input made by `x`."""
        channels = shape[axis]
        if self.dtype.kind == "f":
            weights = self.values(shape) / 20  # So that few sums lie beyond an activation.
            return self.constant(weights), self.constant(self.values(channels))
        scale = np.float32(0.002)
        if self.dtype == np.int8 and per_channel:
            scale = self.rng.uniform(0.001, 0.003, channels).astype(np.float32)
        weights = self.values(shape).clip(-127 if self.dtype == np.int8 else 0, None)
        bias = self.rng.integers(-3000, 3000, channels, np.int32)
        return (
            self.constant(weights, (scale, 0 if self.dtype == np.int8 else 119, axis)),
            self.constant(bias, (np.float32(0.04) * scale, 0)),
        )

    def run(self):
        return ac.load(self.save(self.folder))(*self.arrays)

    def litert(self):
        """The last tensor that LiteRT writes."""
        return [*litert_tensors(self.save(self.folder), self.arrays).values()][-1]

    def check(self):
        path = self.save(self.folder)
        model = ac.load(path)
        feed = {spec.name: x for spec, x in zip(model.inputs, self.arrays, strict=True)}
        expected = litert_tensors(path, self.arrays)
        for results in (model.run(feed), reference_outputs(model, feed)):
            assert len(results) == len(self.outputs)
            for name, actual in results.items():
                assert_matches(actual, expected[name], name, 1e-5)

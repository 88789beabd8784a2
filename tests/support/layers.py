"""Runs a layer in every way that must give one result."""

import numpy as np
from hypothesis import strategies as st

import armcore as ac
from armcore.scheduler import Hints
from tests.support.arrays import SIDES, assert_same_bits, guarded, poisoned, surrounded

byte_types = st.sampled_from([np.uint8, np.int8])
layer_types = st.sampled_from([np.float32, np.uint8, np.int8])
# Around each vector width, and each loop that is unrolled over vectors.
CHANNELS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 63, 64, 65, 85, 131)


def values(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return np.asarray(3 * rng.standard_normal(shape), dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def random_quant(rng, dtype, low=0.01, high=0.2):
    scale = np.exp(rng.uniform(np.log(low), np.log(high)))
    return ac.Quantization(scale, int(values(rng, (), dtype)))


def run_every_way(op, *inputs):
    """Against protected pages, inside larger arrays, and split along each dimension."""
    result = op(*inputs)
    for side in SIDES:
        out = poisoned(result, side)
        op(*(guarded(x, side) for x in inputs), out)
        assert_same_bits(out, result, f"against a protected page at the {side}")
    if result.ndim and all(x.ndim for x in inputs):
        crops = [np.pad(x, 1, constant_values=77)[(slice(1, -1),) * x.ndim] for x in inputs]
        with surrounded(result.shape, result.dtype, 1) as out:
            assert_same_bits(op(*crops, out), result, "inside larger arrays")
    with ac.num_threads(2):
        for hints in (*(Hints(d, "dynamic", 5) for d in range(4)), Hints("all")):
            assert_same_bits(op(*inputs, poisoned(result), hints=hints, mws=1), result, str(hints))
    return result

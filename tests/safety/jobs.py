"""One callable for each family of kernels, with inputs big enough to be split among threads."""

import hashlib
from functools import partial

import numpy as np
import pytest

import armcore as ac

CHANNELS = 16

needs_openmp = pytest.mark.skipif(not ac.cpu_info().openmp, reason="built without OpenMP")


def values(shape, dtype=np.float32, seed=0):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal(shape, np.float32).astype(dtype)
    return rng.integers(-128, 128, shape).astype(dtype)


def convolution(cls, shape, dtype=np.float32, **keywords):
    if dtype == np.int8:
        scales = np.linspace(0.001, 0.002, shape[-1])
        keywords |= {
            "input_quant": ac.Quantization(0.5, 3),
            "weight_quant": ac.Quantization(scales),
            "output_quant": ac.Quantization(0.75, -2),
        }
    bias = values(shape[-1], np.int32 if dtype == np.int8 else dtype, 2)
    return cls(values(shape, dtype, 1), bias, padding="same", **keywords)


def depthwise(dtype=np.float32, **keywords):
    return convolution(ac.DepthwiseConv2d, (3, 3, CHANNELS), dtype, **keywords)


def conv(dtype=np.float32, **keywords):
    return convolution(ac.Conv2d, (3, 3, CHANNELS, CHANNELS), dtype, **keywords)


# By name: a function that makes the callable, and the type and channels of its input.
JOBS = {
    "depthwise": (depthwise, np.float32, CHANNELS),
    "depthwise_int8": (partial(depthwise, np.int8), np.int8, CHANNELS),
    "gemm": (partial(conv, kernel="gemm"), np.float32, CHANNELS),
    "gemm_int8": (partial(conv, np.int8), np.int8, CHANNELS),
    "winograd": (partial(conv, kernel="winograd"), np.float32, CHANNELS),
    "pad": (lambda: ac.Pad(((0, 0), (2, 1), (1, 2), (0, 0)), "reflect"), np.float32, 64),
    "model": (lambda: ac.builtin_model("mobilenet_v2"), np.float32, 3),
}
OPERATORS = [name for name in JOBS if name != "model"]


def make(name):
    return JOBS[name][0]()


def image(name, size=64, batch=1):
    _, dtype, channels = JOBS[name]
    return values((batch, size, size, channels), dtype, seed=size)


def fingerprint(array):
    return hashlib.sha256(array.tobytes()).hexdigest()


def fingerprints(threads):
    """Of every job's result, as one line of text that another process can print."""
    with ac.num_threads(threads):
        return " ".join(fingerprint(make(name)(image(name)))[:12] for name in JOBS)

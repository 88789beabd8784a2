"""Convolution layers with their inputs, and the checks that every kernel must pass on them."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

import armcore as ac
from armcore import reference
from tests.support.arrays import assert_close, guarded, guarded_empty, poisoned

# The types of input and weights, and whether the weights are symmetric with a scale per channel.
TYPES = {
    "f32": (np.float32, np.float32, False),
    "f16": (np.float16, np.float16, False),
    "u8": (np.uint8, np.uint8, False),
    "s8": (np.int8, np.int8, False),
    "u8_per_channel": (np.uint8, np.int8, True),
    "s8_per_channel": (np.int8, np.int8, True),
}
FLOAT_TYPES, QUANTIZED_TYPES = tuple(TYPES)[:2], tuple(TYPES)[2:]
ROUNDINGS = ("acl", "tflite", "float")
KINDS = ("depthwise", "conv")
# The name, tile and kernel size of each.
WINOGRAD_FORMS = [
    ("winograd_{}x{}_{}x{}".format(*tile, *size), tile, size)
    for tile, size in [
        *(((t, t), (k, k)) for t, k in [(2, 3), (4, 3), (6, 3), (2, 5)]),
        *(((1, t), (1, k)) for t, k in [(6, 3), (4, 5), (2, 7)]),
        *(((t, 1), (k, 1)) for t, k in [(6, 3), (4, 5), (2, 7)]),
    ]
]


def tolerance(kernel):
    """As a share of the largest output."""
    return 5e-5 if "winograd" in kernel else 3e-6


@dataclass(frozen=True)
class Layer:
    kind: str
    x: np.ndarray
    weights: np.ndarray
    bias: np.ndarray | None = None
    keywords: dict = field(default_factory=dict)

    def but(self, **changes):
        """A copy with other arrays or keywords."""
        arrays = {name: changes.pop(name) for name in ("x", "weights", "bias") if name in changes}
        return replace(self, **arrays, keywords=self.keywords | changes)

    def as_nchw(self):
        weights = self.weights[:, :, np.newaxis] if self.kind == "depthwise" else self.weights
        x, weights = self.x.transpose(0, 3, 1, 2), weights.transpose(3, 2, 0, 1)
        return self.but(x=x.copy(), weights=weights.copy(), layout="NCHW")

    def operator(self, **keywords):
        cls = ac.DepthwiseConv2d if self.kind == "depthwise" else ac.Conv2d
        return cls(self.weights, self.bias, **self.keywords | keywords)

    @cached_property
    def expected(self):
        function = reference.depthwise_conv2d if self.kind == "depthwise" else reference.conv2d
        return function(self.x, self.weights, self.bias, **self.keywords)

    def operators(self, family=""):
        """One operator for each compatible kernel whose name holds `family`."""
        kernels = self.operator().kernels(self.x.shape, self.x.dtype)
        names = [kernel.name for kernel in kernels if family in kernel.name]
        assert names, f"no {family} kernel among {kernels}"
        return {name: self.operator(kernel=name) for name in names}

    def check(self, expected=None, family="", sides=("end",), **schedule):
        """Every kernel gives the expected result, with all its memory against protected pages."""
        expected = self.expected if expected is None else expected
        for name, op in self.operators(family).items():
            for side in sides:
                y = run_guarded(op, self.x, expected, side, **schedule)
                assert_close(y, expected, tolerance(name), (name, self))

    def __repr__(self):
        arrays = f"{self.x.dtype}{self.x.shape} * {self.weights.dtype}{self.weights.shape}"
        return f"{self.kind} {arrays} {self.keywords}"


def run_guarded(op, x, expected, side="end", **schedule):
    """Runs into a poisoned output, with exactly the working space that `plan` asks for."""
    plan = op.plan(x.shape, x.dtype, **schedule)
    assert plan.output_shape == expected.shape
    threads = min(ac.get_num_threads(), len(plan.sub_windows))
    space = guarded_empty(plan.working_size * threads, np.uint8, side)
    out = poisoned(expected.astype(x.dtype), side)
    assert op(guarded(x, side), out, working_space=space, **schedule) is out
    return out


def random_values(rng, shape, dtype):
    if np.dtype(dtype).kind == "f":
        return rng.uniform(-1, 1, shape).astype(dtype)
    return rng.integers(0, 256, shape, np.uint8).view(dtype)


def random_layer(rng, kind, types, shape, size=3, width=None, **keywords):
    """`width` is the depth multiplier, or the output channels of each group.

    Real outputs spread over about ±8, so that activations bite and few codes saturate.
    """
    dtype, weight_dtype, per_channel = TYPES[types]
    size, groups = tuple(np.broadcast_to(size, 2).tolist()), keywords.get("groups", 1)
    if kind == "depthwise":
        weight_shape = (*size, shape[3] * (width or 1))
    else:
        weight_shape = (*size, shape[3] // groups, groups * (width or 5))
    outputs, spread = weight_shape[-1], math.sqrt(math.prod(weight_shape[:-1]))
    x, weights = random_values(rng, shape, dtype), random_values(rng, weight_shape, weight_dtype)
    if types in FLOAT_TYPES:
        bias = random_values(rng, outputs, dtype)
        return Layer(kind, x, weights * dtype(10 / spread), bias, keywords)

    def zero_point(of, reach):
        return int(np.iinfo(of).min + 128 + rng.integers(-reach, reach))

    scales = rng.uniform(0.02, 0.04, outputs if per_channel else None) / spread
    quants = {
        "input_quant": ac.Quantization(rng.uniform(0.015, 0.02), zero_point(dtype, 60)),
        "weight_quant": ac.Quantization(scales, 0 if per_channel else zero_point(weight_dtype, 60)),
        "output_quant": ac.Quantization(rng.uniform(0.08, 0.1), zero_point(dtype, 20)),
    }
    return Layer(kind, x, weights, rng.integers(-3000, 3000, outputs, np.int32), quants | keywords)


def plain_layer(kind, x, weights, bias=None, **keywords):
    """Filters each channel alone by (KH, KW, C·M) weights. Integer data has scales of 1."""
    if x.dtype.kind != "f":
        names = ("input_quant", "weight_quant", "output_quant")
        keywords = dict.fromkeys(names, ac.Quantization(1.0)) | keywords
    if kind == "conv":
        channels, outputs = x.shape[3], weights.shape[2]
        reads = np.arange(outputs) // (outputs // channels) == np.arange(channels)[:, np.newaxis]
        quant = keywords.get("weight_quant")
        zero = weights.dtype.type(0 if quant is None else quant.zero_point)
        weights = np.where(reads, weights[:, :, np.newaxis], zero)
    return Layer(kind, x, weights, bias, keywords)


def near_ties(rng, kind, types, size=3):
    """A layer whose sums step by one across ties, where the ratio's lowest bits decide."""
    dtype, weight_dtype, per_channel = TYPES[types]
    middle, outputs = np.iinfo(dtype).min + 128, 40
    x = np.arange(256, dtype=np.uint8).view(dtype).reshape(1, 16, 16, 1)
    weights = np.zeros((size, size, outputs), weight_dtype)
    weights[size // 2, size // 2] = 1
    input_scale, output_scale = np.float32(rng.uniform([1e-3, 0.5], [2e-3, 1])).tolist()
    weight_scales = np.float32(rng.uniform(1e-4, 2e-4, outputs if per_channel else None))
    ratios = input_scale * np.float64(weight_scales) / output_scale
    return plain_layer(
        kind,
        x,
        weights,
        np.int32((rng.integers(-100, 100, outputs) + 0.5) / ratios),
        padding="same",
        input_quant=ac.Quantization(input_scale, middle),
        weight_quant=ac.Quantization(weight_scales),
        output_quant=ac.Quantization(output_scale, middle),
    )

"""An 8-bit layer whose input is quantised in the call, on weights that are packed once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from armcore._native.scheduler import Task
from armcore.ops.codes import FLOAT32, check_array, check_dtype
from armcore.ops.conv.ops import ConvolveDepthwise
from armcore.ops.conv.packing import channel_totals
from armcore.ops.conv.weighted import Weighted
from armcore.ops.epilogue import NO_EPILOGUE, Epilogue
from armcore.ops.op import Configure, Fact, KernelOp, Openness
from armcore.quantization import Quantization
from armcore.runtime.cpu import kernels
from armcore.runtime.kernel import Kernel
from armcore.runtime.tensor import Array, TensorInfo, address_of, aligned_copy

_INT32 = np.dtype(np.int32)
_STREAMED = "x", "zero_point", "totals", "scale", "residual"
_PER_CHANNEL = {"factors": _INT32, "scales": FLOAT32, "bias": FLOAT32, "slopes": FLOAT32}


def _per_channel(name: str, x: Fact, channels: int) -> Array:
    if x.constant is None:
        raise ValueError(f"the {name} must be constant, but are computed from an input")
    return aligned_copy(np.broadcast_to(x.constant.value.ravel(), channels))


def _weight_sums(weights: Fact) -> Array:
    constant, quant = weights.constant, weights.quant
    assert constant is not None
    assert quant is not None
    return constant.packed(
        ("sums", quant.zero_point),
        lambda: channel_totals(constant.value, quant.zero_point).sums.astype(np.int32),
    )


def _configure(
    planner: Configure, scaling: dict[str, Any], keep: Any, *tensors: TensorInfo
) -> Kernel:
    """The layer's own kernel, with its window and its policy, inside dynamic_layer.pxi's."""
    inner: Any = planner(*tensors[:2])
    kernel = Kernel.__new__(Kernel)
    dimension, is_dynamic, threshold, parallelisable = inner.policy
    Task.__init__(
        kernel,
        kernels("quantization").dynamic_layer(scaling, inner.routine),
        inner.triples,
        dimension,
        is_dynamic,
        threshold,
        inner.mws,
        parallelisable,
        inner.scratch_size,
        inner.for_network().mws,
        inner.name,
        (inner.keep, keep),
        inner.flops,
        *inner.balancing,
    )
    return kernel


@dataclass(frozen=True)
class DynamicLayer(KernelOp):
    """The int32 sums of `layer`, for an input whose zero point is a tensor of one element.

    Its inputs are x, the weights, the layer's integer bias and that zero point. Then come:

    - with `has_totals`: int32 totals, one for each pixel, and a factor for each channel, whose
      products are added to the sums;
    - if it `is_scaled`: a scale of one element, and scales for each channel. The result is then
      float32, the sums times the product of those two;
    - with `has_bias`: a float bias;
    - the epilogue's residual and slopes. The residual must have the output's strides.
    """

    layer: Weighted
    has_totals: bool = False
    is_scaled: bool = False
    has_bias: bool = False
    epilogue: Epilogue = NO_EPILOGUE

    def _named(self, inputs: Sequence[Fact]) -> dict[str, Fact]:
        names = ["x", "weights", "sums_bias", "zero_point"]
        names += ["totals", "factors"] * self.has_totals + ["scale", "scales"] * self.is_scaled
        names += ["bias"] * self.has_bias + ["residual"] * self.epilogue.residual
        names += ["slopes"] * (self.epilogue.function == "prelu")
        if len(inputs) != len(names):
            raise ValueError(f"this dynamic layer takes {len(names)} inputs, got {len(inputs)}")
        return dict(zip(names, inputs, strict=True))

    def _uncentred(self, inputs: Sequence[Fact]) -> tuple[Fact, ...]:
        """The layer's own inputs."""
        return Fact(inputs[0].shape, inputs[0].dtype, Quantization(1.0)), *inputs[1:3]

    def accepts(self, info: TensorInfo) -> bool:
        if self.has_totals or self.epilogue.residual:
            return info.is_dense
        return self.layer.accepts(info)

    def with_epilogue(self, epilogue: Epilogue) -> DynamicLayer | None:
        is_float = self.is_scaled and epilogue.table is None and epilogue.quants is None
        return replace(self, epilogue=epilogue) if is_float else None

    def infer(self, *inputs: Fact) -> tuple[Fact, ...]:
        named, (sums,) = self._named(inputs), self.layer.infer(*self._uncentred(inputs))
        check_dtype("the layer's result", sums.dtype, (_INT32,))
        if not self.is_scaled and (self.has_bias or self.epilogue != NO_EPILOGUE):
            raise ValueError("sums that are not scaled take no float bias and no epilogue")
        forms: dict[str, tuple[Any, ...]] = {
            "zero_point": (inputs[0].dtype, (1,)),
            "totals": (_INT32, (*sums.shape[:-1], 1)),
            "scale": (FLOAT32, (1,)),
            "residual": (FLOAT32, sums.shape),
            **{name: (dtype, (1,), sums.shape[-1:]) for name, dtype in _PER_CHANNEL.items()},
        }
        for name, form in forms.items():
            if name in named:
                check_array(name, named[name], *form)
        return (Fact(sums.shape, FLOAT32 if self.is_scaled else _INT32),)

    def streamed(self, inputs: Sequence[Fact]) -> Sequence[Fact]:
        return [x for name, x in self._named(inputs).items() if name in _STREAMED]

    def prepare(self, output: Fact, inputs: Sequence[Fact], openness: Openness) -> Configure:
        named, channels = self._named(inputs), inputs[1].shape[-1]
        layer = self.layer
        if layer.group_count() > 1:  # The wrapper must know whose arguments it patches.
            layer = replace(layer, method="gemm")
        planner = layer.prepare(Fact(output.shape, _INT32), self._uncentred(inputs), openness)
        arrays = {"bias": np.full(channels, -0.0, np.float32)}  # Adding this changes no bit.
        arrays |= {x: _per_channel(x, named[x], channels) for x in _PER_CHANNEL if x in named}
        arrays["weight_sums"] = _weight_sums(inputs[1])
        epilogue, tables = self.epilogue.struct(arrays.pop("slopes", None))
        streamed = [name for name in named if name in _STREAMED]
        scaling = {
            **dict.fromkeys(
                ("run", "factors", "scales", "totals_at", "scale_at", "residual_at"), 0
            ),
            **{name: address_of(array) for name, array in arrays.items()},
            **{f"{name}_at": place for place, name in enumerate(streamed, 1)},
            "is_depthwise": isinstance(self.layer, ConvolveDepthwise),
            "is_signed": inputs[0].dtype == np.int8,
            "channels": channels,
            "epilogue": epilogue,
        }
        return partial(_configure, planner, scaling, (arrays, tables))

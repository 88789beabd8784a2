"""A layer as the tables of kernels see it: all that is known before the input's size."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from armcore._native.planning import Operands
from armcore.ops.constants import Constant
from armcore.ops.conv.geometry import Padding, Pair
from armcore.ops.conv.packing import pack_bias
from armcore.ops.conv.weights import Form, Weights
from armcore.ops.epilogue import Epilogue
from armcore.ops.matmul.requantize import PackedStage
from armcore.runtime.tensor import Array

Packed = TypeVar("Packed")


class Filter(NamedTuple):
    size: Pair
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: Padding = ((0, 0), (0, 0))


class Requantizing(NamedTuple):
    """What `Weights` is made of besides its arrays, in the order of its arguments."""

    bounds: tuple[float, float]
    quants: tuple[Any, Any, Any]  # The input's, the weights' and the output's.
    rounding: str
    rounds_once: bool


def shared_weights(
    weights: Constant, bias: Constant, rule: Requantizing, known: Weights | None = None
) -> Weights:
    """The sums and scales of 8-bit weights, worked out once unless they are `known` already."""

    def without_values() -> Weights:
        result = known or Weights(weights.value, bias.value, *rule)
        del result.values
        return result

    return weights.packed((bias, rule), without_values)


class Layer(NamedTuple):
    weights: Constant
    bias: Constant
    slopes: Constant | None
    window: Filter
    groups: int
    channels: int
    dtype: np.dtype[Any]  # The input's.
    output_itemsize: int
    epilogue: Epilogue
    rule: Requantizing
    is_matrix: bool
    precision: str = "highest"

    @property
    def out_channels(self) -> int:
        return self.weights.shape[-1]

    @property
    def is_depthwise(self) -> bool:
        """Whether each output channel reads one input channel."""
        return len(self.weights.shape) == 3 or self.groups == self.channels

    @property
    def is_quantized(self) -> bool:
        return self.dtype.kind != "f"

    @property
    def weight_zero_point(self) -> int:
        return int(self.rule.quants[1].zero_point)

    @property
    def middle_code(self) -> int:
        """What must be taken from the weights for them to fit in a signed byte."""
        return 128 * (self.weights.dtype == np.uint8)

    def packed(self, pack: Callable[..., Packed], *arguments: Hashable) -> Packed:
        """pack(weights, *arguments), made once for every layer that has these weights."""

        def make() -> Packed:
            values = self.weights.value
            return pack(values[None, None] if self.is_matrix else values, *arguments)

        return self.weights.packed((pack, *arguments), make)

    def packed_bias(self) -> Array:
        key = pack_bias, self.groups
        return self.bias.packed(key, lambda: pack_bias(self.bias.value, self.groups))

    def integer_arguments(self, taps: int, own_form: Form | None = None) -> dict[str, Any]:
        """What an 8-bit kernel's Operands take besides the weights."""
        form = own_form or Form.of(taps, self.dtype)

        def stage() -> PackedStage:
            weights = shared_weights(self.weights, self.bias, self.rule)
            return weights.stage(self.dtype, form, self.groups)

        key = self.bias, self.rule, form, self.dtype, self.groups
        zero_point = self.rule.quants[0].zero_point & 0xFF
        return dict(stage=self.weights.packed(key, stage), flip=form.flip, zero_point=zero_point)

    def epilogue_struct(self) -> tuple[dict[str, Any], Any]:
        slopes = None
        if self.slopes is not None:
            slopes = np.broadcast_to(self.slopes.value.ravel(), self.out_channels)
        return self.epilogue.struct(slopes)

    def operands(self, run: int, packed: Array, **arguments: Any) -> Operands:
        return Operands(run, packed, self.epilogue_struct(), **arguments)


class TableRow(Protocol):
    """One row of a table of kernels. Its compiled base class estimates it and configures it."""

    @property
    def name(self) -> str: ...
    @property
    def method(self) -> str: ...
    @property
    def packing(self) -> Hashable:
        """Rows with the same packing and panel read the same packed weights."""

    def supports(self, layer: Layer) -> bool: ...
    def operands(self, layer: Layer, panel: int) -> Operands: ...

"""A convolution's weights, bias and quantisation: validated once, packed per kernel."""

from __future__ import annotations

import sys
import warnings
from typing import Any, NamedTuple

import numpy as np

from armcore.ops.codes import check_choice, check_zero_point, checked_quant, quantized_bounds
from armcore.ops.conv.packing import channel_totals
from armcore.ops.matmul.requantize import (
    ACCUMULATORS,
    ROUNDINGS,
    PackedStage,
    Rescaling,
    fixed_point,
    pack_stage,
    scale_ratios,
)
from armcore.runtime.cpu import TARGET
from armcore.runtime.tensor import Array, as_array

TYPE_NAMES = {
    np.dtype(code): name
    for code, name in [("f4", "f32"), ("f2", "f16"), ("u1", "u8"), ("i1", "s8")]
}


class Form(NamedTuple):
    """How 8-bit operands fill a 32-bit lane: four bytes (a quad) or two int16 values (a pair)."""

    taps: int
    flip: int  # XORed into each input byte, to give the signedness that the instruction takes.
    shift: int  # What that adds to the value.
    is_signed: bool

    @classmethod
    def of(cls, taps: int, input_dtype: np.dtype[Any]) -> Form:
        wants_signed = taps == 4 and TARGET.quad_input_is_signed
        shift = 128 * (int(input_dtype == np.int8) - int(wants_signed))
        return cls(taps, abs(shift), shift, wants_signed)


def zero_extended(array: Array, *multiples: int) -> Array:
    """Extends the last axes with zeros, each to a multiple."""
    sizes = array.shape[array.ndim - len(multiples) :]
    extended = tuple(-(-size // unit) * unit for size, unit in zip(sizes, multiples, strict=True))
    if extended == sizes:
        return array
    result = np.zeros(array.shape[: array.ndim - len(sizes)] + extended, array.dtype)
    result[tuple(map(slice, array.shape))] = array
    return result


def _asks_for_sums(output_quant: Any) -> bool:
    return isinstance(output_quant, str) and output_quant == ACCUMULATORS


def _callers_level() -> int:
    """The `stacklevel` of the nearest frame outside armcore, however deep the way here was."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("armcore."):
        frame, level = frame.f_back, level + 1
    return level


class Weights:
    """`values` has the output channel last. No method reads it after construction."""

    def __init__(
        self,
        values: Array,
        bias: Any,
        bounds: tuple[float, float],
        quants: tuple[Any, Any, Any],
        rounding: str,
        rounds_once: bool = False,
    ) -> None:
        if values.dtype not in TYPE_NAMES:
            raise TypeError(
                f"weights have dtype {values.dtype}; expected float32, float16, uint8 or int8"
            )
        check_choice("rounding", rounding, ROUNDINGS)
        self.values, self.bounds, self.rounding = values, bounds, rounding
        self.is_quantized = values.dtype.kind != "f"
        self.shape, self.dtype, self.size = values.shape, values.dtype, values.size
        self.channels = values.shape[-1]
        self.bias = self._checked_bias(bias)
        self.keeps_sums = self.is_quantized and _asks_for_sums(quants[2])
        self._rounds_once = rounds_once
        if self.is_quantized:
            self._take_quantization(*quants)
        elif any(quant is not None for quant in quants):
            raise TypeError(f"weights have dtype {values.dtype}; quantisation needs uint8 or int8")

    def _checked_bias(self, bias: Any) -> Array:
        dtype = np.dtype(np.int32) if self.is_quantized else self.dtype
        array = np.zeros(self.channels, dtype) if bias is None else as_array(bias, "bias")
        if array.dtype != dtype:
            raise TypeError(
                f"bias has dtype {array.dtype}; expected {dtype} with {self.dtype} weights"
            )
        if array.shape != (self.channels,):
            raise ValueError(
                f"bias has shape {array.shape}; expected ({self.channels},), "
                "one value per output channel"
            )
        return array.copy()

    def _take_quantization(self, x: Any, w: Any, output: Any) -> None:
        # The input's type, and so the range of two of the zero points, comes with the call.
        self.input_quant = checked_quant("input_quant", x, None)
        self.quant = checked_quant(
            "weight_quant", w, self.dtype, channels=self.channels, may_be_zero=True
        )
        if np.size(w.scale) > 1 and self.dtype != np.int8:
            raise TypeError(f"per-channel weights have dtype {self.dtype}; expected int8")
        if np.size(w.scale) > 1 and w.zero_point:
            raise ValueError(f"per-channel weight_quant has zero point {w.zero_point}; expected 0")
        if not self.keeps_sums:
            self.output_quant = checked_quant("output_quant", output, None)
            self._ratios = scale_ratios(x, w, output, self.rounding)
        self._sums, self._magnitudes, *_ = channel_totals(self.values, w.zero_point)
        # Symmetric int8 weights also take uint8, which reaches further from these zero points.
        as_unsigned = not w.zero_point and (0 <= x.zero_point < 64 or x.zero_point > 127)
        largest = self._largest_sums(np.dtype(np.uint8) if as_unsigned else self.dtype)
        if largest.max() >= 2**31:
            warnings.warn(
                f"the 32-bit accumulator of output channel {largest.argmax()} can overflow "
                f"(its bias is {self.bias[largest.argmax()]}); it will wrap",
                RuntimeWarning,
                stacklevel=_callers_level(),
            )

    def _largest_sums(self, input_dtype: np.dtype[Any]) -> Array:
        limits, zero_point = np.iinfo(input_dtype), self.input_quant.zero_point
        reach = max(limits.max - zero_point, zero_point - limits.min)
        largest: Array = np.abs(self.bias.astype(np.int64)) + reach * self._magnitudes
        return largest

    def output_dtype(self, input_dtype: np.dtype[Any]) -> np.dtype[Any]:
        """Refuses an input type that these weights do not go with."""
        symmetric = self.dtype == np.int8 and not self.quant.zero_point
        if input_dtype != self.dtype and not (symmetric and input_dtype == np.uint8):
            expected = "int8 or uint8" if symmetric else self.dtype
            reason = " whose zero point is not 0" * (self.dtype == np.int8 and not symmetric)
            raise TypeError(
                f"x has dtype {input_dtype}; expected {expected} with {self.dtype} weights{reason}"
            )
        if self.is_quantized:
            check_zero_point("input_quant", self.input_quant, input_dtype)
            if self.keeps_sums:
                return np.dtype(np.int32)
            check_zero_point("output_quant", self.output_quant, input_dtype)
        return input_dtype

    def _rescaling(self, dtype: np.dtype[Any], groups: int) -> Rescaling:
        if self.keeps_sums:
            return Rescaling("raw")
        bounds = quantized_bounds(self.bounds, self.output_quant, dtype, self.rounding)
        output = self.output_quant.zero_point, bounds, dtype
        ratios = self._ratios.reshape(min(groups, self._ratios.size), -1)
        if self.rounding == "float":
            return Rescaling("float", ratios, 0, *output)
        if self.rounding == "tflite" and self._rounds_once:
            return Rescaling("double", ratios, 0, *output)
        multipliers, shifts = fixed_point(ratios)
        return Rescaling("fixedpoint", multipliers, shifts, *output)

    def stage(self, dtype: np.dtype[Any], form: Form, groups: int = 1) -> PackedStage:
        """The output stage, with the input's zero point folded into its bias."""
        bias = self.bias - (self.input_quant.zero_point + form.shift) * self._sums
        largest = self._largest_sums(dtype).reshape(groups, -1)
        return pack_stage(self._rescaling(dtype, groups), bias.reshape(groups, -1), largest)

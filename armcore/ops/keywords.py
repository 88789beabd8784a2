"""The keywords that public operators share: their types, and what help() says of each."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any, Literal, SupportsFloat, SupportsIndex, TypeAlias, TypeVar

import numpy as np

Described = TypeVar("Described", bound=Callable[..., Any])

_AnyArray: TypeAlias = np.ndarray[Any, Any]
Activation: TypeAlias = (
    Literal["relu", "relu6", "silu", "hard_swish", "gelu", "gelu_tanh", "sigmoid", "tanh"]
    | Sequence[SupportsFloat | None]
    | _AnyArray
    | None
)
Sizes: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | _AnyArray
Paddings: TypeAlias = Sizes | Sequence[Sizes] | str
Order: TypeAlias = Literal["C", "K"]
Precision: TypeAlias = Literal["highest", "high", "medium"]

_MEANINGS = {
    "x": "A NumPy array, or anything with the buffer protocol or DLPack. It is never cast.",
    "out": "Where to write, with the result's exact shape and dtype. It may overlap an input.",
    "bias": "None, or a value for each output channel: of the weights' dtype, or int32 for 8 bits.",
    "groups": "Each output channel reads only the input channels of its group. It divides both.",
    "stride": "The step between windows: an integer or (rows, columns).",
    "dilation": "The step between a window's taps: an integer or (rows, columns).",
    "padding": 'An integer, (rows, columns), ((top, bottom), (left, right)), "valid" or "same".',
    "activation": 'None, "relu", "relu6", "silu", "hard_swish", "gelu", "gelu_tanh", "sigmoid", '
    '"tanh", or the real bounds (low, high) of a clamp.',
    "input_quant": "For 8-bit data, the Quantization of the input.",
    "weight_quant": "For 8-bit data, the Quantization of the weights. int8 weights with zero "
    "point 0 may have a scale for each output channel.",
    "output_quant": "For 8-bit data, the Quantization of the result, after the activation.",
    "rounding": 'What 8-bit results are identical to: "acl", "tflite", or "float" for ONNX.',
    "layout": '"NHWC", or PyTorch\'s "NCHW", for the input and the result.',
    "order": 'The result\'s order in memory: "C", or "K" to keep channels last if the input has.',
    "kernel": "Admits only the kernels whose names contain it. `kernels()` lists them.",
    "method": "Admits only the kernels of this method. `kernels()` lists them.",
    "precision": '"highest" multiplies in float32. "high" and "medium" permit quicker, rounder '
    "products.",
    "hints": "A scheduler.Hints to replace the kernel's own split. The result does not change.",
    "mws": "The least iterations worth a thread, or a function of the thread count that gives it.",
    "working_space": "Writable bytes for scratch: the plan's `working_size` for each thread.",
    "shape": "The input's.",
    "dtype": "The input's. It defaults to the weights', or else to float32.",
    "a_zero_point": "The code of `a` that stands for 0.",
    "b_zero_point": "The code of `b` that stands for 0.",
}


def _lines(text: str) -> list[str]:
    """textwrap would take milliseconds of every start-up."""
    return re.findall(r"(\S.{0,87})(?: |$)", text)


def explained(**own: str) -> Callable[[Described], Described]:
    """Ends a docstring with each parameter's meaning: its `own`, or else the usual one."""

    def explain(described: Described) -> Described:
        function = vars(described).get("__init__", described)
        names = [name for name in inspect.signature(function).parameters if name != "self"]
        entries = ["\n    ".join([name, *_lines((_MEANINGS | own)[name])]) for name in names]
        summary = inspect.cleandoc(described.__doc__ or "")
        described.__doc__ = "\n".join([summary, "", "Parameters", "----------", *entries])
        return described

    return explain

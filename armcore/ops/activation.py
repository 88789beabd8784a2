"""The public operators' `activation=`: a clamp, or a function that 8-bit data looks up."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from armcore.ops.epilogue import Epilogue
from armcore.quantization import Quantization
from armcore.runtime.tensor import Array

_CLAMPS = {None: (-math.inf, math.inf), "relu": (0.0, math.inf), "relu6": (0.0, 6.0)}
# In float64, for tables. The names are also those of the float kernels.
_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "silu": lambda x: x / (1 + np.exp(-x)),
    "hard_swish": lambda x: x * (x / 6 + 0.5).clip(0, 1),
    "gelu": lambda x: x * np.vectorize(math.erfc)(x / -math.sqrt(2)) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
}


def activation_epilogue(activation: Any) -> Epilogue:
    if activation is None or isinstance(activation, str):
        if activation in _CLAMPS:
            return Epilogue(*_CLAMPS[activation])
        if activation in _FUNCTIONS:
            return Epilogue(function=str(activation))
    elif isinstance(activation, Sequence) or hasattr(activation, "shape"):
        try:
            low, high = activation
            # Multiplying refuses the strings that float() alone would parse.
            low = -math.inf if low is None else float(low * 1.0)
            high = math.inf if high is None else float(high * 1.0)
        except (TypeError, ValueError, OverflowError):
            low = high = math.nan
        if low <= high:
            return Epilogue(low, high)
    names = ", ".join(map(repr, [*_CLAMPS, *_FUNCTIONS]))
    raise ValueError(
        f"activation must be {names} or (low, high) with low <= high, got {activation!r}"
    )


def _codes(epilogue: Epilogue, reals: Array, quant: Quantization, dtype: np.dtype[Any]) -> Array:
    reals, limits = reals.clip(epilogue.low, epilogue.high), np.iinfo(dtype)
    with np.errstate(over="ignore", under="ignore"):
        reals = _FUNCTIONS[epilogue.function](reals) if epilogue.function else reals
        codes = np.rint(reals / quant.scale) + quant.zero_point
    return np.asarray(codes.clip(limits.min, limits.max).astype(dtype))


def activation_table(
    epilogue: Epilogue, source: Quantization, target: Quantization, dtype: np.dtype[Any]
) -> bytes:
    """The nearest output code for each raw input byte."""
    steps = np.arange(256, dtype=np.uint8).view(dtype).astype(np.float64) - source.zero_point
    return _codes(epilogue, steps * source.scale, target, dtype).tobytes()


@lru_cache(64)
def tabulated(
    epilogue: Epilogue, output: Quantization, dtype: np.dtype[Any]
) -> tuple[Quantization, Epilogue]:
    """What a layer requantises its sums to, and the table that takes those codes to `output`.

    `output` itself would not do between the two: a sigmoid's has no negative numbers. So the
    codes span the arguments beyond which the result no longer changes.
    """
    sizes = np.ldexp(np.arange(32.0, 64.0), np.arange(-25, 20)[:, None]).ravel()
    probes = np.concatenate([-sizes[::-1], sizes])
    changes = np.flatnonzero(np.diff(_codes(epilogue, probes, output, dtype).astype(np.int16)))
    low, high = (probes[changes[0]], probes[changes[-1] + 1]) if changes.size else (0, 0)
    low, high = min(low, 0), max(high, 0)
    scale = Quantization(max((high - low) / 254, output.scale)).scale
    between = Quantization(scale, np.iinfo(dtype).min + math.ceil(-low / scale))
    return between, Epilogue(table=activation_table(epilogue, between, output, dtype))

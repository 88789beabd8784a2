"""An operator's repr: the call that made it, with large arrays given by type and shape."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from armcore.quantization import Quantization

_MOST_LISTED = 12


def _brief(value: Any, is_tensor: bool = False) -> str:
    if isinstance(value, Quantization) and np.size(value.scale) > 1:
        return f"Quantization({_brief(value.scale, True)}, {value.zero_point})"
    if not isinstance(value, np.ndarray | np.generic):
        is_long = isinstance(value, list | tuple) and len(value) > _MOST_LISTED
        return f"<{type(value).__name__} of {len(value)}>" if is_long else repr(value)
    if is_tensor or value.size > _MOST_LISTED:
        return f"<{value.dtype} {value.shape}>"
    return repr(value.tolist())


def described_call(cls: type[Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> str:
    """Arguments that have their default are left out."""
    signature = inspect.signature(cls.__init__)
    _, *given = signature.bind_partial(None, *args, **keywords).arguments.items()
    parts: list[str] = []
    for name, value in given:
        parameter = signature.parameters[name]
        if parameter.kind is parameter.VAR_POSITIONAL:
            parts += map(_brief, value)
        elif parameter.kind is parameter.VAR_KEYWORD:
            parts += [f"{key}={_brief(item)}" for key, item in value.items()]
        elif (text := _brief(value, name in ("weights", "bias"))) != repr(parameter.default):
            parts.append(f"{name}={text}")
    return f"{cls.__name__}({', '.join(parts)})"

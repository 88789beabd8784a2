"""The public functions that have no weights, with their keywords. Nothing is validated."""

from __future__ import annotations

from typing import Any

import numpy as np

from armcore.reference import layers
from armcore.reference.fixed_point import nearest
from armcore.reference.layers import Array
from armcore.reference.products import attention_weights, visible_keys


def matmul(a: Array, b: Array) -> Array:
    return np.matmul(a.astype(np.float64), b.astype(np.float64))


def attention(
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None = None,
    *,
    scale: float | None = None,
    is_causal: bool = False,
) -> Array:
    """A query that sees no key gives zeros."""
    scores = matmul(q, k.swapaxes(-1, -2))
    scores *= max(q.shape[-1], 1) ** -0.5 if scale is None else scale
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if is_causal:
        scores = np.where(visible_keys(q.shape[-2], k.shape[-2], 0, None, 0), scores, -np.inf)
    with np.errstate(invalid="ignore"):
        return matmul(attention_weights(scores, "masked_rows"), v)


def softmax(x: Array, axis: int = -1) -> Array:
    return layers.softmax(x, axis) if x.size else x.astype(np.float64)


def layer_norm(
    x: Array, scale: Array | None = None, bias: Array | None = None, *, epsilon: float = 1e-5
) -> Array:
    x = x.astype(np.float64)
    y = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)
    return np.asarray(y * (1 if scale is None else scale) + (0 if bias is None else bias))


def _pair(value: Any) -> layers.Pair:
    rows, columns = np.broadcast_to(value, 2).tolist()
    return rows, columns


def _pool(x: Array, kind: str, window: Any, stride: Any, layout: str, **geometry: Any) -> Array:
    if layout == "NCHW":
        y = _pool(x.transpose(0, 2, 3, 1), kind, window, stride, "NHWC", **geometry)
        return y.transpose(0, 3, 1, 2)
    y = layers.pool(
        x, kind, _pair(window), stride=_pair(window if stride is None else stride), **geometry
    )
    return y if x.dtype.kind == "f" else nearest(y.clip(np.iinfo(x.dtype).min)).astype(x.dtype)


def max_pool2d(
    x: Array,
    window: Any,
    *,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    layout: str = "NHWC",
) -> Array:
    geometry = {"padding": padding, "dilation": _pair(dilation), "ceil_mode": ceil_mode}
    return _pool(x, "max", window, stride, layout, **geometry)


def avg_pool2d(
    x: Array,
    window: Any,
    *,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool | None = None,
    layout: str = "NHWC",
) -> Array:
    """By default, padding counts unless it is "same"."""
    counts = not isinstance(padding, str) if count_include_pad is None else count_include_pad
    geometry = {"padding": padding, "ceil_mode": ceil_mode, "count_include_pad": counts}
    return _pool(x, "average", window, stride, layout, **geometry)


def resize(
    x: Array, size: Any, *, mode: str = "linear", align_corners: bool = False, layout: str = "NHWC"
) -> Array:
    """ "linear" gives float64, even for codes. "nearest" steps in float32, as PyTorch does."""
    if layout == "NCHW":
        y = resize(x.transpose(0, 2, 3, 1), size, mode=mode, align_corners=align_corners)
        return y.transpose(0, 3, 1, 2)
    if mode == "linear":
        coordinates = "align_corners" if align_corners else "half_pixel"
        return layers.resize(x, _pair(size), mode, coordinates=coordinates)
    for axis, count in enumerate(_pair(size), 1):
        step = np.float32(x.shape[axis]) / np.float32(count)
        x = x.take((np.arange(count, dtype=np.float32) * step).astype(np.int64), axis, mode="clip")
    return x.astype(np.float64) if x.dtype.kind == "f" else x

"""Convolutions, with the operators' keywords. Nothing is validated.

Float data gives float64. Quantised data gives its own type, or the int32 sums if there is no
`output_quant`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from armcore.reference.activations import activate, limits_of, quantization_before
from armcore.reference.layers import Array, padding_sides
from armcore.reference.quantization import requantize

if TYPE_CHECKING:
    from armcore.quantization import Quantization


def _sums(x: Array, weights: Array, stride: Any, padding: Any, dilation: Any, groups: int) -> Array:
    """One matrix product for each tap and group. float64 holds integer sums exactly."""
    strides, dilations = np.broadcast_to(stride, 2), np.broadcast_to(dilation, 2)
    extents = (np.array(weights.shape[:2]) - 1) * dilations + 1
    sides = padding_sides(padding, np.array(x.shape[1:3]), extents, strides)
    x = np.pad(x, [(0, 0), *sides, (0, 0)])
    rows, columns = (np.array(x.shape[1:3]) - extents) // strides + 1
    pixels, depth, width = len(x) * rows * columns, weights.shape[2], weights.shape[3] // groups
    sums = np.zeros((groups, pixels, width))
    for i, j in np.ndindex(weights.shape[:2]):
        seen = x[:, i * dilations[0] :: strides[0], j * dilations[1] :: strides[1]]
        left = seen[:, :rows, :columns].reshape(pixels, groups, depth).swapaxes(0, 1)
        right = weights[i, j].reshape(depth, groups, width).swapaxes(0, 1)
        sums += left * right if depth == 1 else left @ right
    return sums.swapaxes(0, 1).reshape(len(x), rows, columns, groups * width)


def _centred(values: Array, quant: Quantization | None) -> Array:
    zero_point = 0 if quant is None or values.dtype.kind == "f" else quant.zero_point
    return np.asarray(values.astype(np.float64) - zero_point)


def _finish(
    sums: Array,
    bias: Array | None,
    dtype: np.dtype[Any],
    activation: Any,
    quants: Any,
    rounding: str,
    fully_connected: bool = False,
) -> Array:
    sums = sums if bias is None else sums + np.asarray(bias, np.float64)
    if dtype.kind == "f":
        return activate(sums, activation)
    sums = sums.astype(np.int64).astype(np.int32)
    if quants[2] is None:
        return sums
    if (limits := limits_of(activation)) is not None:
        return requantize(sums, dtype, quants, rounding, limits, fully_connected=fully_connected)
    between = quantization_before(activation, quants[2], dtype)
    codes = requantize(
        sums, dtype, (quants[0], quants[1], between), rounding, fully_connected=fully_connected
    )
    return activate(codes, activation, input_quant=between, output_quant=quants[2])


def conv2d(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    groups: int = 1,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    activation: Any = None,
    input_quant: Quantization | None = None,
    weight_quant: Quantization | None = None,
    output_quant: Quantization | None = None,
    rounding: str = "acl",
    layout: str = "NHWC",
) -> Array:
    """NHWC weights are (KH, KW, Cin / groups, Cout); NCHW ones are (Cout, Cin / groups, KH, KW)."""
    if layout == "NCHW":
        x, weights = x.transpose(0, 2, 3, 1), weights.transpose(2, 3, 1, 0)
    with np.errstate(invalid="ignore"):
        centred = _centred(x, input_quant), _centred(weights, weight_quant)
        sums = _sums(*centred, stride, padding, dilation, groups)
    y = _finish(
        sums, bias, x.dtype, activation, (input_quant, weight_quant, output_quant), rounding
    )
    return y.transpose(0, 3, 1, 2) if layout == "NCHW" else y


def depthwise_conv2d(
    x: Array, weights: Array, bias: Array | None = None, *, layout: str = "NHWC", **keywords: Any
) -> Array:
    """A group for each channel. NHWC weights are (KH, KW, C·M); NCHW ones are (C·M, 1, KH, KW)."""
    keywords.pop("depth_multiplier", None)
    if layout == "NCHW":
        return conv2d(x, weights, bias, groups=x.shape[1], layout=layout, **keywords)
    return conv2d(x, weights[:, :, np.newaxis], bias, groups=x.shape[3], **keywords)


def _scattered_sums(
    x: Array, weights: Array, stride: Any, padding: Any, added: Any, dilation: Any, groups: int
) -> Array:
    """Each input pixel adds its products with the whole filter to the output."""
    strides, dilations = np.broadcast_to(stride, 2), np.broadcast_to(dilation, 2)
    extents = (np.array(weights.shape[:2]) - 1) * dilations + 1
    if isinstance(padding, str):  # As the convolution whose input has `stride` times this size.
        padding, extents = (
            padding_sides(padding, strides, extents, strides),
            np.maximum(extents, strides * (padding == "same")),
        )
    sizes = (np.array(x.shape[1:3]) - 1) * strides + extents + added
    sums = np.zeros((len(x), *sizes, groups, weights.shape[3]))
    grouped = x.reshape(*x.shape[:3], groups, x.shape[3] // groups)
    for i, j in np.ndindex(weights.shape[:2]):
        tap = weights[i, j].reshape(groups, -1, weights.shape[3])
        reached = sums[:, i * dilations[0] :: strides[0], j * dilations[1] :: strides[1]]
        reached[:, : x.shape[1], : x.shape[2]] += np.einsum(
            "nhwgi,gio->nhwgo", grouped, tap, optimize=True
        )
    (top, bottom), (left, right) = padding_sides(padding, sizes, extents, strides)
    sums = sums[:, top : sizes[0] - bottom, left : sizes[1] - right]
    return sums.reshape(*sums.shape[:3], groups * weights.shape[3])


def conv_transpose2d(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    groups: int = 1,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    activation: Any = None,
    input_quant: Quantization | None = None,
    weight_quant: Quantization | None = None,
    output_quant: Quantization | None = None,
    rounding: str = "acl",
    layout: str = "NHWC",
) -> Array:
    """NHWC weights are (KH, KW, Cin, Cout / groups); NCHW ones are (Cin, Cout / groups, KH, KW).
    `padding` is cropped from the result, after `output_padding` has lengthened its far sides."""
    if layout == "NCHW":
        x, weights = x.transpose(0, 2, 3, 1), weights.transpose(2, 3, 0, 1)
    with np.errstate(invalid="ignore"):
        centred = _centred(x, input_quant), _centred(weights, weight_quant)
        sums = _scattered_sums(*centred, stride, padding, output_padding, dilation, groups)
    quants = input_quant, weight_quant, output_quant
    y = _finish(sums, bias, x.dtype, activation, quants, rounding)
    return y.transpose(0, 3, 1, 2) if layout == "NCHW" else y


def fully_connected(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    activation: Any = None,
    input_quant: Quantization | None = None,
    weight_quant: Quantization | None = None,
    output_quant: Quantization | None = None,
    rounding: str = "acl",
    layout: str = "NHWC",
) -> Array:
    """(..., K) times (K, N), or (N, K) for "NCHW". With "tflite" it rounds once, as LiteRT does."""
    weights = weights.T if layout == "NCHW" else weights
    sums = _centred(x, input_quant) @ _centred(weights, weight_quant)
    quants = input_quant, weight_quant, output_quant
    return _finish(sums, bias, x.dtype, activation, quants, rounding, fully_connected=True)

"""Pooling and resizing, as functions of arrays."""

from __future__ import annotations

from typing import Any, Literal

from armcore.ops.codes import BYTE_TYPES, check_choice, check_dtype
from armcore.ops.conv.geometry import Padding, Pair, as_padding, as_pair
from armcore.ops.function import FLOAT_TYPES, Function, remembered
from armcore.ops.keywords import Order, Paddings, Sizes, explained
from armcore.ops.movement.resize import Resize
from armcore.ops.op import KernelOp
from armcore.ops.operator import written_to
from armcore.ops.reduce.pool import Pool
from armcore.runtime.tensor import Array, TensorInfo, as_array

_NO_PADDING = (0, 0), (0, 0)
_POOL_MEANINGS = {
    "x": "Images of float32, float16, uint8 or int8. Codes keep their quantisation.",
    "window": "Its size: an integer or (rows, columns).",
    "stride": "The step between windows: an integer or (rows, columns). None is the window's size.",
    "ceil_mode": "Whether a last window that overhangs the padded input counts, as in PyTorch.",
}


class _OnImages(Function):
    def __init__(self, name: str, op: KernelOp, layout: str, order: str) -> None:
        check_choice("layout", layout, ("NHWC", "NCHW"))
        check_choice("order", order, ("C", "K"))
        super().__init__(name, op)
        self._layout, self._order = layout, order
        self._to_kernel_axes = (0, 2, 3, 1) if layout == "NCHW" else None

    def _infer(self, *inputs: TensorInfo) -> TensorInfo:
        shape, _, dtype = inputs[0]
        if len(shape) != 4:
            raise ValueError(f"x has shape {shape}; expected four dimensions, {self._layout}")
        if not isinstance(self._op, Resize) or self._op.mode == "linear":
            check_dtype("x", dtype, FLOAT_TYPES + BYTE_TYPES)
        try:
            return super()._infer(*inputs)
        except ValueError as error:  # The Op has seen it as NHWC.
            message = str(error).replace(str(shape), str(self._caller_shape(shape)))
            raise ValueError(message.replace("(N, H, W, C)", self._layout)) from None


@remembered
def _pool(name: str, layout: str, order: str, *fields: Any) -> Function:
    return _OnImages(name, Pool(*fields), layout, order)


def _sweep(window: Any, stride: Any, padding: Any) -> tuple[Pair, Pair, Padding]:
    size = as_pair(window, "window")
    is_unpadded = type(padding) is int and not padding
    return (
        size,
        size if stride is None else as_pair(stride, "stride"),
        _NO_PADDING if is_unpadded else as_padding(padding),
    )


@explained(**_POOL_MEANINGS)
def max_pool2d(
    x: Any,
    window: Sizes,
    *,
    stride: Sizes | None = None,
    padding: Paddings = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    layout: str = "NHWC",
    order: Order = "C",
    out: Any = None,
) -> Array:
    """The largest value of each window. Padding never wins, and NaN always does."""
    fields = *_sweep(window, stride, padding), as_pair(dilation, "dilation"), bool(ceil_mode)
    return _pool("max_pool2d", layout, order, "max", *fields).apply(as_array(x, "x"), out=out)


@explained(
    **_POOL_MEANINGS,
    count_include_pad="Whether padding counts as zeros in the mean. By default given amounts do, "
    'as in PyTorch, and "same" does not, as in TensorFlow. 8-bit data cannot count it.',
)
def avg_pool2d(
    x: Any,
    window: Sizes,
    *,
    stride: Sizes | None = None,
    padding: Paddings = 0,
    ceil_mode: bool = False,
    count_include_pad: bool | None = None,
    layout: str = "NHWC",
    order: Order = "C",
    out: Any = None,
) -> Array:
    """The mean of each window. That of codes is rounded with ties away from zero."""
    x, sweep = as_array(x, "x"), _sweep(window, stride, padding)
    counts = sweep[2] != "same" if count_include_pad is None else bool(count_include_pad)
    counts = counts and sweep[2] != _NO_PADDING
    if counts and x.dtype in BYTE_TYPES:
        raise ValueError(
            f"the padding of {x.dtype} codes has no known value to count; "
            "pass count_include_pad=False, or pad with the zero point first"
        )
    fields = *sweep, (1, 1), bool(ceil_mode), counts
    return _pool("avg_pool2d", layout, order, "average", *fields).apply(x, out=out)


@remembered
def _resize(size: Pair, mode: str, align_corners: bool, layout: str, order: str) -> Function:
    check_choice("mode", mode, ("linear", "nearest"))
    if mode == "linear":
        op = Resize(size, mode, coordinates="align_corners" if align_corners else "half_pixel")
    elif align_corners:
        raise ValueError("align_corners needs mode 'linear', got mode 'nearest'")
    else:  # PyTorch steps in float32, as LiteRT does.
        op = Resize(size, mode, coordinates="asymmetric", rule="tflite")
    return _OnImages("resize", op, layout, order)


def _picked_by_plane(x: Array, size: Pair, out: Any) -> Array:
    """Each plane is a grey image, which saves two transpositions."""
    function, planes = _resize(size, "nearest", False, "NHWC", "C"), x.reshape(-1, *x.shape[2:], 1)

    def compute(result: Array) -> None:
        function.apply(planes, out=result.reshape(-1, *size, 1))

    return written_to(out, (*x.shape[:2], *size), x.dtype, (x,), compute)


@explained(
    x='Images of float32, float16, uint8 or int8. "nearest" takes other types too.',
    size="The result's: an integer or (rows, columns).",
    mode='"linear" blends four pixels, without antialiasing. With "nearest", output i is input '
    "floor(i * old size / new size).",
    align_corners='For "linear": whether the centres of the corner pixels stay in place, rather '
    "than the image's edges.",
)
def resize(
    x: Any,
    size: Sizes,
    *,
    mode: Literal["linear", "nearest"] = "linear",
    align_corners: bool = False,
    layout: str = "NHWC",
    order: Order = "C",
    out: Any = None,
) -> Array:
    """Resizes images as PyTorch's `interpolate` does."""
    pair = as_pair(size, "size")
    function = _resize(pair, mode, bool(align_corners), layout, order)
    x = as_array(x, "x")
    if (mode, layout, x.ndim) == ("nearest", "NCHW", 4) and x.size and x.flags.c_contiguous:
        return _picked_by_plane(x, pair, out)
    return function.apply(x, out=out)

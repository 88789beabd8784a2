"""What a reader builds its graph with.

Readers work in their file's own layout, and wrap the three NHWC operators (convolution, pooling
and resizing) in transposes. Every other operator is applied in the order in which its input lies
in memory, and its result is viewed in the file's order again, so the transposes meet and cancel.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from armcore.graph.ir import steps
from armcore.graph.ir.nodes import Tensor
from armcore.graph.ir.views import ViewBuilder, checked_axis, memory_order
from armcore.graph.limits import Limits
from armcore.graph.operators import OPERATORS
from armcore.ops.matmul.requantize import ACCUMULATORS
from armcore.quantization import Quantization
from armcore.runtime.tensor import TensorInfo

Pair = tuple[int, int]
Padding = str | tuple[Pair, Pair]
Activation = tuple[float, float] | None
_KERNEL_FLOATS = (np.dtype(np.float32), np.dtype(np.float16))


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.dtype.kind == "f":
        return a / b
    return (a - np.fmod(a, b)) // b  # Both formats truncate.


_NUMPY_BINARY: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "max": np.maximum,
    "min": np.minimum,
    "prelu": lambda x, slope: np.where(x < 0, x * slope, x),
}


def _slide(
    size: Sequence[int], window: Sequence[int], stride: Pair, dilation: Pair, padding: Padding
) -> tuple[Pair, tuple[Pair, Pair]]:
    """The output's size, and its padding in pixels."""
    if min(*stride, *dilation, *window) < 1:
        raise ValueError(
            f"window {tuple(window)}, stride {stride} and dilation {dilation} must be positive"
        )
    counts, pads = [], []
    for axis in range(2):
        extent = (window[axis] - 1) * dilation[axis] + 1
        if padding == "same":
            total = max((size[axis] - 1) // stride[axis] * stride[axis] + extent - size[axis], 0)
            before, after = total // 2, total - total // 2
        elif isinstance(padding, str):
            before = after = 0
        else:
            before, after = map(int, padding[axis])
        if min(before, after) < 0:
            raise ValueError(f"padding is {padding}; expected no negative amounts")
        if before + size[axis] + after < extent:
            raise ValueError(f"an image of {tuple(size)} is smaller than the window")
        counts.append((before + size[axis] + after - extent) // stride[axis] + 1)
        pads.append((before, after))
    return (counts[0], counts[1]), (pads[0], pads[1])


def _with_units(shape: Sequence[int], axes: set[int]) -> list[int]:
    return [1 if axis in axes else size for axis, size in enumerate(shape)]


class Builder(ViewBuilder):
    """Adds operators to a graph. Quantised ones take their inputs' parameters from `.quant`."""

    def __init__(self, rounding: str, optimize: bool, limits: Limits) -> None:
        super().__init__(limits)
        self.rounding = rounding
        self.optimize = optimize

    def conv2d(
        self,
        x: Tensor,
        weights: np.ndarray,
        bias: np.ndarray | None = None,
        *,
        stride: Pair = (1, 1),
        padding: Padding = "valid",
        dilation: Pair = (1, 1),
        groups: int = 1,
        activation: Activation = None,
        weight_quant: Quantization | None = None,
        output_quant: Quantization | None = None,
    ) -> Tensor:
        """NHWC, with weights of (KH, KW, Cin / groups, Cout)."""
        if (
            (x.ndim, weights.ndim) != (4, 4)
            or 0 in (*weights.shape, groups)
            or weights.shape[2] * groups != x.shape[3]
            or weights.shape[3] % groups
        ):
            raise ValueError(
                f"weights of shape {weights.shape} in {groups} groups do not fit "
                f"an input of shape {x.shape}"
            )
        size, pads = _slide(x.shape[1:3], weights.shape[:2], stride, dilation, padding)
        shape = (x.shape[0], *size, weights.shape[3])
        options: dict[str, Any] = {
            "stride": tuple(map(int, stride)),
            "padding": pads,
            "dilation": tuple(map(int, dilation)),
            "activation": activation,
        }
        if weights.shape[2] == 1 and groups > 1:
            kind, weights = "depthwise", weights[:, :, 0]
        else:
            kind, options["groups"] = "conv2d", int(groups)
        return self._weighted(kind, x, shape, weights, bias, weight_quant, output_quant, options)

    def fully_connected(
        self,
        x: Tensor,
        weights: np.ndarray,
        bias: np.ndarray | None = None,
        *,
        activation: Activation = None,
        weight_quant: Quantization | None = None,
        output_quant: Quantization | None = None,
    ) -> Tensor:
        """(..., K) times weights of (K, N)."""
        if weights.ndim != 2 or not weights.size or x.shape[-1:] != weights.shape[:1]:
            raise ValueError(
                f"weights of shape {weights.shape} do not fit an input of shape {x.shape}"
            )
        shape, options = (*x.shape[:-1], weights.shape[1]), {"activation": activation}
        return self._weighted(
            "fully_connected", x, shape, weights, bias, weight_quant, output_quant, options
        )

    def pool(
        self, x: Tensor, kind: str, window: Pair, *, count_padding: bool = False, **options: Any
    ) -> Tensor:
        """NHWC "max" or "average" pooling. `options` are the operator's."""
        if isinstance(options.get("padding"), str) and x.ndim == 4:
            steps = options.get("stride", (1, 1)), options.get("dilation", (1, 1))
            _, options["padding"] = _slide(x.shape[1:3], window, *steps, options["padding"])
        if kind == "average":
            options["count_include_pad"] = count_padding
        return self._apply(f"{kind}_pool", [x], x.quant, size=window, quant=x.quant, **options)

    def resize(self, x: Tensor, size: Pair | None, mode: str, **options: Any) -> Tensor:
        """NHWC. `options` are the operator's."""
        y = self._apply("resize", [x], x.quant, size=size, mode=mode, **options)
        self.reserve((sum(y.shape[1:3]), 8), np.float64)  # Tables of where each sample lies.
        return y

    def pad(
        self,
        x: Tensor,
        pads: Sequence[Pair],
        mode: str = "constant",
        value: float | Tensor | None = None,
    ) -> Tensor:
        """Negative amounts crop. `value` is a stored value, and defaults to that of zero.

        It is a tensor of one element where it is computed.
        """
        if len(pads) != x.ndim:
            raise ValueError(f"{len(pads)} pairs of pads do not fit shape {x.shape}")
        pads = [(int(before), int(after)) for before, after in pads]
        kept = [(max(-a, 0), size + min(b, 0)) for size, (a, b) in zip(x.shape, pads, strict=True)]
        if any(start > stop for start, stop in kept):
            raise ValueError(f"pads {pads} crop more than shape {x.shape} holds")
        x = self.index(x, [slice(*span) for span in kept])
        order = memory_order(x)
        widths = tuple((max(pads[axis][0], 0), max(pads[axis][1], 0)) for axis in order)
        if not any(map(any, widths)):
            return x
        if isinstance(value, Tensor) and mode == "constant":
            return self._from_order(self._framed(self.transpose(x, order), widths, value), order)
        if value is None:
            value = x.quant.zero_point if x.quant else 0
        options = {"pad_width": widths, "mode": mode}
        if mode == "constant":
            options["constant_values"] = np.asarray(value).item()  # type: ignore[assignment]
        padded = self._apply("pad", [self.transpose(x, order)], x.quant, **options)
        return self._from_order(padded, order)

    def _framed(self, x: Tensor, widths: Sequence[Pair], value: Tensor) -> Tensor:
        value = self.with_quant(self.reshape(value, ()), x.quant)
        for axis, pair in enumerate(widths):
            shapes = ((*x.shape[:axis], width, *x.shape[axis + 1 :]) for width in pair)
            before, after = (self.broadcast(value, shape) for shape in shapes)
            x = self.concat([before, x, after], axis)
        return x

    def clamp(self, x: Tensor, low: float, high: float) -> Tensor:
        """The bounds are real values, and may be infinite."""
        if x.dtype == np.float32 or x.quant:
            low, high = float(min(low, high)), float(high)
            alpha, beta = (None if low == -math.inf else low), (None if high == math.inf else high)
            return self.unary(x, "clamp", alpha, beta, output_quant=x.quant)
        if x.dtype.kind in "iu":
            limits = np.iinfo(x.dtype)
            low, high = (int(min(max(bound, limits.min), limits.max)) for bound in (low, high))
        return self.numpy(partial(steps.clamp, low=low, high=high), [x], x.shape, x.dtype)

    def unary(
        self,
        x: Tensor,
        function: str,
        alpha: float | None = None,
        beta: float | None = None,
        *,
        output_quant: Quantization | None = None,
        **options: Any,
    ) -> Tensor:
        if x.dtype == np.float64 and function in steps.UNARY:
            given = {"alpha": alpha, "beta": beta}
            settings = {name: value for name, value in given.items() if value is not None}
            return self.numpy(partial(steps.UNARY[function], **settings), [x], x.shape, x.dtype)
        options.update(function=function, alpha=alpha, beta=beta)
        options.update(input_quant=x.quant, output_quant=output_quant)
        return self._elementwise("unary", [x], output_quant, **options)

    def binary(
        self,
        a: Tensor,
        b: Tensor,
        operation: str,
        *,
        activation: Activation = None,
        output_quant: Quantization | None = None,
    ) -> Tensor:
        if a.dtype != b.dtype:
            raise ValueError(f"the operands are {a.dtype} and {b.dtype}; expected one type")
        shape = np.broadcast_shapes(a.shape, b.shape)
        constant = a.data is not None and b.data is not None
        if output_quant is None and (constant or a.dtype not in _KERNEL_FLOATS):
            result = self.numpy(_NUMPY_BINARY[operation], [a, b], shape, a.dtype)
            return self.clamp(result, *activation) if activation else result
        if operation in ("add", "mul") and a.data is not None and output_quant is None:
            a, b = b, a
        options = {"operation": operation, "activation": activation}
        quants = {"a_quant": a.quant, "b_quant": b.quant, "output_quant": output_quant}
        return self._elementwise("binary", [a, b], output_quant, **options, **quants)

    def lookup(self, x: Tensor, table: np.ndarray, quant: Quantization | None) -> Tensor:
        return self._elementwise("lookup", [x], quant, table=table)

    def quantize(
        self, x: Tensor, quant: Quantization, dtype: DTypeLike, *, ties: str = "even"
    ) -> Tensor:
        """Per-channel scales run along the last axis."""
        apply = self._apply if np.size(quant.scale) > 1 else self._elementwise
        return apply("quantize", [x], quant, quantization=quant, dtype=np.dtype(dtype), ties=ties)

    def dequantize(self, x: Tensor) -> Tensor:
        if x.quant is None:
            raise ValueError(f"a {x.dtype} tensor has no quantisation to undo")
        apply = self._apply if np.size(x.quant.scale) > 1 else self._elementwise
        return apply("dequantize", [x], None, quantization=x.quant)

    def softmax(
        self, x: Tensor, axis: int, *, beta: float = 1.0, output_quant: Quantization | None = None
    ) -> Tensor:
        axis, order = checked_axis(axis, x.ndim), memory_order(x)
        if x.dtype == np.float64:
            return self.numpy(partial(steps.softmax, axis=axis, beta=beta), [x], x.shape, x.dtype)
        options = {"axis": order.index(axis), "beta": beta}
        quants = {"input_quant": x.quant, "output_quant": output_quant}
        y = self._apply("softmax", [self.transpose(x, order)], output_quant, **options, **quants)
        return self._from_order(y, order)

    def mean(
        self,
        x: Tensor,
        axes: Sequence[int],
        keepdims: bool,
        *,
        output_quant: Quantization | None = None,
    ) -> Tensor:
        reduced = {checked_axis(axis, x.ndim) for axis in axes}
        if not reduced:
            return x
        if not x.quant and (x.dtype not in _KERNEL_FLOATS or not x.size):
            step = partial(steps.mean, axes=tuple(sorted(reduced)))
            y = self.numpy(step, [x], _with_units(x.shape, reduced), x.dtype)
            return self._reduced(y, reduced, keepdims)
        order = memory_order(x)
        places = sorted(map(order.index, reduced))
        if places[-1] - places[0] >= len(places):  # The kernel reduces adjacent axes.
            order = tuple(sorted(order, key=lambda axis: axis not in reduced))
            places = list(range(len(reduced)))
        options = {"axes": tuple(places), "keepdims": True}
        quants = {"input_quant": x.quant, "output_quant": output_quant}
        y = self._apply("mean", [self.transpose(x, order)], output_quant, **options, **quants)
        return self._reduced(self._from_order(y, order), reduced, keepdims)

    def argmax(
        self,
        x: Tensor,
        axis: int,
        keepdims: bool,
        *,
        dtype: DTypeLike = np.int64,
        last: bool = False,
    ) -> Tensor:
        axis, order = checked_axis(axis, x.ndim), memory_order(x)
        if x.dtype not in (*_KERNEL_FLOATS, np.uint8, np.int8) and x.shape[axis]:
            step = partial(steps.argmax, axis=axis, last=last)
            y = self.numpy(step, [x], _with_units(x.shape, {axis}), dtype)
            return self._reduced(y, {axis}, keepdims)
        options = {"axis": order.index(axis), "keepdims": True, "last": last}
        y = self._apply(
            "argmax", [self.transpose(x, order)], None, dtype=np.dtype(dtype), **options
        )
        return self._reduced(self._from_order(y, order), {axis}, keepdims)

    def _reduced(self, x: Tensor, axes: set[int], keepdims: bool) -> Tensor:
        if keepdims:
            return x
        return self.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in axes])

    def _weighted(
        self,
        kind: str,
        x: Tensor,
        shape: tuple[int, ...],
        weights: np.ndarray,
        bias: np.ndarray | None,
        weight_quant: Quantization | None,
        output_quant: Quantization | None,
        options: dict[str, Any],
    ) -> Tensor:
        """Adds a node whose operator is not made until a plan needs it, since that packs."""
        if bias is not None and bias.shape != shape[-1:]:
            raise ValueError(f"bias has shape {bias.shape}; expected {shape[-1:]}")
        if (x.dtype.kind == "f") != (weights.dtype.kind == "f"):
            raise ValueError(f"{weights.dtype} weights do not fit a {x.dtype} input")
        options.update(weights=weights, bias=bias)
        dtype = x.dtype
        if dtype.kind != "f":
            if x.quant is None or weight_quant is None:
                raise ValueError(f"the {x.dtype} input or its weights have no quantisation")
            options.update(input_quant=x.quant, weight_quant=weight_quant, rounding=self.rounding)
            options.update(output_quant=output_quant)
            if output_quant is None:
                dtype, options["output_quant"] = np.dtype(np.int32), ACCUMULATORS
        return self._add(kind, [x], self.tensor(shape, dtype, output_quant), **options)

    def _elementwise(
        self, kind: str, inputs: Sequence[Tensor], quant: Quantization | None, /, **options: Any
    ) -> Tensor:
        shape = np.broadcast_shapes(*(x.shape for x in inputs))
        inputs = [self._with_rank(x, max(len(shape), 1)) for x in inputs]
        order = memory_order(*inputs)
        y = self._apply(kind, [self.transpose(x, order) for x in inputs], quant, **options)
        return self.reshape(self._from_order(y, order), shape)

    def _apply(
        self, kind: str, inputs: Sequence[Tensor], quant: Quantization | None, /, **options: Any
    ) -> Tensor:
        """Adds a node whose operator validates it and gives its shape. Constants fold."""
        if inputs[0].dtype == np.float16 and kind != "pad":  # These kernels are float32's.
            y = self._apply(kind, [self.cast(x, np.float32) for x in inputs], quant, **options)
            return self.cast(y, np.float16) if y.dtype == np.float32 else y
        operator = OPERATORS[kind](**options)
        info = operator._infer(*(TensorInfo.dense(x.shape, x.dtype) for x in inputs))
        if all(x.data is not None for x in inputs):
            return self.with_quant(self.numpy(operator, inputs, info.shape, info.dtype), quant)
        return self._add(kind, inputs, self.tensor(info.shape, info.dtype, quant), **options)

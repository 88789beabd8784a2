"""Transposed convolution."""

from __future__ import annotations

from typing import Any, SupportsIndex

from armcore.ops.codes import check_choice
from armcore.ops.conv.base import Choice, Convolution
from armcore.ops.conv.geometry import Pair, as_pair
from armcore.ops.conv.layout_hints import Reading
from armcore.ops.conv.ops import Convolve, Grouped
from armcore.ops.conv.transposed import ConvolveTransposed
from armcore.ops.conv.transposed_kernel import TransposedPlanner
from armcore.ops.keywords import Activation, Order, Paddings, Precision, Sizes, explained
from armcore.ops.matmul.engines import PRECISIONS
from armcore.quantization import Quantization
from armcore.runtime.kernel import Hints, Mws
from armcore.runtime.tensor import Array, Shape, TensorInfo, as_integer

_MEANINGS = {
    "weights": "(KH, KW, Cin, Cout/groups), or PyTorch's (Cin, Cout/groups, KH, KW) with "
    'layout="NCHW". float32, float16, uint8 or int8.',
    "stride": "The step in the result from one input pixel to the next: an integer or (rows, "
    "columns).",
    "padding": "What is cropped from the result: an integer, (rows, columns), ((top, bottom), "
    '(left, right)) or "valid". With "same" the result is `stride` times the input\'s size.',
    "output_padding": "Rows and columns added after the result, to undo a strided convolution's "
    "rounding. Less than the stride or the dilation.",
}


def _crops(reach: int, stride: int) -> Pair:
    """For "same". A window shorter than the stride has a negative amount after it."""
    before = max(reach + 1 - stride, 0) // 2
    return before, reach + 1 - stride - before


def _op_and_weights(values: Array, added: Pair, fields: dict[str, Any]) -> tuple[Grouped, Array]:
    """`values` lie as a convolution's do."""
    stride, dilation, crops = fields["stride"], fields["dilation"], fields.pop("padding")
    if any(added[i] >= max(stride[i], dilation[i]) for i in range(2)):
        raise ValueError(
            f"output_padding is {added}; expected less than the stride {stride} "
            f"or the dilation {dilation}"
        )
    reaches = [(values.shape[i] - 1) * dilation[i] for i in range(2)]
    crops = [*map(_crops, reaches, stride)] if crops == "same" else crops
    crops = [(before, after - added[i]) for i, (before, after) in enumerate(crops)]
    if stride == (1, 1) and all(max(crops[i]) <= reaches[i] for i in range(2)):
        # An ordinary convolution with the filter turned round, so Winograd applies.
        padding: Any = tuple((reaches[i] - a, reaches[i] - b) for i, (a, b) in enumerate(crops))
        return Convolve(padding=padding, **fields), values[::-1, ::-1]
    (top, bottom), (left, right) = crops
    padding, added = (
        ((top, max(bottom, 0)), (left, max(right, 0))),
        (max(-bottom, 0), max(-right, 0)),
    )
    return ConvolveTransposed(padding=padding, output_padding=added, **fields), values


@explained(**_MEANINGS)
class ConvTranspose2d(Convolution):
    """Transposed convolution, as PyTorch's: input i and tap k add to output i * stride +
    k * dilation, before `padding` is cropped."""

    def __init__(
        self,
        weights: Any,
        bias: Any = None,
        *,
        groups: SupportsIndex = 1,
        stride: Sizes = 1,
        padding: Paddings = 0,
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        activation: Activation = None,
        input_quant: Quantization | None = None,
        weight_quant: Quantization | None = None,
        output_quant: Quantization | None = None,
        rounding: str = "acl",
        layout: str = "NHWC",
        kernel: str | None = None,
        method: str | None = None,
        precision: Precision = "highest",
        order: Order = "C",
    ) -> None:
        fields = self._take_keywords(stride, padding, dilation, layout, order, kernel, method)
        check_choice("precision", precision, PRECISIONS)
        self._groups = groups = as_integer(groups, "groups", 1)
        fields.update(
            groups=groups, output_quant=output_quant, rounding=rounding, precision=precision
        )
        values = self._own_weights(weights)
        if values.ndim != 4:
            axes = "Cin, Cout/groups, KH, KW" if layout == "NCHW" else "KH, KW, Cin, Cout/groups"
            raise ValueError(f"weights have shape {values.shape}; expected ({axes})")
        values = values.transpose(2, 3, 0, 1) if layout == "NCHW" else values
        *size, channels, width = values.shape
        if channels % groups:
            with self._hinting():
                raise ValueError(
                    f"groups is {groups}; expected a divisor of the {channels} input channels"
                )
        by_group = values.reshape(*size, groups, channels // groups, width).swapaxes(2, 3)
        values = by_group.reshape(*size, channels // groups, groups * width)
        op, values = _op_and_weights(values, as_pair(output_padding, "output_padding", 0), fields)
        self._take_weights(op, values, bias, activation, (input_quant, weight_quant))

    def _reading(self, layout: str, weights: Shape) -> Reading | None:
        rows, columns, depth, width = (*weights[2:], *weights[:2]) if layout == "NCHW" else weights
        reading = Reading(rows * columns, width * self._groups, depth)
        return None if depth % self._groups else reading

    def _choice(self, x: TensorInfo, output: TensorInfo) -> Choice:
        if isinstance(planner := self._planner(x), TransposedPlanner):
            return Choice(*planner.naming_part(output.shape))
        return super()._choice(x, output)


@explained(**_MEANINGS)
def conv_transpose2d(
    x: Any,
    weights: Any,
    bias: Any = None,
    *,
    groups: SupportsIndex = 1,
    stride: Sizes = 1,
    padding: Paddings = 0,
    output_padding: Sizes = 0,
    dilation: Sizes = 1,
    activation: Activation = None,
    input_quant: Quantization | None = None,
    weight_quant: Quantization | None = None,
    output_quant: Quantization | None = None,
    rounding: str = "acl",
    layout: str = "NHWC",
    kernel: str | None = None,
    method: str | None = None,
    precision: Precision = "highest",
    order: Order = "C",
    out: Any = None,
    hints: Hints | None = None,
    mws: Mws | None = None,
    working_space: Any = None,
) -> Array:
    """`ConvTranspose2d` in one call. It packs the weights each time; the class keeps them."""
    return ConvTranspose2d._once(**locals())

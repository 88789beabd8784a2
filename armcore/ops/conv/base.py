"""What the public convolutions share: their keywords, and calling their Op on arrays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from armcore._native.planning import Planner
from armcore.ops.activation import activation_epilogue, tabulated
from armcore.ops.arrays import dense_in_order
from armcore.ops.codes import check_choice
from armcore.ops.constants import Constant
from armcore.ops.conv.choice import compatible
from armcore.ops.conv.geometry import as_padding, as_pair
from armcore.ops.conv.layer import Layer, TableRow, shared_weights
from armcore.ops.conv.layout_hints import LAYOUTS, Reading, filter_counts, layout_hint
from armcore.ops.conv.weighted import Weighted
from armcore.ops.conv.weights import Weights
from armcore.ops.epilogue import NO_EPILOGUE
from armcore.ops.keywords import explained
from armcore.ops.op import Fact, Openness
from armcore.ops.operator import Operator
from armcore.runtime.kernel import Kernel
from armcore.runtime.tensor import Array, Shape, TensorInfo, as_array


class KernelInfo(NamedTuple):
    """A kernel that can run a problem. `estimate` is in cycles on one thread."""

    name: str
    method: str
    estimate: int
    is_default: bool


class Choice(NamedTuple):
    """`planner` picks among `rows`, for an output of `size`: (batches, rows, columns)."""

    layer: Layer
    rows: dict[str, TableRow]
    planner: Planner
    size: Shape


class Convolution(Operator):
    _op: Weighted
    _given_filters: frozenset[int] = frozenset()  # What the bias and the scales say they number.

    def _take_keywords(
        self,
        stride: Any,
        padding: Any,
        dilation: Any,
        layout: str,
        order: str,
        kernel: Any,
        method: Any,
    ) -> dict[str, Any]:
        """Gives them as the Op's fields."""
        check_choice("layout", layout, LAYOUTS)
        check_choice("order", order, ("C", "K"))
        self._order = order
        for name, value in (("kernel", kernel), ("method", method)):
            if value is not None and not isinstance(value, str):
                raise TypeError(f"{name} must be a string, got {type(value).__name__}")
        self._layout, self._to_kernel_axes = layout, (0, 2, 3, 1) if layout == "NCHW" else None
        return {
            "stride": as_pair(stride, "stride"),
            "dilation": as_pair(dilation, "dilation"),
            "padding": as_padding(padding),
            "kernel": kernel or "",
            "method": method,
        }

    def _own_weights(self, weights: Any) -> Array:
        """The private copy that was made for pickling, to save making another."""
        if Convolution not in type(self).__bases__:  # A user's subclass has its own arguments.
            values = as_array(weights, "weights").copy()
        else:
            args, keywords = self._arguments
            values = as_array(args[0] if args else keywords["weights"], "weights")
        self._given_shape = values.shape
        return values

    def _take_weights(
        self, op: Weighted, values: Array, bias: Any, activation: Any, quants: tuple[Any, Any]
    ) -> None:
        """`quants` are the input's and the weights'."""
        if not values.size:
            raise ValueError("weights are empty; expected every size to be at least 1")
        changes: Any = op
        self._activation = activation_epilogue(activation)
        # A function of codes is a table, which waits for the input's type.
        self._tabulates = bool(self._activation.function) and values.dtype.kind != "f"
        self._op = replace(changes, epilogue=NO_EPILOGUE if self._tabulates else self._activation)
        rule = self._op.requantizing(*quants)
        self._given_filters = filter_counts(bias, quants[1])
        with self._hinting():
            self._weights = Weights(values, bias, *rule)
        if self._tabulates and self._weights.keeps_sums:
            raise ValueError(f"activation {activation!r} needs a Quantization as output_quant")
        self._input_quant, self._default_dtype = quants[0], values.dtype
        weights, biases = Constant.of(values), Constant.of(self._weights.bias)
        self._constants = (
            Fact(weights.shape, weights.dtype, quants[1], weights),
            Fact(biases.shape, biases.dtype, None, biases),
        )
        self._planners: dict[tuple[Any, int], Planner] = {}
        if self._weights.is_quantized:
            shared_weights(weights, biases, rule, self._weights)

    @classmethod
    def _unpickle(cls, args: Any, keywords: Any) -> Operator:
        operator: Any = cls(*args, **keywords)
        operator._op = replace(operator._op, lenient=True)
        return operator

    @classmethod
    def _once(
        cls: Any, x: Any, out: Any, hints: Any, mws: Any, working_space: Any, **arguments: Any
    ) -> Array:
        result: Array = cls(**arguments)(x, out, hints=hints, mws=mws, working_space=working_space)
        return result

    def _op_for(self, *inputs: TensorInfo) -> Weighted:
        if not self._tabulates:
            return self._op
        dtype, output = inputs[0].dtype, self._weights.output_quant
        between, table = tabulated(self._activation, output, dtype)
        return replace(self._op, output_quant=between, epilogue=table, table_quant=output)

    def _facts(self, *inputs: TensorInfo) -> Sequence[Fact]:
        shape, _, dtype = inputs[0]
        if len(shape) != 4:
            raise ValueError(f"x has shape {shape}; expected four dimensions, {self._layout}")
        return Fact(shape, dtype, self._input_quant), *self._constants

    def _infer(self, *inputs: TensorInfo) -> TensorInfo:
        (x,), facts = inputs, self._facts(*inputs)
        self._weights.output_dtype(x.dtype)  # Its errors say more than the Op's.
        with self._hinting(x.shape):
            (output,) = self._op.infer(*facts)
            self._check_channels(x.shape[-1])
        self._planner(x)  # An empty output needs no kernel, but a wrong filter is still wrong.
        return TensorInfo.dense(output.shape, output.dtype)

    def _check_channels(self, channels: int) -> None:
        """For what a subclass demands beyond its Op."""

    def _reading(self, layout: str, weights: Shape) -> Reading | None:
        """What weights of the caller's shape are in this layout, if it admits them."""
        raise NotImplementedError

    def _channels(self, shape: Shape) -> tuple[int, int]:
        """Those of an input that has this shape for the kernel, and those in the other layout."""
        return shape[3], shape[1 + (self._layout == "NCHW")]

    @contextmanager
    def _hinting(self, x: Shape | None = None) -> Iterator[None]:
        """Adds to a refusal of the channels what the other layout would explain."""
        try:
            yield
        except ValueError as error:
            readings = {name: self._reading(name, self._given_shape) for name in LAYOUTS}
            channels = self._channels(x) if x else None
            if hint := layout_hint(self._layout, readings, channels, self._given_filters):
                raise ValueError(f"{error}. {hint}") from None
            raise

    def _planner(self, x: TensorInfo) -> Planner:
        if (key := (x.dtype, x.shape[-1])) not in self._planners:
            op, facts = self._op_for(x), self._facts(x)
            self._planners[key] = op.prepare(op.infer(*facts)[0], facts, Openness.NONE)
        return self._planners[key]

    def _configure(self, output: TensorInfo, *inputs: TensorInfo) -> Kernel:
        return self._planner(*inputs)(output, *inputs)

    def _choice(self, x: TensorInfo, output: TensorInfo) -> Choice:
        op = self._op_for(x)
        layer = op.layer(Fact(output.shape, output.dtype), self._facts(x))
        return Choice(layer, compatible(layer, op.table()), self._planner(x), output.shape[:3])

    @explained()
    def kernels(self, shape: Shape, dtype: Any = None) -> list[KernelInfo]:
        """Every kernel that can run this input. The filters only decide which one is marked as
        the default, and, as in a call, are a ValueError if they match none."""
        x = self._input_info(shape, dtype)
        output = self._infer(x)
        layer, rows, planner, size = self._choice(x, output)
        chosen, is_planar = planner.best(size)[0], False
        if getattr(self._op, "takes_any_strides", False):
            output = dense_in_order(output, self._result_axes(x, 4))
            chosen = planner.chosen(output, x)
            is_planar = not (x.has_dense_rows and output.has_dense_rows)
        return [
            KernelInfo(name, rows[name].method, round(cycles), name == chosen)
            for name, cycles in Planner(layer, rows).estimates(size, is_planar).items()
        ]

"""What the public convolutions share: their keywords, and calling their Op on arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from armcore._native.planning import Planner
from armcore.ops.codes import check_choice
from armcore.ops.constants import Constant
from armcore.ops.conv.choice import compatible
from armcore.ops.conv.geometry import activation_bounds, as_padding, as_pair
from armcore.ops.conv.layer import shared_weights
from armcore.ops.conv.weighted import Weighted
from armcore.ops.conv.weights import Weights
from armcore.ops.epilogue import Epilogue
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


class Convolution(Operator):
    _op: Weighted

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
        check_choice("layout", layout, ("NHWC", "NCHW"))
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
            return as_array(weights, "weights").copy()
        args, keywords = self._arguments
        return as_array(args[0] if args else keywords["weights"], "weights")

    def _take_weights(
        self, op: Weighted, values: Array, bias: Any, activation: Any, quants: tuple[Any, Any]
    ) -> None:
        """`quants` are the input's and the weights'."""
        if not values.size:
            raise ValueError("weights are empty; expected every size to be at least 1")
        changes: Any = op
        self._op = replace(changes, epilogue=Epilogue(*activation_bounds(activation)))
        rule = self._op.requantizing(*quants)
        self._weights = Weights(values, bias, *rule)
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
    def _once(cls: Any, x: Any, weights: Any, bias: Any, keywords: dict[str, Any]) -> Array:
        call = {key: keywords.pop(key, None) for key in ("out", "hints", "mws", "working_space")}
        result: Array = cls(weights, bias, **keywords)(x, **call)
        return result

    def _facts(self, *inputs: TensorInfo) -> Sequence[Fact]:
        shape, _, dtype = inputs[0]
        if len(shape) != 4:
            raise ValueError(f"x has shape {shape}; expected four dimensions, {self._layout}")
        return Fact(shape, dtype, self._input_quant), *self._constants

    def _infer(self, *inputs: TensorInfo) -> TensorInfo:
        (x,), facts = inputs, self._facts(*inputs)
        self._weights.output_dtype(x.dtype)  # Its errors say more than the Op's.
        (output,) = self._op.infer(*facts)
        self._check_channels(x.shape[3])
        self._planner(x)  # An empty output needs no kernel, but a wrong filter is still wrong.
        return TensorInfo.dense(output.shape, output.dtype)

    def _check_channels(self, channels: int) -> None:
        """For what a subclass demands beyond its Op."""

    def _planner(self, x: TensorInfo) -> Planner:
        if (key := (x.dtype, x.shape[3])) not in self._planners:
            facts = self._facts(x)
            self._planners[key] = self._op.prepare(self._op.infer(*facts)[0], facts, Openness.NONE)
        return self._planners[key]

    def _configure(self, output: TensorInfo, *inputs: TensorInfo) -> Kernel:
        return self._planner(*inputs)(output, *inputs)

    def kernels(self, shape: Shape, dtype: Any = None) -> list[KernelInfo]:
        """Every kernel that can run this input. The filters only decide which one is marked as
        the default, and, as in a call, are a ValueError if they match none."""
        x = self._input_info(shape, dtype)
        output = self._infer(x)
        layer = self._op.layer(Fact(output.shape, output.dtype), self._facts(x))
        rows, size = compatible(layer, self._op.table()), output.shape[:3]
        chosen = self._planner(x).best(size)[0]
        return [
            KernelInfo(name, rows[name].method, round(cycles), name == chosen)
            for name, cycles in Planner(layer, rows).estimates(size).items()
        ]

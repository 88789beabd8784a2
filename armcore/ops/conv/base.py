"""What the convolutions share: their keywords, and the choice among a table of kernels."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from armcore.ops.codes import check_choice
from armcore.ops.conv.geometry import (
    Geometry,
    activation_bounds,
    as_padding,
    as_pair,
    resolve_axis,
)
from armcore.ops.conv.weights import TYPE_NAMES, Weights
from armcore.ops.epilogue import NO_EPILOGUE, Epilogue
from armcore.ops.operator import Operator
from armcore.runtime.cpu import ISA
from armcore.runtime.kernel import Kernel
from armcore.runtime.tensor import Array, Shape, TensorInfo, as_array

Packed = TypeVar("Packed")


class KernelInfo(NamedTuple):
    """A kernel that can run a problem. `estimate` is in cycles on one thread."""

    name: str
    method: str
    estimate: int
    is_default: bool


class Problem(NamedTuple):
    operator: Convolution
    geometry: Geometry
    dtype: np.dtype[Any]
    epilogue: Epilogue = NO_EPILOGUE
    slopes: Array | None = None

    @property
    def weights(self) -> Weights:
        return self.operator._weights

    @property
    def flops(self) -> int:
        return 2 * self.geometry.pixels * self.weights.values.size


class Candidate(Protocol):
    """One row of an operator's table of kernels."""

    @property
    def name(self) -> str: ...
    @property
    def method(self) -> str: ...
    def supports(self, problem: Problem) -> bool: ...
    def estimate(self, problem: Problem) -> float: ...
    def build(self, problem: Problem, name: str) -> Kernel: ...


class Convolution(Operator):
    _weights: Weights
    _groups = 1

    def _take_keywords(
        self, stride: Any, padding: Any, dilation: Any, layout: str, kernel: Any, method: Any
    ) -> None:
        check_choice("layout", layout, ("NHWC", "NCHW"))
        for name, value in (("kernel", kernel), ("method", method)):
            if value is not None and not isinstance(value, str):
                raise TypeError(f"{name} must be a string, got {type(value).__name__}")
        self._stride, self._dilation = as_pair(stride, "stride"), as_pair(dilation, "dilation")
        self._padding, self._layout = as_padding(padding), layout
        self._filter, self._method, self._was_unpickled = kernel or "", method, False
        self._to_kernel_axes = (0, 2, 3, 1) if layout == "NCHW" else None
        self._packed: dict[Hashable, Any] = {}

    def _own_weights(self, weights: Any) -> Array:
        """The private copy that was made for pickling, to save making another."""
        if Convolution not in type(self).__bases__:  # A user's subclass has its own arguments.
            return as_array(weights, "weights").copy()
        args, keywords = self._arguments
        return as_array(args[0] if args else keywords["weights"], "weights")

    def _take_weights(
        self,
        values: Array,
        bias: Any,
        activation: Any,
        quants: tuple[Any, Any, Any],
        rounding: str,
        rounds_once: bool = False,
    ) -> None:
        if not values.size:
            raise ValueError("weights are empty; expected every size to be at least 1")
        bounds = activation_bounds(activation)
        self._weights = Weights(values, bias, bounds, quants, rounding, rounds_once)
        self._default_dtype = values.dtype

    @classmethod
    def _unpickle(cls, args: Any, keywords: Any) -> Operator:
        operator: Convolution = cls(*args, **keywords)
        operator._was_unpickled = True
        return operator

    @classmethod
    def _once(cls: Any, x: Any, weights: Any, bias: Any, keywords: dict[str, Any]) -> Array:
        call = {key: keywords.pop(key, None) for key in ("out", "hints", "mws", "working_space")}
        result: Array = cls(weights, bias, **keywords)(x, **call)
        return result

    def _table(self) -> Sequence[Candidate]:
        raise NotImplementedError

    def _check_channels(self, channels: int) -> None:
        raise NotImplementedError

    def _pack_once(self, key: Hashable, pack: Callable[[], Packed]) -> Packed:
        if key not in self._packed:
            with np.errstate(under="ignore"):
                self._packed.setdefault(key, pack())
        packed: Packed = self._packed[key]
        return packed

    def _problem(self, x: TensorInfo) -> Problem:
        if len(x.shape) != 4:
            raise ValueError(f"x has shape {x.shape}; expected four dimensions, {self._layout}")
        self._weights.output_dtype(x.dtype)
        self._check_channels(x.shape[3])
        rows, columns = (
            resolve_axis(
                name,
                x.shape[1 + axis],
                self._weights.values.shape[axis],
                self._stride[axis],
                self._dilation[axis],
                None if isinstance(self._padding, str) else self._padding[axis],
            )
            for axis, name in enumerate(("rows", "columns"))
        )
        geometry = Geometry(x.shape[0], rows, columns, x.shape[3], self._weights.channels)
        return Problem(self, geometry, x.dtype)

    def _infer(self, x: TensorInfo, *residual: TensorInfo) -> TensorInfo:
        problem = self._problem(x)
        geometry = problem.geometry
        if not geometry.pixels:  # No kernel will be configured, but a wrong filter is still wrong.
            self._choose(problem, self._compatible(problem))
        shape = x.shape[0], geometry.rows.out_size, geometry.columns.out_size, geometry.out_channels
        return TensorInfo.dense(shape, self._weights.output_dtype(x.dtype))

    def _compatible(self, problem: Problem) -> dict[str, Candidate]:
        prefix = f"{ISA}_{TYPE_NAMES[problem.dtype]}_"
        return {prefix + row.name: row for row in self._table() if row.supports(problem)}

    def _choose(self, problem: Problem, compatible: dict[str, Candidate]) -> str:
        names = [name for name, row in compatible.items() if self._method in (None, row.method)]
        names = [self._filter] if self._filter in names else [n for n in names if self._filter in n]
        if not names:
            listed = ", ".join(f"{name} ({row.method})" for name, row in compatible.items())
            message = (
                f"no compatible kernel matches kernel={self._filter or None!r} "
                f"and method={self._method!r}; the compatible ones are {listed}"
            )
            if not self._was_unpickled:
                raise ValueError(message)
            warnings.warn(f"{message}; taking the default", RuntimeWarning, stacklevel=2)
        return min(names or compatible, key=lambda name: compatible[name].estimate(problem))

    def _configure(self, output: TensorInfo, x: TensorInfo, *residual: TensorInfo) -> Kernel:
        problem = self._problem(x)
        compatible = self._compatible(problem)
        name = self._choose(problem, compatible)
        epilogue = Epilogue(*self._weights.bounds, residual=bool(residual))
        placed = Problem(self, problem.geometry.with_strides(x, output), x.dtype, epilogue)
        return compatible[name].build(placed, name)

    def kernels(self, shape: Shape, dtype: Any = None) -> list[KernelInfo]:
        """Every kernel that can run this input. The filters only decide which one is marked as
        the default, and, as in a call, are a ValueError if they match none."""
        problem = self._problem(self._input_info(shape, dtype))
        compatible = self._compatible(problem)
        chosen = self._choose(problem, compatible)
        return [
            KernelInfo(name, row.method, round(row.estimate(problem)), name == chosen)
            for name, row in compatible.items()
        ]

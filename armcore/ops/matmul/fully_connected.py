"""A matrix product with constant weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from armcore.ops.conv.base import Candidate, Convolution, Problem
from armcore.ops.matmul.gemm_kernels import gemm_table
from armcore.runtime.tensor import TensorInfo


def _as_image(info: TensorInfo) -> TensorInfo:
    """(..., K) as (batches, rows, columns, K). Above four dimensions, it must be dense."""
    if len(info.shape) > 4:
        return TensorInfo.dense((1, 1, math.prod(info.shape[:-1]), info.shape[-1]), info.dtype)
    missing = 4 - len(info.shape)
    return TensorInfo((1,) * missing + info.shape, (0,) * missing + info.strides, info.dtype)


class FullyConnected(Convolution):
    """(..., K) times weights of (K, N). With rounding="tflite" it rounds once, as LiteRT does."""

    def __init__(
        self,
        weights: Any,
        bias: Any = None,
        *,
        activation: Any = None,
        input_quant: Any = None,
        weight_quant: Any = None,
        output_quant: Any = None,
        rounding: str = "acl",
        kernel: str | None = None,
        method: str | None = None,
    ) -> None:
        self._take_keywords(1, 0, 1, "NHWC", kernel, method)
        values = self._own_weights(weights)
        if values.ndim != 2:
            raise ValueError(f"weights have shape {values.shape}; expected (K, N)")
        quants = input_quant, weight_quant, output_quant
        self._take_weights(values[None, None], bias, activation, quants, rounding, rounds_once=True)

    def _table(self) -> Sequence[Candidate]:
        return gemm_table()

    def _check_channels(self, channels: int) -> None:
        if channels != (depth := self._weights.values.shape[2]):
            raise ValueError(f"x has {channels} values in its last axis; expected {depth}")

    def _accepts(self, info: TensorInfo) -> bool:
        return info.has_dense_rows if len(info.shape) <= 4 else info.is_dense

    def _problem(self, x: TensorInfo) -> Problem:
        if not x.shape:
            raise ValueError("x has shape (); expected at least one dimension")
        return super()._problem(_as_image(x))

    def _infer(self, x: TensorInfo, *residual: TensorInfo) -> TensorInfo:
        self._problem(x._replace(shape=(1,) * len(x.shape[:-1]) + x.shape[-1:]))
        shape = (*x.shape[:-1], self._weights.channels)
        return TensorInfo.dense(shape, self._weights.output_dtype(x.dtype))

    def _configure(self, output: TensorInfo, x: TensorInfo, *residual: TensorInfo) -> Any:
        return super()._configure(_as_image(output), _as_image(x), *residual)

"""Configures the kernel of a transposed convolution, and the convolutions that it runs."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from armcore._native.planning import Planner, shared_kernel
from armcore.ops.constants import Constant, Origin
from armcore.ops.conv.choice import compatible, filtered, planner_for
from armcore.ops.conv.depthwise_kernels import depthwise_table
from armcore.ops.conv.layer import Filter, Layer, TableRow
from armcore.ops.conv.phases import Band, Phases, merged_filter
from armcore.ops.epilogue import NO_EPILOGUE, Epilogue
from armcore.ops.matmul.gemm_kernels import gemm_table
from armcore.ops.op import Openness
from armcore.ops.walk import BYTES_PER_CYCLE
from armcore.quantization import Quantization
from armcore.runtime.cpu import LANES, kernels, l2_size
from armcore.runtime.kernel import Kernel, round_up
from armcore.runtime.tensor import Array, Shape, TensorInfo, address_of, aligned_empty

# The narrowest that runs at full speed. A phase with fewer channels, or a ragged few more, merges.
_PANEL = 2 * LANES
# Narrower stores are slow without masks. With them, half a vector has a tile of its own.
_STORED_LANES = min(LANES, 8)
_L1_BUDGET = 16 << 10
_WHOLE_TILES = 24  # Every GEMM tile's height divides it.
_MOST_TILES = 20


class _Part(NamedTuple):
    rows: Band
    columns: Band
    planner: Planner
    channels: int
    layer: Layer
    table: dict[str, TableRow]


def _derived(parent: Constant, key: Any, shape: Shape, function: Callable[..., Array]) -> Constant:
    """One for all builds, which so share its packed forms."""
    return parent.packed(key, lambda: Constant(shape, parent.dtype, Origin(function, (parent,))))


def _part_weights(weights: Array, rows: Band, columns: Band, groups: int, shape: Shape) -> Array:
    merged = merged_filter(weights, rows, columns, groups)
    if extra := shape[-1] - merged.shape[-1]:
        merged = np.pad(merged, [(0, 0)] * 3 + [(0, extra)], "edge")
    return merged.reshape(shape)


def _check_residual(output: TensorInfo, residual: TensorInfo) -> None:
    axes = zip(output.shape, output.strides, residual.strides, strict=True)
    if any(size > 1 and wanted != own for size, wanted, own in axes):
        raise ValueError(
            f"the residual has strides {residual.strides}; expected the output's, {output.strides}"
        )


class TransposedPlanner:
    """Called with the TensorInfo of the output, the input and any residual, it gives the kernel.

    `choice` is what `filtered` takes besides the rows.
    """

    def __init__(
        self, layer: Layer, choice: tuple[str, str | None, bool], output: Shape, openness: Openness
    ) -> None:
        self._layer = layer
        size, stride, dilation, padding = layer.window
        assert not isinstance(padding, str)
        # The depthwise kernel numbers the outputs of a dilated filter in another way.
        self._is_depthwise = 1 < layer.groups == layer.channels and all(
            step % gap == 0 for step, gap in zip(stride, dilation, strict=True)
        )
        width = layer.out_channels // layer.groups
        is_wide = width >= 2 * _PANEL or (width >= _PANEL and width % LANES == 0)
        self._merges = not (self._is_depthwise or is_wide)
        self._axes = [
            Phases.of(size[i], stride[i], dilation[i], padding[i][0], self._merges)
            for i in range(2)
        ]
        cells = output[0], *self._cells(output), 0
        self._parts = [
            self._part(rows, columns, choice, cells, openness)
            for rows in self._axes[0].bands
            for columns in self._axes[1].bands
        ]

    def _cells(self, output: Shape) -> list[int]:
        axes = zip(output[1:3], self._axes, strict=True)
        return [(size + (axis.shift + axis.stride - 1)) // axis.stride for size, axis in axes]

    def _plain(self, **fields: Any) -> Layer:
        """The layer as a convolution that only clamps, and leaves the rest of the epilogue."""
        own = self._layer.epilogue
        epilogue = NO_EPILOGUE if own.residual else Epilogue(own.low, own.high)
        return self._layer._replace(slopes=None, epilogue=epilogue, **fields)

    def _part(
        self, rows: Band, columns: Band, choice: Any, cells: Shape, openness: Openness
    ) -> _Part:
        whole, phases = self._layer, len(rows.phases) * len(columns.phases)
        by_group = np.arange(whole.out_channels).reshape(whole.groups, 1, -1)
        channels = by_group.repeat(phases, axis=1).ravel()
        if self._merges and whole.groups == 1:
            channels = np.pad(channels, (0, -len(channels) % _STORED_LANES), "edge")
        depth = () if self._is_depthwise else whole.weights.shape[2:3]
        shape = rows.window, columns.window, *depth, len(channels)
        gather = partial(
            _part_weights, rows=rows, columns=columns, groups=whole.groups, shape=shape
        )
        x, w, y = whole.rule.quants
        if w and np.size(w.scale) > 1:
            w = Quantization(w.scale[channels], w.zero_point)
        layer = self._plain(
            weights=_derived(whole.weights, (rows, columns, whole.groups, shape), shape, gather),
            bias=_derived(
                whole.bias, (phases, whole.groups), shape[-1:], partial(np.take, indices=channels)
            ),
            window=Filter(
                (rows.window, columns.window),
                dilation=(self._axes[0].dilation, self._axes[1].dilation),
                padding=((max(rows.lag, 0), 0), (max(columns.lag, 0), 0)),
            ),
            groups=1 if self._is_depthwise else whole.groups,
            rule=whole.rule._replace(quants=(x, w, y)),
        )
        table = depthwise_table() if self._is_depthwise else gemm_table()
        named = {f"{name}_transposed": row for name, row in compatible(layer, table).items()}
        planner = planner_for(layer, filtered(named, *choice), cells, openness)
        return _Part(rows, columns, planner, len(channels), layer, named)

    def naming_part(self, output: Shape) -> tuple[Layer, dict[str, TableRow], Planner, Shape]:
        """The largest convolution, which names the kernel: its table, planner and size too."""
        part = max(self._parts, key=lambda p: p.channels * p.rows.window * p.columns.window)
        return part.layer, part.table, part.planner, (output[0], *self._cells(output))

    @cached_property
    def _epilogue(self) -> tuple[dict[str, Any], Any]:
        return self._layer.epilogue_struct()

    def _blank_pixel(self, dtype: np.dtype[Any]) -> Array:
        """The output where no tap reaches: that of a filter of zeros."""
        whole = self._layer
        zero = whole.weight_zero_point if whole.is_quantized else 0
        zeros = Constant.of(np.full((1, 1, 1, whole.out_channels), zero, whole.weights.dtype))
        layer = self._plain(weights=zeros, window=Filter((1, 1)), groups=1, channels=1)
        arrays = aligned_empty((1, 1, 1, layer.out_channels), dtype), np.zeros(1, layer.dtype)
        planner = Planner(layer, compatible(layer, gemm_table()))
        planner(*map(TensorInfo.of, arrays)).launch(arrays, 1)
        return arrays[0]

    def _blank_parts(self, dtype: np.dtype[Any]) -> tuple[list[bytes], Array | None]:
        down, across = self._axes
        spans = [(rows, range(across.stride)) for rows in down.gaps()]
        spans += [(band.phases, columns) for band in down.bands for columns in across.gaps()]
        if not spans:
            return [], None
        whole = self._layer
        key = "blank", whole.rule, whole.epilogue, whole.dtype, whole.weights.dtype
        pixel = whole.bias.packed(key, partial(self._blank_pixel, dtype))
        part = kernels("transposed").part
        return [part(*span, 0, address_of(pixel), (), 0, 0) for span in spans], pixel

    def _block_cells(self, cell_size: int) -> int:
        """Staged results stay in L1, unless the weights are so many that each pass counts."""
        are_few = 4 * math.prod(self._layer.weights.shape) < l2_size() // 8
        budget = _L1_BUDGET if are_few and self._merges else l2_size() // 2
        return _WHOLE_TILES * max(1, min(budget // (cell_size * _WHOLE_TILES), _MOST_TILES))

    def _written(self, part: _Part, output: TensorInfo, cells: Shape) -> TensorInfo:
        """The output of a part's convolution."""
        if self._merges:
            return TensorInfo.dense((*cells, part.channels), output.dtype)
        (batches, height, width, channels), (down, across) = output.shape, self._layer.window.stride
        rows = len(range(part.rows.phases.start, height, down))
        columns = len(range(part.columns.phases.start, width, across))
        image, row, pixel, element = output.strides
        strides = image, row * down if rows > 1 else 0, pixel * across, element
        return TensorInfo((batches, rows, columns, channels), strides, output.dtype)

    def _configured(self, part: _Part, written: TensorInfo, x: TensorInfo) -> tuple[Kernel, bytes]:
        # A negative lag skips inputs, which no padding can express.
        batches, height, width, channels = x.shape
        top, left = min(max(-part.rows.lag, 0), height), min(max(-part.columns.lag, 0), width)
        seen = x._replace(shape=(batches, height - top, width - left, channels))
        kernel = part.planner(written, seen)
        return kernel, kernels("transposed").part(
            part.rows.phases,
            part.columns.phases,
            kernel.routine[0],
            address_of(np.frombuffer(kernel.routine[1], np.uint8)),
            kernel.triples,
            top * x.strides[1] + left * x.strides[2],
            part.channels * written.dtype.itemsize,
        )

    def __call__(self, output: TensorInfo, x: TensorInfo, *residual: TensorInfo) -> Kernel:
        for info in residual:
            _check_residual(output, info)
        layer, itemsize = self._layer, output.dtype.itemsize
        cells = x.shape[0], *self._cells(output.shape)
        structs, blank = self._blank_parts(output.dtype)
        inner, cycles = [], output.nbytes / BYTES_PER_CYCLE
        for part in self._parts:
            if (written := self._written(part, output, cells)).size:
                kernel, struct = self._configured(part, written, x)
                inner.append(kernel)
                structs.append(struct)
                cycles += part.planner.best(cells)[1]
        cell_size = itemsize * max(part.channels for part in self._parts)
        count = math.prod(cells)
        block = min(self._block_cells(cell_size), count)
        results_offset = round_up(max((kernel.scratch_size for kernel in inner), default=0), 64)
        rows, columns = (
            {
                "cells": cells[i],
                "stride": axis.stride,
                "shift": axis.shift,
                "size": output.shape[i],
                "output_stride": output.strides[i],
            }
            for i, axis in enumerate(self._axes, 1)
        )
        fields = {
            "rows": rows,
            "columns": columns,
            "epilogue": self._epilogue[0],
            "batches": cells[0],
            "output_batch_stride": output.strides[0],
            "channels": layer.out_channels,
            "groups": layer.groups,
            "parts": len(structs),
            "block_cells": block,
            "results_offset": results_offset,
            "itemsize": itemsize,
            "merges": self._merges,
            "is_depthwise": self._is_depthwise,
        }
        return shared_kernel(
            self.naming_part(output.shape)[2].best(cells)[0],
            kernels("transposed").convolve(fields, b"".join(structs)),
            cycles,
            [(count, 1, 1, 0)],
            working_size=results_offset + block * cell_size * self._merges,
            keep=(inner, blank, self._epilogue[1]),
            flops=2 * math.prod(x.shape[:3]) * math.prod(layer.weights.shape),
        )

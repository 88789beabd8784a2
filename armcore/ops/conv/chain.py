"""Fuses a convolution with its neighbours over row bands, where the tensors between overflow L2."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from armcore.ops.conv.base import Convolution
from armcore.ops.conv.geometry import Axis
from armcore.runtime.cpu import kernels, l2_size
from armcore.runtime.kernel import Kernel, ceil_div, round_up
from armcore.runtime.tensor import TensorInfo

_MOST_LINKS = 3


class Layer(NamedTuple):
    operator: Convolution
    input: TensorInfo
    output: TensorInfo
    residual: bool


class Fused(NamedTuple):
    """One kernel, on (last output, first input[, residual]), for layers[start:stop]."""

    start: int
    stop: int
    kernel: Kernel


class _Link(NamedTuple):
    layer: Layer
    rows: Axis
    is_depthwise: bool
    can_run_bands: bool

    @classmethod
    def of(cls, layer: Layer) -> _Link:
        problem = layer.operator._problem(layer.input)
        compatible = layer.operator._compatible(problem)
        method = compatible[layer.operator._choose(problem, compatible)].method
        rows = problem.geometry.rows
        return cls(layer, rows, method != "gemm", method != "winograd" and rows.dilation == 1)

    @property
    def row_size(self) -> int:
        return self.layer.output.nbytes // self.layer.output.shape[0] // self.rows.out_size

    @property
    def overflows_cache(self) -> bool:
        return self.row_size * self.rows.out_size > l2_size() // 3


def _one_image(info: TensorInfo) -> TensorInfo:
    return info._replace(shape=(1, *info.shape[1:]))


def _rows_held(links: Sequence[_Link], band: int) -> list[int]:
    """The rows of each intermediate that a band of final rows needs."""
    held = [band]
    for link in reversed(links[1:]):
        held.insert(0, min(link.rows.reach(held[0]), link.rows.size))
    return held[:-1]


def _chain(links: Sequence[_Link]) -> Kernel:
    first, last = links[0].layer, links[-1].layer
    between = [TensorInfo.dense(link.layer.output.shape, first.input.dtype) for link in links[:-1]]
    tensors = [_one_image(info) for info in (first.input, *between, last.output)]
    parts = [
        link.layer.operator._configure(output, x, *[output] * link.layer.residual)
        for link, x, output in zip(links, tensors, tensors[1:], strict=False)
    ]

    def buffer_sizes(band: int) -> list[int]:
        held = zip(_rows_held(links, band), links, strict=False)
        return [round_up(rows * link.row_size, 64) for rows, link in held]

    # Bands are whole depthwise tiles, and as tall as half of L2 allows.
    fitting = (rows for rows in (16, 12, 8, 4) if sum(buffer_sizes(rows)) <= l2_size() // 2)
    band, offset = next(fitting, 2), round_up(max(part.scratch_size for part in parts), 64)
    structs: list[dict[str, Any]] = []
    for link, part, size in zip(links, parts, [*buffer_sizes(band), 0], strict=True):
        dims = [dict(zip(("start", "end", "step"), part.window[d], strict=True)) for d in range(6)]
        structs.append(
            {
                "run": part.routine[0],
                "args": kernels("chain").address_of_bytes(part.routine[1]),
                "window": {"dims": dims},
                "row_dimension": 2 if link.is_depthwise else 1,
                "row_scale": 1 if link.is_depthwise else link.layer.output.shape[2],
                "input_rows": link.rows.size,
                "reach": link.rows.reach(1),
                "stride": link.rows.stride,
                "pad": link.rows.pad,
                "buffer_offset": offset,
                "row_size": link.row_size,
            }
        )
        offset += size
    batches, rows = last.output.shape[:2]
    args = {
        "links": (structs * _MOST_LINKS)[:_MOST_LINKS],
        "count": len(links),
        "rows": rows,
        "band_rows": band,
        "input_batch_stride": first.input.strides[0],
        "output_batch_stride": last.output.strides[0],
    }
    return Kernel(
        " + ".join(part.name for part in parts),
        kernels("chain").configure(args),
        [(0, 1, 1), (0, rows, 1), (0, batches, 1)],
        split_dimension=2 if batches >= ceil_div(rows, 2) else 1,
        working_size=offset,
        keep=tuple(parts),
        flops=batches * sum(part.flops for part in parts),
    )


def fuse(layers: Sequence[Layer]) -> list[Fused]:
    """In `layers`, each output but the last is read by the next layer alone.

    A chain is a depthwise layer with the layer before it, the one after it, or both. Longer ones
    would recompute too many rows where two threads' bands meet.
    """
    if not all(layer.input.size and layer.output.size for layer in layers):
        return []
    links, fused, free = [_Link.of(layer) for layer in layers], [], 0
    for index, link in enumerate(links):
        if not (link.is_depthwise and link.can_run_bands) or index < free:
            continue
        before, after = links[max(free, index - 1) : index], links[index + 1 : index + 2]
        before = [other for other in before if other.can_run_bands and other.overflows_cache]
        after = [other for other in after if other.can_run_bands and other.rows.kernel == 1]
        after = after if before or link.overflows_cache else []
        if before or after:
            free = index + 1 + len(after)
            fused.append(Fused(index - len(before), free, _chain([*before, link, *after])))
    return fused

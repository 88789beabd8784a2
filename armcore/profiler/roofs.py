"""Which instructions a kernel multiplies with, and how fast those go on this machine."""

from __future__ import annotations

import re
from contextvars import Context
from typing import Any, NamedTuple

import numpy as np

import armcore as ac
from armcore.ops.matmul.engines import ENGINES
from armcore.profiler.events import nanoseconds
from armcore.profiler.names import JOINT
from armcore.runtime.cpu import ISA
from armcore.runtime.peak import fma_gflops


class Unit(NamedTuple):
    """One way to multiply, and what a layer must be to use it."""

    title: str
    dtype: str
    precision: str = "highest"


FMA = Unit("float32 FMA", "float32")
QUADS = Unit("8-bit dot products", "int8")
PAIRS = Unit("8-bit, as int16 pairs", "int8")
_TITLES = {
    "amx": "AMX, 8-bit",
    "amx_bf16": "AMX, bfloat16",
    "amx_bf16x3": "AMX, three bfloat16",
    "avx_vnni": "AVX-VNNI, 8-bit",
    "avx_vnni_int16": "AVX-VNNI, scaled int16",
    "avx512_bf16": "AVX-512 BF16",
    "bfmmla": "BFMMLA",
    "int16": "scaled int16",
}
_ENGINES = {
    engine.name: Unit(_TITLES.get(engine.name, engine.name), engine.dtypes[-1], engine.precision)
    for engine in ENGINES
}
_MULTIPLIES_BYTES = re.compile(r"[us]8_(gemm_|product_|winograd_|direct_|native|\d+x\d+_s\d)")
_WINOGRAD = re.compile(r"winograd_(\d+)x(\d+)_(\d+)x(\d+)")
# Weights (KH, KW, Cin, Cout), and each thread's image. They stay in L2, and are deep and wide
# enough to hide the conversion of inputs and the finishing of results.
_PRODUCTS = ((1, 1, 1024, 128), (12, 16)), ((3, 3, 128, 128), (14, 34))
_REPEATS = 25


def units(kernel: str) -> list[Unit]:
    """One for each part of a fused kernel. All that is no product counts as float32."""
    return [_unit(part.removeprefix(f"{ISA}_")) for part in kernel.split(JOINT)]


def _unit(kernel: str) -> Unit:
    kernel = kernel.removesuffix("_transposed")
    if engines := [name for name in _ENGINES if kernel.endswith(f"_{name}")]:
        return _ENGINES[max(engines, key=len)]
    if not _MULTIPLIES_BYTES.match(kernel):
        return FMA
    return QUADS if kernel.endswith("_dot") else PAIRS


def executed_share(kernel: str) -> float:
    """The part of the direct form's multiplications that it does: Winograd does fewer."""
    if JOINT in kernel or not (found := _WINOGRAD.search(kernel)):
        return 1.0
    rows, columns, height, width = map(int, found.groups())
    return (rows + height - 1) * (columns + width - 1) / (rows * columns * height * width)


def roof_gflops(unit: Unit, threads: int) -> float | None:
    """The FMA's peak, or the speed of the unit's best product from the cache. None if this
    process has no kernel for it."""
    if unit == FMA:
        return fma_gflops(threads, repeats=30)
    # In a context of its own, so that no open profile sees it.
    rates = [Context().run(_product_gflops, unit, threads, *shapes) for shapes in _PRODUCTS]
    return max(rates) or None


def _product_gflops(unit: Unit, threads: int, filters: Any, image: tuple[int, int]) -> float:
    keywords: dict[str, Any] = {"precision": unit.precision}
    if unit.dtype != "float32":
        keywords |= dict.fromkeys(
            ("input_quant", "weight_quant", "output_quant"), ac.Quantization(0.01, 0)
        )
    weights, x = np.ones(filters, unit.dtype), np.ones((threads, *image, filters[2]), unit.dtype)
    known = ac.Conv2d(weights, **keywords).kernels(x.shape, x.dtype)
    tiles = [k for k in known if k.method == "gemm" and units(k.name) == [unit]]
    best = 0.0
    for tile in sorted(tiles, key=lambda tile: tile.estimate)[:2]:
        op = ac.Conv2d(weights, kernel=tile.name, **keywords)
        out = op(x)
        with ac.num_threads(threads), ac.profile() as profile:
            for _ in range(_REPEATS):
                op(x, out)
        best = max(best, *(call.kernel.flops / nanoseconds(call) for call in profile._calls))
    return best

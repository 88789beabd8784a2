"""Which instructions a kernel multiplies with, and how fast those go on this machine."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable
from contextvars import Context
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import armcore as ac
from armcore.ops.matmul.engines import ENGINES
from armcore.profiler.events import nanoseconds
from armcore.profiler.names import JOINT
from armcore.runtime.cpu import ISA
from armcore.runtime.peak import peak_gflops


class Unit(NamedTuple):
    """One way to multiply: with the target's own instructions, which do `taps` products in a lane,
    or on an engine, which a layer of this type and precision may use."""

    title: str
    taps: int = 0
    dtype: str = "float32"
    precision: str = "highest"


FMA = Unit("float32 FMA", 1)
QUADS = Unit("8-bit dot products", 4)
PAIRS = Unit("8-bit, as int16 pairs", 2)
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
    engine.name: Unit(_TITLES.get(engine.name, engine.name), 0, engine.dtypes[-1], engine.precision)
    for engine in ENGINES
}
_MULTIPLIES_BYTES = re.compile(r"[us]8_(gemm_|product_|winograd_|direct_|native|\d+x\d+_s\d)")
_WINOGRAD = re.compile(r"winograd_(\d+)x(\d+)_(\d+)x(\d+)")
# Weights (KH, KW, Cin, Cout), and each thread's image. They stay in L2, and are deep and wide
# enough to hide the conversion of inputs and the finishing of results.
_PRODUCTS = ((1, 1, 1024, 128), (12, 16)), ((3, 3, 128, 128), (14, 34))
_ROUNDS = 15
_PEAK_ITERATIONS = 100_000  # Far shorter than a time slice.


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


def measured(wanted: Iterable[Unit], threads: int) -> dict[Unit, float]:
    """The roof, in GFLOP/s, of each unit that this process can use. They take turns, so that each
    meets the machine's quietest moment."""

    def measure() -> dict[Unit, float]:
        with ac.num_threads(threads):
            trials = {unit: _trials(unit, threads) for unit in dict.fromkeys(wanted)}
            best = dict.fromkeys(trials, 0.0)
            for _, unit in itertools.product(range(_ROUNDS), trials):
                best[unit] = max([best[unit], *(trial() for trial in trials[unit])])
        return {unit: rate for unit, rate in best.items() if rate}

    return Context().run(measure)  # No open profile sees it.


def _trials(unit: Unit, threads: int) -> list[Callable[[], float]]:
    """The target's instructions are timed alone, and an engine's in its best products."""
    if unit.taps:
        return [partial(peak_gflops, unit.taps, threads, 8, _PEAK_ITERATIONS)]
    keywords: dict[str, Any] = {"precision": unit.precision}
    if unit.dtype != "float32":
        quants = "input_quant", "weight_quant", "output_quant"
        keywords |= dict.fromkeys(quants, ac.Quantization(0.01, 0))
    trials: list[Callable[[], float]] = []
    for filters, image in _PRODUCTS:
        weights = np.ones(filters, unit.dtype)
        x = np.ones((threads, *image, filters[2]), unit.dtype)
        known = ac.Conv2d(weights, **keywords).kernels(x.shape, x.dtype)
        tiles = [tile for tile in known if units(tile.name) == [unit]]
        for tile in sorted(tiles, key=lambda tile: tile.estimate)[:2]:
            op = ac.Conv2d(weights, kernel=tile.name, **keywords)
            trials.append(partial(_product_gflops, op, x))
    return trials


def _product_gflops(op: ac.Conv2d, x: Any) -> float:
    with ac.profile() as profile:
        op(x, op(x, op(x)))
    return float(max(call.kernel.flops / nanoseconds(call) for call in profile._calls))

"""Released names: of classes that pickles import and that have since moved, and of kernels."""

from __future__ import annotations

import sys
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

_HERE = "_former_names.Fields"
_MOVED = {
    "_cpu": {"CpuInfo": "runtime.cpu.CpuInfo"},
    "_kernel": {"Hints": "runtime.kernel.Hints", "Plan": "runtime.kernel.Plan"},
    "_window": {"Window": "runtime.window.Window"},
    "ops.convolution": {"KernelInfo": "ops.conv.base.KernelInfo"},
    "ops.convolution_geometry": {"Axis": _HERE, "Geometry": _HERE},
    "ops.winograd_kernels": {"WinogradForm": _HERE},
    "graph.plan": {"PlannedLayer": "graph.plan.plan.PlannedLayer"},
}
# A CPU that has AVX-512 without VNNI ran these, and programs written for it may name them.
_AVX2_KERNELS = {
    "gemm": "gemm_4x24 gemm_6x16 gemm_8x8",
    "depthfirst": "3x3_s1_1x7 3x3_s1_2x4 3x3_s2_1x4 3x3_s2_1x7 5x5_s1_2x4 5x5_s2_1x7 7x7_s1_1x7 "
    "7x7_s2_1x7",
    "native": "native",
    "winograd": "winograd_2x2_3x3 winograd_2x2_5x5 winograd_4x4_3x3 winograd_6x6_3x3",
}


def avx2_methods(kernel: str, type_name: str) -> set[str]:
    """The methods of the released avx2 kernels whose names contain `kernel`."""
    return {
        method
        for method, names in _AVX2_KERNELS.items()
        if any(kernel in f"avx2_{type_name}_{name}" for name in names.split())
    }


class Fields(tuple[Any, ...]):
    """Stands for a private named tuple that is gone, until its owner's `__setstate__` reads it."""

    def __new__(cls, *fields: Any) -> Fields:
        return super().__new__(cls, fields)


def moved(module: str, name: str) -> Any:
    if name not in _MOVED[module]:
        raise AttributeError(f"module 'armcore.{module}' has no attribute {name!r}")
    place, _, attribute = _MOVED[module][name].rpartition(".")
    return getattr(import_module(f"armcore.{place}"), attribute)


def add_former_modules() -> None:
    for name in _MOVED.keys() - {"graph.plan"}:  # That one is a package now, and asks `moved`.
        module = sys.modules[f"armcore.{name}"] = ModuleType(f"armcore.{name}")
        vars(module)["__getattr__"] = partial(moved, name)

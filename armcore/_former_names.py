"""The places from which released pickles import classes that have since moved."""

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

"""Answers imports of ONNX Runtime and LiteRT with armcore's modules."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# The releases whose interfaces are offered.
VERSIONS = {"onnxruntime": "1.32.0", "ai_edge_litert": "2.4.1", "tflite_runtime": "2.14.0"}

_LITERT_PACKAGES = ("ai_edge_litert", "tflite_runtime")
_ONNXRUNTIME_MODULES = (
    "onnxruntime",
    "onnxruntime.capi",
    "onnxruntime.capi._pybind_state",
    "onnxruntime.capi.onnxruntime_inference_collection",
    "onnxruntime.capi.onnxruntime_pybind11_state",
)
_STAND_INS = {
    **{name: f"armcore.compat.{name}" for name in _ONNXRUNTIME_MODULES},
    **{f"{name}.interpreter": "armcore.compat.litert" for name in _LITERT_PACKAGES},
}


class _StandIns:
    """Is asked before any other finder, and so hides the originals."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        loader: Any = cls
        is_package = name in _ONNXRUNTIME_MODULES[:2]
        return ModuleSpec(name, loader, is_package=is_package) if name in _STAND_INS else None

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        """An import gives what it then finds in `sys.modules`, so each class exists only once."""
        sys.modules[module.__name__] = import_module(_STAND_INS[module.__name__])


class _AbsentPackages:
    """Is asked last, so that the rest of an installed LiteRT stays in reach."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        loader: Any = cls
        return ModuleSpec(name, loader, is_package=True) if name in _LITERT_PACKAGES else None

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        vars(module)["__version__"] = VERSIONS[module.__name__]

    @staticmethod
    def find_distributions(context: Any = None) -> Iterator[Any]:
        """Some applications ask `importlib.metadata` for a runtime, and run pip if it has none."""
        name = (getattr(context, "name", None) or "").lower().replace("-", "_")
        if name in VERSIONS:
            from armcore.compat._distribution import StandInDistribution

            yield StandInDistribution(name, VERSIONS[name])


def install() -> None:
    """Makes later imports of `onnxruntime`, `ai_edge_litert.interpreter` and
    `tflite_runtime.interpreter` in this process get armcore's, whether or not they are installed.

    A module that has already imported an original keeps it.
    """
    if _StandIns in sys.meta_path:
        return
    sys.meta_path.insert(0, _StandIns)
    sys.meta_path.append(_AbsentPackages)
    for name in _STAND_INS:
        sys.modules.pop(name, None)
    for name in _LITERT_PACKAGES:
        if package := sys.modules.get(name):
            vars(package).pop("interpreter", None)

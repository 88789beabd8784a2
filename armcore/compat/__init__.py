"""ONNX Runtime's and LiteRT's Python interfaces, on armcore."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from armcore.compat._imports import install

if TYPE_CHECKING:
    from armcore.compat import litert, onnxruntime

__all__ = ["install", "litert", "onnxruntime"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'armcore.compat' has no attribute {name!r}")
    return import_module(f"armcore.compat.{name}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

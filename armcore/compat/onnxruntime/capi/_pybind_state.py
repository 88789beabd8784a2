"""ONNX Runtime's other name for its compiled module."""

from armcore.compat.onnxruntime.capi.onnxruntime_pybind11_state import *  # noqa: F403

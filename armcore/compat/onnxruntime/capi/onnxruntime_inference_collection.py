"""The classes that ONNX Runtime writes in Python."""

from armcore.compat.onnxruntime._session import InferenceSession
from armcore.compat.onnxruntime._values import IOBinding, OrtValue

Session = InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtValue", "Session"]

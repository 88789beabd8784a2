"""The names that ONNX Runtime's compiled module has."""

# ruff: noqa: F401, F403
from armcore.compat.onnxruntime._descriptions import ModelMetadata, NodeArg
from armcore.compat.onnxruntime._environment import *
from armcore.compat.onnxruntime._errors import *
from armcore.compat.onnxruntime._options import *
from armcore.compat.onnxruntime._session import InferenceSession
from armcore.compat.onnxruntime._values import OrtValue

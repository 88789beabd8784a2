"""What imports find after armcore.compat.install(). Each test needs a process of its own."""

import pytest

from tests.support.processes import run_python

CHECKS = """
    import armcore.compat
    armcore.compat.install()
    armcore.compat.install()
    assert "armcore.graph" not in sys.modules

    import importlib.metadata, importlib.util
    assert importlib.util.find_spec("onnxruntime").name == "onnxruntime"
    from onnxruntime.capi.onnxruntime_pybind11_state import InvalidProtobuf, SessionOptions
    from onnxruntime.capi._pybind_state import get_available_providers
    from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
    import onnxruntime, onnxruntime.capi, tflite_runtime.interpreter
    from ai_edge_litert import interpreter
    from ai_edge_litert.interpreter import Interpreter

    assert onnxruntime is armcore.compat.onnxruntime
    assert InferenceSession is onnxruntime.InferenceSession
    assert SessionOptions is onnxruntime.SessionOptions
    assert InvalidProtobuf is onnxruntime.capi.onnxruntime_pybind11_state.InvalidProtobuf
    assert get_available_providers() == ["CPUExecutionProvider"]
    assert interpreter is tflite_runtime.interpreter is armcore.compat.litert
    assert Interpreter is interpreter.Interpreter
    assert importlib.util.find_spec("onnxruntime")
    assert not importlib.util.find_spec("onnxruntime.quantization")
    assert importlib.metadata.version("tflite-runtime") == tflite_runtime.__version__
"""


def test_without_the_originals():
    pytest.importorskip("google.protobuf")
    hidden = """
    import sys
    from importlib.machinery import PathFinder
    class Finder(PathFinder):
        find_distributions = None
        @classmethod
        def find_spec(cls, name, *rest):
            if name not in ("onnxruntime", "ai_edge_litert", "tflite_runtime"):
                return super().find_spec(name, *rest)
    sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
    """
    version = """
    assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
    """
    run_python(hidden + CHECKS + version)


def test_after_the_originals_were_imported():
    pytest.importorskip("onnxruntime"), pytest.importorskip("ai_edge_litert")
    imported = """
    import sys, onnxruntime as original, ai_edge_litert.interpreter
    """
    kept = """
    assert original.SessionOptions is not SessionOptions
    assert importlib.util.find_spec("ai_edge_litert.schema_py_generated")
    """
    run_python(imported + CHECKS + kept)

import importlib.util
import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if importlib.util.find_spec("onnx") is None:
    collect_ignore_glob = ["test_*.py"]

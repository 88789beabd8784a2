"""OpenVINO's CPU plug-in, tuned for latency and held to float32."""

import importlib.util

import numpy as np

from benchmarks.cases import Case, NetworkFile, UnavailableError
from benchmarks.contenders import Prepared

if importlib.util.find_spec("openvino_telemetry"):
    raise UnavailableError("openvino-telemetry would report usage over the network: uninstall it")

import openvino as ov

from benchmarks.onnx_writer import to_onnx

VERSION = ov.__version__.partition("-")[0]
_CORE = ov.Core()


def prepare(case: Case, threads: int) -> Prepared:
    if isinstance(case, NetworkFile):
        model, x = _CORE.read_model(case.path(".onnx", ".tflite")), case.input()
    else:
        net = case.net()
        model = _CORE.read_model(to_onnx(net).SerializeToString())
        x = net.x.transpose(0, 3, 1, 2)
    model.reshape(list(x.shape))
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
    }
    request = _CORE.compile_model(model, "CPU", settings).create_infer_request()
    request.get_input_tensor().data[...] = x
    return Prepared(
        lambda: request.infer(share_outputs=True),
        lambda _: np.array(request.get_output_tensor(0).data),
    )

"""OpenVINO's CPU plug-in, tuned for latency and held to float32 unless `as_installed`."""

# ruff: noqa: E402
from __future__ import annotations

import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

# Its converter reports each import over the network. With these, importing either one fails, and
# OpenVINO does without them.
sys.modules.update(dict.fromkeys(("openvino_telemetry", "openvino.tools"), None))  # type: ignore[arg-type]

import numpy as np
import openvino as ov

from armcore._bench.cases import Case, UnavailableError
from armcore._bench.contenders import Prepared
from armcore._bench.layer import Layer
from armcore._bench.net import to_signed, to_unsigned
from armcore._bench.network import Network, Tensors

VERSION = ov.__version__.partition("-")[0]
_CORE = ov.Core()
_SOURCE_PLACES = re.compile(r"(Exception from|Check '.*' failed at) \S+:\d+:")


def prepare(case: Case, threads: int, **options: bool) -> Prepared:
    try:
        return _prepare(case, threads, **options)
    except RuntimeError as error:  # Its messages start with lines of places in its own source.
        raise RuntimeError(_SOURCE_PLACES.sub("", str(error))) from error


def _prepare(
    case: Case, threads: int, *, as_installed: bool = False, unless_float32: bool = False
) -> Prepared:
    settings: dict[str, Any] = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    if not as_installed:
        settings |= {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0}
    elif unless_float32 and _CORE.get_property("CPU", "INFERENCE_PRECISION_HINT") == ov.Type.f32:
        raise UnavailableError("is float32 on this CPU anyway")
    if isinstance(case, Network) and case.format != "builtin":
        source = case.file("onnx", "tflite")
        model = _CORE.read_model(str(source) if isinstance(source, Path) else source)
        return _request(model, case.inputs(), settings)
    from armcore._bench.onnx_writer import to_onnx  # A file needs no protobuf.

    net, is_layer = case.net(), isinstance(case, Layer)
    model = _CORE.read_model(to_onnx(net, channels_last=is_layer, qdq=True))
    if not is_layer:
        return _request(model, {"input": net.x.transpose(0, 3, 1, 2)}, settings)
    is_signed = net.x.dtype == np.int8
    layer: Any = _request(model, {"input": to_unsigned(net.x) if is_signed else net.x}, settings)
    convert = to_signed if is_signed else np.asarray
    return replace(layer, read=lambda y: convert(layer.read(y)["output"]))


def _request(model: ov.Model, inputs: Tensors, settings: dict[str, Any]) -> Prepared:
    if absent := inputs.keys() - {name for port in model.inputs for name in port.names}:
        raise UnavailableError(f"finds no input {min(absent)!r}; it reads one signature of a file")
    model.reshape({name: ov.PartialShape(list(x.shape)) for name, x in inputs.items()})
    compiled = _CORE.compile_model(model, "CPU", settings)
    request = compiled.create_infer_request()
    for name, x in inputs.items():
        request.get_tensor(name).data[...] = x

    def read(_: object) -> Tensors:
        return {
            name: np.array(request.get_tensor(port).data)
            for number, port in enumerate(compiled.outputs)
            for name in port.names or [str(number)]
        }

    precision = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
    note = "" if precision == "f32" else precision
    return Prepared(lambda: request.infer(share_outputs=True), read, note)

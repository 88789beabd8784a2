"""ONNX Runtime's CPU provider, with its inputs and outputs bound beforehand."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime as ort

from armcore._bench import onnx_writer
from armcore._bench.cases import Case
from armcore._bench.contenders import Prepared
from armcore._bench.layer import Layer
from armcore._bench.net import to_signed, to_unsigned
from armcore._bench.network import Network, Tensors
from armcore._native import scheduler as native
from armcore.graph.onnx.messages import ModelProto
from armcore.runtime.tensor import Array

VERSION = ort.__version__
ort.disable_telemetry_events()


def prepare(case: Case, threads: int, *, as_installed: bool = False) -> Prepared:
    options = _options(threads)
    # Its exact mode can halve its speed, so it is only for products that would saturate. A
    # depthwise layer's never do.
    is_depthwise = isinstance(case, Layer) and case.depthwise and case.outputs == case.channels
    if not (as_installed or is_depthwise or _has_vnni()):
        options.add_session_config_entry("session.x64quantprecision", "1")
    if isinstance(case, Network) and case.format != "builtin":
        return _file(case, options)
    net = case.net()
    model = onnx_writer.to_onnx(net, channels_last=bool(net.scales))
    if net.x.dtype == np.int8:
        return _layer(model, options, to_unsigned(net.x), to_signed)
    if net.scales:
        return _layer(model, options, net.x, np.asarray)
    x = net.x.transpose(0, 3, 1, 2)
    if isinstance(case, Layer):
        return _blocked_layer(model, options, x)
    return _bound(_session(model, options), {"input": x})


def _has_vnni() -> bool:
    """Of the CPU, whichever target armcore was told to use."""
    return "avx512" in native.runnable_targets() or native.known_engines().get("avx_vnni", False)


def _options(threads: int) -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return options


def _session(model: Path | bytes, options: ort.SessionOptions) -> ort.InferenceSession:
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _file(case: Network, options: ort.SessionOptions) -> Prepared:
    source, inputs = case.file("onnx"), case.inputs()
    if case.is_resized:
        if isinstance(source, Path):
            key = "session.model_external_initializers_file_folder_path"
            options.add_session_config_entry(key, str(source.parent.absolute()))
            source = source.read_bytes()
        source = onnx_writer.resized(source, {name: x.shape for name, x in inputs.items()})
    return _bound(_session(source, options), inputs)


def _bound(session: ort.InferenceSession, inputs: Tensors) -> Prepared:
    binding, names = session.io_binding(), [output.name for output in session.get_outputs()]
    for name, x in inputs.items():
        # Its own allocator's buffers are aligned; NumPy's are not.
        source = ort.OrtValue.ortvalue_from_shape_and_type(x.shape, x.dtype)
        source.update_inplace(np.asarray(x, order="C"))
        binding.bind_ortvalue_input(name, source)
    for name in names:
        binding.bind_output(name)
    run = partial(session.run_with_iobinding, binding)
    return Prepared(run, lambda _: dict(zip(names, binding.copy_outputs_to_cpu(), strict=True)))


def _layer(
    model: bytes, options: Any, x: Array, to_nhwc: Callable[[Array], Array], note: str = ""
) -> Prepared:
    session = _session(model, options)
    bound: Any = _bound(session, {session.get_inputs()[0].name: x})
    return replace(bound, read=lambda y: to_nhwc(*bound.read(y).values()), note=note)


def _blocked_layer(model: bytes, options: Any, x: Array) -> Prepared:
    """The layer as it runs inside a network: in channel blocks, without the reorders around it."""
    with tempfile.TemporaryDirectory() as folder:
        saving, path = _options(1), Path(folder, "optimized.onnx")
        saving.optimized_model_filepath = str(path)
        _session(model, saving)
        optimized = ModelProto.FromString(path.read_bytes())
    nodes = {node.op_type: node for node in optimized.graph.node}
    if "ReorderOutput" not in nodes or "Cast" in nodes:
        return _layer(model, options, x, lambda y: y.transpose(0, 2, 3, 1), "NCHW")

    def reorder(op: str, data: Array) -> Array:
        session = _session(onnx_writer.piece(optimized, nodes[op]), _options(1))
        return session.run(None, {nodes[op].input[0]: np.ascontiguousarray(data)})[0]

    return _layer(
        onnx_writer.piece(optimized, nodes["Conv"]),
        options,
        reorder("ReorderInput", x) if "ReorderInput" in nodes else x,
        lambda y: reorder("ReorderOutput", y).transpose(0, 2, 3, 1),
        "NCHWc",
    )

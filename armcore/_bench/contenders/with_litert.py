"""XNNPACK, as LiteRT's default delegate, and LiteRT's reference kernels."""

from __future__ import annotations

from functools import partial
from importlib.metadata import version
from typing import Any

from ai_edge_litert.interpreter import Interpreter, OpResolverType

from armcore._bench.cases import Case
from armcore._bench.contenders import Prepared
from armcore._bench.network import Network, Tensors
from armcore._bench.tflite_writer import to_tflite

VERSION = version("ai-edge-litert")


def prepare(case: Case, threads: int, *, reference: bool = False) -> Prepared:
    is_network, signature = isinstance(case, Network), None
    if isinstance(case, Network) and case.format != "builtin":
        source, inputs, signature = case.file("tflite"), case.inputs(), case.signature
    else:
        net = case.net()
        source, inputs = to_tflite(net), {"input": net.x}
    file = {"model_content": source} if isinstance(source, bytes) else {"model_path": str(source)}
    resolver = OpResolverType.BUILTIN_REF if reference else OpResolverType.AUTO
    interpreter = Interpreter(**file, num_threads=threads, experimental_op_resolver_type=resolver)
    if len(keys := list(interpreter.get_signature_list())) > 1:
        default = "serving_default" if "serving_default" in keys else keys[0]
        return _signature(interpreter.get_signature_runner(signature or default), inputs)
    given = list(zip(interpreter.get_input_details(), inputs.values(), strict=True))
    for details, x in given:
        if tuple(details["shape"]) != x.shape:
            interpreter.resize_tensor_input(details["index"], x.shape)
    interpreter.allocate_tensors()
    for details, x in given:
        interpreter.set_tensor(details["index"], x)

    def read(_: None) -> Any:
        tensors = interpreter.get_output_details()
        outputs = {y["name"]: interpreter.get_tensor(y["index"]) for y in tensors}
        return outputs if is_network else outputs.popitem()[1]

    delegated = any(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details())
    return Prepared(interpreter.invoke, read, "" if delegated or reference else "without XNNPACK")


def _signature(runner: Any, inputs: Tensors) -> Prepared:
    """A runner has its own names for the file's tensors."""
    feed = {key: inputs[details["name"]] for key, details in runner.get_input_details().items()}
    names = {key: details["name"] for key, details in runner.get_output_details().items()}
    return Prepared(partial(runner, **feed), lambda ys: {names[key]: y for key, y in ys.items()})

"""XNNPACK, as LiteRT's default delegate, and LiteRT's reference kernels."""

from importlib.metadata import version

from ai_edge_litert.interpreter import Interpreter, OpResolverType

from benchmarks.cases import Case, NetworkFile, UnavailableError
from benchmarks.contenders import Prepared
from benchmarks.tflite_writer import to_tflite

VERSION = version("ai-edge-litert")


def prepare(case: Case, threads: int, *, reference: bool = False) -> Prepared:
    if isinstance(case, NetworkFile):
        content, x = case.path(".tflite").read_bytes(), case.input()
    else:
        net = case.net()
        content, x = to_tflite(net), net.x
    resolver = OpResolverType.BUILTIN_REF if reference else OpResolverType.AUTO
    interpreter = Interpreter(
        model_content=content, num_threads=threads, experimental_op_resolver_type=resolver
    )
    interpreter.allocate_tensors()
    delegated = any(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details())
    if not (delegated or reference):
        raise UnavailableError("LiteRT does not hand this case to XNNPACK")
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    output = interpreter.get_output_details()[0]["index"]
    return Prepared(interpreter.invoke, lambda _: interpreter.get_tensor(output))

"""Fast CNN kernels on NumPy arrays, built the way Arm Compute Library is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from armcore import _former_names, scheduler
from armcore.quantization import Quantization
from armcore.runtime.cpu import cpu_info
from armcore.runtime.threads import get_num_threads, num_threads, set_num_threads

if TYPE_CHECKING:
    from armcore._include import get_include
    from armcore.graph.compare import compare
    from armcore.graph.from_torch import from_torch
    from armcore.graph.limits import Limits
    from armcore.graph.model import Model, builtin_model, load
    from armcore.graph.stream import Stream
    from armcore.ops.conv2d import Conv2d, conv2d
    from armcore.ops.depthwise import DepthwiseConv2d, depthwise_conv2d
    from armcore.ops.matmul.gemmlowp import gemmlowp
    from armcore.ops.matmul.offset_contribution import offset_contribution_output_stage
    from armcore.ops.output_stage import OutputStage
    from armcore.ops.pad import Pad, pad
    from armcore.ops.pointwise.quantize import dequantize, quantize
    from armcore.profiler import Profile, profile

__version__ = "0.1.0"
__all__ = [
    "Conv2d",
    "DepthwiseConv2d",
    "Limits",
    "Model",
    "OutputStage",
    "Pad",
    "Profile",
    "Quantization",
    "Stream",
    "builtin_model",
    "compare",
    "conv2d",
    "cpu_info",
    "depthwise_conv2d",
    "dequantize",
    "from_torch",
    "gemmlowp",
    "get_include",
    "get_num_threads",
    "load",
    "num_threads",
    "offset_contribution_output_stage",
    "pad",
    "profile",
    "quantize",
    "scheduler",
    "set_num_threads",
]

# Imported on first use, so that `import armcore` stays quick.
_DEFERRED = {
    "Conv2d": "ops.conv2d",
    "conv2d": "ops.conv2d",
    "DepthwiseConv2d": "ops.depthwise",
    "depthwise_conv2d": "ops.depthwise",
    "get_include": "_include",
    "compare": "graph.compare",
    "from_torch": "graph.from_torch",
    "Limits": "graph.limits",
    "Model": "graph.model",
    "builtin_model": "graph.model",
    "load": "graph.model",
    "Stream": "graph.stream",
    "gemmlowp": "ops.matmul.gemmlowp",
    "offset_contribution_output_stage": "ops.matmul.offset_contribution",
    "OutputStage": "ops.output_stage",
    "Pad": "ops.pad",
    "pad": "ops.pad",
    "dequantize": "ops.pointwise.quantize",
    "quantize": "ops.pointwise.quantize",
    "Profile": "profiler",
    "profile": "profiler",
}
_SUBMODULES = ("compat", "opencl", "profiler", "reference", "winograd")

_former_names.add_former_modules()


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"armcore.{name}")
    if name not in _DEFERRED:
        raise AttributeError(f"module 'armcore' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"armcore.{_DEFERRED[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_DEFERRED, *_SUBMODULES})

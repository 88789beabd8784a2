"""Fast CNN kernels on NumPy arrays, built the way Arm Compute Library is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from armcore import _former_names, scheduler
from armcore.quantization import Quantization
from armcore.runtime.cpu import cpu_info
from armcore.runtime.threads import get_num_threads, num_threads, set_num_threads

if TYPE_CHECKING:
    from armcore import compat as compat
    from armcore import opencl as opencl
    from armcore import profiler as profiler
    from armcore import reference as reference
    from armcore import winograd as winograd
    from armcore._include import get_include
    from armcore.graph.compare import compare
    from armcore.graph.from_torch import from_torch
    from armcore.graph.limits import Limits
    from armcore.graph.model import Model, builtin_model, load
    from armcore.graph.stream import Stream
    from armcore.ops.conv2d import Conv2d, conv2d
    from armcore.ops.conv_transpose2d import ConvTranspose2d, conv_transpose2d
    from armcore.ops.depthwise import DepthwiseConv2d, depthwise_conv2d
    from armcore.ops.images import avg_pool2d, max_pool2d, resize
    from armcore.ops.layers import activate, layer_norm, softmax
    from armcore.ops.linear import Linear
    from armcore.ops.matmul.gemmlowp import gemmlowp
    from armcore.ops.matmul.offset_contribution import offset_contribution_output_stage
    from armcore.ops.output_stage import OutputStage
    from armcore.ops.pad import Pad, pad
    from armcore.ops.products import attention, matmul
    from armcore.ops.quantizing import dequantize, quantize
    from armcore.profiler import Profile, profile

__version__ = "0.1.0"
__all__ = [
    "Conv2d",
    "ConvTranspose2d",
    "DepthwiseConv2d",
    "Limits",
    "Linear",
    "Model",
    "OutputStage",
    "Pad",
    "Profile",
    "Quantization",
    "Stream",
    "activate",
    "attention",
    "avg_pool2d",
    "builtin_model",
    "compare",
    "conv2d",
    "conv_transpose2d",
    "cpu_info",
    "depthwise_conv2d",
    "dequantize",
    "from_torch",
    "gemmlowp",
    "get_include",
    "get_num_threads",
    "layer_norm",
    "load",
    "matmul",
    "max_pool2d",
    "num_threads",
    "offset_contribution_output_stage",
    "pad",
    "profile",
    "quantize",
    "resize",
    "scheduler",
    "set_num_threads",
    "softmax",
]

# Imported on first use, so that `import armcore` stays quick.
_DEFERRED = {
    "Conv2d": "ops.conv2d",
    "conv2d": "ops.conv2d",
    "DepthwiseConv2d": "ops.depthwise",
    "depthwise_conv2d": "ops.depthwise",
    "ConvTranspose2d": "ops.conv_transpose2d",
    "conv_transpose2d": "ops.conv_transpose2d",
    "Linear": "ops.linear",
    "attention": "ops.products",
    "matmul": "ops.products",
    "avg_pool2d": "ops.images",
    "max_pool2d": "ops.images",
    "resize": "ops.images",
    "activate": "ops.layers",
    "layer_norm": "ops.layers",
    "softmax": "ops.layers",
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
    "dequantize": "ops.quantizing",
    "quantize": "ops.quantizing",
    "Profile": "profiler",
    "profile": "profiler",
}
_SUBMODULES = ("compat", "opencl", "profiler", "reference", "winograd")

_former_names.add_former_modules()


def _deferred(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"armcore.{name}")
    if name not in _DEFERRED:
        raise AttributeError(f"module 'armcore' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"armcore.{_DEFERRED[name]}"), name)
    return globals()[name]


if not TYPE_CHECKING:  # With it, a type checker would accept any misspelt name.
    __getattr__ = _deferred


def __dir__() -> list[str]:
    return sorted({*globals(), *_DEFERRED, *_SUBMODULES})

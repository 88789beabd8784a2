"""Each operator in plain NumPy: the readable definition and the tests' oracle, never a fallback."""

from armcore.reference.activations import activate
from armcore.reference.convolution import (
    conv2d,
    conv_transpose2d,
    depthwise_conv2d,
    fully_connected,
)
from armcore.reference.functions import (
    attention,
    avg_pool2d,
    layer_norm,
    matmul,
    max_pool2d,
    resize,
    softmax,
)
from armcore.reference.lowp import gemmlowp, offset_contribution_output_stage

__all__ = [
    "activate",
    "attention",
    "avg_pool2d",
    "conv2d",
    "conv_transpose2d",
    "depthwise_conv2d",
    "fully_connected",
    "gemmlowp",
    "layer_norm",
    "matmul",
    "max_pool2d",
    "offset_contribution_output_stage",
    "resize",
    "softmax",
]

"""Each operator in plain NumPy: the readable definition and the tests' oracle, never a fallback."""

from armcore.reference.convolution import conv2d, depthwise_conv2d, fully_connected
from armcore.reference.lowp import gemmlowp, offset_contribution_output_stage

__all__ = [
    "conv2d",
    "depthwise_conv2d",
    "fully_connected",
    "gemmlowp",
    "offset_contribution_output_stage",
]

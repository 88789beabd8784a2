"""The quantised GEMM and its output stage on an OpenCL device. Needs the `opencl` extra."""

from armcore.opencl._device import devices
from armcore.opencl._gemm import gemmlowp
from armcore.opencl._output_stage import offset_contribution_output_stage
from armcore.opencl._tuner import tuning

__all__ = ["devices", "gemmlowp", "offset_contribution_output_stage", "tuning"]

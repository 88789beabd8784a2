"""The libraries that only the project races, and armcore on the cases that only it has."""

from typing import ClassVar

from armcore._bench import contenders

LIBRARIES = ("armcore", "litert", "onnxruntime", "pytorch", "ncnn", "openvino", "numpy")


class Entrant(contenders.Entrant):
    packages: ClassVar = (__name__, *contenders.Entrant.packages)

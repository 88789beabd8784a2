"""The operator behind each kind of node, and their sharing between a model's plans."""

from __future__ import annotations

import hashlib
import pickle
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from armcore.graph.nodes import Node
from armcore.ops.operator import Operator

OPERATORS = {
    "conv2d": ("conv2d", "Conv2d"),
    "depthwise": ("depthwise", "DepthwiseConv2d"),
    "fully_connected": ("fully_connected", "FullyConnected"),
    "max_pool": ("pool", "MaxPool"),
    "average_pool": ("pool", "AveragePool"),
    "mean": ("mean", "Mean"),
    "binary": ("binary", "Binary"),
    "unary": ("unary", "Unary"),
    "lookup": ("lookup", "Lookup"),
    "quantize": ("quantize", "Quantize"),
    "dequantize": ("quantize", "Dequantize"),
    "softmax": ("softmax", "Softmax"),
    "argmax": ("argmax", "ArgMax"),
    "resize": ("resize", "Resize"),
    "pad": ("pad", "Pad"),
    "copy": ("copy", "Copy"),
}


def operator_class(kind: str) -> Any:
    import importlib

    module, name = OPERATORS[kind]
    return getattr(importlib.import_module(f"armcore.ops.{module}"), name)


def _fingerprint(node: Node) -> bytes:
    digest = hashlib.sha256(node.kind.encode())
    for name, value in sorted(node.options.items()):
        if isinstance(value, np.ndarray):
            digest.update(value.ravel("K"))
            value = (value.shape, value.strides, value.dtype.str)
        digest.update(pickle.dumps((name, value)))
    return digest.digest()


class OperatorPool:
    """Gives nodes with equal options one operator, so that weights are packed once per model."""

    def __init__(self, unpickled: bool) -> None:
        self._unpickled = unpickled  # Then a kernel filter that matches nothing only warns.
        self._operators: WeakValueDictionary[bytes, Operator] = WeakValueDictionary()

    def get(self, node: Node) -> Operator:
        key = _fingerprint(node)
        operator = self._operators.get(key)
        if operator is None:
            cls = operator_class(node.kind)
            operator = cls._unpickle((), node.options) if self._unpickled else cls(**node.options)
            self._operators[key] = operator
        return operator

"""The operator behind each kind of node, and their sharing between a model's plans."""

from __future__ import annotations

import hashlib
import pickle
from weakref import WeakValueDictionary

import numpy as np

from armcore.graph.ir.nodes import Node
from armcore.ops.conv2d import Conv2d
from armcore.ops.depthwise import DepthwiseConv2d
from armcore.ops.matmul.fully_connected import FullyConnected
from armcore.ops.movement.copy import Copy
from armcore.ops.movement.resize import Resize
from armcore.ops.operator import Operator
from armcore.ops.pad import Pad
from armcore.ops.pointwise.binary import Binary
from armcore.ops.pointwise.lookup import Lookup
from armcore.ops.pointwise.quantize import Dequantize, Quantize
from armcore.ops.pointwise.unary import Unary
from armcore.ops.reduce.argmax import ArgMax
from armcore.ops.reduce.mean import Mean
from armcore.ops.reduce.pool import AveragePool, MaxPool
from armcore.ops.reduce.softmax import Softmax

OPERATORS: dict[str, type[Operator]] = {
    "conv2d": Conv2d,
    "depthwise": DepthwiseConv2d,
    "fully_connected": FullyConnected,
    "max_pool": MaxPool,
    "average_pool": AveragePool,
    "mean": Mean,
    "binary": Binary,
    "unary": Unary,
    "lookup": Lookup,
    "quantize": Quantize,
    "dequantize": Dequantize,
    "softmax": Softmax,
    "argmax": ArgMax,
    "resize": Resize,
    "pad": Pad,
    "copy": Copy,
}


def _fingerprint(node: Node) -> bytes:
    digest = hashlib.sha256(node.kind.encode())
    for name, value in sorted(node.options.items()):
        if isinstance(value, np.ndarray):
            digest.update(value.ravel("K").data)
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
            cls = OPERATORS[node.kind]
            operator = cls._unpickle((), node.options) if self._unpickled else cls(**node.options)
            self._operators[key] = operator
        return operator

"""Small networks made for one test."""

from types import SimpleNamespace

import numpy as np

import armcore as ac
from armcore.graph.source import TensorSpec
from tests.graph.tflite_writer import Writer


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def sketch(build, x, optimize=True):
    """A model from `build(builder, input) -> {name: tensor}`, whose output is named "y"."""
    source = SimpleNamespace(
        format="sketch",
        rounding="acl",
        inputs=(TensorSpec("x", x.shape, x.dtype),),
        outputs=(TensorSpec("y", (None,), x.dtype),),
        lower=lambda builder, inputs: {"x": inputs[0], **build(builder, inputs[0])},
    )
    return ac.Model(source, "sketch", None, None, optimize, ac.Limits())


def small_cnn(dtype=np.float32, signature=(-1, -1, -1, 3)):
    """A TFLite classifier for (1, 8, 8, 3), with a tensor of each role that the reader knows."""
    rng, file, quantised = np.random.default_rng(0), Writer(), dtype != np.float32

    def tensor(name, quant=(0.05, -3)):
        return [file.tensor((), dtype, quant if quantised else None, name=name)]

    def parameters(shape, axis):
        if not quantised:
            return [file.constant(0.3 * floats(*size)) for size in (shape, [shape[axis]])]
        scales = np.full(shape[axis], 0.003, np.float32)
        return [
            file.constant(rng.integers(-127, 128, shape, np.int8), (scales, 0, axis)),
            file.constant(rng.integers(-99, 99, shape[axis], np.int32), (0.05 * scales, 0)),
        ]

    add, unit = file.operator, {"StrideH": 1, "StrideW": 1}
    quant = (0.05, -3) if quantised else None
    x = file.input((1, 8, 8, 3), dtype, quant, name="image", signature=signature)
    x = add("PAD", [x, file.constant([[0, 0], [1, 1], [1, 1], [0, 0]])], tensor("padded"))
    x = add(
        "CONV_2D", [x, *parameters((8, 3, 3, 3), 0)], tensor("stem"), "Conv2D", Padding=1, **unit
    )
    x = add("RELU6", [x], tensor("rectified"))
    inputs = [x, *parameters((1, 3, 3, 8), 3)]
    y = add("DEPTHWISE_CONV_2D", inputs, tensor("filtered"), "DepthwiseConv2D", **unit)
    y = add("CONV_2D", [y, *parameters((8, 1, 1, 8), 0)], tensor("mixed"), "Conv2D", **unit)
    y = add("ADD", [x, y], tensor("sum"), "Add")
    y = add("CONCATENATION", [x, y], tensor("joined"), "Concatenation", Axis=3)
    y = add("MAX_POOL_2D", [y], tensor("pooled"), "Pool2D", FilterHeight=2, FilterWidth=2, **unit)
    y = add("RESIZE_BILINEAR", [y, file.constant([5, 5])], tensor("resized"), "ResizeBilinear")
    y = add("MEAN", [y, file.constant([1, 2])], tensor("mean"), "Reducer", KeepDims=True)
    y = add("RESHAPE", [y, file.constant([-1, 16])], tensor("flat"))
    y = add("FULLY_CONNECTED", [y, *parameters((4, 16), 0)], tensor("logits"), "FullyConnected")
    add("SOFTMAX", [y], tensor("scores", (1 / 256, -128)), "Softmax", Beta=1.0)
    file.tensors[-1].update(shape=(1, 4), signature=(signature[0], 4))
    return file

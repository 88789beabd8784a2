"""One convolution layer on other libraries. Each function skips where its library is absent."""

import numpy as np
import pytest

_ACTIVATIONS = {None: 0, "relu": 1, (-1, 1): 2, "relu6": 3}


def _quants(layer):
    return [layer.keywords[f"{name}_quant"] for name in ("input", "weight", "output")]


def _as_tflite(layer, output_shape):
    from tests.graph.tflite_writer import Writer

    source, weight, target = _quants(layer)
    keywords, file = layer.keywords, Writer()
    options = {"FusedActivationFunction": _ACTIVATIONS[keywords.get("activation")]}
    if layer.kind == "fully_connected":
        kind, table, weights, axis = "FULLY_CONNECTED", "FullyConnected", layer.weights.T, 0
    else:
        stride, dilation = keywords.get("stride", 1), keywords.get("dilation", 1)
        options |= {"StrideH": stride, "StrideW": stride}
        options |= {"DilationHFactor": dilation, "DilationWFactor": dilation}
        options["Padding"] = int(keywords.get("padding") != "same")
        kind, table, weights, axis = "CONV_2D", "Conv2D", np.moveaxis(layer.weights, -1, 0), 0
    if layer.kind == "depthwise":
        kind, table, weights, axis = "DEPTHWISE_CONV_2D", "DepthwiseConv2D", layer.weights[None], 3
        options["DepthMultiplier"] = weights.shape[3] // layer.x.shape[3]
    inputs = [
        file.input(layer.x.shape, layer.x.dtype, (source.scale, source.zero_point)),
        file.constant(
            weights, (weight.scale, weight.zero_point, axis * (weights.dtype == np.int8))
        ),
        file.constant(layer.bias, (np.float32(source.scale) * np.float32(weight.scale), 0)),
    ]
    output = file.tensor(output_shape, layer.x.dtype, (target.scale, target.zero_point))
    file.operator(kind, inputs, [output], table, **options)
    return file.serialize()


def on_litert(layer, output_shape, *, xnnpack=False):
    """On LiteRT's reference kernels, or on its XNNPACK delegate."""
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    resolver = litert.OpResolverType.AUTO if xnnpack else litert.OpResolverType.BUILTIN_REF
    interpreter = litert.Interpreter(
        model_content=_as_tflite(layer, output_shape),
        experimental_op_resolver_type=resolver,
        num_threads=1,
    )
    interpreter.allocate_tensors()
    assert any(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details()) == xnnpack
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], layer.x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def on_onnxruntime(layer):
    """As a QLinearConv node; the layer has no activation."""
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    nchw, keywords = layer.as_nchw(), layer.keywords
    source, weight, target = _quants(layer)
    constants = [
        np.float32(source.scale),
        layer.x.dtype.type(source.zero_point),
        nchw.weights,
        np.asarray(weight.scale, np.float32),
        np.full(np.shape(weight.scale), weight.zero_point, layer.weights.dtype),
        np.float32(target.scale),
        layer.x.dtype.type(target.zero_point),
        layer.bias,
    ]
    tensors = [
        onnx.numpy_helper.from_array(np.asarray(c), f"c{i}") for i, c in enumerate(constants)
    ]
    node = onnx.helper.make_node(
        "QLinearConv",
        ["x", *(tensor.name for tensor in tensors)],
        ["y"],
        group=layer.x.shape[3] // nchw.weights.shape[1],
        strides=[keywords.get("stride", 1)] * 2,
        dilations=[keywords.get("dilation", 1)] * 2,
        pads=[keywords.get("padding", 0)] * 4,
    )
    element = onnx.helper.np_dtype_to_tensor_dtype(layer.x.dtype)
    x, y = (onnx.helper.make_tensor_value_info(name, element, None) for name in "xy")
    model = onnx.helper.make_model(
        onnx.helper.make_graph([node], "layer", [x], [y], tensors),
        ir_version=8,
        opset_imports=[onnx.helper.make_opsetid("", 13)],
    )
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {"x": nchw.x})[0].transpose(0, 2, 3, 1)

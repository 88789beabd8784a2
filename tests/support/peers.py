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


def _unsigned(codes, dtype):
    return (np.asarray(codes, np.int64) - np.iinfo(dtype).min).astype(np.uint8)


def on_onnxruntime(layer):
    """As a QLinearConv node; the layer has no activation.

    Without VNNI, its products with int8 weights saturate, while those of uint8 are exact on any
    CPU. So int8 codes and their zero points go in 128 higher, which means the same real values.
    """
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    nchw, keywords = layer.as_nchw(), layer.keywords
    source, weight, target = _quants(layer)
    constants = [
        np.float32(source.scale),
        _unsigned(source.zero_point, layer.x.dtype),
        _unsigned(nchw.weights, layer.weights.dtype),
        np.asarray(weight.scale, np.float32),
        _unsigned(np.full(np.shape(weight.scale), weight.zero_point), layer.weights.dtype),
        np.float32(target.scale),
        _unsigned(target.zero_point, layer.x.dtype),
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
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.UINT8, None) for name in "xy")
    model = onnx.helper.make_model(
        onnx.helper.make_graph([node], "layer", [x], [y], tensors),
        ir_version=8,
        opset_imports=[onnx.helper.make_opsetid("", 13)],
    )
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(model.SerializeToString(), options)
    codes = session.run(None, {"x": _unsigned(nchw.x, layer.x.dtype)})[0].transpose(0, 2, 3, 1)
    return (codes.astype(np.int64) + np.iinfo(layer.x.dtype).min).astype(layer.x.dtype)

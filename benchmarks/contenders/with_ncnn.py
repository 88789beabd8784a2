"""ncnn: one layer called directly, on its packed layout, with pooled memory."""

import tempfile
from pathlib import Path

import ncnn
import numpy as np

from benchmarks.cases import Layer, UnavailableError
from benchmarks.contenders import Prepared
from benchmarks.net import ZERO_POINT, Net

VERSION = ncnn.__version__
_FLOAT32_TAG, _INT8_TAG = 0, 0x000D4B38
_INPUT_ZERO_POINT = ZERO_POINT + 1  # its codes start at -127, so its input is moved up by one
_POOLS = ncnn.UnlockedPoolAllocator(), ncnn.PoolAllocator()  # they must outlive every Mat


def prepare(layer: Layer, threads: int, *, winograd: bool = False) -> Prepared:
    has_winograd = (layer.kernel, layer.stride, layer.dilation, layer.depthwise) == (3, 1, 1, False)
    if winograd and not has_winograd:
        raise UnavailableError("has Winograd only for 3x3 at stride 1")
    net, network = layer.net(), ncnn.Net()
    options = network.opt
    options.num_threads = threads
    options.use_winograd_convolution = winograd
    options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = False
    options.use_bf16_packed = options.use_bf16_storage = False
    options.blob_allocator, options.workspace_allocator = _POOLS
    with tempfile.TemporaryDirectory() as folder:
        parameters, weights = Path(folder, "layer.param"), Path(folder, "layer.bin")
        parameters.write_text(_parameters(layer, net))
        weights.write_bytes(_weights(layer, net))
        if network.load_param(str(parameters)) or network.load_model(str(weights)):
            raise RuntimeError("ncnn could not load the layer")
    planes = np.ascontiguousarray(net.x[0].transpose(2, 0, 1)) + (1 if net.scales else 0)
    x = ncnn.convert_packing(ncnn.Mat(planes).clone(), _block(layer), options)
    y, forward = ncnn.Mat(), network.layers()[1].forward

    def read(_, keep_alive=network) -> np.ndarray:
        unpacked = ncnn.convert_packing(y, 1, options)
        return np.array(unpacked).view(net.x.dtype).transpose(1, 2, 0)[None]

    # By keyword, or a Mat is taken for the list that the other overload wants.
    return Prepared(lambda: forward(bottom_blob=x, top_blob=y, opt=options), read)


def _block(layer: Layer) -> int:
    """The channel block that ncnn would hand this layer inside a network."""
    from numpy._core._multiarray_umath import __cpu_features__ as features

    widest = 16 if features.get("AVX512F") else 8 if features.get("AVX") else 4
    blocks = (8,) if layer.dtype == "int8" else [b for b in (16, 8, 4) if b <= widest]
    return next((block for block in blocks if layer.channels % block == 0), 1)


def _parameters(layer: Layer, net: Net) -> str:
    (step,) = net.steps
    before, after = step.padding
    fields = {0: layer.outputs, 1: layer.kernel, 2: layer.dilation, 3: layer.stride}
    fields |= {4: before, 14: before, 15: after, 16: after, 5: 1, 6: step.weights.size}
    if layer.depthwise:
        fields[7] = step.groups
    # Per-channel scales with int8 output and the padding byte; or ReLU.
    fields |= {8: 101, 18: float(_INPUT_ZERO_POINT % 256)} if net.scales else {9: 1}
    kind = "ConvolutionDepthWise" if layer.depthwise else "Convolution"
    settings = " ".join(f"{key}={value}" for key, value in fields.items())
    return f"7767517\n2 2\nInput input 0 1 input\n{kind} layer 1 1 input output {settings}\n"


def _weights(layer: Layer, net: Net) -> bytes:
    (step,), scales = net.steps, net.scales
    weights = step.oihw_weights
    if not scales:
        return np.uint32(_FLOAT32_TAG).tobytes() + weights.tobytes() + step.bias.tobytes()
    if layer.depthwise and layer.outputs > layer.channels:
        raise UnavailableError("has one int8 scale per group, not per channel")
    # ncnn has no zero points, so both go into the bias. Its scales are the reciprocals of ours.
    sums = step.bias - _INPUT_ZERO_POINT * weights.sum((1, 2, 3), np.int64)
    bias = sums * scales.input * scales.weights + ZERO_POINT * scales.output
    floats = np.float32([*bias, *(1 / scales.weights), 1 / scales.input, 1 / scales.output])
    padding = bytes(-weights.size % 4)
    return np.uint32(_INT8_TAG).tobytes() + weights.tobytes() + padding + floats.tobytes()

"""ncnn, with pooled memory: a layer called directly on its packed layout, or a whole network."""

import tempfile
from pathlib import Path

import ncnn
import numpy as np

from armcore._bench.cases import UnavailableError
from armcore._bench.contenders import Prepared
from armcore._bench.layer import Layer
from armcore._bench.net import Net
from armcore._bench.network import Network
from benchmarks import pnnx

VERSION = ncnn.__version__
_FLOAT32_TAG, _INT8_TAG = 0, 0x000D4B38
_INPUT_ZERO_POINT = -127  # its codes start at -127, so its input is moved up by one
_POOLS = ncnn.UnlockedPoolAllocator(), ncnn.PoolAllocator()  # they must outlive every Mat


def prepare(case: Layer | Network, threads: int, **options) -> Prepared:
    return (_layer if isinstance(case, Layer) else _network)(case, threads, **options)


def _empty_network(threads: int, *, as_installed: bool = False) -> ncnn.Net:
    network = ncnn.Net()
    options = network.opt
    options.num_threads = threads
    if not as_installed:
        options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = False
        options.use_bf16_packed = options.use_bf16_storage = False
    options.blob_allocator, options.workspace_allocator = _POOLS
    return network


def _load(network: ncnn.Net, parameters: Path, weights: Path) -> None:
    if network.load_param(str(parameters)) or network.load_model(str(weights)):
        raise UnavailableError("cannot load it, and may lack one of its layers")


def _network(case: Network, threads: int, *, as_installed: bool = False) -> Prepared:
    """It has no batches, so it takes the samples one by one."""
    inputs = list(case.inputs().values())
    if any(x.dtype != np.float32 or x.ndim < 2 or len(x) != len(inputs[0]) for x in inputs):
        raise UnavailableError("takes only batches of float32")
    network = _empty_network(threads, as_installed=as_installed)
    _load(network, *pnnx.converted(case.file("onnx"), [(1, *x.shape[1:]) for x in inputs]))
    samples = [[ncnn.Mat(x).clone() for x in sample] for sample in zip(*inputs, strict=True)]
    names = sorted(network.output_names(), key=lambda name: (len(name), name))

    def extract(sample: list[ncnn.Mat]) -> list[ncnn.Mat]:
        with network.create_extractor() as extractor:
            for number, x in enumerate(sample):
                extractor.input(f"in{number}", x)
            statuses, outputs = zip(*map(extractor.extract, names), strict=True)
        if any(statuses):
            raise RuntimeError(f"a layer failed, with status {min(statuses)}")
        return outputs

    def read(results: list) -> dict[str, np.ndarray]:
        outputs = (np.stack([np.array(y) for y in ys]) for ys in zip(*results, strict=True))
        return dict(zip(names, outputs, strict=True))

    return Prepared(lambda: [extract(sample) for sample in samples], read)


def _layer(layer: Layer, threads: int, *, winograd: bool = False) -> Prepared:
    has_winograd = (layer.kernel, layer.stride, layer.dilation, layer.depthwise) == (3, 1, 1, False)
    if winograd and not has_winograd:
        raise UnavailableError("has Winograd only for 3x3 at stride 1")
    net, network = layer.net(), _empty_network(threads)
    options = network.opt
    options.use_winograd_convolution = winograd
    with tempfile.TemporaryDirectory() as folder:
        parameters, weights = Path(folder, "layer.param"), Path(folder, "layer.bin")
        parameters.write_text(_parameters(layer, net))
        weights.write_bytes(_weights(layer, net))
        _load(network, parameters, weights)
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
    before, after = step.padding[0]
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
    bias = sums * scales.input * scales.weights + net.zero_point * scales.output
    floats = np.float32([*bias, *(1 / scales.weights), 1 / scales.input, 1 / scales.output])
    padding = bytes(-weights.size % 4)
    return np.uint32(_INT8_TAG).tobytes() + weights.tobytes() + padding + floats.tobytes()

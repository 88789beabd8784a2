"""oneDNN, through the fused channels-last operators that `torch.compile` calls."""

from functools import partial

import numpy as np
import torch
from torch.nn import functional

from armcore._bench.cases import Case
from armcore._bench.contenders import Prepared
from armcore._bench.layer import Layer
from armcore._bench.net import Net, Step, to_signed, to_unsigned

VERSION = torch.__version__
_ACTIVATIONS = {None: ("none", []), "relu": ("relu", []), "relu6": ("hardtanh", [0.0, 6.0])}

torch.set_grad_enabled(False)


def prepare(case: Case, threads: int) -> Prepared:
    activate = partial(torch.set_num_threads, threads)
    activate()  # oneDNN lays out weights for the thread count
    net = case.net()
    run = _layer(net) if isinstance(case, Layer) else _network(net)
    return Prepared(run, _read, activate=activate)


def _read(y: torch.Tensor) -> np.ndarray:
    array = (y.permute(0, 2, 3, 1) if y.ndim == 4 else y).numpy()
    return to_signed(array) if array.dtype == np.uint8 else array


def _channels_last(x: np.ndarray) -> torch.Tensor:
    return torch.tensor(x).permute(0, 3, 1, 2)


def _before(step: Step) -> list[int]:
    return [before for before, _ in step.padding]


def _layer(net: Net):
    (step,) = net.steps
    x = to_unsigned(net.x) if net.scales else net.x
    # PyTorch pads both sides alike, so the odd row and column are added for it beforehand.
    x = _channels_last(np.pad(x, [(0, 0), *((0, b - a) for a, b in step.padding), (0, 0)]))
    return _quantized_conv(net, x) if net.scales else partial(_conv(step, x), x)


def _conv(step: Step, x: torch.Tensor):
    geometry = (_before(step), [*step.stride], [*step.dilation], step.groups)
    weights = torch.ops.mkldnn._reorder_convolution_weight(
        torch.tensor(step.oihw_weights), *geometry, list(x.shape)
    )
    arguments = (weights, torch.tensor(step.bias), *geometry, *_ACTIVATIONS[step.activation], "")
    conv = torch.ops.mkldnn._convolution_pointwise.default
    return lambda x: conv(x, *arguments)


def _quantized_conv(net: Net, x: torch.Tensor):
    (step,), scales, zero_point = net.steps, net.scales, 0
    geometry = ([*step.stride], _before(step), [*step.dilation], step.groups)
    weight_scales = torch.tensor(scales.weights)
    weights = torch.ops.onednn.qconv_prepack(
        torch.tensor(step.oihw_weights), weight_scales, scales.input, zero_point, *geometry, x.shape
    )
    return partial(
        torch.ops.onednn.qconv2d_pointwise.default,
        *(x, scales.input, zero_point),
        *(weights, weight_scales, torch.zeros(len(weight_scales), dtype=torch.int32)),
        torch.tensor(step.bias * scales.input * scales.weights, dtype=torch.float32),
        *geometry,
        *(scales.output, zero_point, None, "none", [], ""),
    )


def _function(step: Step, x: torch.Tensor):
    if step.kind == "conv":
        return _conv(step, x)
    if step.kind == "max_pool":
        return lambda x: functional.max_pool2d(x, step.window, step.stride, _before(step))
    if step.kind == "mean":
        return lambda x: functional.adaptive_avg_pool2d(x, 1).flatten(1)
    if step.kind == "fully_connected":
        weights, bias = torch.tensor(step.weights.T.copy()), torch.tensor(step.bias)
        return lambda x: functional.linear(x, weights, bias)
    return (lambda a, b: (a + b).relu_()) if step.activation else torch.add


def _network(net: Net):
    x, functions = _channels_last(net.x), {}
    last_reader = {name: step.name for step in net.steps for name in step.inputs}

    def run() -> torch.Tensor:
        tensors = {"input": x}
        for step in net.steps:
            inputs = [
                tensors.pop(name) if last_reader[name] == step.name else tensors[name]
                for name in step.inputs
            ]
            if step.name not in functions:  # packing needs the input's shape
                functions[step.name] = _function(step, inputs[0])
            tensors[step.name] = functions[step.name](*inputs)
        return tensors[step.name]

    run()
    return run

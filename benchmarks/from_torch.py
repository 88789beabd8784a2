"""ResNet-18 in PyTorch, through a file and through from_torch: python -m benchmarks.from_torch"""

from __future__ import annotations

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

import armcore as ac


def normalised(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = normalised(inputs, outputs, 3, stride)
        self.second = normalised(outputs, outputs, 3)
        self.skip = nn.Identity() if stride == 1 else normalised(inputs, outputs, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.second(self.first(x).relu()) + self.skip(x)).relu()


def resnet18() -> nn.Module:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = normalised(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    return nn.Sequential(*stem, *map(Block, widths, widths[1:]), *head).eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-t", "--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    ac.set_num_threads(options.threads)
    # On one thread, CPU time leaves out what other processes take.
    clock = time.thread_time if options.threads == 1 else time.perf_counter

    module, x = resnet18().requires_grad_(False), torch.rand(1, 3, 224, 224)
    contenders = {"PyTorch": module, "from_torch": ac.from_torch(module, (x,))}
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(module, (x,), path := Path(folder, "resnet18.onnx"), verbose=False)
        contenders["a file"] = ac.load(path)
    times: dict[str, list[float]] = {name: [] for name in contenders}
    expected = module(x)
    for _ in range(options.rounds):
        for name, run in contenders.items():
            time.sleep(0.05)  # The other library's workers stop spinning.
            np.testing.assert_allclose(run(x), expected, atol=1e-4)
            for _ in range(3):
                start = clock()
                run(x)
                times[name].append(1e3 * (clock() - start))
    for name, taken in times.items():
        print(f"{name:10} median {statistics.median(taken):5.1f} ms, least {min(taken):5.1f} ms")


if __name__ == "__main__":
    main()

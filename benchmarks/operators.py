"""The public operators beside PyTorch's, on one thread: the least CPU time of alternating runs.

Run `python -m benchmarks.operators [WORD]` where PyTorch is installed.
"""

import sys
import time
from functools import partial

import numpy as np
import torch
from torch.nn import functional

import armcore as ac

rng = np.random.default_rng(0)


def arrays(*shapes):
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def bound(ours, theirs, *operands):
    return partial(ours, *operands), partial(theirs, *map(torch.from_numpy, operands))


def image_cases():
    for n, c, side in [(1, 64, 112), (1, 3, 512), (1, 4, 4)]:
        (planar,) = arrays((n, c, side, side))
        packed = planar.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2)
        window, size = {"stride": 2, "padding": 1}, side * 3 // 2
        for name, ours, theirs in [
            ("max_pool2d", partial(ac.max_pool2d, window=3, **window),
             partial(functional.max_pool2d, kernel_size=3, **window)),
            ("avg_pool2d", partial(ac.avg_pool2d, window=2),
             partial(functional.avg_pool2d, kernel_size=2)),
            ("resize linear", partial(ac.resize, size=size),
             partial(functional.interpolate, size=size, mode="bilinear")),
            ("resize nearest", partial(ac.resize, size=size, mode="nearest"),
             partial(functional.interpolate, size=size)),
        ]:  # fmt: skip
            ours = partial(ours, layout="NCHW", order="K")
            yield f"{name} {planar.shape} planar", *bound(ours, theirs, planar)
            yield f"{name} {planar.shape} channels-last", *bound(ours, theirs, packed)


def cases():
    for shape in [(2, 8), (4096, 10), (4096, 49), (1536, 128), (2364, 197), (64, 1000), (8, 32000)]:
        yield f"softmax {shape}", *bound(ac.softmax, partial(torch.softmax, dim=-1), *arrays(shape))
    for shape in [(2, 8), (197, 768), (3136, 96)]:
        operands = arrays(shape, shape[1], shape[1])
        theirs = partial(lambda n, x, *terms: functional.layer_norm(x, n, *terms), shape[1:])
        yield f"layer_norm {shape}", *bound(ac.layer_norm, theirs, *operands)
    for name in ("relu", "silu", "gelu", "tanh"):
        ours = partial(ac.activate, activation=name)
        yield f"activate {name}", *bound(ours, getattr(functional, name), *arrays((197, 768)))
    for shapes in [
        ((4, 4), (4, 4)),
        ((512, 512), (512, 512)),
        ((12, 197, 64), (12, 64, 197)),
        ((64, 4, 256), (256, 256)),
        ((1024,), (1024, 1024)),
        ((1024, 1024), (1024,)),
        ((100000,), (100000,)),
    ]:
        yield f"matmul {shapes}", *bound(ac.matmul, torch.matmul, *arrays(*shapes))
    for queries, keys in [(197, 197), (1, 512)]:
        operands = arrays((1, 12, queries, 64), *[(1, 12, keys, 64)] * 2)
        theirs = functional.scaled_dot_product_attention
        yield f"attention {queries} by {keys}", *bound(ac.attention, theirs, *operands)
    for rows in (1, 197):
        x, weights = arrays((rows, 768), (768, 768))
        theirs = partial(functional.linear, weight=torch.from_numpy(weights))
        yield f"Linear {x.shape}", *bound(ac.Linear(weights, layout="NCHW"), theirs, x)
    for size in (2, 4):
        x, weights = arrays((1, 128, 28, 28), (128, 64, size, size))
        ours = ac.ConvTranspose2d(weights, stride=2, layout="NCHW")
        theirs = partial(functional.conv_transpose2d, weight=torch.from_numpy(weights), stride=2)
        yield f"ConvTranspose2d {weights.shape}", *bound(ours, theirs, x)
    yield from image_cases()


def seconds(function, calls):
    start = time.process_time()
    for _ in range(calls):
        function()
    return (time.process_time() - start) / calls


def main(word=""):
    ac.set_num_threads(1)
    torch.set_num_threads(1)
    print(f"{'microseconds':56}{'armcore':>10}{'PyTorch':>10}{'ratio':>7}")
    for name, *pair in cases():
        if word in name:
            np.testing.assert_allclose(pair[0](), pair[1](), rtol=1e-3, atol=1e-3, err_msg=name)
            calls = max(1, int(0.002 / max(seconds(pair[0], 1), 1e-6)))
            ours, theirs = np.min([[seconds(f, calls) for f in pair] for _ in range(7)], 0) * 1e6
            print(f"{name:56}{ours:10.1f}{theirs:10.1f}{ours / theirs:7.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Time the OpenCL back end by device events on resident data: python -m benchmarks.opencl

The output stage is compared with a device copy. Where PyTorch sees a CUDA device of the same name,
the GEMM is compared with cuBLASLt's bare product (torch._int_mm), and with that product followed by
the same stage in eager PyTorch. Every result is checked.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import importlib.util
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from armcore import opencl
from armcore.opencl._device import choose_queue
from armcore.ops.output_stage import OutputStage
from armcore.reference import lowp as reference

ROUNDS = 7
CALLS = 20
A_ZERO_POINT, B_ZERO_POINT = -7, 3


def time_opencl(queue: Any, call: Callable[[], Any]) -> float:
    """Median seconds a call, from end event to end event, so the gaps between kernels count."""
    call().wait()
    times = []
    for _ in range(ROUNDS):
        # The device waits until everything is enqueued, which keeps Python out of the times.
        gate = cl.UserEvent(queue.context)
        cl.enqueue_barrier(queue, wait_for=[gate])
        try:
            events = [call() for _ in range(CALLS + 1)]
        finally:
            gate.set_status(cl.command_execution_status.COMPLETE)
        queue.finish()
        times.append((events[-1].profile.end - events[0].profile.end) / CALLS * 1e-9)
    return statistics.median(times)


def time_torch(torch: Any, call: Callable[[], Any]) -> float:
    """The same for PyTorch, where a replayed graph keeps Python out of the times."""
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(CALLS):
            call()
    times = []
    for _ in range(ROUNDS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / CALLS * 1e-3)
    return statistics.median(times)


def find_torch(queue: Any) -> Any:
    if importlib.util.find_spec("torch") is None:
        return None
    import torch

    same = torch.cuda.is_available() and torch.cuda.get_device_name() == queue.device.name
    return torch if same else None


def make_stage(rng: np.random.Generator, kind: str, channels: int) -> OutputStage:
    if kind == "float":
        return OutputStage(rng.uniform(1, 2, channels) / 2**14, offset=5, dtype=np.int8, kind=kind)
    return OutputStage(rng.integers(2**30, 2**31, channels), 13, offset=5, dtype=np.int8)


def check(name: str, result: np.ndarray, expected: np.ndarray) -> None:
    if not np.array_equal(result, expected):
        raise SystemExit(f"{name}: wrong result")


def copy_bandwidth(queue: Any, torch: Any, rng: np.random.Generator, size: int) -> float:
    """Bytes read and written a second, by the faster of OpenCL's copy and PyTorch's."""
    host = rng.integers(0, 2**31, (size, size), np.int32)
    source = cl_array.to_device(queue, host)
    target = cl_array.empty_like(source)
    times = {"OpenCL": time_opencl(queue, lambda: cl.enqueue_copy(queue, target.data, source.data))}
    if torch:
        tensor = torch.from_numpy(host).cuda()
        times["PyTorch"] = time_torch(torch, functools.partial(tensor.clone().copy_, tensor))
    for name, seconds in times.items():
        print(f"device copy, {name}: {2 * host.nbytes / seconds / 1e9:.0f} GB/s")
    return 2 * host.nbytes / min(times.values())


def time_stage(queue: Any, rng: np.random.Generator, rows: int, columns: int, stage: Any) -> float:
    shapes = {"mm": (rows, columns), "sum_col": columns, "sum_row": rows, "bias": columns}
    host = {name: rng.integers(-(2**17), 2**17, shape, np.int32) for name, shape in shapes.items()}
    resident = {name: cl_array.to_device(queue, array) for name, array in host.items()}
    out = cl_array.zeros(queue, (rows, columns), stage.dtype)
    rest = {"stage": stage, "k": 64, "a_zero_point": A_ZERO_POINT, "b_zero_point": B_ZERO_POINT}
    call = functools.partial(opencl.offset_contribution_output_stage, **resident, **rest, out=out)
    seconds = time_opencl(queue, lambda: call().events[-1])
    sample = host | {name: host[name][::17] for name in ("mm", "sum_row")}
    check("stage", out.get()[::17], reference.offset_contribution_output_stage(**sample, **rest))
    return seconds


def race_stage(queue: Any, torch: Any, rng: np.random.Generator, size: int) -> None:
    limit = copy_bandwidth(queue, torch, rng, size)
    print("\n| Output stage | Kind | Scales | µs | GB/s | Of a copy |\n|---|---|---|---|---|---|")
    for kind in ("fixedpoint", "float"):
        for columns in (size, size - 1):
            for scales, channels in (("per tensor", 1), ("per channel", columns)):
                seconds = time_stage(queue, rng, size, columns, make_stage(rng, kind, channels))
                rate = 5 * size * columns / seconds
                print(
                    f"| {size}x{columns} | {kind} | {scales} | {seconds * 1e6:.1f} "
                    f"| {rate / 1e9:.0f} | {rate / limit:.0%} |"
                )


def time_torch_gemm(
    torch: Any, a: np.ndarray, b: np.ndarray, bias: np.ndarray, stage: Any, expected: np.ndarray
) -> tuple[float, float]:
    """Seconds for the bare product, and with the stage. The sums are made beforehand, for free."""
    column_term = bias - A_ZERO_POINT * b.sum(0) + A_ZERO_POINT * B_ZERO_POINT * len(b)
    row_term = -B_ZERO_POINT * a.sum(1, keepdims=True)
    terms = (column_term.astype(np.int32), row_term.astype(np.int32))
    left, right, multipliers, column, row = (
        torch.tensor(array, device="cuda") for array in (a, b, stage.multipliers, *terms)
    )
    shift = int(stage.shifts[0])
    products = [functools.partial(torch._int_mm, left, x) for x in (right, right.T.contiguous().T)]
    times = {product: time_torch(torch, product) for product in products}
    product = min(times, key=times.__getitem__)

    def with_stage() -> Any:
        x = product().add_(column).add_(row)
        if stage.kind == "float":
            x = (x * multipliers).round_()
        else:
            x = x.long().mul_(multipliers).add_(2**30).bitwise_right_shift_(31).int()
            x = x.add_(x >> 31).add_(1 << shift - 1).bitwise_right_shift_(shift)
        return x.add_(stage.offset).clamp_(*stage.bounds).to(torch.int8)

    check("PyTorch against armcore", with_stage().cpu().numpy(), expected)
    return times[product], time_torch(torch, with_stage)


def race_gemm(queue: Any, torch: Any, rng: np.random.Generator, size: int) -> None:
    print("\n| GEMM | Kind | µs | TOPS | cuBLASLt's TOPS | Of cuBLASLt | Against PyTorch + stage |")
    print("|---|---|---|---|---|---|---|")
    for n, kind in ((size, "fixedpoint"), (size, "float"), (size - 1, "fixedpoint")):
        a, b = rng.integers(-128, 128, (2, n, n), np.int8)
        bias = rng.integers(-(2**17), 2**17, n, np.int32)
        stage = make_stage(rng, kind, n)
        rest = {"stage": stage, "a_zero_point": A_ZERO_POINT, "b_zero_point": B_ZERO_POINT}
        left, right, resident_bias = (cl_array.to_device(queue, x) for x in (a, b, bias))
        out = cl_array.zeros(queue, (n, n), stage.dtype)
        call = functools.partial(opencl.gemmlowp, left, right, bias=resident_bias, **rest, out=out)
        seconds = time_opencl(queue, lambda call=call: call().events[-1])
        check("gemmlowp", out.get()[::511], reference.gemmlowp(a[::511], b, bias=bias, **rest))
        operations = 2 * n**3 / 1e12
        rivals = "| |"
        if torch and n % 8 == 0:  # torch._int_mm takes no other sizes.
            bare, staged = time_torch_gemm(torch, a, b, bias, stage, out.get())
            rivals = f"{operations / bare:.0f} | {bare / seconds:.2f} | {staged / seconds:.2f}x"
        print(f"| {n}^3 | {kind} | {seconds * 1e6:.1f} | {operations / seconds:.3g} | {rivals} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stage-size", type=int, default=8192)
    parser.add_argument("--gemm-size", type=int, default=4096)
    parser.add_argument("--tune", metavar="FILE", help="use the tuner, with this file")
    arguments = parser.parse_args()
    context = choose_queue(None, {}).context
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    torch = find_torch(queue)
    print(
        f"{queue.device.name}, driver {queue.device.driver_version}, pyopencl {cl.VERSION_TEXT}, "
        + (f"PyTorch {torch.__version__}" if torch else "no PyTorch on this device")
    )
    rng = np.random.default_rng(0)
    with opencl.tuning(arguments.tune) if arguments.tune else contextlib.nullcontext():
        race_stage(queue, torch, rng, arguments.stage_size)
        race_gemm(queue, torch, rng, arguments.gemm_size)


if __name__ == "__main__":
    main()

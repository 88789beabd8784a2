"""pyopencl arrays as arguments: views, queues and events."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from armcore import opencl
from armcore.opencl import _programs
from armcore.ops.output_stage import OutputStage
from armcore.reference import lowp as reference
from tests.support import assert_same_bits
from tests.support.lowp import random_gemm_call, random_stage, random_stage_call

STAGE, GEMM = "offset_contribution_output_stage", "gemmlowp"
both_functions = pytest.mark.parametrize("function", [STAGE, GEMM])


def make_call(function, seed=0):
    rng = np.random.default_rng(seed)
    if function == STAGE:
        return random_stage_call(rng, (2, 3, 8, 16), random_stage(rng))
    return random_gemm_call(rng, (2, 3, 8, 16), (2, 3, 16, 16)) | {"stage": random_stage(rng)}


def run(function, call, **more):
    return getattr(opencl, function)(**call | more)


def expect(function, call):
    return getattr(reference, function)(**call)


def device_view(cl, queue, array):
    """Upload all the memory behind a NumPy view, and return it and the same view of it."""
    whole = array.base
    resident = cl.array.to_device(queue, whole.reshape(-1).view(np.uint8))
    offset = array.ctypes.data - whole.ctypes.data
    view = cl.array.Array(
        queue, array.shape, array.dtype, data=resident.data, offset=offset, strides=array.strides
    )
    return resident, view


def views_like(array):
    """Views with the shape and values of `array`, in other layouts."""
    shape, dtype = array.shape, array.dtype
    views = [
        np.zeros(shape, dtype)[::-1],
        np.zeros(shape[::-1], dtype).T,
        np.zeros((*shape[:-2], *shape[:-3:-1]), dtype).swapaxes(-1, -min(2, len(shape))),
        np.zeros((*shape, 2), dtype)[..., 1],
        np.zeros((*shape[:-1], shape[-1] + 8), dtype)[..., :-8],
        np.zeros(array.size + 1, dtype)[1:].reshape(shape),
        np.zeros(array.nbytes + 1, np.uint8)[1:].view(dtype).reshape(shape),
        np.zeros(shape, dtype.newbyteorder())[...],
    ]
    for view in views:
        view[...] = array
    return views


@both_functions
def test_the_result_is_of_the_kind_that_came(cl, queue, to_device, function):
    call = make_call(function)
    resident, expected = to_device(call), expect(function, call)
    for arguments in (resident, resident | {"bias": call["bias"]}):
        result = run(function, arguments)
        assert isinstance(result, cl.array.Array)
        assert result.queue == queue
        assert_same_bits(result.get(), expected)
    assert isinstance(run(function, call, bias=resident["bias"]), np.ndarray)
    assert_same_bits(run(function, resident, out=~expected), expected)
    assert_same_bits(run(function, call, **to_device({"out": ~expected})).get(), expected)


@pytest.mark.parametrize(
    ("function", "name"),
    [(STAGE, name) for name in ("mm", "sum_col", "sum_row", "bias")]
    + [(GEMM, name) for name in ("a", "b", "bias")],
)
def test_an_input_may_be_any_view(cl, queue, function, name):
    call = make_call(function)
    for view in [*views_like(call[name]), np.broadcast_to(call[name][:1].copy(), call[name].shape)]:
        out = ~expect(function, call)
        run(function, call | {name: device_view(cl, queue, view)[1]}, out=out)
        assert_same_bits(out, expect(function, call | {name: view}))


@pytest.mark.parametrize(("function", "more"), [(STAGE, {}), (GEMM, {}), (GEMM, {"stage": None})])
def test_out_may_be_any_view_and_nothing_around_it_changes(cl, queue, function, more):
    call = make_call(function) | more
    expected = expect(function, call)
    for view in views_like(~expected):
        whole, out = device_view(cl, queue, view)
        assert run(function, call, out=out) is out
        view[...] = expected
        assert whole.get().tobytes() == view.base.tobytes()


def test_out_may_overlap_the_accumulators(cl, queue, to_device):
    rng = np.random.default_rng(1)
    call = random_stage_call(rng, (512, 512), random_stage(rng))
    for as_sub_buffer in (False, True):
        resident = to_device(call)
        data, offset = resident["mm"].data, 3 * 512 * 512
        if as_sub_buffer:
            data, offset = data.get_sub_region(offset, 512 * 512), 0
        out = cl.array.Array(queue, (512, 512), np.uint8, data=data, offset=offset)
        assert_same_bits(run(STAGE, resident, out=out).get(), expect(STAGE, call))


def test_empty_device_arrays(to_device):
    for a_shape, b_shape in (((0, 4), (4, 3)), ((2, 0), (0, 3))):
        call = random_gemm_call(np.random.default_rng(2), a_shape, b_shape)
        assert_same_bits(run(GEMM, to_device(call)).get(), expect(GEMM, call))


@both_functions
def test_calls_do_not_block_and_wait_for_their_inputs(cl, queue, to_device, function):
    call = make_call(function)
    expected = expect(function, call)
    resident = to_device(call | {"out": ~expected, "bias": call["bias"] * 0})
    true_bias = cl.array.to_device(queue, call["bias"])
    run(function, resident).finish()
    other_queue, gate = cl.CommandQueue(queue.context), cl.UserEvent(queue.context)
    bias = resident["bias"]
    bias.add_event(cl.enqueue_copy(other_queue, bias.data, true_bias.data, wait_for=[gate]))
    other_queue.flush()
    with ThreadPoolExecutor(1) as pool:
        try:
            outs = [resident["out"]] * 20 + [None] * 3
            calls = pool.submit(lambda: [run(function, resident, out=out) for out in outs])
            results = calls.result(timeout=60)
            status = results[-1].events[-1].command_execution_status
        finally:
            gate.set_status(cl.command_execution_status.COMPLETE)
    assert status != cl.command_execution_status.COMPLETE
    for result in results:
        assert_same_bits(result.get(), expected)


@both_functions
def test_an_out_of_order_queue(cl, queue, to_device, function):
    unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    if not queue.device.queue_properties & unordered:
        pytest.skip("the device has only in-order queues")
    other = cl.CommandQueue(queue.context, properties=unordered)
    calls = [make_call(function, seed) for seed in range(8)]
    results = [run(function, resident, queue=other) for resident in list(map(to_device, calls))]
    for call, result in zip(calls, results, strict=True):
        assert result.queue == other
        assert_same_bits(result.get(), expect(function, call))


@both_functions
def test_many_threads_share_a_queue(function):
    calls = [make_call(function, seed) for seed in range(40)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda call: run(function, call), calls))
    for call, result in zip(calls, results, strict=True):
        assert_same_bits(result, expect(function, call))


def test_arrays_of_another_context_bring_their_own_queue(cl, queue, to_device):
    call = make_call(STAGE)
    other = cl.CommandQueue(cl.Context([queue.device]))
    resident = to_device(call, other)
    assert_same_bits(run(STAGE, resident).get(), expect(STAGE, call))
    detached = run(STAGE, call, mm=resident["mm"].with_queue(None))
    assert_same_bits(detached.get(), expect(STAGE, call))
    with pytest.raises(ValueError, match="mm belongs to another OpenCL context"):
        run(STAGE, resident, queue=queue)


@both_functions
def test_arrays_from_a_memory_pool_or_in_shared_virtual_memory(cl, queue, function):
    from pyopencl import characterize, tools

    allocators = [tools.MemoryPool(tools.ImmediateAllocator(queue))]
    if characterize.has_coarse_grain_buffer_svm(queue.device):
        allocators.append(tools.SVMAllocator(queue.context, queue=queue))
    call = make_call(function)
    expected = expect(function, call)
    for allocator in allocators:
        resident = {
            name: cl.array.to_device(queue, value, allocator=allocator)
            for name, value in (call | {"out": ~expected}).items()
            if isinstance(value, np.ndarray)
        }
        assert_same_bits(run(function, call | resident).get(), expected)
        resident.clear()
        queue.finish()
        assert_same_bits(run(function, call), expected)


def test_a_read_only_buffer_is_refused_as_out(cl, queue):
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_ONLY, 768)
    out = cl.array.Array(queue, (2, 3, 8, 16), np.uint8, data=buffer)
    with pytest.raises(ValueError, match="out is read-only"):
        run(STAGE, make_call(STAGE), out=out)


@both_functions
def test_new_scales_and_zero_points_do_not_rebuild(monkeypatch, function):
    call = make_call(function)
    run(function, call)
    monkeypatch.setattr(_programs, "DeviceKernel", lambda *_: pytest.fail("a program was built"))
    for zero_point, shift in ((0, 12), (200, -1), (-5, 0)):
        call |= {"a_zero_point": zero_point, "b_zero_point": -zero_point}
        call["stage"] = OutputStage(2**21 + zero_point, shift, offset=zero_point)
        assert_same_bits(run(function, call), expect(function, call))

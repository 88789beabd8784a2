"""From empty tensors to impossible ones."""

import os

import numpy as np
import pytest

import armcore as ac
from tests.safety import jobs
from tests.support.arrays import assert_same_bits
from tests.support.processes import run_python


@pytest.mark.parametrize("name", jobs.JOBS)
def test_an_empty_batch_gives_an_empty_result(name):
    call, x = jobs.make(name), jobs.image(name, 32)
    assert_same_bits(call(x[:0]), call(x)[:0])


@pytest.mark.parametrize("batch", [2**37, 2**45])
@pytest.mark.parametrize("name", jobs.OPERATORS)
def test_an_impossible_output_is_a_memory_error(name, batch):
    op, x = jobs.make(name), jobs.image(name, 16)
    expected = op(x)
    with pytest.raises(MemoryError):
        op(np.broadcast_to(x, (batch, *x.shape[1:])))
    assert_same_bits(op(x), expected)


def test_an_impossible_padding_is_a_memory_error():
    with pytest.raises(MemoryError):
        ac.pad(np.ones(3, np.float32), 2**50)


@pytest.mark.parametrize("name", jobs.OPERATORS)
def test_scratch_does_not_grow_with_the_image(name):
    op, (_, dtype, channels) = jobs.make(name), jobs.JOBS[name]

    def scratch(batch, height, width):
        return op.plan((batch, height, width, channels), dtype).working_size

    usual = scratch(1, 224, 224)
    for larger in [(10, 224, 224), (1, 2240, 224), (1, 224, 2240), (1, 2240, 2240)]:
        assert scratch(*larger) <= max(1.5 * usual, 1 << 20), larger


_GROWTH = """
    import mmap
    import numpy as np
    import armcore as ac
    from tests.safety import jobs

    def resident():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * mmap.PAGESIZE

    def growth(call, warm_up, count):
        for index in range(warm_up + count):
            if index == warm_up:
                before = resident()
            call(index)
        return resident() - before
"""
needs_proc = pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="needs /proc")


@needs_proc
def test_memory_is_flat_over_100000_calls():
    code = """
    for name in jobs.OPERATORS:
        op, x = jobs.make(name), jobs.image(name, 4)
        print(name, growth(lambda _: op(x), 1000, 100_000))
    from tests.safety.stored_pickles import load
    for name in ("model_tflite", "model_onnx"):
        try:
            model, x, _ = load(name)
        except ImportError:
            continue
        print(name, growth(lambda _: model(x), 1000, 100_000))
    """
    for name, grown in map(str.split, run_python(_GROWTH + code).splitlines()):
        # The smallest block that malloc could lose on each call would make 3 MB.
        assert int(grown) < 1 << 20, name


@needs_proc
def test_memory_is_flat_over_a_stream_of_new_shapes():
    code = """
    for name in jobs.OPERATORS:
        op, x = jobs.make(name), jobs.image(name, 48)
        shapes = np.random.default_rng(0).permutation(list(np.ndindex(40, 40))) + 4
        print(name, growth(lambda i: op(x[:, : shapes[i, 0], : shapes[i, 1]]), 400, 800))
    """
    for name, grown in map(str.split, run_python(_GROWTH + code).splitlines()):
        assert int(grown) < 1 << 20, name


def _repeated(pattern, axis, count):
    """`pattern` repeated along an axis, without a temporary of the result's size."""
    return np.concatenate([pattern] * count, axis)


@pytest.mark.slow
@pytest.mark.parametrize("axis", [0, 1], ids=["many images", "one image"])
@pytest.mark.parametrize("name", ["depthwise_int8", "gemm_int8", "pad"])
def test_over_2_to_the_31_elements(name, axis):
    # An odd period, so that an offset that wrapped would land on other values.
    pattern = jobs.values((1, 61, 1021, jobs.CHANNELS), np.int8)
    op, count = jobs.make(name), 2**31 // pattern.size + 9
    y = op(_repeated(pattern, axis, count))
    assert y.size > 2**31
    if axis == 0:
        expected = op(pattern)[0]
        assert all(np.array_equal(image, expected) for image in y)
        return
    three = op(_repeated(pattern, 1, 3))[0]
    assert_same_bits(y[0, -122:], three[-122:])
    starts = range(61, 61 * (count - 1), 61)
    assert all(np.array_equal(y[0, row : row + 61], three[61:122]) for row in starts)


@pytest.mark.slow
def test_an_output_stage_over_2_to_the_31_elements():
    pattern, stage = jobs.values((1, 61, 1021), np.int32), ac.OutputStage(2**30, offset=100)
    mm = np.broadcast_to(pattern, (2**31 // pattern.size + 9, 61, 1021))
    y = ac.offset_contribution_output_stage(mm, stage, k=1)
    expected = ac.offset_contribution_output_stage(pattern, stage, k=1)[0]
    assert all(np.array_equal(batch, expected) for batch in y)

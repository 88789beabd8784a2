"""Arrays that arrive through the buffer protocol or DLPack."""

import array
import tracemalloc

import numpy as np
import pytest

import armcore as ac
from tests.safety import jobs
from tests.support.arrays import assert_same_bits


class DLPackOnly:
    def __init__(self, values):
        self.__dlpack__ = values.__dlpack__
        self.__dlpack_device__ = values.__dlpack_device__


def as_tensor(values):
    return pytest.importorskip("torch").from_numpy(values)


wrappers = pytest.mark.parametrize("wrap", [memoryview, DLPackOnly, as_tensor])


def peak_memory(call):
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@wrappers
@pytest.mark.parametrize("name", jobs.OPERATORS)
def test_an_operator_reads_and_writes_in_place(name, wrap):
    op, x = jobs.make(name), jobs.image(name, 128)
    expected = op(x)
    out = np.zeros_like(expected)
    foreign_x, foreign_out = wrap(x), wrap(out)
    assert peak_memory(lambda: op(foreign_x, foreign_out)) < x.nbytes / 4
    assert_same_bits(out, expected)


@wrappers
def test_a_model_reads_in_place(wrap):
    model, x = jobs.make("model"), jobs.image("model", 128)
    foreign = wrap(x)
    assert peak_memory(lambda: model(foreign)) < x.nbytes / 4
    assert_same_bits(model(foreign), model(x))


@wrappers
def test_weights_and_strided_inputs(wrap):
    weights, bias = jobs.values((3, 3, 4, 5)), jobs.values(5)
    x = jobs.values((2, 4, 9, 18)).transpose(0, 2, 3, 1)[:, :, ::2]
    assert_same_bits(ac.conv2d(wrap(x), wrap(weights), wrap(bias)), ac.conv2d(x, weights, bias))


def test_the_standard_librarys_buffers():
    assert ac.pad(array.array("h", [1, -2]), 1).tolist() == [0, 1, -2, 0]
    assert ac.pad(b"\x01\x02", 1, "edge").tolist() == [1, 1, 2, 2]


def test_a_read_only_buffer_is_refused_as_out():
    with pytest.raises(ValueError, match="out is read-only"):
        ac.pad(b"\x01\x02", 1, out=bytes(4))


def test_a_tensor_that_cannot_be_shared_is_named():
    x = as_tensor(jobs.image("gemm")).requires_grad_()
    with pytest.raises(TypeError, match=r"x must be an array.*detach"):
        jobs.make("gemm")(x)


@pytest.mark.parametrize("name", ["weights", "bias"])
def test_a_parameter_that_cannot_be_shared_is_named(name):
    arguments = {"weights": jobs.values((3, 3, 4, 5)), "bias": jobs.values(5)}
    arguments[name] = as_tensor(arguments[name]).requires_grad_()
    with pytest.raises(TypeError, match=rf"{name} must be an array.*detach"):
        ac.Conv2d(**arguments)


def test_a_type_that_numpy_lacks_is_named():
    with pytest.raises(TypeError, match=r"x must be an array.*bfloat16"):
        jobs.make("gemm")(as_tensor(jobs.image("gemm")).bfloat16())

"""A kernel call takes up to 16 tensors, alone or in a network."""

import ctypes

import numpy as np
import pytest

from armcore._native.scheduler import Program
from armcore.runtime.kernel import Kernel

_RUN = ctypes.CFUNCTYPE(
    None, ctypes.c_void_p, ctypes.c_void_p, ctypes.POINTER(ctypes.c_void_p), ctypes.c_void_p
)


def launch(kernel, tensors, threads):
    kernel.launch(tuple(tensors), threads)


def run_as_step(kernel, tensors, threads):
    Program([(kernel, [(index, 0) for index in range(len(tensors))])]).run(tensors, threads)


@pytest.fixture
def spy():
    """A kernel of two workloads, and the 16 pointers that each was given."""
    seen = []
    function = _RUN(lambda args, window, tensors, thread: seen.append(tensors[:16]))
    routine = ctypes.cast(function, ctypes.c_void_p).value, b""
    return Kernel("spy", routine, [(0, 2, 1)], split_dimension=0, keep=function), seen


@pytest.mark.parametrize("call", [launch, run_as_step])
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("count", [1, 4, 5, 16])
def test_every_tensor_arrives_in_order_and_the_rest_are_null(spy, call, threads, count):
    kernel, seen = spy
    tensors = [np.zeros(1) for _ in range(count)]
    call(kernel, tensors, threads)
    assert seen == [[tensor.ctypes.data for tensor in tensors] + [None] * (16 - count)] * threads


@pytest.mark.parametrize("call", [launch, run_as_step])
def test_a_seventeenth_is_refused_before_anything_runs(spy, call):
    kernel, seen = spy
    with pytest.raises(ValueError, match="at most 16 tensors, got 17"):
        call(kernel, [np.zeros(1)] * 17, 1)
    assert seen == []

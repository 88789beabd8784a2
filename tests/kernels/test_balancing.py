"""Threads that take over each other's work compute each output once, and to the same bits."""

import ctypes
import itertools
import math
import threading
import time

import numpy as np
import pytest

from armcore._native.scheduler import Task
from armcore.runtime.cpu import TARGET
from armcore.runtime.tensor import TensorInfo
from tests.kernels.test_chain import fuse_with_cache, run_apart
from tests.safety.jobs import needs_openmp
from tests.support import assert_same_bits, poisoned
from tests.support.convolutions import random_layer
from tests.support.engines import FORMS, force, using
from tests.support.weighted import Bound

pytestmark = needs_openmp

Triples = ctypes.c_ssize_t * 3 * 6
Run = ctypes.CFUNCTYPE(
    None, ctypes.c_void_p, ctypes.POINTER(Triples), ctypes.c_void_p, ctypes.POINTER(ctypes.c_int)
)
LONGEST_WAIT = 60


def points(triples):
    return math.prod((end - start) // step for start, end, step in triples)


def watched(kernel, watch):
    """`watch(thread_id, window, compute)` stands between the scheduler and the kernel."""
    address, args = kernel.routine

    @Run
    def run(args, window, tensors, thread):
        triples = [tuple(triple) for triple in window.contents]
        watch(thread[0], triples, lambda: Run(address)(args, window, tensors, thread))

    dimension, is_dynamic, threshold, parallelisable = kernel.policy
    routine = ctypes.cast(run, ctypes.c_void_p).value, args
    policy = dimension, is_dynamic, threshold, 1, parallelisable, kernel.scratch_size, 0
    rest = kernel.name, (run, kernel), 0, *kernel.balancing
    task = Task(routine, kernel.triples, *policy, *rest)
    task.is_users = True  # Or else a team that is resting would leave it to one thread.
    return task


class Straggler:
    """The last thread stays in its first piece until the others have done all the rest."""

    def __init__(self, kernel, threads):
        self.left, self.last, self.pieces = points(kernel.triples), threads - 1, []
        self.held, self.changed = 0, threading.Condition()

    def __call__(self, thread_id, window, compute):
        with self.changed:
            if thread_id == self.last and not self.held:
                self.held = points(window)
                self.changed.notify_all()
                self.changed.wait_for(lambda: self.left == self.held, LONGEST_WAIT)
            else:
                self.changed.wait_for(lambda: self.held, LONGEST_WAIT)
        compute()
        with self.changed:
            self.left -= points(window)
            self.pieces.append((thread_id, window))
            self.changed.notify_all()


def check_with_straggler(kernel, inputs, expected, threads=2):
    straggler, out = Straggler(kernel, threads), poisoned(expected)
    assert len(kernel.workloads(threads)) == threads
    watched(kernel, straggler).launch((out, *inputs), threads)
    assert_same_bits(out, expected)
    assert straggler.left == 0
    assert [thread_id for thread_id, _ in straggler.pieces].count(straggler.last) == 1
    assert len(straggler.pieces) > threads


def configured(layer):
    """Its kernel, its inputs, and what one thread makes of them."""
    op, x = Bound(layer), TensorInfo.of(layer.x)
    expected = op._run((layer.x,))
    kernel = op.planner(x)(TensorInfo.of(expected), x)
    kernel.launch((expected, layer.x), 1)
    return kernel, [layer.x], expected


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr("armcore.runtime.threads.usable_cores", lambda: 2)


@pytest.mark.parametrize("threads", [2, 3])
@pytest.mark.parametrize(
    ("kind", "kernel", "types", "shape", "size", "width"),
    [
        ("conv", "gemm", "f32", (1, 37, 41, 48), 1, 96),
        ("conv", "gemm", "f16", (1, 3, 3, 100), 3, 1300),
        ("conv", "gemm", "u8", (1, 3, 3, 200), 3, 1300),
        ("conv", "winograd", "f32", (1, 45, 43, 24), 3, 40),
        ("conv", "winograd", "f32", (1, 7, 7, 64), 3, 900),
        ("depthwise", "", "s8", (1, 81, 79, 64), 3, 1),
    ],
)
def test_a_layer(monkeypatch, rng, threads, kind, kernel, types, shape, size, width):
    monkeypatch.setattr("armcore.ops.matmul.engines.ENGINES", [])
    layer = random_layer(rng, kind, types, shape, size, width, padding="same")
    check_with_straggler(*configured(layer.but(kernel=kernel or None)), threads)


@pytest.mark.skipif(TARGET.has_quad_dot, reason="a target with quads has no integer Winograd")
def test_integer_winograd(rng):
    layer = random_layer(rng, "conv", "s8", (1, 7, 7, 64), 3, 1500, padding="same")
    check_with_straggler(*configured(layer.but(kernel="winograd")))


@pytest.mark.parametrize("form", FORMS)
def test_a_layer_on_amx(monkeypatch, rng, form):
    with using("amx", form):
        force(monkeypatch, "amx")
        layer = random_layer(rng, "conv", "s8_per_channel", (1, 67, 61, 64), 3, 96, padding="same")
        kernel, *rest = configured(layer)
        assert "amx" in kernel.name
        check_with_straggler(kernel, *rest)


@pytest.mark.parametrize(("batch", "stride"), [(1, 1), (1, 2), (8, 1)])
def test_a_chain_keeps_its_rows_only_between_pieces_that_meet(rng, batch, stride):
    geometry = {"stride": stride, "padding": "same"}
    recipes = [("conv", 1, 64, {}), ("depthwise", 3, 1, geometry), ("conv", 1, 16, {})]
    layers, inputs, expected = run_apart(rng, "f32", (batch, 160 // batch, 40, 16), recipes)
    ((_, _, kernel),) = fuse_with_cache(layers, 0)
    check_with_straggler(kernel, inputs, expected)


@pytest.mark.parametrize("threads", [2, 5])
def test_a_thread_that_is_always_slow_is_given_less(rng, threads):
    layer = random_layer(rng, "depthwise", "f32", (1, 61, 9, 8), padding="same")
    kernel, inputs, expected = configured(layer)
    shares, slow = {}, threads - 1

    def dawdle(thread_id, window, compute):
        shares[thread_id] = points(window)
        time.sleep(0.02 if thread_id == slow else 0.002)
        compute()

    task = watched(kernel, dawdle)
    for launches in itertools.count():
        out = poisoned(expected)
        task.launch((out, *inputs), threads)
        assert_same_bits(out, expected)
        assert sum(shares.values()) == points(kernel.triples)
        if launches > 2 and shares[slow] < np.mean(list(shares.values())) * 0.6:
            break
        assert launches < 200

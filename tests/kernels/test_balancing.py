"""Threads that take over each other's work compute each output once, and to the same bits."""

import ctypes
import itertools
import math
import struct
import threading
import time

import numpy as np
import pytest

from armcore._native.scheduler import Task
from armcore.runtime.cpu import TARGET
from armcore.runtime.kernel import Kernel
from armcore.runtime.tensor import TensorInfo
from armcore.scheduler import Hints, Window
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


def watched(kernel, watch, cutting=None, granule=None, in_network=False):
    """`watch(thread_id, window, compute)` stands between the scheduler and the kernel."""
    address, args = kernel.routine

    @Run
    def run(args, window, tensors, thread):
        triples = [tuple(triple) for triple in window.contents]
        watch(thread[0], triples, lambda: Run(address)(args, window, tensors, thread))

    planned = kernel.balancing
    dimension, is_dynamic, threshold, parallelisable = kernel.policy
    routine = ctypes.cast(run, ctypes.c_void_p).value, args
    policy = dimension, is_dynamic, threshold, 1, parallelisable, kernel.scratch_size, 0
    rest = kernel.name, (run, kernel), 0, granule or planned[0], cutting or planned[1]
    task = Task(routine, kernel.triples, *policy, *rest, planned[2])
    task = task.for_network() if in_network else task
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


def pieces_along(dimension):
    """pyx/scheduler/split.pxi's Cutting, for pieces as small as there can be."""
    return struct.pack("dn" + 2 * "inn", 1e12, 0, *2 * (dimension, 1, 1))


def check_with_straggler(kernel, inputs, expected, threads=2, cutting=None, in_network=False):
    straggler, out = Straggler(kernel, threads), poisoned(expected)
    task = watched(kernel, straggler, cutting, in_network=in_network)
    assert len(task.workloads(threads)) == threads
    task.launch((out, *inputs), threads)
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
def one_machine(monkeypatch):
    monkeypatch.setattr("armcore.runtime.threads.usable_cores", lambda: 2)
    monkeypatch.setattr("armcore.runtime.cpu.l2_size", lambda: 1 << 20)


@pytest.mark.parametrize("side", [4, 31], ids=["one block", "many blocks"])
@pytest.mark.parametrize("dimension", [0, 1])
@pytest.mark.parametrize(
    ("family", "types", "groups"),
    [
        ("gemm", "f32", 1),
        ("gemm", "f16", 2),
        ("gemm", "u8", 1),
        ("winograd_2x2", "f32", 1),
        ("winograd_2x2", "s8", 1),
    ],
)
def test_working_space_is_kept_only_where_it_still_holds(
    rng, family, types, groups, dimension, side
):
    if "winograd" in family and types == "s8" and TARGET.has_quad_dot:
        pytest.skip("a target with quads has no integer Winograd")
    keywords = {"padding": "same", "groups": groups}
    layer = random_layer(rng, "conv", types, (1, side, side, 6), 3, 270, **keywords)
    for name in layer.operators(family):
        kernel, *rest = configured(layer.but(kernel=name))
        check_with_straggler(kernel.rescheduled(Hints(1), 1), *rest, 2, pieces_along(dimension))


@pytest.mark.parametrize(("batch", "stride"), [(1, 1), (1, 2), (3, 1)])
def test_a_chain_keeps_its_rows_only_between_pieces_that_meet(rng, batch, stride):
    geometry = {"stride": stride, "padding": "same"}
    recipes = [("conv", 1, 24, {}), ("depthwise", 3, 1, geometry), ("conv", 1, 8, {})]
    layers, *rest = run_apart(rng, "f32", (batch, 50, 9, 8), recipes)
    ((_, _, kernel),) = fuse_with_cache(layers, 0)
    check_with_straggler(kernel.rescheduled(Hints(1), 1), *rest, 2, pieces_along(1))


@pytest.mark.parametrize("threads", [2, 3])
@pytest.mark.parametrize(
    ("kind", "types", "shape", "size", "width"),
    [
        ("conv", "f32", (1, 67, 71, 48), 1, 96),
        ("conv", "f16", (1, 3, 3, 100), 3, 1900),
        ("conv", "f32", (1, 105, 103, 24), 3, 40),
        ("depthwise", "s8", (1, 121, 119, 64), 3, 1),
    ],
)
def test_long_layers_run_in_pieces(monkeypatch, rng, threads, kind, types, shape, size, width):
    monkeypatch.setattr("armcore.ops.matmul.engines.ENGINES", [])
    layer = random_layer(rng, kind, types, shape, size, width, padding="same")
    check_with_straggler(*configured(layer), threads)


@pytest.mark.parametrize("form", FORMS)
def test_a_layer_on_amx(monkeypatch, rng, form):
    with using("amx", form):
        force(monkeypatch, "amx")
        layer = random_layer(rng, "conv", "s8_per_channel", (1, 13, 11, 64), 3, 40, padding="same")
        kernel, *rest = configured(layer)
        assert "amx" in kernel.name
        check_with_straggler(kernel.rescheduled(Hints(1), 1), *rest, 2, pieces_along(1))


@pytest.mark.parametrize(
    ("threads", "split", "rows"), [(2, 1, 61), (5, 1, 61), (4, "all", 61), (4, "all", 1)]
)
def test_a_thread_that_is_always_slow_is_given_less(threads, split, rows):
    whole, slow, shares = Window([(0, 60, 1), (0, rows, 1)]), threads - 1, {}
    kernel = Kernel("idle", (0, b""), whole, hints=Hints(split))

    def dawdle(thread_id, window, _):
        shares[thread_id] = window
        time.sleep(0.02 if thread_id == slow else 0.002)

    task = watched(kernel, dawdle, granule=1)
    for launches in itertools.count():
        task.launch((), threads)
        visits = np.zeros((60, rows), int)
        for across, down, *_ in shares.values():
            visits[slice(*across), slice(*down)] += 1
        assert (visits == 1).all()
        if launches > 2 and points(shares[slow]) < 0.7 * visits.size / threads:
            break
        assert launches < 200

"""In a network, a product's grid follows from its costs and the thread count."""

import struct

import numpy as np
import pytest

from armcore.runtime.cpu import LANES
from armcore.runtime.tensor import TensorInfo
from armcore.scheduler import Hints, split
from tests.kernels.test_balancing import check_with_straggler, configured
from tests.kernels.test_many_cores import plan_for
from tests.safety.jobs import needs_openmp
from tests.support import assert_same_bits, poisoned
from tests.support.convolutions import random_layer
from tests.support.engines import FORMS, force, using
from tests.support.weighted import Bound

PANEL = min(16, 2 * LANES)  # The target has a tile of this width.


@pytest.fixture
def no_engines(monkeypatch):
    monkeypatch.setattr("armcore.ops.matmul.engines.ENGINES", [])


def pointwise(rng, side, depth, panels):
    shape, width = (1, side, side, depth), panels * PANEL
    layer, x = random_layer(rng, "conv", "f32", shape, 1, width), TensorInfo.dense(shape, "f4")
    planner = Bound(layer.but(kernel=f"x{PANEL}")).planner(x)
    return planner(TensorInfo.dense((*shape[:3], width), "f4"), x).for_network()


def grid_of(kernel, threads):
    """How many parts it has of the columns, and of the rows."""
    return tuple(len({triples[d] for triples in kernel.workloads(threads)}) for d in (0, 1))


def check_every_count(layer):
    kernel, inputs, expected = configured(layer)
    kernel = kernel.for_network()
    for threads in (2, 3, 5, 7, 12, 16):
        visits = np.zeros([end for _, end, _ in kernel.triples[:2]], int)
        for columns, rows, *_ in kernel.workloads(threads):
            assert columns[0] < columns[1] and rows[0] < rows[1]
            visits[slice(*columns[:2]), slice(*rows[:2])] += 1
        assert (visits == 1).all() and len(kernel.workloads(threads)) <= threads
        kernel.launch((out := poisoned(expected), *inputs), threads)
        assert_same_bits(out, expected)
    return kernel


@pytest.mark.usefixtures("no_engines")
@pytest.mark.parametrize(
    ("family", "types", "size"),
    [("gemm", "f32", 1), ("gemm", "f16", 3), ("gemm", "u8", 3), ("winograd_2x2", "f32", 3)],
)
def test_every_count_gives_the_same_bits(rng, family, types, size):
    layer = random_layer(rng, "conv", types, (1, 7, 9, 130), size, 150, padding="same")
    kernels = [check_every_count(layer.but(kernel=name)) for name in layer.operators(family)]
    assert any(min(grid_of(kernel, 16)) > 1 for kernel in kernels)


@pytest.mark.parametrize("form", FORMS)
def test_every_count_gives_the_same_bits_on_amx(monkeypatch, rng, form):
    with using("amx", form):
        force(monkeypatch, "amx")
        layer = random_layer(rng, "conv", "s8_per_channel", (1, 7, 9, 130), 3, 150, padding="same")
        kernel = check_every_count(layer)
    assert "amx" in kernel.name and min(grid_of(kernel, 16)) > 1


@pytest.mark.usefixtures("no_engines")
@pytest.mark.parametrize("cores", [2, 16])
@pytest.mark.parametrize(
    ("side", "depth", "panels", "threads", "grid"),
    [
        (56, 32, 4, 16, (1, 16)),
        (1, 1024, 32, 16, (16, 1)),
        (3, 2048, 3, 16, (3, 5)),
        (3, 2048, 3, 9, (3, 3)),
        (2, 2048, 3, 3, (3, 1)),
        (3, 2048, 3, 1, (1, 1)),
        (1, 4, 2, 16, (1, 1)),
    ],
)
def test_the_grid_suits_the_layer(monkeypatch, rng, cores, side, depth, panels, threads, grid):
    plan_for(monkeypatch, cores)
    assert grid_of(pointwise(rng, side, depth, panels), threads) == grid


@pytest.mark.usefixtures("no_engines")
def test_one_kernel_serves_counts_in_turn(rng):
    kernel = pointwise(rng, 3, 2048, 3)
    assert [grid_of(kernel, count) for count in (9, 1, 9)] == [(3, 3), (1, 1), (3, 3)]


@pytest.mark.usefixtures("no_engines")
def test_hints_and_mws_give_acls_split(rng):
    kernel = pointwise(rng, 3, 2048, 3)
    assert kernel.rescheduled(Hints(1), 1).sub_windows(4) == split(kernel.window, 4, Hints(1))
    assert len(kernel.rescheduled(None, 1000).sub_windows(16)) == 1


@pytest.mark.usefixtures("no_engines")
def test_a_grouped_layer_can_still_be_split_by_group(monkeypatch, rng):
    plan_for(monkeypatch, 8)
    layer = random_layer(rng, "conv", "f32", (1, 1, 1, 8 * 2048), 1, 8 * PANEL, groups=8)
    kernel, *_ = configured(layer.but(kernel=f"x{PANEL}"))
    assert len(kernel.for_network().workloads(8)) == 8


@pytest.mark.usefixtures("no_engines")
def test_a_small_layer_is_not_shared_among_all(rng):
    assert 1 < len(pointwise(rng, 8, 32, 2).workloads(64)) < 16


@pytest.mark.usefixtures("no_engines")
@pytest.mark.parametrize(
    ("kind", "types", "family", "width"),
    [
        ("conv", "f32", "gemm", 70),
        ("conv", "s8", "gemm", 70),
        ("conv", "f32", "winograd_2x2", 70),
        ("depthwise", "f32", "3x3_s1", 1),
    ],
)
def test_what_is_fetched_ahead_is_the_packed_weights(rng, kind, types, family, width):
    """The schedule ends with pyx/scheduler/split.pxi's Weights."""
    layer = random_layer(rng, kind, types, (1, 9, 9, 40), 3, width)
    kernel, *_ = configured(layer.but(kernel=family))
    address, columns, column_size, _ = struct.unpack("Pnnn", kernel.balancing[2][-32:])
    assert (address, columns * column_size) == (kernel.keep[0].ctypes.data, kernel.keep[0].nbytes)


@needs_openmp
@pytest.mark.usefixtures("no_engines")
@pytest.mark.parametrize(
    ("shape", "width", "grid"), [((1, 2, 2, 2048), 2400, (4, 1)), ((1, 67, 71, 64), 96, (1, 4))]
)
def test_a_grid_of_one_row_or_column_runs_in_pieces(monkeypatch, rng, shape, width, grid):
    plan_for(monkeypatch, 2)
    kernel, *rest = configured(random_layer(rng, "conv", "f32", shape, 1, width))
    assert grid_of(kernel.for_network(), 4) == grid
    check_with_straggler(kernel, *rest, 4, in_network=True)

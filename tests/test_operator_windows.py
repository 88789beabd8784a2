"""`op(x, out=y, window=part)`: a caller's own threads share out an operator's call."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import armcore as ac
from armcore.scheduler import Hints, Window
from tests.safety import jobs
from tests.support.arrays import (
    assert_same_bits,
    awkward_layouts,
    guarded,
    guarded_empty,
    poisoned,
    surrounded,
)
from tests.support.convolutions import KINDS, random_layer


def cut_up(window, pieces=2):
    """Along every dimension at once, which no plan does."""
    parts = [window]
    for d in range(len(window)):
        count = min(pieces, window.num_iterations(d))
        parts = [part.split_window(d, index, count) for part in parts for index in range(count)]
    return parts


def check_parts(op, x, parts, out=None):
    """Each element is written by exactly one part, with the bits of a whole call."""
    expected = op(x)
    poison = poisoned(expected)
    out = guarded_empty(expected.shape, expected.dtype) if out is None else out
    writers = np.zeros(expected.shape, int)
    for part in parts:
        out[...] = poison
        assert op(x, out=out, window=part) is out
        bits = f"u{expected.itemsize}"
        written = out.astype(expected.dtype).view(bits) != poison.view(bits)
        assert_same_bits(out[written].astype(expected.dtype), expected[written], (op, part))
        writers += written
    assert (writers == 1).all(), op


def planned_parts(op, x, threads=3, **schedule):
    with ac.num_threads(threads):
        return op.plan(x.shape, x.dtype, mws=1, **schedule).sub_windows


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("types", ["f32", "s8_per_channel"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kernel_computes_any_part(rng, kind, types, layout):
    layer = random_layer(rng, kind, types, (2, 9, 11, 20), width=1 + 39 * (kind == "conv"))
    layer = layer.but(padding=1)
    layer = layer.as_nchw() if layout == "NCHW" else layer
    x = guarded(layer.x)
    for op in layer.operators().values():
        check_parts(op, x, planned_parts(op, x))
        check_parts(op, x, cut_up(op.plan(x.shape).window))


def operators():
    """By name: a function that makes the operator, and its input's shape."""
    values = jobs.values
    return {
        "pad": (lambda: ac.Pad([(0, 0), (0, 0), (2, 1), (0, 0)], "edge"), (3, 5, 6, 4)),
        "pointwise": (lambda: ac.Conv2d(values((1, 1, 5, 40))), (2, 5, 6, 5)),
        "groups": (lambda: ac.Conv2d(values((3, 3, 4, 12)), groups=3, stride=2), (2, 9, 9, 12)),
        "dilated": (lambda: ac.DepthwiseConv2d(values((3, 3, 20)), dilation=2), (1, 11, 12, 10)),
        "grey": (lambda: ac.DepthwiseConv2d(values((3, 3, 1))), (2, 9, 150, 1)),
        "linear": (lambda: ac.Linear(values((7, 40))), (3, 5, 7)),
        "linear of rank 5": (lambda: ac.Linear(values((7, 9))), (2, 2, 2, 3, 7)),
        "transposed": (lambda: ac.ConvTranspose2d(values((3, 3, 4, 5)), stride=2), (2, 4, 5, 4)),
        "transposed with gaps": (
            lambda: ac.ConvTranspose2d(values((4, 32, 2, 2)), stride=3, layout="NCHW"),
            (2, 4, 3, 5),
        ),
        "order": (
            lambda: ac.Conv2d(values((6, 4, 3, 3)), layout="NCHW", order="K"),
            (2, 4, 9, 20),
        ),
        "planar": (lambda: ac.Conv2d(values((6, 4, 3, 3)), layout="NCHW"), (2, 4, 9, 20)),
        "planar pointwise": (lambda: ac.Conv2d(values((6, 4, 1, 1)), layout="NCHW"), (2, 4, 9, 20)),
        "planar depthwise": (
            lambda: ac.Conv2d(values((18, 1, 3, 3)), groups=18, layout="NCHW"),
            (2, 18, 9, 20),
        ),
    }


@pytest.mark.parametrize("name", operators())
def test_a_plans_parts_serve_any_strides(name):
    make, shape = operators()[name]
    op, x = make(), jobs.values(shape)
    expected, parts = op(x), planned_parts(op, x)
    assert len(parts) > 1
    last = np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)
    for view in (last, *awkward_layouts(x).values()):
        check_parts(op, view, parts)
    for out in awkward_layouts(expected).values():
        if out.flags.writeable:
            check_parts(op, x, parts, out)
    for some in (planned_parts(op, x, 4, hints=Hints("all")), cut_up(op.plan(shape).window)):
        with surrounded(expected.shape, expected.dtype) as out:
            check_parts(op, last, some, out)


@pytest.mark.parametrize("name", operators())
def test_a_pool_drives_an_operator_from_its_first_call(name):
    make, shape = operators()[name]
    x = jobs.values(shape)
    op, expected, parts = make(), make()(x), planned_parts(make(), x, 4)
    out = poisoned(expected)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda part: op(x, out=out, window=part), parts))
    assert_same_bits(out, expected)


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_a_part_and_its_copies_stay_on_the_calling_thread(rng, layout):
    layer = random_layer(rng, "conv", "f32", (1, 96, 96, 32), width=32)
    layer = layer.as_nchw() if layout == "NCHW" else layer
    op = layer.operator()
    with ac.num_threads(2):
        plan, out = op.plan(layer.x.shape), op(layer.x)
        space = guarded_empty(plan.working_size, np.uint8)
        with ac.profile() as whole:
            op(layer.x, out)
        with ac.profile() as profile:
            for part in plan.sub_windows:
                op(layer.x, out, window=part, working_space=space)
    assert {record["sub_windows"] for record in profile.records()} == {1}
    assert 0 < max(r["flops"] for r in profile.records()) < max(r["flops"] for r in whole.records())


def test_an_empty_window_writes_nothing():
    op, x = ac.Pad(1), np.ones((4, 4), np.float32)
    out = np.full((6, 6), 7, np.float32)
    op(x, out, window=op.plan(x.shape).window.split_window(1, 7, 8))
    assert (out == 7).all()
    op, x = jobs.make("gemm"), jobs.image("gemm", 8, batch=0)
    assert op(x, np.empty_like(x), window=op.plan(x.shape).window).size == 0


def test_a_window_that_is_not_the_kernels_is_refused():
    op, x = jobs.make("depthwise"), jobs.image("depthwise", 8)
    out, window = np.zeros_like(x), op.plan(x.shape).window
    (_, end, step), *rest = window
    for wrong in (
        op.plan((1, 16, 16, jobs.CHANNELS)).window,
        [(0, end + step, step), *rest],
        [(-step, end, step), *rest],
        [(0, end, 1), *rest],
        [(0, end, 0), *rest],
        [(1, 1, step), *rest],
        Window([*window, (1, 2, 1)]),
    ):
        with pytest.raises(ValueError, match="expected a sub-window of the plan's"):
            op(x, out, window=wrong)
    with pytest.raises(TypeError, match="a window must be"):
        op(x, out, window=0)
    assert not out.any()


def test_a_part_needs_an_output_apart_from_its_input():
    op, x = jobs.make("depthwise"), jobs.image("depthwise", 8)
    window = op.plan(x.shape).window
    with pytest.raises(ValueError, match="window needs out"):
        op(x, window=window)
    with pytest.raises(ValueError, match="out overlaps x"):
        op(x, x, window=window)
    both = np.concatenate([x, x], axis=-1)
    check_parts(op, both[..., : jobs.CHANNELS], cut_up(window), both[..., jobs.CHANNELS :])

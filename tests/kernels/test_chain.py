"""Layers fused over row bands give the bits that they give one after another."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armcore as ac
from armcore.ops.conv import chain
from armcore.runtime.tensor import TensorInfo
from tests.support import SIDES, assert_same_bits, guarded, guarded_empty, poisoned
from tests.support.convolutions import FLOAT_TYPES, TYPES, random_layer, random_values
from tests.support.strategies import hints
from tests.support.weighted import Bound


def run_apart(rng, types, shape, recipes, residual=False):
    """The layers as `fuse` takes them, the fused kernel's inputs, and the last output."""
    first = x = random_values(rng, shape, TYPES[types][0])
    layers, extra = [], []
    for index, (kind, size, width, keywords) in enumerate(recipes):
        layer = random_layer(rng, kind, types, x.shape, size, width, **keywords)
        if residual and index == len(recipes) - 1:
            extra = [random_values(rng, layer.operator().plan(x.shape).output_shape, x.dtype)]
        op = Bound(layer, residual=bool(extra))
        y = op._run((x, *extra))
        planner = op.planner(*map(TensorInfo.of, (x, *extra)))
        layers.append((planner, TensorInfo.of(x), TensorInfo.of(y)))
        x = y
    return layers, [first, *extra], x


def fuse_with_cache(layers, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chain, "l2_size", lambda: size)
        return chain.fuse(layers)


@st.composite
def blocks(draw):
    """A depthwise layer with the convolution before it, the one after it, or both."""

    def geometry():
        sides = st.tuples(st.integers(0, 6), st.integers(0, 6))
        padding = draw(st.just("same") | st.tuples(sides, sides).map(lambda p: np.add(p, 2)))
        return {"stride": draw(st.sampled_from([1, 1, 2, 3])), "padding": padding}

    widths, relu6 = st.integers(1, 40), {"activation": "relu6"}
    before = [("conv", 1, draw(widths), relu6), ("conv", 3, 9, geometry() | {"kernel": "gemm"})]
    middle = ("depthwise", draw(st.sampled_from([3, 3, 5, 2])), draw(st.integers(1, 2)), geometry())
    after = [("conv", 1, draw(widths), {}), ("conv", 1, 7, geometry())]
    recipes = [draw(st.sampled_from(before)), middle, draw(st.sampled_from(after))]
    return recipes[draw(st.sampled_from([slice(3), slice(3), slice(2), slice(1, 3)]))]


@pytest.mark.dot_product
@given(
    recipes=blocks(),
    types=st.sampled_from(["f32", *TYPES]),
    shape=st.tuples(st.integers(1, 3), st.integers(1, 40), st.integers(1, 12), st.integers(1, 20)),
    residual=st.booleans(),
    tall_bands=st.booleans(),
    threads=st.integers(1, 4),
    how=st.none() | hints,
    side=st.sampled_from(SIDES),
)
def test_any_block_under_any_split(recipes, types, shape, residual, tall_bands, threads, how, side):
    residual &= types in FLOAT_TYPES
    layers, inputs, expected = run_apart(np.random.default_rng(0), types, shape, recipes, residual)
    largest_cache_overflowed = 2 * layers[0][2].nbytes // shape[0] - 2
    ((start, stop, kernel),) = fuse_with_cache(layers, largest_cache_overflowed * tall_bands)
    assert (start, stop) == (0, len(layers))
    out, space = poisoned(expected, side), guarded_empty(threads * kernel.working_size, "u1", side)
    tensors = out, *(guarded(array, side) for array in inputs)
    kernel.rescheduled(how, None).launch(tensors, threads, space)
    assert_same_bits(out, expected)


def test_layers_that_fit_in_cache_or_cannot_run_in_bands_stay_apart(rng):
    expand, project = ("conv", 1, 8, {}), ("conv", 1, 4, {})
    plain, dilated = ("depthwise", 3, 1, {}), ("depthwise", 3, 1, {"dilation": 2})
    winograd = ("conv", 3, 8, {"kernel": "winograd"})
    for recipes, cache, spans in [
        ([expand, plain, project], 1 << 20, []),
        ([expand, dilated, project], 0, []),
        ([winograd, plain, project], 0, [(1, 3)]),
        ([expand, plain, project, expand, plain, project], 0, [(0, 3), (3, 6)]),
    ]:
        with ac.num_threads(1):
            layers = run_apart(rng, "f32", (1, 12, 12, 4), recipes)[0]
        assert [fused[:2] for fused in fuse_with_cache(layers, cache)] == spans


def test_a_residual_or_another_kind_of_layer_ends_a_depthwise_block(rng):
    recipes = [("conv", 1, 4, {}), ("depthwise", 3, 1, {"padding": 1}), ("conv", 1, 4, {})]
    plain = run_apart(rng, "f32", (1, 12, 12, 4), recipes)[0]
    for index, span in enumerate([(1, 3), (0, 2), (0, 3)]):
        layers = list(plain)
        layers[index] = run_apart(rng, "f32", (1, 12, 12, 4), recipes[index:][:1], True)[0][0]
        assert [fused[:2] for fused in fuse_with_cache(layers, 0)] == [span]
    layers = [(print, *plain[0][1:]), *plain[1:]]
    assert [fused[:2] for fused in fuse_with_cache(layers, 0)] == [(1, 3)]


def test_a_layer_that_prefers_winograd_for_one_image_or_for_all_stays_out(rng):
    """A chain configures its links for one image, whose best kernel may not be the batch's."""
    after = Bound(random_layer(rng, "depthwise", "f32", (1, 1, 1, 24), padding=1))
    methods = set()
    for channels, side in itertools.product(range(1, 17), range(1, 13)):
        layer = random_layer(rng, "conv", "f32", (1, 1, 1, channels), 3, 24, padding=1)
        x, y = (TensorInfo.dense((9, side, side, n), np.float32) for n in (channels, 24))
        planner = Bound(layer).planner(x)
        is_gemm = tuple("gemm" in planner.best((n, side, side))[0] for n in (1, 9))
        fused = fuse_with_cache([(planner, x, y), (after.planner(y), y, y)], 0)
        assert bool(fused) == all(is_gemm)
        methods.add(is_gemm)
    assert len(methods) > 1

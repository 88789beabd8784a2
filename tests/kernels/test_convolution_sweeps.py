"""Every kernel against the reference, over each kind of tail, border and split."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armcore as ac
from armcore import reference
from armcore.ops.matmul.requantize import ACCUMULATORS
from armcore.runtime import cpu
from armcore.scheduler import Hints
from tests.support import SIDES, assert_close, assert_same_bits, guarded, surrounded, thinned
from tests.support.convolutions import (
    FLOAT_TYPES,
    KINDS,
    QUANTIZED_TYPES,
    ROUNDINGS,
    TYPES,
    random_layer,
    random_values,
    run_guarded,
    tolerance,
)
from tests.support.strategies import hints, layers
from tests.support.weighted import Bound

pytestmark = pytest.mark.dot_product

TILED = [(3, 1), (3, 2), (5, 1), (5, 2)]
every_kind = pytest.mark.parametrize("kind", KINDS)
every_type = pytest.mark.parametrize("types", TYPES)


@pytest.mark.parametrize("types", ["f32", "f16", "u8", "s8_per_channel"])
@every_kind
def test_channel_tails(rng, kind, types):
    geometries = itertools.cycle([*TILED, (1, 1)])
    for channels, (size, stride) in zip(
        thinned([*range(1, 34), 65, 116]), geometries, strict=False
    ):
        width = 1 if kind == "depthwise" else 34 - channels % 34
        shape = (1, 3, 5, channels)
        layer = random_layer(rng, kind, types, shape, size, width, stride=stride, padding="same")
        layer.check(sides=SIDES)


@pytest.mark.parametrize("types", ["f32", "f16", "u8", "s8_per_channel"])
@pytest.mark.parametrize(("width", "size"), [(1, (9, 1)), (1, (4, 3)), (2, (5, 1))])
def test_a_signal_of_one_output_column(rng, types, width, size):
    keywords = {"stride": (1, 2), "padding": "same"}
    layer = random_layer(rng, "depthwise", types, (2, 13, width, 37), size, **keywords)
    layer.check(sides=SIDES)


@pytest.mark.parametrize("types", ["f32", "s8_per_channel"])
@pytest.mark.parametrize(("size", "stride"), TILED)
@every_kind
def test_heights_and_widths_from_one(rng, kind, size, stride, types):
    layer = random_layer(rng, kind, types, (1, 11, 17, 17), size, stride=stride, padding=size // 2)
    operators = layer.operators()
    for columns in thinned(range(1, 18)):
        crop = layer.but(x=layer.x[:, : 1 + columns * 4 % 11, :columns])
        for name, op in operators.items():
            y = run_guarded(op, crop.x, crop.expected, SIDES[columns % 2])
            assert_close(y, crop.expected, tolerance(name), (name, crop))


@pytest.mark.parametrize(("size", "stride"), [*TILED, (7, 1), (7, 2)])
def test_depthwise_tiles_that_meet_no_border(rng, size, stride):
    shape, options = (1, 13, 50, 32), {"stride": stride, "padding": "same", "activation": "relu6"}
    random_layer(rng, "depthwise", "f32", shape, size, **options).check(sides=SIDES)


@pytest.mark.parametrize("types", ["f32", "f16", "u8_per_channel", "s8"])
@pytest.mark.parametrize("multiplier", [2, 3, 19])
def test_depth_multipliers(rng, multiplier, types):
    for channels, (size, stride) in zip([1, 3, 17, 6], TILED, strict=True):
        shape = (2, 5, 6, channels)
        random_layer(
            rng, "depthwise", types, shape, size, multiplier, stride=stride, padding=2
        ).check()


@pytest.mark.parametrize("types", ["f32", "f16", "u8_per_channel", "s8"])
@pytest.mark.parametrize(
    ("groups", "depth", "width"), [(2, 3, 17), (3, 8, 1), (7, 1, 1), (5, 1, 2)]
)
def test_groups(rng, groups, depth, width, types):
    for size in (1, 3):
        shape = (2, 5, 4, groups * depth)
        random_layer(rng, "conv", types, shape, size, width, groups=groups, padding="same").check()


@pytest.mark.parametrize("types", ["f32", "f16", "u8", "s8_per_channel"])
@pytest.mark.parametrize(
    ("shape", "size", "width"), [((1, 3, 5, 1100), 1, 70), ((1, 4, 4, 200), 3, 9)]
)
def test_depths_beyond_one_cache_block(rng, shape, size, width, types):
    random_layer(rng, "conv", types, shape, size, width, padding="same", activation="relu").check()


@pytest.mark.parametrize(("channels", "size", "groups"), [(200, 3, 1), (30, 7, 1), (800, 2, 2)])
def test_taps_taken_a_few_at_a_time(rng, monkeypatch, channels, size, groups):
    """As they are where a panel overflows the cache. With 30 channels, a filter row is one."""
    monkeypatch.setattr(cpu, "l2_size", lambda: 1 << 16)
    options = {"stride": 2, "padding": "same", "activation": "relu"}
    shape = (2, 11, 9, channels)
    random_layer(rng, "conv", "f32", shape, size, 70, groups=groups, **options).check(family="gemm")


@pytest.mark.parametrize("types", QUANTIZED_TYPES)
def test_very_few_8_bit_outputs(rng, types):
    cases = [(32, 1, 4), (20, 1, 3), (7, 1, 2), (5, 3, 4), (16, 3, 1), (200, 1, 4)]
    for (channels, size, width), rounding in zip(cases, itertools.cycle(ROUNDINGS)):
        activation = "hard_swish" if width == 3 else None
        options = {"padding": "same", "rounding": rounding, "activation": activation}
        layer = random_layer(rng, "conv", types, (2, 7, 11, channels), size, width, **options)
        layer.check(family="gemm", sides=SIDES)


@every_type
@every_kind
def test_without_bias(rng, kind, types):
    random_layer(rng, kind, types, (1, 5, 6, 9), padding=1).but(bias=None).check()


@every_type
@every_kind
def test_nchw_takes_pytorchs_order(rng, kind, types):
    layer = random_layer(rng, kind, types, (2, 7, 6, 5), (3, 2), 3, stride=(2, 1), padding=(1, 2))
    layer.as_nchw().check(layer.expected.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("types", ["f32", "f16", "u8", "s8_per_channel"])
@pytest.mark.parametrize(
    ("size", "stride", "dilation"), [(1, 1, 1), (3, 1, 1), (3, 2, 2), (5, 2, 1)]
)
@every_kind
def test_crops_and_channel_slices_on_both_sides(rng, kind, size, stride, dilation, types):
    geometry = {"stride": stride, "dilation": dilation, "padding": "same"}
    layer = random_layer(rng, kind, types, (2, 7, 9, 19), size, **geometry)
    whole = guarded(np.pad(layer.x, [(0, 0), (2, 0), (1, 0), (3, 0)], constant_values=77))
    x = whole[:, 2:, 1:, 3:]
    for name, op in layer.operators().items():
        expected = op(layer.x)
        with surrounded(expected.shape, expected.dtype, (1, 1, 2, 3)) as out:
            assert_same_bits(op(x, out), expected, name)
            assert_same_bits(
                op(x[::-1, ::-1, ::-1], out[::-1, ::-1, ::-1]),
                op(np.flip(x, (0, 1, 2)).copy()),
                name,
            )


@every_kind
@given(data=st.data(), threads=st.integers(2, 5), how=hints, mws=st.integers(1, 3))
def test_any_layer_under_any_split(kind, data, threads, how, mws):
    layer = data.draw(layers(kind))
    for name, op in layer.operators().items():
        with ac.num_threads(1):
            serial = run_guarded(op, layer.x, layer.expected, "start")
        # An activation shrinks the outputs, but not the error of the sums.
        scale = 10 if layer.keywords["activation"] or layer.expected.size < 20 else 1
        assert_close(serial, layer.expected, tolerance(name) * scale, name)
        with ac.num_threads(threads):
            y = run_guarded(op, layer.x, layer.expected, hints=how, mws=mws)
        assert_same_bits(y, serial, name)


@pytest.mark.parametrize("types", ["f32", "s8_per_channel"])
@every_kind
def test_the_finest_split_of_each_dimension_gives_the_same_bits(rng, kind, types):
    layer = random_layer(
        rng, kind, types, (2, 13, 14, 70), padding=1, width=1 + 69 * (kind == "conv")
    )
    for name, op in layer.operators().items():
        with ac.num_threads(1):
            serial = op(layer.x)
        with ac.num_threads(3):
            for dimension in range(len(op.plan(layer.x.shape).window)):
                how = Hints(dimension, "dynamic", 1000)
                assert_same_bits(run_guarded(op, layer.x, serial, hints=how, mws=1), serial, name)


@pytest.mark.parametrize("types", QUANTIZED_TYPES)
@every_kind
def test_accumulators_are_the_exact_sums(rng, kind, types):
    layer = random_layer(rng, kind, types, (1, 5, 6, 19), padding=1)
    for name, op in layer.but(output_quant=ACCUMULATORS).operators().items():
        assert_same_bits(op(guarded(layer.x)), layer.but(output_quant=None).expected, name)


@pytest.mark.parametrize("types", FLOAT_TYPES)
@pytest.mark.parametrize("size", [1, 3])
def test_a_residual_is_added_before_the_activation(rng, size, types):
    layer = random_layer(rng, "conv", types, (2, 7, 9, 6), size, 37, padding="same")
    residual = random_values(rng, layer.expected.shape, layer.x.dtype)
    expected = np.maximum(layer.expected + residual, 0)
    for name in layer.operators():
        op = Bound(layer.but(activation="relu", kernel=name), residual=True)
        y = op._run((guarded(layer.x), guarded(residual)))
        assert_close(y, expected, tolerance(name), name)


@every_type
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_fully_connected(rng, rounding, types):
    for rows, depth, width in [((), 7, 3), ((1,), 130, 65), ((2, 5), 33, 17), ((1, 2, 1, 3), 9, 4)]:
        layer = random_layer(rng, "conv", types, (1, 1, 10, depth), 1, width, rounding=rounding)
        x = layer.x.flat[: np.prod(rows, dtype=int) * depth].reshape(*rows, depth)
        parameters = layer.weights[0, 0], layer.bias
        op = Bound(replace(layer, kind="fully_connected", weights=parameters[0]))
        expected = reference.fully_connected(x, *parameters, **layer.keywords)
        assert_close(run_guarded(op, x, expected), expected)

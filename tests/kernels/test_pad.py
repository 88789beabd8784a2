import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armcore as ac
from tests.support import assert_same_bits, awkward_layouts
from tests.support.layers import run_every_way, values

MODES = ("constant", "edge", "reflect", "symmetric", "wrap")
DTYPES = (np.uint8, np.int16, np.float32, np.float64)
every_mode = pytest.mark.parametrize("mode", MODES)


@every_mode
@given(st.data(), st.lists(st.integers(1, 4), min_size=1, max_size=6), st.sampled_from(DTYPES))
def test_any_rank(mode, data, shape, dtype):
    side = st.sampled_from([0, 0, 1, 2] if len(shape) > 3 else [0, 0, 1, 3, 11])
    widths = [data.draw(st.tuples(side, side)) for _ in shape]
    x = values(np.random.default_rng(0), shape, dtype)
    # NumPy 1.26 misplaces reflections wider than the axis, unless both sides are as wide.
    evenly = np.pad(x, [(max(sides),) * 2 for sides in widths], mode)
    kept = [slice(max(w) - w[0], max(w) + n + w[1]) for n, w in zip(shape, widths, strict=True)]
    assert_same_bits(run_every_way(ac.Pad(widths, mode), x), evenly[tuple(kept)])


@every_mode
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("channels", [1, 3, 24, 1100])
def test_images(rng, mode, dtype, channels):
    x = values(rng, (2, 9, 150 if channels < 24 else 6, channels), dtype)
    widths = ((0, 0), (2, 3), (x.shape[2] - 1, 1), (0, 0))
    assert_same_bits(run_every_way(ac.Pad(widths, mode), x), np.pad(x, widths, mode))


@pytest.mark.parametrize("dtype", DTYPES)
def test_constant_borders_of_any_length(rng, dtype):
    x = values(rng, (2, 3), dtype)
    for width in (*range(35), 600):
        for constant in (0, 77):
            expected = np.pad(x, ((1, 0), (width, width)), constant_values=constant)
            assert_same_bits(ac.pad(x, ((1, 0), (width, width)), "constant", constant), expected)


def test_reflection_wider_than_the_axis():
    y = ac.pad(np.array([1, 2, 3]), (5, 5), "reflect")
    assert y.tolist() == [2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3, 2]


@pytest.mark.parametrize("form", [2, (2,), (1, 2), ((1, 2),), [[2]], np.int16([1, 2])])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_short_forms(rng, form, rank):
    x = values(rng, (3,) * rank, np.int32)
    assert_same_bits(ac.pad(x, form, "constant", form), np.pad(x, form, constant_values=form))


def test_a_later_axis_wins_the_corners(rng):
    x, constants = values(rng, (2, 3, 2, 4), np.int16), np.arange(8).reshape(4, 2)
    y = run_every_way(ac.Pad((1, 2), constant_values=constants), x)
    assert_same_bits(y, np.pad(x, (1, 2), constant_values=constants))


@pytest.mark.parametrize(
    ("dtype", "constants"),
    [
        (np.float32, (0, 0.0, -0.0, np.nan, -np.inf, 0.1)),
        (np.float16, (1, 0.1)),
        (np.complex64, (1 + 2j, 3)),
        (np.bool_, (True, 0)),
        (np.uint64, (2**64 - 1,)),
        (np.int8, (-128, 5.0)),
    ],
)
def test_constants_keep_their_bits(dtype, constants):
    for constant in constants:
        expected = np.array([constant, 1, constant], dtype)
        assert_same_bits(ac.pad(np.ones(1, dtype), 1, constant_values=constant), expected)


@every_mode
def test_awkward_arrays(rng, mode):
    x = values(rng, (5, 6, 7), np.float32)
    for name, layout in awkward_layouts(x).items():
        assert_same_bits(ac.pad(layout, 2, mode), np.pad(x, 2, mode), name)
        if layout.flags.writeable:
            ac.pad(x[1:-1, 1:-1, 1:-1], 1, mode, out=layout)
            np.testing.assert_array_equal(layout, np.pad(x[1:-1, 1:-1, 1:-1], 1, mode), name)


@pytest.mark.parametrize("widths", [(1, 2), ((0, 1), (2, 3), (4, 0))])
@pytest.mark.parametrize("constants", [7, (7, 8)])
def test_other_memory_orders(rng, widths, constants):
    x = values(rng, (3, 70, 40), np.uint8)
    for view in (x.T, x.transpose(1, 2, 0), x.transpose(0, 2, 1)):
        expected = np.pad(view, widths, constant_values=constants)
        assert_same_bits(ac.pad(view, widths, constant_values=constants), expected)
    assert ac.pad(x.T, widths).flags.f_contiguous


def test_out_may_hold_the_input(rng):
    whole = values(rng, (8, 8), np.uint8)
    expected = np.pad(whole[:6, :6], 1, "reflect")
    assert_same_bits(ac.pad(whole[:6, :6], 1, "reflect", out=whole), expected)


def test_empty_arrays_and_scalars():
    assert_same_bits(ac.pad(np.zeros((0, 2)), 1, constant_values=4), np.full((2, 4), 4.0))
    assert ac.pad(np.zeros((0, 2)), ((0, 0), (1, 1)), "edge").shape == (0, 4)
    assert_same_bits(ac.pad(np.array(5), 3), np.array(5))


def test_plan_and_pickle():
    op = pickle.loads(pickle.dumps(ac.Pad(((0, 0), (1, 2)), "edge")))
    assert op.plan((2**20, 2**20)).output_shape == (2**20, 2**20 + 3)
    assert op(np.array([[1, 2]])).tolist() == [[1, 1, 2, 2, 2]]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((-1,), ValueError, "must not be negative"),
        ((1.0,), TypeError, "pad_width must hold integers"),
        (("1",), TypeError, "pad_width must hold integers"),
        (((1, 2, 3),), ValueError, r"pad_width has shape \(3,\)"),
        ((((1, 2), (3,)),), ValueError, "pad_width must be"),
        ((2**62,), ValueError, "too big"),
        ((1, "mean"), ValueError, "mode must be one of"),
        ((1, "edge", 5), ValueError, "constant_values needs mode 'constant'"),
        ((1, "constant", 256), ValueError, "uint8 cannot hold"),
        ((1, "constant", 0.5), ValueError, "uint8 cannot hold"),
        ((1, "constant", None), TypeError, "constant_values must hold numbers"),
        ((1, "constant", (1, 2, 3)), ValueError, "constant_values has shape"),
    ],
)
def test_refusals_write_nothing(arguments, error, message):
    out = np.full((4, 4), 9, np.uint8)
    with pytest.raises(error, match=message):
        ac.pad(np.zeros((2, 2), np.uint8), *arguments, out=out)
    assert (out == 9).all()


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (np.zeros(2, object), TypeError, "dtype object"),
        (np.zeros(2, np.complex128), TypeError, "dtype complex128"),
        (np.zeros((2, 0)), ValueError, "axis 1 is empty"),
        (np.zeros((2,) * 7), ValueError, "at most 6"),
    ],
)
def test_refused_inputs(x, error, message):
    with pytest.raises(error, match=message):
        ac.pad(x, 1, "edge")


@pytest.mark.parametrize("dtype", ["M8[s]", "m8[ms]", "U2", "S2", "i2,i2"])
def test_elements_that_are_not_numbers_keep_their_type(dtype):
    x = np.array([1, 22, 3]).astype(dtype)
    for _ in range(2):  # The second call takes the shortcut.
        assert_same_bits(ac.pad(x, (1, 2), "reflect"), np.pad(x, (1, 2), "reflect"))

"""The offset-contribution output stage. tests/opencl runs the classes on its own `backend`."""

import copy
import pickle

import numpy as np
import pytest

import armcore as ac
from armcore.reference import lowp as reference
from tests.support import SIDES, acl_cases, assert_same_bits, awkward_layouts, poisoned
from tests.support.lowp import (
    INT32_MAX,
    INT32_MIN,
    KINDS,
    guarded_call,
    random_stage,
    random_stage_call,
    recorded_stage_call,
)

RECORDED = acl_cases("output_stage.npz")


@pytest.fixture
def backend():
    return ac


def is_refused(case):
    return case["type"] == "QUANTIZE_DOWN" and case["shifts"].min() < 0


def scaled(backend, accumulators, *arguments, **keywords):
    stage = ac.OutputStage(*arguments, dtype=np.int8, **keywords)
    mm = np.array(accumulators, np.int32)[:, None]
    return backend.offset_contribution_output_stage(mm, stage, k=1)[:, 0].tolist()


def assert_matches_reference(backend, call, side="end"):
    expected = reference.offset_contribution_output_stage(**call)
    out = poisoned(expected, side)
    assert backend.offset_contribution_output_stage(**call, out=out) is out
    assert_same_bits(out, expected)


class TestResults:
    @pytest.mark.parametrize("index", [i for i, c in enumerate(RECORDED) if not is_refused(c)])
    def test_equals_the_recording_of_acl(self, backend, index):
        call = recorded_stage_call(RECORDED[index])
        assert_same_bits(
            backend.offset_contribution_output_stage(**call), RECORDED[index]["opencl"]
        )

    def test_fixedpoint_rounds_twice(self, backend):
        assert scaled(backend, [1, 5, -1, -6, 6], 2**30, 1) == [1, 2, 0, -2, 2]

    def test_float_rounds_once_with_ties_to_even(self, backend):
        assert scaled(backend, [1, 5, 2, 6, -2, -6], 0.25, kind="float") == [0, 1, 0, 2, 0, -2]

    def test_float_adds_the_offset_after_rounding(self, backend):
        assert scaled(backend, [1, 3], 0.5, offset=1, kind="float") == [1, 3]

    def test_integer_adds_the_offset_first_and_rounds_down(self, backend):
        assert scaled(backend, [0, -2, 4], 3, 2, offset=1, kind="integer") == [0, -1, 3]

    def test_a_ratio_above_one_saturates(self, backend):
        assert scaled(backend, [3, 40, -40], 2**30, -3) == [12, 127, -128]
        assert scaled(backend, [3, 40, -40], 4.0, kind="float") == [12, 127, -128]

    def test_a_float_product_beyond_int32_saturates(self, backend):
        extremes = [INT32_MAX, INT32_MIN, 0]
        assert scaled(backend, extremes, 3e38, offset=9, kind="float") == [127, -128, 9]

    def test_the_one_overflowing_fixedpoint_product_saturates(self, backend):
        assert scaled(backend, [INT32_MIN, INT32_MAX], INT32_MIN, 25) == [64, -64]

    @pytest.mark.parametrize("kind", KINDS)
    def test_arithmetic_wraps_at_every_shift(self, backend, kind):
        rng = np.random.default_rng(1)
        shifts = {"fixedpoint": np.arange(-31, 32), "integer": np.arange(63) // 2, "float": 0}[kind]
        multipliers = rng.integers(INT32_MIN, INT32_MAX, 63)
        if kind == "float":
            multipliers = multipliers * 2.0**-55
        stage = ac.OutputStage(multipliers, shifts, offset=-3, dtype=np.int8, kind=kind)
        call = random_stage_call(rng, (50, 63), stage, magnitude=INT32_MAX)
        assert_matches_reference(backend, call | {"k": INT32_MAX, "a_zero_point": INT32_MIN})

    @pytest.mark.parametrize(
        ("shape", "sum_col_shape", "with_rows"),
        [
            ((3, 5, 20), (3, 20), True),
            ((3, 5, 20), (1, 20), True),
            ((2, 3, 5, 20), (20,), True),
            ((2, 3, 5, 20), (2, 20), True),
            ((2, 3, 5, 20), (2, 20), False),
            ((2, 3, 5, 20), (6, 20), False),
        ],
    )
    def test_column_sums_are_shared_or_per_batch(self, backend, shape, sum_col_shape, with_rows):
        rng = np.random.default_rng(2)
        call = random_stage_call(rng, shape, random_stage(rng))
        call["sum_col"] = rng.integers(-999, 999, sum_col_shape, np.int32)
        if not with_rows:
            call |= {"sum_row": None, "b_zero_point": 0}
        assert_matches_reference(backend, call)

    @pytest.mark.parametrize(
        ("shape", "sum_row_shape", "sum_col_shape"),
        [
            ((4,), (1,), (4,)),
            ((4,), None, (1, 4)),
            ((5, 4), (1, 5), (4,)),
            ((3, 5, 4), (15,), (4,)),
            ((2, 3, 5, 4), (2, 3, 5), (4,)),
            ((2, 3, 5, 4), (2, 3, 5), (2, 3, 4)),
            ((2, 3, 5, 4), (6, 5), (6, 4)),
            ((2, 3, 5, 4), None, (2, 3, 4)),
            ((2, 2, 2, 2, 4), (2, 2, 2, 2), (8, 4)),
            ((2, 2, 2, 2, 4), (2, 2, 4), (2, 2, 4)),
            ((2, 2, 2, 2, 4), None, (4,)),
            ((2, 1, 3, 2, 2, 4), (6, 4), (1, 1, 4)),
        ],
    )
    def test_batch_axes_collapse_as_in_acl(self, backend, shape, sum_row_shape, sum_col_shape):
        rng = np.random.default_rng(11)
        mm, sum_col = (rng.integers(-20, 20, size, np.int32) for size in (shape, sum_col_shape))
        call = {"k": 3, "a_zero_point": 2, "sum_col": sum_col}
        rows, per_batch = mm.reshape(-1, 4), sum_col.reshape(-1, 4)
        expected = rows - 2 * per_batch.repeat(len(rows) // len(per_batch), axis=0)
        if sum_row_shape:
            call |= {"b_zero_point": -1, "sum_row": rng.integers(-20, 20, sum_row_shape, np.int32)}
            expected += call["sum_row"].reshape(-1, 1) - 6
        expected = expected.astype(np.int8).reshape(shape)
        unscaled = ac.OutputStage(1, kind="integer", dtype=np.int8)
        for module in (backend, reference):
            assert_same_bits(
                module.offset_contribution_output_stage(mm, unscaled, **call), expected
            )
        assert unscaled.plan(shape, **call).output_shape == shape

    @pytest.mark.parametrize("shape", [(0,), (0, 5), (5, 0), (0, 2, 5), (2, 0, 3, 5)])
    def test_empty_accumulators_give_an_empty_result(self, backend, shape):
        rng = np.random.default_rng(3)
        call = random_stage_call(rng, shape, random_stage(rng))
        assert_same_bits(
            backend.offset_contribution_output_stage(**call), np.empty(shape, np.uint8)
        )

    @pytest.mark.parametrize("name", ["mm", "sum_col", "sum_row", "bias"])
    def test_any_memory_layout_gives_the_same_result(self, backend, name):
        rng = np.random.default_rng(4)
        call = random_stage_call(rng, (3, 5, 20), random_stage(rng))
        for array in awkward_layouts(call[name]).values():
            assert_matches_reference(backend, call | {name: array})

    def test_a_strided_out_is_filled_and_nothing_around_it(self, backend):
        rng = np.random.default_rng(5)
        call = random_stage_call(rng, (5, 20), random_stage(rng))
        for region in (np.s_[1:6, 2:22], np.s_[5:0:-1, 1:41:2]):
            canvas, expected = np.full((2, 7, 42), 77, np.uint8)
            expected[region] = reference.offset_contribution_output_stage(**call)
            backend.offset_contribution_output_stage(**call, out=canvas[region])
            assert_same_bits(canvas, expected)

    def test_out_may_overlap_the_accumulators(self, backend):
        rng = np.random.default_rng(6)
        call = random_stage_call(rng, (5, 20), random_stage(rng))
        expected = reference.offset_contribution_output_stage(**call)
        out = call["mm"].reshape(-1).view(np.uint8)[-100:].reshape(5, 20)
        assert_same_bits(backend.offset_contribution_output_stage(**call, out=out), expected)


def zeros(*shape, dtype=np.int32):
    return np.zeros(shape, dtype)


class TestRefusals:
    @pytest.mark.parametrize(
        ("change", "error", "message"),
        [
            ({"mm": zeros(2, 3, 4, dtype=np.int64)}, TypeError, "mm has dtype int64.*int32"),
            ({"sum_col": zeros(4, dtype=np.uint32)}, TypeError, "sum_col has dtype uint32"),
            ({"sum_row": zeros(2, 3, dtype=np.int16)}, TypeError, "sum_row has dtype int16"),
            ({"bias": zeros(4, dtype=np.float32)}, TypeError, "bias has dtype float32"),
            ({"out": zeros(2, 3, 4, dtype=np.int8)}, TypeError, "out has dtype int8.*uint8"),
            ({"stage": None}, TypeError, "expected an OutputStage"),
            ({"a_zero_point": 1.5}, TypeError, "a_zero_point.*1.5"),
            ({"mm": zeros()}, ValueError, r"mm has shape \(\)"),
            ({"sum_row": zeros()}, ValueError, r"sum_row has shape \(\)"),
            ({"sum_row": zeros(3, 2)}, ValueError, r"sum_row has shape \(3, 2\).*\(6,\)"),
            ({"sum_row": zeros(6), "sum_col": zeros(2, 4)}, ValueError, "sum_col has shape"),
            ({"sum_col": zeros(5)}, ValueError, r"sum_col has shape \(5,\).*\(4,\)"),
            ({"sum_col": zeros(3, 4)}, ValueError, r"sum_col has shape \(3, 4\).*\(2, 4\)"),
            ({"sum_row": zeros(3)}, ValueError, r"sum_row has shape \(3,\).*\(2, 3\)"),
            ({"sum_row": zeros(1, 3)}, ValueError, "sum_row has shape"),
            ({"bias": zeros(1)}, ValueError, r"bias has shape \(1,\)"),
            ({"stage": ac.OutputStage([1, 2, 3])}, ValueError, "3 multipliers.*4"),
            ({"sum_col": None}, ValueError, "sum_col is missing"),
            ({"sum_row": None}, ValueError, "sum_row is missing"),
            ({"k": -1}, ValueError, "k must be at least 0, got -1"),
            ({"b_zero_point": 2**31}, ValueError, "b_zero_point.*2147483648"),
            ({"out": zeros(6, 4, dtype=np.uint8)}, ValueError, r"out has shape \(6, 4\)"),
            ({"out": np.broadcast_to(np.uint8(0), (2, 3, 4))}, ValueError, "out.*read-only"),
        ],
    )
    def test_bad_arguments_are_named_before_any_write(self, backend, change, error, message):
        rng = np.random.default_rng(7)
        out = np.full((2, 3, 4), 77, np.uint8)
        call = random_stage_call(rng, out.shape, random_stage(rng)) | {"out": out}
        with pytest.raises(error, match=message):
            backend.offset_contribution_output_stage(**call | change)
        assert (out == 77).all()


def test_the_reference_equals_the_recordings_and_only_negative_integer_shifts_are_refused():
    refused = [case for case in RECORDED if is_refused(case)]
    assert (len(RECORDED), len(refused)) == (96, 2)
    for case in RECORDED:
        if is_refused(case):
            with pytest.raises(ValueError, match=r"shifts holds -\d; expected 0 to 31"):
                recorded_stage_call(case)
        else:
            result = reference.offset_contribution_output_stage(**recorded_stage_call(case))
            assert_same_bits(result, case["opencl"])


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("kind", KINDS)
def test_every_width_equals_the_reference(kind, dtype, per_channel):
    rng = np.random.default_rng(8)
    for width in [*range(1, 35), 63, 64, 65, 131]:
        stage = random_stage(rng, kind, width if per_channel else 1, dtype, bounded=width % 2)
        call = random_stage_call(rng, (2, 3, width), stage)
        for side in SIDES:
            assert_matches_reference(ac, guarded_call(call, side), side)


@pytest.mark.parametrize("shape", [(1, 300_001), (9001, 33), (7, 5, 61, 130)])
@pytest.mark.parametrize("threads", [1, 2, 5])
def test_the_thread_count_does_not_change_the_result(shape, threads):
    rng = np.random.default_rng(9)
    call = random_stage_call(rng, shape, random_stage(rng, channels=shape[-1]))
    with ac.num_threads(threads):
        assert_matches_reference(ac, call)


def test_plan_splits_large_work_and_leaves_small_work_whole():
    stage = ac.OutputStage(2**30)
    with ac.num_threads(4):
        large, small = stage.plan((4096, 4096)), stage.plan((4, 8))
    assert large.output_shape == (4096, 4096)
    assert (len(large.sub_windows), len(small.sub_windows)) == (4, 1)


def test_plan_validates():
    with pytest.raises(ValueError, match="3 multipliers"):
        ac.OutputStage([1, 2, 3]).plan((5, 4))


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"bounds": (9, 8)}, ValueError, "lower bound is above the upper"),
        ({"bounds": (256, 300)}, ValueError, "overlap the range of uint8"),
        ({"bounds": 6}, ValueError, r"expected \(lower, upper\)"),
        ({"bounds": (0.0, 6.0)}, TypeError, "bounds.*0.0"),
        ({"kind": "double"}, ValueError, "kind.*'double'"),
        ({"dtype": np.int16}, TypeError, "dtype is int16"),
        ({"multipliers": 0.5}, TypeError, "multipliers has dtype float64"),
        ({"multipliers": 2**31}, ValueError, "multipliers holds 2147483648"),
        ({"multipliers": []}, ValueError, r"multipliers has shape \(0,\)"),
        ({"multipliers": [[1]]}, ValueError, r"multipliers has shape \(1, 1\)"),
        ({"multipliers": [1, 2], "shifts": [1, 2, 3]}, ValueError, "2 multipliers and 3 shifts"),
        ({"shifts": 32}, ValueError, "shifts holds 32"),
        ({"shifts": 1, "kind": "float"}, ValueError, "shifts holds 1"),
        ({"multipliers": np.nan, "kind": "float"}, ValueError, "multipliers holds nan"),
        ({"multipliers": 1e39, "kind": "float"}, ValueError, "expected finite float32"),
        ({"offset": 0.5}, TypeError, "offset.*0.5"),
    ],
)
def test_a_bad_stage_is_refused(keywords, error, message):
    with pytest.raises(error, match=message):
        ac.OutputStage(**{"multipliers": 1} | keywords)


def test_bounds_resolve_to_the_range_of_the_type():
    assert ac.OutputStage(1, dtype=np.int8).bounds == (-128, 127)
    assert ac.OutputStage(1, bounds=(INT32_MIN, 200)).bounds == (0, 200)


def test_a_stage_is_immutable_and_owns_its_values():
    multipliers = np.array([1, 2], np.int32)
    stage = ac.OutputStage(multipliers, 3)
    multipliers[:] = 0
    assert (stage.multipliers.tolist(), stage.shifts.tolist()) == ([1, 2], [3, 3])
    with pytest.raises(AttributeError, match="immutable"):
        stage.offset = 1
    with pytest.raises(ValueError, match="read-only"):
        stage.shifts[0] = 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_stage_survives_pickling_and_copying(kind):
    stage = random_stage(np.random.default_rng(10), kind, 5, np.int8, bounded=True)
    for twin in (pickle.loads(pickle.dumps(stage)), copy.deepcopy(stage)):
        assert len({stage, twin, ac.OutputStage(1)}) == 2
        assert_same_bits(twin.multipliers, stage.multipliers)


def test_a_pickle_of_another_version_is_refused():
    _, arguments = ac.OutputStage(1).__getstate__()
    with pytest.raises(ValueError, match="format 2"):
        ac.OutputStage.__new__(ac.OutputStage).__setstate__((2, arguments))


@pytest.mark.parametrize("shift", [0, 1, 17, 18, 19, 20, 21])
@pytest.mark.parametrize("multiplier", [1, 2**20, 2**30, 2**31 - 1])
@pytest.mark.parametrize(("dtype", "offset"), [(np.uint8, 0), (np.uint8, 255), (np.int8, -256)])
def test_sums_of_every_magnitude(shift, multiplier, dtype, offset):
    edges = np.array([2**bits + step for bits in range(32) for step in (-2, -1, 0, 1)])
    mm = np.stack([edges, -edges]).astype(np.int32)
    stage = ac.OutputStage(multiplier, shift, offset=offset, dtype=dtype)
    np.testing.assert_array_equal(
        ac.offset_contribution_output_stage(mm, stage, k=1),
        ac.reference.offset_contribution_output_stage(mm, stage, k=1),
    )

"""Splitting windows and running them, against ACL's recorded behaviour."""

import itertools
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armcore as ac
from armcore.scheduler import Hints, Window, run, split
from tests.support import acl_cases
from tests.support.strategies import hints

ROWS = Window([(0, 64, 8), (0, 37, 1)])

triples = st.builds(
    lambda start, count, step: (start, start + count * step, step),
    st.integers(-5, 5),
    st.integers(0, 7),
    st.integers(1, 4),
)


def recorded_calls():
    for case in acl_cases("scheduler.json"):
        how = Hints(case["split_dimension"], case["strategy"].lower(), case["threshold"])
        yield case, Window(case["window"]), how


def workloads_of(window, how, **keywords):
    calls = []
    run(lambda *call: calls.append(call), window, how, **keywords)
    return calls


def points(window):
    return list(itertools.product(*(range(*window[d]) for d in range(6))))


def test_split_gives_acls_sub_windows():
    assert len(acl_cases("scheduler.json")) == 450
    for case, window, how in recorded_calls():
        parts = split(window, case["num_threads"], how, case["mws"], case["parallelisable"])
        assert parts == [Window(part) for part in case["sub_windows"]], case


def test_run_dispatches_acls_sub_windows_with_its_thread_count():
    cases = [call for call in recorded_calls() if call[0]["num_threads"] <= 4]
    assert len(cases) > 100
    for case, window, how in cases:
        with ac.num_threads(case["num_threads"]):
            calls = workloads_of(
                window, how, mws=case["mws"], parallelisable=case["parallelisable"]
            )
        expected = [Window(part) for part in case["sub_windows"]]
        assert sorted(map(list, expected)) == sorted(list(part) for part, _ in calls), case
        for part, info in calls:
            assert info.thread_id < info.num_threads == case["cpp_num_threads"], case
            if expected.count(part) == 1 and expected.index(part) < info.num_threads:
                assert info.thread_id == expected.index(part), case


@given(st.lists(triples, max_size=4), st.integers(1, 9), hints, st.integers(1, 4))
def test_sub_windows_cover_each_point_once(dimensions, threads, how, mws):
    window = Window(dimensions)
    parts = split(window, threads, how, mws)
    assert all(part.is_sub_window_of(window) for part in parts)
    assert sorted(point for part in parts for point in points(part)) == points(window)


def test_mws_may_depend_on_the_window_count():
    assert len(split(ROWS, 8, Hints(1), mws=lambda count: 2 * count)) == 4
    assert len(split(ROWS, 8, Hints(1), mws=lambda count: 1 if count == 6 else 100)) == 6
    assert split(ROWS, 8, Hints(1), mws=lambda count: 100) == [ROWS]


def test_windows_beyond_32_bits_split_exactly():
    parts = split(Window([(0, 2**40 + 1, 1)]), 2, Hints(0))
    assert parts == [Window([(0, 2**39 + 1, 1)]), Window([(2**39 + 1, 2**40 + 1, 1)])]


@pytest.mark.skipif(not ac.cpu_info().openmp, reason="built without OpenMP")
def test_workloads_run_at_the_same_time():
    meeting, threads = threading.Barrier(3, timeout=60), set()

    def meet(window, info):
        threads.add(threading.get_ident())
        meeting.wait()

    with ac.num_threads(3):
        run(meet, ROWS, Hints(1))
    assert len(threads) == 3


@pytest.mark.parametrize("size", [0, 1, 64, 1000])
def test_each_thread_has_its_own_aligned_working_space(size):
    with ac.num_threads(3):
        calls = workloads_of(ROWS, Hints(1, "dynamic", 20), working_size=size)
    spaces = {info.thread_id: info.working_space for _, info in calls}
    assert (len(calls), sorted(spaces)) == (20, [0, 1, 2])
    for _, info in calls:
        space = info.working_space
        assert (space.dtype, space.shape, space.flags.writeable) == (np.uint8, (size,), True)
        assert space.ctypes.data == spaces[info.thread_id].ctypes.data
        assert size == 0 or space.ctypes.data % 64 == 0
    assert not any(np.shares_memory(*pair) for pair in itertools.combinations(spaces.values(), 2))


@pytest.mark.parametrize("error", [ZeroDivisionError("row 36"), KeyboardInterrupt()])
@pytest.mark.parametrize("threads", [1, 3])
def test_an_exception_reaches_the_caller_and_the_scheduler_survives(threads, error):
    def fail_last(window, info):
        if window[1][1] == 37:
            raise error

    with ac.num_threads(threads):
        with pytest.raises(type(error)) as caught:
            run(fail_last, ROWS, Hints(1))
        assert caught.value is error
        assert len(workloads_of(ROWS, Hints(1))) == threads


@pytest.mark.skipif(not ac.cpu_info().openmp, reason="built without OpenMP")
def test_workloads_of_concurrent_runs_may_wait_for_each_other():
    everyone, met = threading.Barrier(6, timeout=60), []

    def call():
        with ac.num_threads(2):
            run(lambda window, info: met.append(everyone.wait()), Window([(0, 2, 1)]), Hints(0))

    callers = [threading.Thread(target=call) for _ in range(3)]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    assert sorted(met) == list(range(6))


def test_a_function_may_itself_call_run():
    visits = np.zeros((37, 64), int)

    def outer(rows, info):
        def inner(part, info):
            visits[slice(*part[1]), slice(*part[0][:2])] += 1

        with ac.num_threads(2):
            run(inner, rows, Hints(0))

    with ac.num_threads(3):
        run(outer, ROWS, Hints(1))
    assert (visits == 1).all()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: Hints(6), ValueError, "split_dimension"),
        (lambda: Hints(-1), ValueError, "split_dimension"),
        (lambda: Hints("rows"), ValueError, "split_dimension.*rows"),
        (lambda: Hints(1.0), TypeError, "split_dimension"),
        (lambda: Hints(0, "guided"), ValueError, "strategy.*guided"),
        (lambda: Hints(0, "dynamic", 1.5), TypeError, "threshold"),
        (lambda: split(ROWS, 0, Hints()), ValueError, "num_threads"),
        (lambda: split(ROWS, 2, Hints(), 0), ValueError, "mws"),
        (lambda: split(ROWS, 2, Hints(), lambda count: 0), ValueError, "mws"),
        (lambda: split(ROWS, 2, 1), TypeError, "hints"),
        (lambda: run(None, ROWS, Hints()), TypeError, "function"),
        (lambda: run(print, ROWS, Hints(), working_size=-1), ValueError, "working_size"),
    ],
)
def test_bad_arguments_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_working_size_may_be_a_narrow_numpy_integer():
    sizes = []
    with ac.num_threads(2):
        run(lambda _, info: sizes.append(info.working_space.size), ROWS, Hints(1), 1, np.uint8(200))
    assert sizes == [200, 200]

"""Several Python threads inside armcore at once."""

import itertools
import sys
import sysconfig
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import armcore as ac
from armcore.runtime.recording import recording
from tests.safety import jobs
from tests.support.arrays import assert_same_bits
from tests.support.processes import run_python


@contextmanager
def meanwhile(action):
    """Repeats `action` on another thread for the length of the block."""
    done = threading.Event()

    def repeat():
        while not done.wait(0.0002):
            action()

    with ThreadPoolExecutor(1) as pool:
        repeating = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
        repeating.result()


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("name", jobs.JOBS)
def test_four_callers_from_the_first_call_equal_serial_ones(name, monkeypatch, eager_switching):
    monkeypatch.setattr("armcore.runtime.threads._process_count", None)
    # An operator gets more sizes than it caches, so that evictions race with calls too.
    sizes = range(32, 40) if name == "model" else range(20, 68)
    images = [jobs.image(name, size) for size in sizes]
    shared, start, counts = jobs.make(name), threading.Barrier(4), itertools.cycle((1, 5, 2, 8))

    def call_all(first):
        start.wait()
        return {i: shared(images[i]) for i in np.roll(range(len(images)), first)}

    with meanwhile(lambda: ac.set_num_threads(next(counts))), ThreadPoolExecutor(4) as pool:
        callers = list(pool.map(call_all, (0, 0, 3, 5)))
    with ac.num_threads(1):
        expected = list(map(jobs.make(name), images))
    # Compared only now, so that a result overwritten by a later call shows.
    for results in callers:
        for index, result in results.items():
            assert_same_bits(result, expected[index])


def shared_launches(call, x, wanted):
    """The timings of launches that ran on several threads. Busy cores only make this take longer;
    the deadline is for threading that is lost."""
    shared, deadline = [], time.monotonic() + 120
    while len(shared) < wanted:
        assert time.monotonic() < deadline, "no worker ever ran a workload"
        token = recording.set(calls := [])
        with ac.num_threads(8):
            call(x)
        recording.reset(token)
        shared += [call.timing for call in calls if len(set(call.timing[1:, 0])) > 1]
    return shared


@jobs.needs_openmp
@pytest.mark.parametrize("name", jobs.JOBS)
def test_workers_take_part_in_every_kind_of_call(name):
    (timing, *_) = shared_launches(jobs.make(name), jobs.image(name, 192), 1)
    assert set(timing[1:, 0]) <= set(range(8))


@jobs.needs_openmp
def test_only_one_caller_at_a_time_holds_the_team():
    op, x = jobs.make("gemm"), jobs.image("gemm", 192)
    with ThreadPoolExecutor(4) as pool:
        callers = list(pool.map(lambda _: shared_launches(op, x, 10), range(4)))
    teams = sorted((t[1:, 1].min(), t[1:, 2].max()) for launches in callers for t in launches)
    assert all(earlier[1] <= later[0] for earlier, later in itertools.pairwise(teams))


@pytest.mark.parametrize("name", ["gemm", "depthwise", "pad"])
def test_python_runs_while_a_kernel_does(name):
    op, x = jobs.make(name), jobs.image(name, 256)
    out = op(x)
    flat, seen_half_written = out.reshape(-1), threading.Event()

    def look():
        if not np.isnan(flat[0]) and np.isnan(flat[-1]):
            seen_half_written.set()

    deadline = time.monotonic() + 120
    with meanwhile(look), ac.num_threads(1):
        while not seen_half_written.is_set() and time.monotonic() < deadline:
            flat[0] = np.nan
            flat[-1] = np.nan
            op(x, out)
    assert seen_half_written.is_set()


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_free_threaded_python_keeps_the_gil_off():
    code = """
        import sys
        from tests.safety import jobs
        jobs.fingerprints(2)
        print(sys._is_gil_enabled())
    """
    assert run_python(code) == "False"

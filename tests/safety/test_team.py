"""One team of workers serves the process, whichever thread calls and whatever came before."""

import importlib.util
import os
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import armcore as ac
from armcore.scheduler import Hints, Window, run
from tests.safety import jobs
from tests.support.arrays import assert_same_bits
from tests.support.processes import run_python

pytestmark = jobs.needs_openmp
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc and affinity")

_PRELUDE = """
    import ctypes, json, os, signal, tempfile, threading, time
    from concurrent.futures import ThreadPoolExecutor
    import armcore as ac
    from armcore.scheduler import Hints, Window, run
    from tests.safety import jobs

    signal.alarm(120)

    def thread_count():
        return len(os.listdir("/proc/self/task"))

    def on_each_thread(function, count):
        meeting, results = threading.Barrier(count), {}

        def meet(window, info):
            results[info.thread_id] = function()
            meeting.wait()

        with ac.num_threads(count):
            run(meet, Window([(0, count, 1)]), Hints(0))
        return [results[n] for n in range(count)]

    def threads_and_tracks(profile):
        with tempfile.NamedTemporaryFile() as file:
            profile.save(file.name)
            events = json.load(open(file.name))["traceEvents"]
        assert max(record["sub_windows"] for record in profile.records()) > 1
        tracks = {event["tid"] for event in events if "tid" in event}
        return max(record["threads"] for record in profile.records()), len(tracks)
"""


def run_with_prelude(code, **environment):
    return run_python(textwrap.dedent(_PRELUDE) + textwrap.dedent(code), **environment)


@on_linux
def test_sixteen_callers_share_three_workers_and_their_leader():
    code = """
        ac.set_num_threads(4)
        calls = [(jobs.make(name), jobs.image(name)) for name in ("model", "gemm")]
        callers = [ThreadPoolExecutor(1) for _ in range(16)]
        for caller in callers:
            caller.submit(int).result()
        before, workers = thread_count(), set()
        for caller in callers:
            for call in calls:
                caller.submit(*call).result()
            first, *others = caller.submit(on_each_thread, threading.get_ident, 4).result()
            assert first == caller.submit(threading.get_ident).result()
            workers.update(others)
        print(len(workers), thread_count() - before)
    """
    assert run_with_prelude(code) == "3 4"


def test_the_team_grows_and_a_smaller_count_reuses_it():
    code = """
        teams = [set(on_each_thread(threading.get_native_id, n)) for n in (2, 5, 3, 5)]
        print(*map(len, teams), teams[2] < teams[1] == teams[3])
    """
    assert run_with_prelude(code) == "2 5 3 5 True"


@on_linux
def test_a_pinned_first_caller_narrows_neither_the_team_nor_the_default():
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    code = """
        cpus = os.sched_getaffinity(0)

        def pinned():
            os.sched_setaffinity(0, {min(cpus)})
            _, workers = on_each_thread(lambda: os.sched_getaffinity(0), 2)
            return workers == cpus, ac.cpu_info().logical_cores == len(cpus)

        print(*ThreadPoolExecutor(1).submit(pinned).result())
    """
    assert run_with_prelude(code) == "True True"


@on_linux
def test_a_worker_leaves_its_callers_cpu_and_may_still_use_every_cpu():
    """Busy processes on the other CPUs leave the system no reason to move it."""
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    code = """
        import subprocess, sys

        cpus = set(sorted(os.sched_getaffinity(0))[:2])
        os.sched_setaffinity(0, cpus)
        on_each_thread(int, 2)
        os.sched_setaffinity(0, {max(cpus)})
        spin = "import os\\nparent = os.getppid()\\nwhile os.getppid() == parent: pass"
        busy = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(2)]
        os.sched_setaffinity(0, {min(cpus)})

        def join_the_caller():
            found = ctypes.CDLL(None).sched_getcpu(), os.sched_getaffinity(0)
            if threading.current_thread() is not threading.main_thread():
                os.sched_setaffinity(0, {min(cpus)})
                os.sched_setaffinity(0, cpus)
            return found

        places = []
        for _ in range(30):
            time.sleep(0.003)
            places.append(on_each_thread(join_the_caller, 2)[1])
        for process in busy:
            process.kill()
        print(sum(cpu == max(cpus) for cpu, _ in places), all(x == cpus for _, x in places))
    """
    moves, is_unbound = run_with_prelude(code, OMP_WAIT_POLICY="passive").split()
    assert int(moves) > 15 and is_unbound == "True"


@on_linux
def test_no_call_waits_for_a_worker_that_gets_no_core():
    """Busy cores at their worst: the sleeping worker takes a signal whose handler never returns."""
    code = """
        ac.set_num_threads(2)
        expected = jobs.fingerprints(1)
        _, (worker, task) = on_each_thread(
            lambda: (threading.get_ident(), threading.get_native_id()), 2
        )
        while open(f"/proc/self/task/{task}/stat").read().rpartition(")")[2].split()[0] != "S":
            time.sleep(0.001)
        libc = ctypes.CDLL(None)
        libc.signal(signal.SIGUSR1, libc.pause)
        signal.pthread_kill(worker, signal.SIGUSR1)

        seen = []
        note = lambda _, info: seen.append((info.thread_id, threading.get_ident()))
        run(note, Window([(0, 2, 1)]), Hints(0))
        print(seen == [(0, threading.get_ident()), (1, threading.get_ident())])
        with ac.profile() as profile:
            print(jobs.fingerprints(2) == expected)
        print(*threads_and_tracks(profile), flush=True)
        os._exit(0)
    """
    assert run_with_prelude(code, OMP_WAIT_POLICY="passive").split() == ["True", "True", "1", "1"]


@pytest.mark.parametrize("setting", ["OMP_THREAD_LIMIT=1", "OMP_MAX_ACTIVE_LEVELS=0"])
def test_a_profile_has_no_thread_that_openmp_did_not_grant(setting):
    code = """
        for name in "gemm", "model":
            with ac.num_threads(2), ac.profile() as profile:
                jobs.make(name)(jobs.image(name))
            print(*threads_and_tracks(profile))
    """
    assert run_with_prelude(code, **dict([setting.split("=")])).split() == ["1"] * 4


def test_a_python_function_may_wait_for_other_callers():
    op, x, results = jobs.make("gemm"), jobs.image("gemm"), []
    window, meeting = Window([(0, 2, 1)]), threading.Barrier(2, timeout=60)

    def other_caller():
        with ac.num_threads(4):
            run(lambda *_: results.append(op(x)), window, Hints(0))
            results.append(op(x))

    def wait_for_it(*_):
        meeting.wait()
        other.submit(other_caller).result(60)

    with ThreadPoolExecutor(1) as other, ac.num_threads(2):
        run(wait_for_it, window, Hints(0))
    assert len(results) == 6
    for result in results:
        assert_same_bits(result, op(x))


_OTHER_POOLS = {
    "libgomp": 'ctypes.CDLL("libgomp.so.1").GOMP_parallel(ctypes.CDLL(None).getpid, None, 2, 0)',
    "torch": "import torch; torch.set_num_threads(2); torch.ones(1 << 22).sum()",
}


@on_linux
@pytest.mark.parametrize("imported", ["first", "before the fork", "in the child"])
@pytest.mark.parametrize("library", _OTHER_POOLS)
def test_a_child_that_inherits_another_librarys_pool_has_a_team(library, imported):
    if library == "torch" and importlib.util.find_spec("torch") is None:
        pytest.skip("torch is not installed")
    code = f"""
        import ctypes, os, signal, threading
        {"import armcore" if imported == "first" else ""}
        {_OTHER_POOLS[library]}
        {"import armcore" if imported == "before the fork" else ""}

        for generation in range(2):
            if child := os.fork():
                os._exit(os.waitpid(child, 0)[1] != 0)
            signal.alarm(60)
            import armcore as ac
            from armcore.scheduler import Hints, Window, run
            from tests.safety import jobs

            meeting = threading.Barrier(2)
            with ac.num_threads(2):
                run(lambda *_: meeting.wait(), Window([(0, 2, 1)]), Hints(0))
                print(jobs.fingerprint(jobs.make("gemm")(jobs.image("gemm"))), flush=True)
    """
    expected = jobs.fingerprint(jobs.make("gemm")(jobs.image("gemm")))
    assert run_python(code).split() == [expected] * 2


@on_linux
def test_an_idle_team_ends_before_a_fork_so_that_python_need_not_warn():
    code = """
        on_each_thread(int, 3)
        with_team = thread_count()
        if not os.fork():
            os._exit(0)
        # LLVM's runtime keeps the workers in a pool of its own, so there only the leader ends.
        ending = 1 if "/libomp" in open("/proc/self/maps").read() else 3
        while thread_count() > with_team - ending:  # An ended thread leaves /proc a moment later.
            time.sleep(0.001)
        print(len(set(on_each_thread(threading.get_ident, 3))))
    """
    assert run_with_prelude(code, OPENBLAS_NUM_THREADS="1") == "3"

"""OpenMP's settings, and other libraries that use OpenMP."""

import importlib.util

import pytest

from tests.safety import jobs
from tests.support.processes import run_python

pytestmark = jobs.needs_openmp


@pytest.fixture(scope="module")
def serial():
    return jobs.fingerprints(1)


@pytest.mark.parametrize(
    "setting",
    ["OMP_THREAD_LIMIT=2", "OMP_DYNAMIC=true", "OMP_MAX_ACTIVE_LEVELS=0", "OMP_NUM_THREADS=1"],
)
def test_every_window_runs_when_openmp_grants_fewer_threads(serial, setting):
    code = "from tests.safety import jobs; print(jobs.fingerprints(8))"
    assert run_python(code, **dict([setting.split("=")])) == serial


_ON_EIGHT_CORES = """
    from unittest import mock
    import armcore as ac
    from tests.safety import jobs
    mock.patch("armcore.runtime.threads.usable_cores", lambda: 8).start()

    def windows():
        return len(jobs.make("gemm").plan((1, 256, 256, jobs.CHANNELS)).sub_windows)
"""


def test_omp_num_threads_caps_only_the_default():
    code = """
    print(ac.get_num_threads())
    ac.set_num_threads(6)
    print(ac.get_num_threads())
    """
    assert run_python(_ON_EIGHT_CORES + code, OMP_NUM_THREADS="3").split() == ["3", "6"]


def test_threadpoolctl_caps_the_default_for_its_block():
    pytest.importorskip("threadpoolctl")
    code = """
    from threadpoolctl import threadpool_limits
    with threadpool_limits(1):
        print(ac.get_num_threads(), windows())
    print(ac.get_num_threads(), windows() > 1)
    """
    assert run_python(_ON_EIGHT_CORES + code, OMP_NUM_THREADS="4").split() == [
        "1",
        "1",
        "4",
        "True",
    ]


# How each library that ships an OpenMP runtime is used, and how it reports its thread count.
_NEIGHBOURS = {
    "torch": "import torch; use = lambda: (torch.ones(1 << 20).sum(), torch.get_num_threads())[1]",
    "sklearn": (
        "import numpy, sklearn.cluster; points = numpy.arange(2000.0).reshape(-1, 2); "
        "use = lambda: sklearn.cluster.KMeans(2, n_init=1).fit(points)._n_threads"
    ),
}


@pytest.mark.parametrize("first", ["armcore", "the neighbour"])
@pytest.mark.parametrize("neighbour", _NEIGHBOURS)
def test_beside_another_openmp_runtime(serial, neighbour, first):
    if importlib.util.find_spec(neighbour) is None:
        pytest.skip(f"{neighbour} is not installed")
    code = f"""
        {"import armcore" if first == "armcore" else ""}
        {_NEIGHBOURS[neighbour]}
        before = use()
        import armcore as ac
        from tests.safety import jobs
        ac.set_num_threads(5)
        print(jobs.fingerprints(5))
        print(before, use())
    """
    results, counts = run_python(code, OMP_NUM_THREADS="2").splitlines()
    assert results == serial
    before, after = counts.split()
    assert before == after != "5"


def test_passive_waiting_leaves_the_cores_idle_between_calls():
    """Counts processor time, which other load on the machine does not inflate."""
    code = """
        import time
        import armcore as ac
        from tests.safety import jobs

        ac.set_num_threads(2)
        op, x, busy = jobs.make("gemm"), jobs.image("gemm"), []
        assert len(op.plan(x.shape).sub_windows) > 1
        for _ in range(15):
            op(x)
            start = time.process_time()
            time.sleep(0.033)
            busy.append((time.process_time() - start) / 0.033)
        print(sorted(busy)[7])
    """
    assert float(run_python(code, OMP_WAIT_POLICY="passive", OPENBLAS_NUM_THREADS="1")) < 0.05

"""Where the thread count and the target come from."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import armcore as ac
from armcore.runtime import system, threads
from tests.support import run_python

PRINT_COUNT = "import armcore; print(armcore.get_num_threads())"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Writes the files of a machine with 8 cores, in which CPUs n and n + 8 share a core."""

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    write({f"cpu{n}/topology/thread_siblings_list": f"{n % 8},{n % 8 + 8}" for n in range(16)})
    monkeypatch.setattr(system, "CPU_FOLDER", str(tmp_path))
    monkeypatch.setattr(system, "CGROUP_FOLDER", str(tmp_path / "cgroup"))
    monkeypatch.setattr(system, "CGROUP_MEMBERSHIP", str(tmp_path / "membership"))
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(16)), raising=False)
    return write


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cgroup/cpu.max": "200000 100000"}, 2),
        ({"cgroup/cpu.max": "50000 100000"}, 1),
        ({"cgroup/cpu.max": "max 100000"}, 8),
        ({"cgroup/cpu.max": "6400000 100000"}, 8),
        ({"membership": "0::/a/b", "cgroup/a/b/cpu.max": "300000 100000"}, 3),
        ({"membership": "0::/a/b", "cgroup/a/b/cpu.max": "max 1", "cgroup/a/cpu.max": "4 1"}, 4),
        ({"membership": "3:cpu,cpuacct:/a"} | version_1("cgroup/cpu,cpuacct/a", 200000), 2),
        ({"membership": "3:cpu,cpuacct:/host/a"} | version_1("cgroup/cpu,cpuacct", 300000), 3),
        ({"membership": "3:cpuacct,cpu:/a"} | version_1("cgroup/cpu,cpuacct/a", 200000), 2),
        ({"membership": "3:cpu,cpuacct:/a"} | version_1("cgroup/cpuacct,cpu/a", 200000), 2),
        ({"membership": "3:cpuset,cpu,cpuacct:/a"} | version_1("cgroup/cpu/a", 500000), 5),
        ({"membership": "3:cpu:/a\n2:cpuset:/b"} | version_1("cgroup/cpu/b", 200000), 8),
        ({"membership": "3:cpu:/\n2:cpuset:/"} | version_1("cgroup/cpu", -1), 8),
    ],
)
def test_the_default_respects_the_cgroup_quota(machine, files, cores):
    machine(files)
    assert system.usable_cores() == cores


@pytest.mark.parametrize(("cpus", "cores"), [({3}, 1), ({0, 8}, 1), ({0, 1, 8}, 2), ({1, 2, 3}, 3)])
def test_the_default_counts_the_physical_cores_allowed(machine, monkeypatch, cpus, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: cpus)
    info = ac.cpu_info()
    assert (system.usable_cores(), info.physical_cores) == (cores, cores)
    assert info.logical_cores == len(cpus)


def test_a_fresh_process_uses_the_usable_cores():
    assert int(run_python(PRINT_COUNT)) == (system.usable_cores() if ac.cpu_info().openmp else 1)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no affinity on this system")
def test_a_process_pinned_to_one_cpu_uses_one_thread():
    pin = "import os; os.sched_setaffinity(0, {min(os.sched_getaffinity(0))}); "
    assert run_python(pin + PRINT_COUNT) == "1"


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="no affinity on this system")
@pytest.mark.parametrize(
    "setting",
    ["OMP_PROC_BIND=true", "OMP_PLACES=cores", "OMP_PLACES=threads", "GOMP_CPU_AFFINITY={}"],
)
def test_binding_openmps_threads_leaves_the_default_at_every_core(setting):
    cpus = os.sched_getaffinity(0)
    name, value = setting.format(" ".join(map(str, cpus))).split("=")
    code = f"{PRINT_COUNT}; print(armcore.cpu_info().logical_cores)"
    default = system.usable_cores() if ac.cpu_info().openmp else 1
    assert run_python(code, **{name: value}).split() == [str(default), str(len(cpus))]


def test_set_num_threads_wins_over_the_environment():
    code = f"{PRINT_COUNT}; armcore.set_num_threads(7); {PRINT_COUNT}"
    assert run_python(code, OMP_NUM_THREADS="1", ARMCORE_NUM_THREADS="5").split() == ["5", "7"]


def test_a_block_wins_on_its_own_thread_until_it_ends(monkeypatch):
    monkeypatch.setattr(threads, "_process_count", None)
    ac.set_num_threads(5)
    with ThreadPoolExecutor(1) as other, ac.num_threads(3):
        with pytest.raises(ZeroDivisionError), ac.num_threads(9):
            assert ac.get_num_threads() == 9
            raise ZeroDivisionError
        ac.set_num_threads(6)
        assert (ac.get_num_threads(), other.submit(ac.get_num_threads).result()) == (3, 6)
    assert ac.get_num_threads() == 6


@pytest.mark.parametrize(
    ("count", "error"), [(0, ValueError), (-1, ValueError), (2**40, ValueError), (2.0, TypeError)]
)
def test_a_bad_count_raises_and_changes_nothing(count, error):
    before = ac.get_num_threads()
    with pytest.raises(error, match="thread count"):
        ac.set_num_threads(count)
    with pytest.raises(error, match="thread count"), ac.num_threads(count):
        pass
    assert ac.get_num_threads() == before


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ARMCORE_NUM_THREADS", "0"),
        ("ARMCORE_NUM_THREADS", "many"),
        ("ARMCORE_ISA", "avx2" if "neon" in ac.cpu_info().available else "neon"),
    ],
)
def test_a_bad_environment_variable_is_named(name, value):
    with pytest.raises(AssertionError, match=f"ValueError: {name}.*{value}"):
        run_python("import armcore", **{name: value})


@pytest.mark.parametrize("target", ac.cpu_info().available)
def test_armcore_isa_picks_the_target(target):
    code = """
        import numpy as np, armcore as ac
        op = ac.DepthwiseConv2d(np.ones((3, 3, 8), np.float32))
        print(ac.cpu_info().isa, op.plan((1, 9, 9, 8)).kernel)
    """
    assert run_python(code, ARMCORE_ISA=target).startswith(f"{target} {target}_f32_")

"""What the operating system says about cores, caches and quotas."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from glob import glob

from armcore._native.scheduler import openmp_bound_cpus

CPU_FOLDER = "/sys/devices/system/cpu"
CGROUP_FOLDER = "/sys/fs/cgroup"
CGROUP_MEMBERSHIP = "/proc/self/cgroup"


def _read(path: str) -> str:
    """Empty where this system has no such file."""
    try:
        with open(path) as file:
            return file.read().strip()
    except OSError:
        return ""


def allowed_cpus() -> set[int]:
    """The process's, whichever thread asks."""
    # Where OpenMP binds threads, it has already narrowed the main thread to its first place.
    if bound := openmp_bound_cpus():
        return bound
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(os.getpid())
    return set(range(os.cpu_count() or 1))


def physical_cores(cpus: set[int]) -> int:
    return len({_read(f"{CPU_FOLDER}/cpu{n}/topology/thread_siblings_list") or n for n in cpus})


def cpu_model() -> str:
    lines = _read("/proc/cpuinfo").splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, os.uname().machine)


def cache_size(level: int) -> int:
    for index in range(5):
        folder = f"{CPU_FOLDER}/cpu0/cache/index{index}"
        if _read(f"{folder}/level") == str(level) and _read(f"{folder}/type") != "Instruction":
            return int(_read(f"{folder}/size").removesuffix("K") or 0) << 10
    return 0


def _cpu_hierarchies(controllers: str) -> list[str]:
    """Where a line of the membership file is mounted, if it can limit CPU time."""
    if not controllers:
        return [CGROUP_FOLDER]
    if "cpu" not in controllers.split(","):
        return []
    # Version 1 names a mount after its controllers, but in any order, or after only one.
    names = glob("*cpu*", root_dir=CGROUP_FOLDER)
    return [f"{CGROUP_FOLDER}/{name}" for name in names if "cpu" in name.split(",")]


def _cgroup_folders() -> Iterator[str]:
    """This process's CPU control groups and their ancestors, since any of them may limit it."""
    yield CGROUP_FOLDER
    for line in _read(CGROUP_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        parts = path.split("/")
        for mount in _cpu_hierarchies(controllers):
            for depth in range(1, len(parts) + 1):
                yield mount + "/".join(parts[:depth])


def cpu_quota() -> float | None:
    """The cores' worth of time that cgroups (version 2 or 1) allow, or None for no limit."""
    quotas = []
    for folder in _cgroup_folders():
        quota, period = _read(f"{folder}/cpu.max").split() or (
            _read(f"{folder}/cpu.cfs_quota_us"),
            _read(f"{folder}/cpu.cfs_period_us"),
        )
        if quota.isdigit():
            quotas.append(int(quota) / int(period))
    return min(quotas, default=None)


def usable_cores() -> int:
    cores = physical_cores(allowed_cpus())
    return max(1, min(cores, math.floor(cpu_quota() or cores)))

"""The compiled scheduler: splitting, working space, the one prange, and lists of launches."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.long cimport PyLong_AsSsize_t
from cpython.pycapsule cimport PyCapsule_CheckExact, PyCapsule_GetName, PyCapsule_GetPointer
from cpython.pyport cimport PY_SSIZE_T_MAX
from cython.parallel cimport prange
from libc.math cimport floor, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset
from routine cimport (CACHE_LINE, MAX_DIMENSIONS, MAX_TENSORS, Dimension, PieceInfo, Run,
                      ThreadInfo, Window, ceil_div, routine)

import os

import numpy as np

cnp.import_array()

cdef extern from "openmp.h" nogil:
    enum: HAS_OPENMP
    int openmp_limit()
    int openmp_granted()
    int openmp_processors()
    void openmp_stop_threads()
    int openmp_places()
    int openmp_place_size(int place)
    void openmp_place_cpus(int place, int* cpus)

cdef extern from "platform.h" nogil:
    int launch_depth
    void adopt_main_affinity()
    int current_cpu()
    void move_off(const Py_ssize_t* taken, Py_ssize_t count)
    int64_t now_ns()
    Py_ssize_t atomic_add(Py_ssize_t* counter, Py_ssize_t amount)
    Py_ssize_t atomic_read(Py_ssize_t* counter)
    void atomic_write(Py_ssize_t* counter, Py_ssize_t value)
    void atomic_fence()
    void* atomic_swap(void** slot, void* value)
    bint atomic_replace(Py_ssize_t* slot, Py_ssize_t old, Py_ssize_t value)
    void fetch_line(const void* address)
    void fetch_far(const void* address)
    void spin_once()
    int sched_yield()
    uint64_t get_float_mode()
    void set_float_mode(uint64_t mode)

# setup.py writes this from pyx/targets.toml and pyx/engines.toml.
cdef extern from "targets.h" nogil:
    enum: TARGET_COUNT
    const char** target_names
    bint runs_target(int index)
    enum: ENGINE_COUNT
    const char** engine_names
    bint runs_engine(int index)
    bint permits_engine(int index)

include "strides.pxi"
include "split.pxi"
include "grid.pxi"
include "pace.pxi"
include "pieces.pxi"
include "memory.pxi"
include "waiting.pxi"
include "whereabouts.pxi"
include "launch.pxi"
include "lookahead.pxi"
include "sequence.pxi"
include "team.pxi"
include "callers.pxi"
include "task.pxi"
include "shortcut.pxi"
include "program.pxi"
include "arenas.pxi"
include "replay.pxi"

has_openmp = HAS_OPENMP != 0


def known_targets():
    """Every target, slowest first, and whether this CPU can execute it."""
    return {target_names[index].decode(): runs_target(index) for index in range(TARGET_COUNT)}


def runnable_targets():
    return [name for name, runs in known_targets().items() if runs]


def known_engines():
    """Every engine, and whether this CPU has its instructions."""
    return {engine_names[index].decode(): runs_engine(index) for index in range(ENGINE_COUNT)}


def request_engine(name):
    """Whether the system lets this process execute them."""
    return permits_engine(list(known_engines()).index(name))


def openmp_thread_limit():
    return openmp_limit()


def openmp_bound_cpus():
    """The CPUs that OpenMP binds threads to; none if it binds none."""
    cpus = set()
    for place in range(openmp_places()):
        numbers = np.empty(openmp_place_size(place), np.intc)
        openmp_place_cpus(place, <int*>cnp.PyArray_BYTES(numbers))
        cpus.update(numbers.tolist())
    return cpus

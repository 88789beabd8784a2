"""The compiled scheduler: splitting, working space, the one prange, and lists of launches."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.long cimport PyLong_AsSsize_t
from cython.parallel cimport prange
from libc.math cimport floor, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memset
from routine cimport (CACHE_LINE, MAX_DIMENSIONS, MAX_TENSORS, Dimension, Run, ThreadInfo, Window,
                      routine)

import numpy as np

cnp.import_array()

cdef extern from "platform.h" nogil:
    enum: HAS_OPENMP
    int launch_depth
    int openmp_limit()
    void openmp_stop_threads()
    int64_t now_ns()
    Py_ssize_t atomic_add(Py_ssize_t* counter, Py_ssize_t amount)
    Py_ssize_t atomic_read(Py_ssize_t* counter)
    void* atomic_swap(void** slot, void* value)
    bint atomic_replace(Py_ssize_t* slot, Py_ssize_t old, Py_ssize_t value)
    void spin_once()
    int sched_yield()
    uint64_t get_float_mode()
    void set_float_mode(uint64_t mode)
    bint runs_avx2()
    bint runs_avx512()
    bint runs_neon()
    bint runs_neon_dot()

include "strides.pxi"
include "split.pxi"
include "memory.pxi"
include "callers.pxi"
include "team.pxi"
include "task.pxi"
include "shortcut.pxi"
include "program.pxi"

has_openmp = HAS_OPENMP != 0


def runnable_targets():
    """The targets that this CPU can execute, slowest first."""
    runs = {"portable": True, "avx2": runs_avx2(), "avx512": runs_avx512(),
            "neon": runs_neon(), "neon_dot": runs_neon_dot()}
    return [name for name in runs if runs[name]]


def openmp_thread_limit():
    return openmp_limit()

"""The Reshape phase: configures kernels for given shapes and strides, in microseconds each."""

from chain_args cimport MOST_LINKS, ChainArgs, ChainProgress, Link
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from depthwise_args cimport LEAST_PART, DepthwiseArgs
from epilogue cimport Epilogue
from gemm_args cimport (COPY, FLIP, FLIP_AND_WIDEN, FLOATS, FROM_HALF, INPUTS, OUTPUTS, PAIRS,
                        QUADS, WEIGHTS, GemmArgs)
from geometry cimport Axis, Geometry
from libc.math cimport INFINITY, ceil, floor, sqrt
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free, qsort
from libc.string cimport memcpy, memset
from routine cimport CACHE_LINE, MAX_DIMENSIONS, Dimension, Run, Window, ceil_div, round_up, routine
from stage cimport Stage
from walk cimport OPERANDS, Walk
from winograd_args cimport Matrices, WinogradArgs

from collections import namedtuple

import numpy as np

from armcore._native.scheduler import Task, address_of, aligned_empty
from armcore.runtime import cpu, threads
from armcore.runtime.kernel import Kernel

cdef Py_ssize_t LANES = cpu.LANES, VECTOR_BYTES = cpu.VECTOR_BYTES
cdef double SHARED_CACHE_BYTES = cpu.SHARED_CACHE_BYTES

include "../scheduler/split.pxi"
include "sharing.pxi"
include "loops.pxi"
include "walkers.pxi"
include "problem.pxi"
include "blocks.pxi"
include "gemm.pxi"
include "split_quads.pxi"
include "folded.pxi"
include "amx.pxi"
include "scaled.pxi"
include "depthwise.pxi"
include "winograd.pxi"
include "direct.pxi"
include "staged.pxi"
include "bfloats.pxi"
include "planner.pxi"
include "relayout.pxi"
include "chain.pxi"
include "pool.pxi"
include "arena.pxi"

"""The loop nest with which the arguments of every kernel in pyx/kernels/layers start."""

from libc.stdint cimport int64_t
from routine cimport MAX_DIMENSIONS


cdef enum:
    OPERANDS = 3  # the output, then two inputs


cdef struct Walk:
    int64_t strides[OPERANDS][MAX_DIMENSIONS]
    int64_t extents[MAX_DIMENSIONS]
    int operands

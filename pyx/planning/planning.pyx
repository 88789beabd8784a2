"""The Reshape phase: configures kernels for given shapes and strides, in microseconds each."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.math cimport INFINITY, ceil, floor, sqrt
from libc.string cimport memcpy, memset
from routine cimport MAX_DIMENSIONS, Dimension, Window, ceil_div, round_up
from walk cimport OPERANDS, Walk

from collections import namedtuple

from armcore._native.scheduler import Task
from armcore.runtime import cpu, threads
from armcore.runtime.kernel import Kernel

include "../scheduler/split.pxi"
include "sharing.pxi"
include "loops.pxi"
include "walkers.pxi"

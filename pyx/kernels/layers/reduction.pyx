"""Kernels that reduce a window or an axis: pools, sums, extrema, softmax, arg max and dots."""

from blocks cimport *
from simd cimport *

include "planes.pxi"
include "lane_math.pxi"
include "functions.pxi"
include "pool.pxi"
include "fold.pxi"
include "softmax.pxi"
include "dot.pxi"


def float_pool(PoolArgs args):
    return walking(float_pool_plane, &args, sizeof(args))


def quantized_pool(PoolArgs args):
    return walking(quantized_pool_plane, &args, sizeof(args))


def fold(FoldArgs args):
    return walking(fold_plane, &args, sizeof(args))


def softmax(AxisArgs args):
    return walking(softmax_plane, &args, sizeof(args))


def dot(DotArgs args):
    return walking(dot_plane, &args, sizeof(args))


def argmax(AxisArgs args):
    return walking(argmax_plane, &args, sizeof(args))

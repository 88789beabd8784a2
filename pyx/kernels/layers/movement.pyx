"""Kernels that mostly move data: strided copies, padding and resizing."""

from block_pairs cimport *
from blocks cimport *
from libc.stdlib cimport llabs
from routine cimport ceil_div
from simd cimport *

include "planes.pxi"
include "lane_math.pxi"
include "cells.pxi"
include "copy.pxi"
include "copy_tiles.pxi"
include "copy_around.pxi"
include "pad.pxi"
include "resize.pxi"


def copy(CopyArgs args):
    return routine(copy_window, &args, sizeof(args))


def pad(PadArgs args):
    return routine(pad_window, &args, sizeof(args))


def resize(ResizeArgs args):
    return walking(resize_plane, &args, sizeof(args))

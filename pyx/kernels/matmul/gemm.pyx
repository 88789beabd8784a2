"""Convolution as a matrix product. Windows are (a group's output channels, pixels, groups)."""

from epilogue cimport FINISH_BYTES, Finish, Results
from gemm_args cimport GemmArgs as Args
from libc.math cimport INFINITY
from libc.string cimport memset
from routine cimport CACHE_LINE, ThreadInfo, Window, ceil_div
from simd cimport *

include "float_elements.pxi"
include "conv/geometry.pxi"
include "requantize.pxi"
include "gemm_block.pxi"
include "gemm_tiles.pxi"
include "gemm_stores.pxi"
include "gemm_plain.pxi"
include "gemm_shapes.pxi"
include "gemm_conversions.pxi"
include "gemm_gather.pxi"
include "gemm_run.pxi"
include "gemm_split.pxi"
include "gemm_folded.pxi"


def tile_fits(int form, int rows, int vectors):
    return TILES[vectors - 1][rows // 2] != NULL and fits_registers(form, rows, vectors)


run_address = <size_t>run
multiply_address = <size_t>multiply

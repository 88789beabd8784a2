"""Matrix products on AMX's tiles: of bytes, of bfloat16, or of floats split into two bfloat16."""

from amx_layout cimport *
from epilogue cimport FINISH_BYTES, Finish, Results
from fetching cimport Ahead, fetch_now, fetch_step, paced, prefetch_to_write
from gemm_args cimport GemmArgs as Args
from libc.string cimport memcpy, memset
from routine cimport ThreadInfo, Window, ceil_div, round_up
from simd cimport *

cdef extern from "amx.h" nogil:
    # The configuration is the thread's, and other libraries load their own.
    void tiles_configure()
    void tiles_release()
    void tile_zero(int tile)
    void tile_load(int tile, const char* p, Py_ssize_t pitch)
    # The same. If it `streams`, with a hint that L1 need not keep the lines.
    void tile_read(bint streams, int tile, const char* p, Py_ssize_t pitch)
    void tile_store(int tile, char* p, Py_ssize_t pitch)
    # Each row of b holds a unit for each column of the sums. Unless `is_signed`, a's bytes are as
    # the target's own quads.
    void tile_dot(bint of_quads, bint is_signed, int sums, int a, int b)
    void tile_dot_bfloats(int sums, int a, int b)
    vi bfloats_in_turn(vf a, vf b)  # All of a's, then all of b's. Ties go to even.
    vi bfloats_paired(vf a, vf b)  # One of each in a lane.
    vf infinity_as_one(vf v)  # Of the same sign.
    void store_half_line(void* p, const vb* line, int half, Py_ssize_t n)

cdef enum:
    LINE_VECTORS = LINE // VECTOR_BYTES
    SPAN_VECTORS = 2 * LINE_VECTORS

include "conv/geometry.pxi"
include "matmul/requantize.pxi"
include "matmul/gemm_block.pxi"
include "amx_operands.pxi"
include "amx_results.pxi"
include "amx_tiles.pxi"
include "amx_convolution.pxi"
include "amx_entry.pxi"

kinds = {"bytes": BYTES, "bfloats": BFLOATS, "split_bfloats": SPLIT_BFLOATS}
run_address, signed_run_address = <size_t>run, <size_t>run_signed

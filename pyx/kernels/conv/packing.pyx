"""Prepares weights for the other families. Windows are (columns, matrices).

A matrix is (height, width, channels) rows of output columns. It becomes panels of up to `vectors`
vectors of columns, each with `depth` rows.
"""

from libc.math cimport isfinite
from libc.stdint cimport INT32_MAX, INT32_MIN, int16_t, int32_t, int64_t
from libc.string cimport memcpy, memset
from routine cimport ThreadInfo, Window, routine
from simd cimport *

include "matmul/requantize_table.pxi"
include "packing_source.pxi"
include "triple_weights.pxi"

cdef enum:
    FLOATS
    INTEGERS
    SUMMED_INTEGERS  # Also adds each column to tensors[2].
    SHIFTED
    TRANSFORMED  # By the matrix in tensors[2].
    TOTALS  # Of the weights less the centres in tensors[2].

cdef dict LAYOUTS = {"floats": FLOATS, "integers": INTEGERS, "summed_integers": SUMMED_INTEGERS,
                     "shifted": SHIFTED, "transformed": TRANSFORMED, "totals": TOTALS}

ctypedef struct Args:
    Source source
    Py_ssize_t all_vectors, vectors, depth
    Py_ssize_t block_channels, strip_vectors  # A strip is packed a block at a time, top to bottom.
    int layout, taps, centre, points
    int row_groups, tile_rows, stride  # Of a depthwise tile.
    bint is_signed

include "packing_layouts.pxi"


cdef void put(const Args* args, const Block* block, char** tensors, Py_ssize_t index, char* out,
              Py_ssize_t pitch) noexcept nogil:
    """`index` counts vectors of columns through all the matrices."""
    cdef char* sums
    if args.layout == FLOATS:
        put_floats(args, block, out, pitch)
    elif args.layout == INTEGERS:
        put_integers(args, block, out, pitch)
    elif args.layout == SUMMED_INTEGERS:
        sums = tensors[2] + index * VECTOR_BYTES
        vi_store(sums, vi_add(vi_load(sums), put_integers(args, block, out, pitch)))
    elif args.layout == SHIFTED:
        put_shifted(args, block, out)
    elif args.layout == TRANSFORMED:
        put_transformed(args, block, out, pitch, <const double*>tensors[2])
    else:
        add_totals(args, block, <int64_t*>tensors[0] + index * LANES,
                   tensors[2] + index * VECTOR_BYTES)


cdef void pack_panel(const Args* args, char** tensors, Py_ssize_t matrix, Py_ssize_t first_vector,
                     Py_ssize_t channel, char* staging) noexcept nogil:
    """One block of channels."""
    cdef const Source* source = &args.source
    cdef Py_ssize_t vectors = min(args.vectors, args.all_vectors - first_vector), i
    cdef Py_ssize_t channels = min(args.block_channels, source.rows.channels - channel)
    cdef Py_ssize_t index = matrix * args.all_vectors + first_vector
    cdef Block block
    for i in range(vectors):
        block = read_block(source, tensors[1] + matrix * source.matrix_stride,
                           (first_vector + i) * LANES, channel, channels, staging)
        put(args, &block, tensors, index + i, tensors[0] + (index * args.depth + i) * VECTOR_BYTES,
            vectors * VECTOR_BYTES)


cdef void run(const void* configured, const Window* window, char** tensors,
              const ThreadInfo* thread) noexcept nogil:
    cdef const Args* args = <const Args*>configured
    cdef Py_ssize_t end = min(window.dims[0].end // LANES, args.all_vectors)
    cdef Py_ssize_t matrix, strip, channel, vector
    for matrix in range(window.dims[1].start, window.dims[1].end):
        strip = window.dims[0].start // LANES
        while strip < end:
            channel = 0
            while channel < args.source.rows.channels:
                vector = strip
                while vector < min(strip + args.strip_vectors, end):
                    pack_panel(args, tensors, matrix, vector, channel, thread.working_space)
                    vector += args.vectors
                channel += args.block_channels
            strip += args.strip_vectors


include "packing_plan.pxi"

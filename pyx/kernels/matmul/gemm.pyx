"""Convolution as a matrix product. Windows are (a group's output channels, pixels, groups)."""

from libc.string cimport memset
from routine cimport CACHE_LINE, Dimension, ThreadInfo, Window, ceil_div, routine
from simd cimport *

include "conv/geometry.pxi"
include "requantize.pxi"
include "gemm_block.pxi"

ctypedef struct Args:
    Geometry geometry  # Its channel counts are one group's.
    Stage stage
    size_t weights, bias
    Py_ssize_t input_group_stride, output_group_stride
    Py_ssize_t segments, depth, block_rows
    Py_ssize_t tap_size  # One group's bytes in an input pixel.
    Py_ssize_t inner_start, inner_end  # The output columns that meet no padding.
    Py_ssize_t zeros_size, patches_offset, patch_size
    int form, tile_rows, vectors, conversion, flip, zero_point, row_sum_factor, output_itemsize
    bint taps_adjoin, is_flat, has_residual
    int fetches
    float low, high

include "gemm_tiles.pxi"
include "gemm_gather.pxi"
include "gemm_pack.pxi"


cdef void run(const void* configured, const Window* window, char** tensors,
              const ThreadInfo* thread) noexcept nogil:
    cdef const Args* args = <const Args*>configured
    cdef const Geometry* shape = &args.geometry
    cdef Range channels = clipped(&window.dims[0], shape.out_channels)
    cdef Range pixels = clipped(&window.dims[1],
                                shape.batches * shape.rows.out_size * shape.columns.out_size)
    cdef Py_ssize_t vector_size = args.segments * args.depth * VECTOR_BYTES
    cdef Py_ssize_t group_vectors = ceil_div(shape.out_channels, LANES)
    cdef Py_ssize_t group, pixel, channel, vector
    cdef char* space = thread.working_space
    cdef Block b
    memset(space, 0, args.zeros_size)
    b.outputs = <char**>(space + args.zeros_size)
    b.inputs = <const char**>(b.outputs + args.block_rows)
    b.row_terms = NULL
    if args.row_sum_factor:
        b.row_terms = <int*>(b.inputs + args.segments * args.block_rows)
    b.segments, b.depth, b.table_pitch = args.segments, args.depth, args.block_rows
    b.form, b.tile_rows, b.itemsize = args.form, args.tile_rows, args.output_itemsize
    b.stage, b.low, b.high, b.input_offset = &args.stage, args.low, args.high, 0
    b.has_residual, b.fetches = args.has_residual, args.fetches
    b.residual_offset = tensors[2] - tensors[0] if args.has_residual else 0
    for group in range(window.dims[2].start, window.dims[2].end):
        pixel = pixels.start
        while pixel < pixels.end:
            b.rows = min(args.block_rows, pixels.end - pixel)
            gather(&b, space + args.patches_offset, space, args,
                   tensors[1] + group * args.input_group_stride,
                   tensors[0] + group * args.output_group_stride, pixel)
            if args.row_sum_factor:
                sum_rows(<int*>b.row_terms, &b, args)
            channel = channels.start
            while channel < channels.end:
                vector = group * group_vectors + channel // LANES
                b.columns = <int>min(<Py_ssize_t>args.vectors * LANES, channels.end - channel)
                b.vectors = <int>ceil_div(b.columns, LANES)
                b.weights = <const char*>args.weights + vector * vector_size
                if args.form == FLOATS:
                    b.table = <const char*>args.bias + vector * VECTOR_BYTES
                else:
                    b.table = <const char*>args.stage.table + vector * PLANES * VECTOR_BYTES
                b.output_offset = channel * b.itemsize
                multiply(&b)
                channel += b.columns
            pixel += b.rows


def configure(Args args):
    return routine(run, &args, sizeof(args))


def tile_fits(int form, int rows, int vectors):
    return TILES[vectors - 1][rows // 2] != NULL and fits_registers(form, rows, vectors)


multiply_address = <size_t>multiply

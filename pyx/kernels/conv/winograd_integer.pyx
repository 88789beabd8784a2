"""Exact Winograd convolution of bytes, for 3x3 filters. Windows are (output channels, tiles).

The weights' transform is scaled until it has no fractions. Inputs are taken as signed bytes, and
both operands then fit in int16, so the GEMM's pair tiles multiply them. All later sums wrap, and
give the true sum times that scale, modulo 2^32. The scale's odd factor has an inverse there, and
its power of two is shifted out. armcore.ops.conv.winograd_integer proves that no bit is lost.
"""

from epilogue cimport Finish, Results
from libc.string cimport memset
from routine cimport ThreadInfo, Window, ceil_div, continues, round_up
from simd cimport *
from winograd_args cimport WinogradArgs as Args
from wrapping cimport *

include "geometry.pxi"
include "matmul/gemm_block.pxi"
include "matmul/requantize.pxi"
include "winograd_tiles.pxi"
include "winograd_integer_transforms.pxi"

# As the table of the widest panel. A bias is added only once the scale is gone.
cdef vi[4 * PLANES] NO_BIAS


cdef void transform_inputs(const Args* args, char* matrices, char* input, char* padding,
                           Range tiles) noexcept nogil:
    cdef const Axis* rows = &args.geometry.rows
    cdef const Axis* columns = &args.geometry.columns
    cdef Corner corner = corner_of(args, tiles.start)
    cdef char* pixels[36]
    cdef Py_ssize_t _, top, left, side = args.tile_rows + 2
    for _ in range(tiles.start, tiles.end):
        top, left = corner.y - rows.pad, corner.x - columns.pad
        point_at(pixels, input + corner.batch * args.geometry.input_batch_stride, padding,
                 Range(top, top + side), Range(left, left + side), rows.size, columns.size,
                 rows.input_stride, columns.input_stride)
        (<InputTransform>args.input_transform)(args, matrices, pixels)
        matrices += args.transformed.row
        advance(&corner, args)


cdef void transform_outputs(const Args* args, char* output, const char* matrices, Range tiles,
                            Range channels) noexcept nogil:
    cdef const Axis* rows = &args.geometry.rows
    cdef const Axis* columns = &args.geometry.columns
    cdef Corner corner = corner_of(args, tiles.start)
    cdef Py_ssize_t _
    cdef Outputs o
    o.channels = channels
    for _ in range(tiles.start, tiles.end):
        o.corner = (output + corner.batch * args.geometry.output_batch_stride
                    + corner.y * rows.output_stride + corner.x * columns.output_stride)
        o.rows = min(<Py_ssize_t>args.tile_rows, rows.out_size - corner.y)
        o.columns = min(<Py_ssize_t>args.tile_columns, columns.out_size - corner.x)
        (<OutputTransform>args.output_transform)(args, &o, matrices)
        matrices += args.products.row
        advance(&corner, args)


cdef void finish_block(const Args* args, char* output, Range tiles, Range channels) noexcept nogil:
    """After all of the panels, since one holds too few bytes of a pixel to fill a vector."""
    cdef Py_ssize_t across = ceil_div(args.geometry.columns.out_size, args.tile_columns)
    cdef Py_ssize_t count, tile = tiles.start
    while tile < tiles.end:
        count = min(tiles.end - tile, across - tile % across)
        finish_tiles(args, output + channels.start, corner_of(args, tile), count, channels)
        tile += count


cdef void convolve(const void* configured, const Window* window, char** tensors,
                   const ThreadInfo* thread) noexcept nogil:
    cdef const Args* args = <const Args*>configured
    cdef Range channels = clipped(&window.dims[0], args.geometry.out_channels)
    cdef Range panel, tiles, left = clipped(&window.dims[1], args.tiles)
    cdef char* space = thread.working_space
    cdef bint is_transformed = (left.end - left.start <= args.block_tiles
                                and continues(configured, thread, 0))
    cdef Order order
    cdef Block b
    memset(space, args.zero_point, args.geometry.channels)
    start_blocks(&b, args, space)
    b.form, b.depth, b.itemsize = PAIRS, ceil_div(args.geometry.channels, PAIRS), 4
    b.table, b.row_terms = <const char*>NO_BIAS, NULL
    while left.start < left.end:
        tiles = Range(left.start, left.start + next_block_size(args, left.end - left.start))
        order = order_tiles(&b, args, space, tiles)
        if not is_transformed:
            transform_inputs(args, space + args.transformed.offset, tensors[1], space, tiles)
        panel.end = channels.start
        while panel.end < channels.end:
            panel = Range(panel.end, min(panel.end + args.vectors * LANES, channels.end))
            multiply_points(&b, args, &order, Range(panel.start, round_up(panel.end, LANES)))
            transform_outputs(args, tensors[0], space + args.products.offset, tiles, panel)
        if args.epilogue.finish:
            finish_block(args, tensors[0], tiles, channels)
        left.start = tiles.end


def transform_weights(size_t target, size_t source, int tile, Py_ssize_t depth,
                      Py_ssize_t all_vectors, Py_ssize_t vectors):
    """From the GEMM's panels of (taps, depth, up to `vectors`) to the same with points for taps."""
    cdef Py_ssize_t index, at, size, first = 0, points = (tile + 2) * (tile + 2)
    cdef const char* taps = <const char*>source
    cdef char* panel = <char*>target
    with nogil:
        while first < all_vectors:
            size = depth * min(vectors, all_vectors - first) * VECTOR_BYTES
            for index in range(size // VECTOR_BYTES):
                at = index * VECTOR_BYTES
                if tile == 2:
                    weight_vector(panel + at, taps + at, size, 2)
                else:
                    weight_vector(panel + at, taps + at, size, 4)
            taps, panel, first = taps + 9 * size, panel + points * size, first + vectors


run_address = <size_t>convolve

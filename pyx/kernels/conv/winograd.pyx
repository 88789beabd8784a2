"""Winograd convolution. Windows are (output channels, tiles).

Transformed data is one matrix for each point, with a row for each tile.
"""

from epilogue cimport FINISH_BYTES, Epilogue, Finish, Results
from libc.string cimport memset
from routine cimport ThreadInfo, Window, ceil_div, continues, routine
from simd cimport *
from winograd_args cimport WinogradArgs as Args

include "float_elements.pxi"
include "geometry.pxi"
include "matmul/gemm_block.pxi"
include "winograd_tiles.pxi"
include "winograd_transforms.pxi"


cdef void transform_inputs(const Args* args, char* matrices, char* input, char* zeros,
                           Range tiles) noexcept nogil:
    cdef const Axis* rows = &args.geometry.rows
    cdef const Axis* columns = &args.geometry.columns
    cdef Corner corner = corner_of(args, tiles.start)
    cdef char* pixels[64]
    cdef Py_ssize_t _, top, left
    cdef Tile t
    t.pixels, t.matrices, t.plane = &pixels[0], matrices, args.transformed.plane
    t.channels, t.itemsize = args.geometry.channels, args.itemsize
    t.transform = &args.bt[0]
    for _ in range(tiles.start, tiles.end):
        top, left = corner.y - rows.pad, corner.x - columns.pad
        point_at(pixels, input + corner.batch * args.geometry.input_batch_stride, zeros,
                 Range(top, top + args.tile_rows + rows.kernel - 1),
                 Range(left, left + args.tile_columns + columns.kernel - 1),
                 rows.size, columns.size, rows.input_stride, columns.input_stride)
        (<Transform>args.input_transform)(&t)
        t.matrices += args.transformed.row
        advance(&corner, args)


cdef void transform_outputs(const Args* args, char** tensors, char* matrices, Range tiles,
                            Range channels) noexcept nogil:
    cdef const Axis* rows = &args.geometry.rows
    cdef const Axis* columns = &args.geometry.columns
    cdef const Epilogue* epilogue = &args.epilogue
    cdef Corner corner = corner_of(args, tiles.start), first = corner
    cdef char* output = tensors[0] + channels.start * args.itemsize
    cdef char* pixels[36]
    cdef Py_ssize_t tile, unfinished = 0
    cdef Tile t = Tile(&pixels[0], matrices, args.products.plane, channels.end - channels.start,
                       tensors[2] - tensors[0] if epilogue.residual else 0, &args.at[0],
                       <const float*>args.bias + channels.start, epilogue.low, epilogue.high,
                       args.itemsize, epilogue.residual)
    cdef Py_ssize_t tile_size = args.tile_rows * args.tile_columns * t.channels * t.itemsize
    for tile in range(tiles.start, tiles.end):
        point_at(pixels, output + corner.batch * args.geometry.output_batch_stride, NULL,
                 Range(corner.y, corner.y + args.tile_rows),
                 Range(corner.x, corner.x + args.tile_columns),
                 rows.out_size, columns.out_size, rows.output_stride, columns.output_stride)
        (<Transform>args.output_transform)(&t)
        t.matrices += args.products.row
        advance(&corner, args)
        unfinished += 1
        if epilogue.finish and (corner.x == 0 or tile + 1 == tiles.end
                                or unfinished * tile_size >= FINISH_BYTES):
            finish_tiles(args, output, first, unfinished, channels)
            first, unfinished = corner, 0


cdef void convolve(const void* configured, const Window* window, char** tensors,
                   const ThreadInfo* thread) noexcept nogil:
    cdef const Args* args = <const Args*>configured
    cdef Range channels = clipped(&window.dims[0], args.geometry.out_channels)
    cdef Range panel, tiles = Range(0, window.dims[1].start)
    cdef Py_ssize_t left = min(window.dims[1].end, args.tiles) - window.dims[1].start
    cdef char* zeros = thread.working_space
    cdef char* transformed = zeros + args.transformed.offset
    cdef char* products = zeros + args.products.offset
    cdef bint is_transformed = left <= args.block_tiles and continues(configured, thread, 0)
    cdef Order order
    cdef Block b
    memset(zeros, 0, args.zeros_size)
    start_blocks(&b, args, zeros)
    b.form, b.table, b.depth = FLOATS, NULL, args.geometry.channels
    while left:
        tiles = Range(tiles.end, tiles.end + next_block_size(args, left))
        order = order_tiles(&b, args, zeros, tiles)
        if not is_transformed:
            transform_inputs(args, transformed, tensors[1], zeros, tiles)
        panel.end = channels.start
        while panel.end < channels.end:
            panel = Range(panel.end, min(panel.end + args.vectors * LANES, channels.end))
            multiply_points(&b, args, &order, panel)
            transform_outputs(args, tensors, products, tiles, panel)
        left -= tiles.end - tiles.start


cdef void input_stage(const void* configured, const Window* window, char** tensors,
                      const ThreadInfo* thread) noexcept nogil:
    cdef const Args* args = <const Args*>configured
    cdef Range tiles = Range(window.dims[1].start, window.dims[1].end)
    memset(thread.working_space, 0, args.zeros_size)
    transform_inputs(args, tensors[0] + tiles.start * args.transformed.row, tensors[1],
                     thread.working_space, tiles)


cdef void output_stage(const void* configured, const Window* window, char** tensors,
                       const ThreadInfo* thread) noexcept nogil:
    cdef const Args* args = <const Args*>configured
    cdef Range tiles = Range(window.dims[1].start, window.dims[1].end)
    transform_outputs(args, tensors, tensors[1] + tiles.start * args.products.row, tiles,
                      Range(0, args.geometry.out_channels))


def configure(str stage, Args args):
    if stage == "input":
        return routine(input_stage, &args, sizeof(args))
    if stage == "output":
        return routine(output_stage, &args, sizeof(args))
    return routine(convolve, &args, sizeof(args))


run_address = <size_t>convolve

"""Winograd convolution. Windows are (output channels, tiles).

Transformed data is one matrix for each point, with a row for each tile.
"""

from epilogue cimport FINISH_BYTES, Epilogue, Finish, Results
from libc.string cimport memset
from routine cimport ThreadInfo, Window, ceil_div, routine
from simd cimport *
from winograd_args cimport WinogradArgs as Args

include "float_elements.pxi"
include "geometry.pxi"
include "matmul/gemm_block.pxi"
include "winograd_transforms.pxi"

ctypedef struct Corner:
    Py_ssize_t batch, y, x


cdef inline Corner corner_of(const Args* args, Py_ssize_t tile) noexcept nogil:
    cdef Py_ssize_t across = ceil_div(args.geometry.columns.out_size, args.tile_columns)
    cdef Py_ssize_t down = ceil_div(args.geometry.rows.out_size, args.tile_rows)
    return Corner(tile // across // down, tile // across % down * args.tile_rows,
                  tile % across * args.tile_columns)


cdef inline void advance(Corner* corner, const Args* args) noexcept nogil:
    corner.x += args.tile_columns
    if corner.x >= args.geometry.columns.out_size:
        corner.x, corner.y = 0, corner.y + args.tile_rows
        if corner.y >= args.geometry.rows.out_size:
            corner.y, corner.batch = 0, corner.batch + 1


cdef inline void point_at(char** pixels, char* image, char* missing, Range y, Range x,
                          Py_ssize_t height, Py_ssize_t width, Py_ssize_t row_stride,
                          Py_ssize_t column_stride) noexcept nogil:
    cdef Py_ssize_t row, column
    cdef size_t present
    for row in range(y.start, y.end):
        present = width if 0 <= row < height else 0
        for column in range(x.start, x.end):
            pixels[0] = (image + row * row_stride + column * column_stride
                         if <size_t>column < present else missing)
            pixels = <char**>opaque(<char*>(pixels + 1))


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


cdef void finish_tiles(const Args* args, char* output, Corner first, Py_ssize_t count,
                       Range channels) noexcept nogil:
    """For `count` tiles that lie side by side."""
    cdef const Axis* rows = &args.geometry.rows
    cdef const Axis* columns = &args.geometry.columns
    cdef Py_ssize_t y
    cdef Results results = Results(
        NULL, min(count * args.tile_columns, columns.out_size - first.x), columns.output_stride,
        channels.end - channels.start, channels.start, args.itemsize)
    output += first.batch * args.geometry.output_batch_stride + first.x * columns.output_stride
    for y in range(first.y, min(first.y + args.tile_rows, rows.out_size)):
        results.data = output + y * rows.output_stride
        (<Finish>args.epilogue.finish)(&args.epilogue, &results)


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


cdef void multiply_points(Block* b, const Args* args, Range panel) noexcept nogil:
    """One product for each point, over weights that lie in the order they are read."""
    cdef Py_ssize_t point, points = ((args.tile_rows + args.geometry.rows.kernel - 1)
                                     * (args.tile_columns + args.geometry.columns.kernel - 1))
    b.columns = <int>(panel.end - panel.start)
    b.vectors = <int>ceil_div(b.columns, LANES)
    cdef Py_ssize_t size = b.depth * b.vectors * VECTOR_BYTES
    b.weights = <const char*>args.weights + 4 * panel.start * points * b.depth
    for point in range(points):
        b.input_offset = point * args.transformed.plane
        b.output_offset = point * args.products.plane
        (<Multiply>args.multiply)(b)
        b.weights += size


cdef void convolve(const void* configured, const Window* window, char** tensors,
                   const ThreadInfo* thread) noexcept nogil:
    cdef const Args* args = <const Args*>configured
    cdef Range channels = clipped(&window.dims[0], args.geometry.out_channels)
    cdef Range panel, tiles = Range(0, window.dims[1].start)
    cdef Py_ssize_t row, left = min(window.dims[1].end, args.tiles) - window.dims[1].start
    cdef char* zeros = thread.working_space
    cdef char* transformed = zeros + args.transformed.offset
    cdef char* products = zeros + args.products.offset
    cdef Block b
    memset(zeros, 0, args.zeros_size)
    b.outputs = <char**>(zeros + args.zeros_size)
    b.inputs = <const char**>(b.outputs + args.block_tiles)
    for row in range(args.block_tiles):
        b.inputs[row] = transformed + row * args.transformed.row
        b.outputs[row] = products + row * args.products.row
    b.form, b.tile_rows, b.table, b.table_pitch = FLOATS, args.gemm_rows, NULL, 0
    b.segments, b.depth, b.fetches = 1, args.geometry.channels, WEIGHTS
    while left:
        # Blocks of nearly equal size, since each one reads all the weights.
        b.rows = ceil_div(left, ceil_div(left, args.block_tiles))
        b.rows = min(left, ceil_div(b.rows, args.gemm_rows) * args.gemm_rows)
        tiles = Range(tiles.end, tiles.end + b.rows)
        transform_inputs(args, transformed, tensors[1], zeros, tiles)
        panel.end = channels.start
        while panel.end < channels.end:
            panel = Range(panel.end, min(panel.end + args.vectors * LANES, channels.end))
            multiply_points(&b, args, panel)
            transform_outputs(args, tensors, products, tiles, panel)
        left -= b.rows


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

"""The scaled int16 engine: float32 products on the integer units. Windows are as the GEMM's."""

from engine cimport Engine
from epilogue cimport FINISH_BYTES, Finish, Results
from fetching cimport fetch_now, prefetch_to_write
from gemm_args cimport GemmArgs as Args
from int16 cimport HAS_VNNI, vi_add_pairs, vi_add_pairs_at, vi_narrow_words
from libc.math cimport INFINITY
from libc.string cimport memcpy, memset
from routine cimport CACHE_LINE, ThreadInfo, Window, ceil_div, round_up
from scaled_layout cimport *
from simd cimport *

include "conv/geometry.pxi"
include "gemm_block.pxi"
include "gemm_conversions.pxi"
include "gemm_gather.pxi"
include "scaled_operands.pxi"
include "scaled_tiles.pxi"


cdef void pass_panels(Block* b, const char** taken, const Args* args, Py_ssize_t group,
                      Range channels, bint are_far) noexcept nogil:
    cdef Py_ssize_t vector_size = panel_lines(args.segments * args.depth) * VECTOR_BYTES
    cdef Py_ssize_t first = group * ceil_div(args.geometry.out_channels, LANES)
    cdef Py_ssize_t channel = channels.start, finished = channels.start
    cdef const char* weights = <const char*>args.weights + first * vector_size
    cdef bint are_scaled = are_all_scaled(b, taken)
    while channel < channels.end:
        b.columns = <int>min(<Py_ssize_t>args.vectors * LANES, channels.end - channel)
        b.vectors, b.output_offset = <int>ceil_div(b.columns, LANES), 4 * channel
        b.weights = weights + channel // LANES * vector_size
        b.table = <const char*>args.bias + first * VECTOR_BYTES + 4 * channel
        # Tiles fetch the next panel, unless they are too few. Only AVX-512's have been timed so.
        if are_far and LANES > 8 and (channel == channels.start or b.rows < 3 * TILE_ROWS):
            fetch_now(b.weights, pair_line(args.segments * args.depth) * b.vectors * VECTOR_BYTES)
        channel += b.columns
        b.ahead = weights + (
            channel if channel < channels.end else channels.start) // LANES * vector_size
        multiply_taken(b, taken, are_scaled)
        if args.epilogue.finish and (
                channel == channels.end or 4 * (channel - finished) * b.rows >= FINISH_BYTES):
            finish_block(b, args, group, Range(finished, channel))
            finished = channel


cdef void run(const void* configured, const Window* window, char** tensors,
              const ThreadInfo* thread) noexcept nogil:
    cdef const Args* args = <const Args*>configured
    cdef const Geometry* shape = &args.geometry
    cdef Range pixels = clipped(&window.dims[1],
                                shape.batches * shape.rows.out_size * shape.columns.out_size)
    cdef Py_ssize_t group, pixel
    cdef char* space = thread.working_space
    cdef char* codes = space + codes_offset(args)
    cdef Block b
    memset(space, 0, args.zeros_size)
    b.outputs, b.itemsize, b.input_offset = <char**>(space + args.zeros_size), 4, 0
    b.inputs, b.table_pitch = <const char**>(b.outputs + args.block_rows), args.block_rows
    b.segments, b.depth, b.has_residual = args.segments, args.depth, args.epilogue.residual
    b.low, b.high = args.epilogue.low, args.epilogue.high
    b.residual_offset = tensors[2] - tensors[0] if b.has_residual else 0
    cdef const char** taken = b.inputs + args.segments * args.block_rows
    for group in range(window.dims[2].start, window.dims[2].end):
        pixel = pixels.start
        while pixel < pixels.end:
            b.rows = min(args.block_rows, pixels.end - pixel)
            gather(&b, space + args.patches_offset, space, args,
                   tensors[1] + group * args.input_group_stride,
                   tensors[0] + group * args.output_group_stride, pixel)
            take_segments(codes, taken, b.inputs, b.table_pitch, b.rows, b.segments, b.depth)
            pass_panels(&b, taken, args, group, clipped(&window.dims[0], shape.out_channels),
                        pixel == pixels.start)
            pixel += b.rows


def take_weights(size_t target, size_t panels, Py_ssize_t groups, Py_ssize_t width, int vectors,
                 Py_ssize_t depth):
    """From the float GEMM's panels of up to `vectors`, of which a group has `width` in all."""
    cdef Py_ssize_t group, panel, first
    with nogil:
        for group in range(groups):
            for panel in range(ceil_div(width, vectors)):
                first = group * width + panel * vectors
                take_panel(<char*>target + first * panel_lines(depth) * VECTOR_BYTES,
                           <const char*>panels + first * depth * VECTOR_BYTES,
                           <int>min(<Py_ssize_t>vectors, width - panel * vectors), depth)


def taken_lines(Py_ssize_t depth):
    return panel_lines(depth)


def tile_rows(int vectors):
    """0 if there is no tile so wide."""
    return tallest(vectors)


has_vnni = bool(HAS_VNNI)
run_address = <size_t>run
entry = Engine(<size_t>multiply, 0, 0, <size_t>take_rows, <size_t>take_panel, 1, DEPTH_MULTIPLE, 1)

"""Depthwise convolution. Windows are (channels, columns, rows, batches).

This file reduces a window to undilated views with one filter a channel; the tiles do the rest.
"""

from depthwise_args cimport DepthwiseArgs as Args
from epilogue cimport FINISH_BYTES, Results
from libc.math cimport INFINITY
from libc.string cimport memset
from routine cimport CACHE_LINE, ThreadInfo, Window, ceil_div, round_up
from simd cimport *

include "float_elements.pxi"
include "geometry.pxi"
include "residual.pxi"
include "matmul/requantize.pxi"

# The outputs to compute. Only the inputs that they read need exist.
ctypedef struct View:
    const char* input
    char* output
    Axis rows, columns
    Range y, x, channels
    Py_ssize_t residual_offset  # From an output to the value added to it.

# Working space starts with `padding_size` bytes of the padding value.
ctypedef void (*Filter)(const Args* args, const View* view, char* space) noexcept nogil

include "depthwise_float.pxi"
include "depthwise_integer.pxi"
include "depthwise_rolling.pxi"


cdef Axis undilated(const Axis* axis, Py_ssize_t phase, Py_ssize_t* start) noexcept nogil:
    """ACL's get_reduced_view_for_dilation: outputs phase, phase + dilation, and so on."""
    cdef Py_ssize_t dilation = axis.dilation
    cdef Py_ssize_t before = ceil_div(max(0, axis.pad - phase * axis.stride), dilation)
    start[0] = phase * axis.stride + before * dilation - axis.pad
    return Axis(ceil_div(max(0, axis.size - start[0]), dilation),
                ceil_div(max(0, axis.out_size - phase), dilation), axis.kernel, axis.stride, 1,
                before, axis.input_stride * dilation, axis.output_stride * dilation)


def reduced_view(out_size, in_size, phase, dilation, kernel, stride, pad_before):
    """(outputs, inputs, first input, padding before, padding after) of one phase."""
    cdef Py_ssize_t start = 0
    cdef Axis axis = Axis(in_size, out_size, kernel, stride, dilation, pad_before, 0, 0)
    cdef Axis view = undilated(&axis, phase, &start)
    after = max(0, (view.out_size - 1) * stride + kernel - view.pad - view.size)
    return view.out_size, view.size, start, view.pad, after


cdef inline int output_itemsize(const Args* args) noexcept nogil:
    return 4 if args.stage.kind == RAW else args.itemsize


cdef void finish_band(const Args* args, const View* band) noexcept nogil:
    cdef Py_ssize_t y
    cdef Results results = Results(
        NULL, band.x.end - band.x.start, band.columns.output_stride,
        band.channels.end - band.channels.start, band.channels.start, output_itemsize(args))
    for y in range(band.y.start, band.y.end):
        results.data = (band.output + y * band.rows.output_stride
                        + band.x.start * results.row_stride + results.channel * results.itemsize)
        finish_stored(&args.epilogue, &results, band.residual_offset)


cdef void filter_view(const Args* args, const View* view, char* space) noexcept nogil:
    """The tiles only clamp. For any more, they run in bands that stay in L1 until finished."""
    if not (args.epilogue.finish or args.epilogue.residual):
        (<Filter>args.filter)(args, view, space)
        return
    cdef Py_ssize_t pixel = (view.channels.end - view.channels.start) * output_itemsize(args)
    cdef Py_ssize_t width = round_up(ceil_div(FINISH_BYTES, pixel * args.tile_rows),
                                     args.tile_columns)
    cdef View band = view[0]
    band.y.end = view.y.start
    while band.y.end < view.y.end:
        band.y = Range(band.y.end, min(band.y.end + args.tile_rows, view.y.end))
        band.x.end = view.x.start
        while band.x.end < view.x.end:
            band.x = Range(band.x.end, min(band.x.end + width, view.x.end))
            (<Filter>args.filter)(args, &band, space)
            finish_band(args, &band)


cdef inline void repeat_elements(char* target, const char* source, Py_ssize_t size,
                                 Py_ssize_t times, const char* pattern) noexcept nogil:
    """Writes past the end of the target, by less than 16 * times bytes and a vector."""
    cdef Py_ssize_t done = 0, part
    cdef vb tail
    cdef const char* table
    while done < size:
        table = source + done
        if size - done < 16:
            tail = vb_load_n(table, size - done)
            table = <const char*>&tail
        for part in range(ceil_div(16 * times, VECTOR_BYTES)):
            vb_store(target + done * times + part * VECTOR_BYTES,
                     vb_lookup(table, vb_load(pattern + part * VECTOR_BYTES)))
        done += 16


cdef void filter_repeated(const Args* args, const View* view, char* space) noexcept nogil:
    """ACL's premultiply: copies a band of the input with each channel repeated, then filters."""
    cdef Py_ssize_t times = args.geometry.out_channels // args.geometry.channels
    cdef Py_ssize_t pixel = args.geometry.channels * args.itemsize, row, column, run
    cdef char* copy
    cdef View band = view[0]
    cdef Range rows, columns
    band.columns.input_stride = pixel * times
    band.y.end = view.y.start
    while band.y.end < view.y.end:
        band.y = Range(band.y.end, min(band.y.end + args.band_rows, view.y.end))
        band.x.end = view.x.start
        while band.x.end < view.x.end:
            band.x = Range(band.x.end, min(band.x.end + args.band_columns, view.x.end))
            rows, columns = inputs_of(&view.rows, band.y), inputs_of(&view.columns, band.x)
            run = columns.end - columns.start if view.columns.input_stride == pixel else 1
            band.rows.input_stride = (columns.end - columns.start) * pixel * times
            copy = (space + args.repeated_offset - rows.start * band.rows.input_stride
                    - columns.start * pixel * times)
            for row in range(rows.start, rows.end):
                column = columns.start
                while column < columns.end:
                    repeat_elements(
                        copy + row * band.rows.input_stride + column * pixel * times,
                        view.input + row * view.rows.input_stride
                        + column * view.columns.input_stride,
                        run * pixel, times, <const char*>args.repeat_pattern)
                    column += run
            band.input = copy
            filter_view(args, &band, space)


cdef void run(const void* configured, const Window* window, char** tensors,
              const ThreadInfo* thread) noexcept nogil:
    cdef const Args* args = <const Args*>configured
    cdef const Geometry* shape = &args.geometry
    cdef Py_ssize_t batch, phase_y, phase_x, top = 0, left = 0
    cdef View view
    view.channels = clipped(&window.dims[0], shape.out_channels)
    view.residual_offset = tensors[2] - tensors[0] if args.epilogue.residual else 0
    memset(thread.working_space, args.zero_point, args.padding_size)
    for batch in range(window.dims[3].start, window.dims[3].end):
        for phase_y in range(min(shape.rows.dilation, shape.rows.out_size)):
            view.rows = undilated(&shape.rows, phase_y, &top)
            view.y = clipped(&window.dims[2], view.rows.out_size)
            for phase_x in range(min(shape.columns.dilation, shape.columns.out_size)):
                view.columns = undilated(&shape.columns, phase_x, &left)
                view.x = clipped(&window.dims[1], view.columns.out_size)
                view.input = (tensors[1] + batch * shape.input_batch_stride
                              + top * shape.rows.input_stride + left * shape.columns.input_stride)
                view.output = (tensors[0] + batch * shape.output_batch_stride
                               + phase_y * shape.rows.output_stride
                               + phase_x * shape.columns.output_stride)
                if shape.out_channels > shape.channels:
                    filter_repeated(args, &view, thread.working_space)
                else:
                    filter_view(args, &view, thread.working_space)


# (taps in a lane, filter size or 0 for any, stride, tile rows, tile columns) -> function
tiles = {}


cdef offer(tuple tile, Filter filter):
    tiles[tile] = <size_t>filter


offer_float_tiles()
offer_integer_tiles()


run_address = <size_t>run

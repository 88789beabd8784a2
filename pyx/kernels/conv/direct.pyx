"""Float convolutions with too few output channels to fill a vector. Windows are (1, columns, rows,
batches).

A band of the input is staged as dense float32 with its padding, so the sums meet no border.
Vectors then run along a filter's row, and are added up at the end.
"""

from direct_args cimport DIRECT_SUMS, DirectArgs as Args
from libc.string cimport memset
from routine cimport ThreadInfo, Window, ceil_div, round_up
from simd cimport *

include "float_elements.pxi"
include "geometry.pxi"
include "results.pxi"


cdef inline void stage_elements(float* target, const char* source, Py_ssize_t count,
                                int itemsize) noexcept nogil:
    """Writes zeros past the end, up to a whole vector."""
    while count >= LANES:
        vf_store(target, load_floats(source, itemsize, LANES))
        target, source, count = target + LANES, source + LANES * itemsize, count - LANES
    if count:
        vf_store(target, load_floats(source, itemsize, count))


cdef void stage_row(float* target, const Args* args, const char* line, Py_ssize_t left,
                    Py_ssize_t width, Range present) noexcept nogil:
    """`width` columns from `left` on, of which those that are not `present` are zeros."""
    cdef Py_ssize_t channels = args.geometry.channels, step = args.geometry.columns.input_stride
    cdef Py_ssize_t column = present.start, done = 0
    cdef Py_ssize_t run = present.end - column if step == channels * args.itemsize else 1
    if line != NULL and column < present.end:
        memset(target, 0, 4 * (column - left) * channels)
        done = present.end - left
        while column < present.end:
            if args.itemsize == 4:
                stage_elements(target + (column - left) * channels, line + column * step,
                               run * channels, 4)
            else:
                stage_elements(target + (column - left) * channels, line + column * step,
                               run * channels, 2)
            column += run
    memset(target + done * channels, 0, 4 * ((width - done) * channels + LANES))


cdef inline void sum_along_filter(float* results, const Args* args, const float* inputs,
                                  Py_ssize_t first, int pixels, int outputs) noexcept nogil:
    """Weights are (output channel, filter row, vector). This takes `outputs` from `first` on."""
    cdef const Geometry* shape = &args.geometry
    cdef Py_ssize_t length = shape.columns.kernel * shape.channels, whole = length // LANES * LANES
    cdef Py_ssize_t padded = round_up(length, LANES), filter_size = shape.rows.kernel * padded
    cdef Py_ssize_t _, at, step = shape.columns.stride * shape.channels
    cdef const float* weights = <const float*>args.weights + first * filter_size
    cdef vi last = vi_lanes_before(length - whole)
    cdef vf[12] sums
    cdef vf[3] taps
    cdef vf value
    cdef int p, m
    for p in range(pixels * outputs):
        sums[p] = vf_set(0)
    for _ in range(shape.rows.kernel):
        at = 0
        while at < whole:
            for m in range(outputs):
                taps[m] = vf_load(weights + m * filter_size + at)
            for p in range(pixels):
                value = vf_load(inputs + p * step + at)
                value = in_register(value) if outputs > 1 else value
                for m in range(outputs):
                    sums[p * outputs + m] = vf_fma(sums[p * outputs + m], taps[m], value)
            at += LANES
        if whole < length:  # The lanes beyond belong to another window, and may hold a NaN.
            for p in range(pixels):
                value = vf_from_bits(vi_and(last, vi_load(inputs + p * step + whole)))
                for m in range(outputs):
                    sums[p * outputs + m] = vf_fma(
                        sums[p * outputs + m], vf_load(weights + m * filter_size + whole), value)
        inputs, weights = inputs + args.pitch, weights + padded
    for p in range(pixels):
        for m in range(outputs):
            value = vf_total(sums[p * outputs + m])
            results[p * shape.out_channels + first + m] = (
                (<const float*>&value)[0] + (<const float*>args.bias)[first + m])


cdef void along_filter(float* results, const Args* args, const float* inputs) noexcept nogil:
    """DIRECT_SUMS pixels. Several channels share each load, at half as many pixels at a time."""
    cdef Py_ssize_t channels = args.geometry.out_channels, first = 0, half, left
    cdef Py_ssize_t step = args.geometry.columns.stride * args.geometry.channels
    cdef int pixels = DIRECT_SUMS // 2
    if channels == 1:
        sum_along_filter(results, args, inputs, 0, DIRECT_SUMS, 1)
        return
    while first < channels:
        left = channels - first
        for half in range(2):
            if left % 3:
                sum_along_filter(results + half * pixels * channels, args,
                                 inputs + half * pixels * step, first, pixels, 2)
            else:
                sum_along_filter(results + half * pixels * channels, args,
                                 inputs + half * pixels * step, first, pixels, 3)
        first += 2 if left % 3 else 3


cdef void store_row(char* target, const float* results, Py_ssize_t pixels, const Args* args,
                    Py_ssize_t residual_offset) noexcept nogil:
    cdef Py_ssize_t channels = args.geometry.out_channels
    cdef Results stored = Results(target, pixels, args.geometry.columns.output_stride, channels, 0,
                                  args.itemsize)
    cdef Results runs = stored
    if stored.row_stride == channels * args.itemsize:
        runs.rows, runs.columns = 1, pixels * channels
    if args.itemsize == 4:
        store_results(runs, results, channels, &args.epilogue, residual_offset, 4)
    else:
        store_results(runs, results, channels, &args.epilogue, residual_offset, 2)
    if args.epilogue.finish:
        (<Finish>args.epilogue.finish)(&args.epilogue, &stored)


cdef void run_band(const Args* args, const char* image, char* output, Range y, Range x,
                   Py_ssize_t residual_offset, float* staged) noexcept nogil:
    cdef const Axis* rows = &args.geometry.rows
    cdef const Axis* columns = &args.geometry.columns
    cdef Py_ssize_t blocks = ceil_div(x.end - x.start, DIRECT_SUMS), block, row
    cdef Py_ssize_t top = y.start * rows.stride - rows.pad
    cdef Py_ssize_t input_step = DIRECT_SUMS * columns.stride * args.geometry.channels
    cdef Py_ssize_t result_step = DIRECT_SUMS * args.geometry.out_channels
    cdef float* results = staged + args.results_offset
    cdef const float* inputs
    for row in range(top, (y.end - 1) * rows.stride - rows.pad + rows.kernel):
        stage_row(staged + (row - top) * args.pitch, args,
                  image + row * rows.input_stride if 0 <= row < rows.size else NULL,
                  x.start * columns.stride - columns.pad,
                  (blocks * DIRECT_SUMS - 1) * columns.stride + columns.kernel,
                  inputs_of(columns, x))
    for row in range(y.start, y.end):
        inputs = staged + (row - y.start) * rows.stride * args.pitch
        for block in range(blocks):
            along_filter(results + block * result_step, args, inputs + block * input_step)
        store_row(output + row * rows.output_stride + x.start * columns.output_stride, results,
                  x.end - x.start, args, residual_offset)


cdef void run(const void* configured, const Window* window, char** tensors,
              const ThreadInfo* thread) noexcept nogil:
    cdef const Args* args = <const Args*>configured
    cdef const Geometry* shape = &args.geometry
    cdef Range columns = clipped(&window.dims[1], shape.columns.out_size), x
    cdef Range rows = clipped(&window.dims[2], shape.rows.out_size), y
    cdef Py_ssize_t batch
    for batch in range(window.dims[3].start, window.dims[3].end):
        y.end = rows.start
        while y.end < rows.end:
            y = Range(y.end, min(y.end + args.band_rows, rows.end))
            x.end = columns.start
            while x.end < columns.end:
                x = Range(x.end, min(x.end + args.band_columns, columns.end))
                run_band(args, tensors[1] + batch * shape.input_batch_stride,
                         tensors[0] + batch * shape.output_batch_stride, y, x,
                         tensors[2] - tensors[0] if args.epilogue.residual else 0,
                         <float*>thread.working_space)


run_address = <size_t>run

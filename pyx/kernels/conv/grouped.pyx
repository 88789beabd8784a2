"""Convolutions in narrow groups. Windows are (output channels, columns, rows, batches).

A vector holds a slice of one group's outputs, times `span` of its inputs, so that no lane is idle
and none meets another group. Adding up neighbouring lanes turns `span` slices into a vector of
outputs. The inputs are staged as float32, a vector of channels at a time, with their padding.
"""

from lane_groups cimport *
from routine cimport ThreadInfo, Window
from simd cimport *
from staged_args cimport GroupedArgs as Args

include "float_elements.pxi"
include "geometry.pxi"
include "staging.pxi"
include "results.pxi"
include "matmul/requantize.pxi"

cdef enum:
    PIXELS = 2 * GROUPED_RUN

# A vector of output channels, in one band.
ctypedef struct Outputs:
    const float* staged
    const Py_ssize_t* offsets
    const vf* weights  # By slice, then by span of inputs, then by tap.
    Py_ssize_t[4] inputs  # Each slice's first input channel, among those staged.
    Py_ssize_t span, vector, lanes, residual_offset
    char* corner


cdef inline void stage_phase(float* target, const char* image, const StagedArgs* args, Samples y,
                             Samples x, Py_ssize_t lanes, int itemsize) noexcept nogil:
    cdef const Axis* rows = &args.geometry.rows
    cdef const Axis* columns = &args.geometry.columns
    cdef Py_ssize_t row, column, step = columns.stride * columns.input_stride
    cdef vf padding = padding_of(args)
    cdef vi flip = vi_set(args.flip)
    cdef const char* source = image
    cdef Range present
    for row in range(y.count):
        present = x.present if y.present.start <= row < y.present.end else Range(0, 0)
        fill(target, present.start * LANES, padding)
        if present.start < present.end:
            source = (image + (y.first + row * rows.stride) * rows.input_stride
                      + (x.first + present.start * columns.stride) * columns.input_stride)
        for column in range(present.start, present.end):
            vf_store(target + column * LANES, load_values(source, itemsize, lanes, flip))
            prefetch_far(source + 64)
            source += step
        fill(target + present.end * LANES, (x.count - present.end) * LANES, padding)
        target += args.pitch


cdef void stage_channels(float* target, const char* image, const StagedArgs* args, const Band* band,
                         Range channels) noexcept nogil:
    cdef Py_ssize_t down, across, lanes
    cdef const char* first
    cdef Samples y, x
    while channels.start < channels.end:
        lanes = min(channels.end - channels.start, <Py_ssize_t>LANES)
        first = image + channels.start * args.itemsize
        for down in range(args.down.count):
            y = samples_of(&args.geometry.rows, &args.down, down, band.y, band.rows)
            for across in range(args.across.count):
                x = samples_of(&args.geometry.columns, &args.across, across, band.x, band.columns)
                if args.itemsize == 4 and lanes == LANES:
                    stage_phase(target, first, args, y, x, LANES, 4)
                else:
                    stage_phase(target, first, args, y, x, lanes, args.itemsize)
                target += args.plane
        channels.start += LANES


cdef inline void add_taps(vf* sums, const char** firsts, const Py_ssize_t* offsets,
                          const vf* weights, Py_ssize_t taps, int span, int width,
                          int runs) noexcept nogil:
    """`width` taps at a time, which must read adjacent pixels, and so share their loads."""
    cdef const Py_ssize_t* end = offsets + taps
    cdef const char* source
    cdef vf[3] own
    cdef vf value
    cdef int run, x, kx
    while offsets < end:
        for kx in range(width):
            own[kx] = in_register(weights[kx])
        for run in range(runs):
            source = opaque(firsts[run] + 4 * offsets[0])
            for x in range(GROUPED_RUN + width - 1):
                value = vf_repeat(source + x * VECTOR_BYTES, span)
                value = in_register(value) if width > 1 else value
                for kx in range(width):
                    if 0 <= x - kx < GROUPED_RUN:
                        sums[run * GROUPED_RUN + x - kx] = vf_fma_in_order(
                            sums[run * GROUPED_RUN + x - kx], own[kx], value)
        offsets, weights = offsets + width, weights + width


cdef inline void sum_runs(vf* results, const Outputs* o, const StagedArgs* args, int slice,
                          const Py_ssize_t* starts, int span, int width, int runs) noexcept nogil:
    cdef Py_ssize_t taps = args.geometry.rows.kernel * args.geometry.columns.kernel
    cdef Py_ssize_t block = args.down.count * args.across.count * args.plane
    cdef size_t channel = o.inputs[slice], end = channel + args.geometry.channels
    cdef const vf* weights = o.weights + slice * (<size_t>args.geometry.channels // span) * taps
    cdef const char* firsts[2]
    cdef vf[PIXELS] sums
    cdef int i
    for i in range(runs * GROUPED_RUN):
        sums[i] = vf_set(0)
    while channel < end:
        for i in range(runs):
            firsts[i] = <const char*>(o.staged + starts[i] + channel // <size_t>LANES * block
                                      + channel % <size_t>LANES)
        add_taps(sums, firsts, o.offsets, weights, taps, span, width, runs)
        weights, channel = weights + taps, channel + span
    for i in range(runs * GROUPED_RUN):
        results[i] = in_register(sums[i])


cdef inline void sum_slice(vf* results, const Outputs* o, const StagedArgs* args, int slice,
                           const Py_ssize_t* starts, int span) noexcept nogil:
    cdef int run
    if args.geometry.columns.kernel != 3 or args.across.halo != 2 or args.across.count > 1:
        sum_runs(results, o, args, slice, starts, span, 1, 2)
    elif REGISTERS == 32:
        sum_runs(results, o, args, slice, starts, span, 3, 2)
    else:
        for run in range(1 + (starts[0] != starts[1])):
            sum_runs(results + run * GROUPED_RUN, o, args, slice, starts + run, span, 3, 1)


cdef inline vf neighbours_added(vf a, vf b) noexcept nogil:
    return vf_evens(a, b) + vf_odds(a, b)


cdef inline void sum_tile(vf* sums, const Outputs* o, const StagedArgs* args,
                          const Py_ssize_t* runs, int span) noexcept nogil:
    """Codes have no float bias: theirs comes with the stage."""
    cdef vf bias = vf_load(<const vf*>args.bias + o.vector) if args.bias else vf_set(0), total
    cdef int i
    for i in range(o.span):
        sum_slice(sums + i * PIXELS, o, args, i, runs, span)
    for i in range(PIXELS):
        total = sums[i] if span == 1 else neighbours_added(sums[i], sums[PIXELS + i])
        if span == 4:
            total = neighbours_added(
                total, neighbours_added(sums[2 * PIXELS + i], sums[3 * PIXELS + i]))
        sums[i] = total + bias


cdef void store_codes(const Results* to, const vf* sums, const Stage* stage) noexcept nogil:
    cdef const vi* table = <const vi*>stage.table + to.channel // LANES * PLANES
    cdef vi[8] totals
    cdef vb[2] codes
    cdef int i
    for i in range(GROUPED_RUN):
        totals[i] = vi_add(vi_truncate(sums[i]), table[BIAS])
    requantize(stage, table, totals, GROUPED_RUN, 1, codes)
    for i in range(to.rows):
        copy_lanes(to.data + i * to.row_stride, <char*>codes + i * LANES, to.columns)


cdef void convolve_band(const Outputs* o, const Args* args, const Band* band) noexcept nogil:
    """Takes the band's runs of pixels two at a time. An odd one is paired with itself."""
    cdef const StagedArgs* s = &args.staged
    cdef Py_ssize_t height = band.y.end - band.y.start, width = band.x.end - band.x.start
    cdef Py_ssize_t pixel = s.geometry.columns.output_stride, row = 0, column = 0
    cdef vf[4 * PIXELS] sums
    cdef Py_ssize_t[2] runs
    cdef Results[2] to
    cdef Results whole
    cdef int i, count, p
    memset(sums, 0, sizeof(sums))  # A lone run leaves some as they are.
    while row < height:
        count = 0
        while count < 2 and row < height:
            runs[count] = runs[1] = row * s.pitch + column * LANES
            to[count] = Results(o.corner + row * s.geometry.rows.output_stride + column * pixel,
                                min(width - column, <Py_ssize_t>GROUPED_RUN), pixel, o.lanes,
                                o.vector * LANES, s.itemsize)
            for p in range(GROUPED_RUN):
                prefetch(to[count].data + p * pixel)
            count, column = count + 1, column + GROUPED_RUN
            if column >= width:
                row, column = row + 1, 0
        if args.span == 1:
            sum_tile(sums, o, s, runs, 1)
        elif args.span == 2:
            sum_tile(sums, o, s, runs, 2)
        else:
            sum_tile(sums, o, s, runs, 4)
        for i in range(count):
            if s.itemsize == 4 and o.lanes == LANES:
                whole = to[i]
                whole.columns = LANES
                store_results(whole, <float*>(sums + i * GROUPED_RUN), LANES, &s.epilogue,
                              o.residual_offset, 4)
            elif s.itemsize == 1:
                store_codes(&to[i], sums + i * GROUPED_RUN, &s.stage)
            else:
                store_results(to[i], <float*>(sums + i * GROUPED_RUN), LANES, &s.epilogue,
                              o.residual_offset, s.itemsize)
            if s.epilogue.finish:
                (<Finish>s.epilogue.finish)(&s.epilogue, &to[i])


cdef void run(const void* configured, const Window* window, char** tensors,
              const ThreadInfo* thread) noexcept nogil:
    cdef const Args* args = <const Args*>configured
    cdef const StagedArgs* s = &args.staged
    cdef const Geometry* shape = &s.geometry
    cdef Range channels = clipped(&window.dims[0], s.groups * shape.out_channels), held, needed
    cdef Range x = clipped(&window.dims[1], shape.columns.out_size)
    cdef Range y = clipped(&window.dims[2], shape.rows.out_size)
    cdef Py_ssize_t batch, first, depth = shape.rows.kernel * shape.columns.kernel * shape.channels
    cdef float* staged = cleared(thread.working_space, s)
    cdef Outputs o
    cdef Band band
    cdef int i
    locate_taps(<Py_ssize_t*>(staged + s.staged_size), s, LANES, 1)
    o.staged, o.offsets = staged, <Py_ssize_t*>(staged + s.staged_size)
    o.span = args.span
    o.residual_offset = tensors[2] - tensors[0] if s.epilogue.residual else 0
    for batch in range(window.dims[3].start, window.dims[3].end):
        band = before_bands(y, x)
        while next_band(&band, s, y, x):
            held = Range(0, 0)
            for o.vector in range(channels.start // LANES, ceil_div(channels.end, LANES)):
                first = o.vector * LANES
                o.lanes = min(channels.end - first, <Py_ssize_t>LANES)
                for i in range(args.span):  # Slices past the last channel repeat its group.
                    o.inputs[i] = shape.channels * (
                        (first + min(i * LANES // args.span, o.lanes - 1)) // shape.out_channels)
                needed = Range(o.inputs[0], o.inputs[args.span - 1] + shape.channels)
                if needed.end > held.end:
                    held = needed
                    stage_channels(staged, tensors[1] + batch * shape.input_batch_stride, s, &band,
                                   held)
                for i in range(args.span):
                    o.inputs[i] -= held.start
                o.weights = <const vf*>s.weights + o.vector * depth
                o.corner = (tensors[0] + batch * shape.output_batch_stride + first * s.itemsize
                            + band.y.start * shape.rows.output_stride
                            + band.x.start * shape.columns.output_stride)
                convolve_band(&o, args, &band)


run_address = <size_t>run

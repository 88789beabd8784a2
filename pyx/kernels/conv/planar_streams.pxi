# 3×3 filters on wide float32 images, where staging would cost as much as the sums. A few whole rows
# are read where they lie. benchmarks/planar.py chose the constants.

cdef enum:
    STREAMED_ROWS = 4
    STREAMED_WIDTH = 512  # The least elements in a row that make up for its two edges.
    STREAMED_AHEAD = 512  # In bytes.

# Columns of a few rows, in which each tap reads only the image or only padding.
ctypedef struct Run:
    char* target
    const char* sources[STREAMED_ROWS + 2][3]  # By input row and filter column.
    Py_ssize_t rows, row_stride, period, count  # `count` is in elements.
    float low, high
    bint is_inner  # Whether no filter column is padding.


cdef inline bint is_plain_3(const Axis* axis) noexcept nogil:
    return axis.kernel == 3 and axis.stride == axis.dilation == 1


cdef inline bint can_stream(const Args* args) noexcept nogil:
    cdef const Geometry* shape = &args.staged.geometry
    return (args.tile_channels == args.multiplier == 1 and can_store(args)
            and is_plain_3(&shape.rows) and is_plain_3(&shape.columns)
            and shape.columns.input_stride == 4 * args.period
            and shape.columns.out_size * args.period >= STREAMED_WIDTH
            and shape.rows.out_size >= STREAMED_ROWS)


cdef inline void stream_tile(const Run* run, Py_ssize_t at, const vf* terms, Py_ssize_t pixel,
                             Py_ssize_t lanes) noexcept nogil:
    """`at` is in bytes. So is `pixel`, or 0 at an edge, whose columns each have their source."""
    cdef vf[STREAMED_ROWS] sums
    cdef const char* source
    cdef char* target = run.target + at
    cdef vf value
    cdef int row, kx, ky
    for row in range(STREAMED_ROWS):
        sums[row] = terms[0]
    for row in range(STREAMED_ROWS + 2):
        if pixel and row >= 2:
            prefetch(run.sources[row][0] + at + STREAMED_AHEAD)
        for kx in range(3):
            source = run.sources[row][0] + kx * pixel if pixel else run.sources[row][kx]
            value = in_register(load_floats(source + at, 4, lanes))
            for ky in range(3):
                if 0 <= row - ky < STREAMED_ROWS:
                    sums[row - ky] = vf_fma_in_order(sums[row - ky], value, terms[1 + 3 * ky + kx])
    for row in range(STREAMED_ROWS):
        sums[row] = in_register(sums[row])
    for row in range(STREAMED_ROWS):
        if row < run.rows:
            prefetch(target + STREAMED_AHEAD)
            store_floats(target, vf_clamp(sums[row], vf_set(run.low), vf_set(run.high)), 4, lanes)
            target += run.row_stride


cdef void stream_run(const Run* given, const float* weights) noexcept nogil:
    """Interleaved channels have terms for each vector of their period."""
    cdef Run run = given[0]  # So that no store can change it.
    cdef Py_ssize_t at = 0, phase = 0, whole = 4 * (run.count - run.count % LANES) * run.is_inner
    cdef const vf* periodic = <const vf*>weights
    cdef vf[10] terms
    cdef int i
    if run.period == 1:
        for i in range(10):
            terms[i] = vf_broadcast(weights + i)
        while at < whole:
            stream_tile(&run, at, terms, 4, LANES)
            at += VECTOR_BYTES
    while at < whole and run.period > 1:
        stream_tile(&run, at, periodic + 10 * phase, 4 * run.period, LANES)
        at, phase = at + VECTOR_BYTES, 0 if phase + 1 == run.period else phase + 1
    while at < 4 * run.count:
        for i in range(10):
            terms[i] = vf_broadcast(weights + i) if run.period == 1 else periodic[10 * phase + i]
        stream_tile(given, at, terms, 0, min(run.count - at // 4, <Py_ssize_t>LANES))
        at, phase = at + VECTOR_BYTES, 0 if phase + 1 == run.period else phase + 1


cdef inline Py_ssize_t locate_run(Run* run, const char* plane, const char* zeros,
                                  const Geometry* shape, Py_ssize_t top, Range x) noexcept nogil:
    """Gives the end of the longest run that `x` starts with."""
    cdef Py_ssize_t row, kx, down, across, width = shape.columns.size
    run.is_inner = 0 <= x.start - shape.columns.pad < width - 2
    for kx in range(3):
        across = x.start + kx - shape.columns.pad
        if across < width:
            x.end = min(x.end, x.start - across + (0 if across < 0 else width))
        for row in range(STREAMED_ROWS + 2):
            down = top + row - shape.rows.pad
            run.sources[row][kx] = (
                plane + down * shape.rows.input_stride + across * shape.columns.input_stride
                if 0 <= down < shape.rows.size and 0 <= across < width else zeros)
    return x.end


cdef void stream_plane(char* output, const char* plane, const float* weights, const char* zeros,
                       const Args* args, Range y, Range x) noexcept nogil:
    """`zeros` is the cleared staging area, whose size bounds a run."""
    cdef const Geometry* shape = &args.staged.geometry
    cdef const Epilogue* epilogue = &args.staged.epilogue
    cdef Py_ssize_t start, end, longest = args.staged.staged_size // args.period - 2
    cdef Results stored
    cdef Run run
    run.period, run.row_stride = args.period, shape.rows.output_stride
    run.low, run.high = epilogue.low, epilogue.high
    while y.start < y.end:
        run.rows, start = min(y.end - y.start, <Py_ssize_t>STREAMED_ROWS), x.start
        while start < x.end:
            # After an edge, a short run brings the stores back to whole vectors.
            end = min(round_up(start, LANES) if start % LANES else x.end, start + longest)
            end = locate_run(&run, plane, zeros, shape, y.start, Range(start, min(end, x.end)))
            run.target = output + y.start * run.row_stride + 4 * start * args.period
            run.count, start = (end - start) * args.period, end
            stream_run(&run, weights)
            if epilogue.finish:
                stored = Results(run.target, run.rows, run.row_stride, run.count, 0, 4)
                (<Finish>epilogue.finish)(epilogue, &stored)
        y.start += STREAMED_ROWS


cdef void stream_planes(const Args* args, const Window* window, char** tensors,
                        const char* zeros) noexcept nogil:
    cdef const Geometry* shape = &args.staged.geometry
    cdef Py_ssize_t batch, plane
    for batch in range(window.dims[3].start, window.dims[3].end):
        for plane in range(window.dims[0].start, window.dims[0].end):
            stream_plane(
                tensors[0] + batch * shape.output_batch_stride + plane * args.output_channel_stride,
                tensors[1] + batch * shape.input_batch_stride
                + plane // shape.out_channels * args.input_channel_stride,
                <const float*>args.staged.weights + 10 * plane, zeros, args,
                clipped(&window.dims[2], shape.rows.out_size),
                clipped(&window.dims[1], shape.columns.out_size))

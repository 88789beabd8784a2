# 1×1 filters that narrow planar float32 data, where staging would cost as much as the sums. The
# first tile of outputs reads a few vectors of each plane in place, and keeps them for the rest.

# A few vectors of one tile's output planes.
ctypedef struct Points:
    Sink sink
    const char* source
    const char* ahead  # A line of the first plane that the next vectors will read.
    char* kept
    const float* weights  # The biases, and then each input channel's.
    Py_ssize_t channels, source_step, ahead_step


cdef inline void mix_points(const Points* points, int vectors, bint is_first) noexcept nogil:
    cdef vf[MIXING_CHANNELS * MIXING_VECTORS] sums
    cdef vf[MIXING_VECTORS] values
    cdef const float* weights = points.weights
    cdef const char* source = points.source
    cdef const char* ahead = points.ahead
    cdef char* kept = points.kept
    cdef Py_ssize_t _, source_step = points.source_step, ahead_step = points.ahead_step
    cdef int v
    start_mixing(sums, weights, &points.sink, 0, vectors)
    for _ in range(points.channels):
        weights = <const float*>opaque(<const char*>(weights + MIXING_CHANNELS))
        prefetch_far(ahead)
        for v in range(vectors):
            values[v] = in_register(vf_load((source if is_first else kept) + v * VECTOR_BYTES))
            if is_first:
                vf_store(kept + v * VECTOR_BYTES, values[v])
        mix_values(sums, values, weights, vectors)
        source, ahead = source + source_step, ahead + ahead_step
        kept += vectors * VECTOR_BYTES
    store_mixed(sums, &points.sink, 0, vectors)


cdef void mix_any_points(const Points* points, bint is_first) noexcept nogil:
    if points.sink.lanes == LANES and is_first:
        mix_points(points, 1, True)
    elif points.sink.lanes == LANES:
        mix_points(points, 1, False)
    elif is_first:
        mix_points(points, MIXING_VECTORS, True)
    else:
        mix_points(points, MIXING_VECTORS, False)


cdef void mix_row(char* output, const char* image, const Args* args, Range own, Range x,
                  char* space) noexcept nogil:
    """`x` holds at least a vector, and the last one steps back."""
    cdef const StagedArgs* s = &args.staged
    cdef Py_ssize_t tiles = ceil_div(s.geometry.out_channels, MIXING_CHANNELS)
    cdef Py_ssize_t tile, group, first, turn, i, planes, lanes, step = args.output_channel_stride
    cdef char* spare = space + 4 * s.staged_size  # For a tile that has too few planes.
    cdef char* target
    cdef Results stored
    cdef Points points
    points.kept, points.channels = space, s.geometry.channels
    points.source_step = args.input_channel_stride
    while x.start < x.end:
        lanes = MIXING_VECTORS * LANES if x.end - x.start >= MIXING_VECTORS * LANES else LANES
        x.start = min(x.start, x.end - lanes)
        group, first, turn = own.start // tiles, own.start % tiles * MIXING_CHANNELS, 0
        for tile in range(own.start, own.end):
            planes = min(s.geometry.out_channels - first, <Py_ssize_t>MIXING_CHANNELS)
            target = output + (group * s.geometry.out_channels + first) * step + 4 * x.start
            points.sink = Sink(target, step, 1, lanes, s.epilogue.low, s.epilogue.high)
            if planes < MIXING_CHANNELS:
                points.sink.target, points.sink.step = spare, 4 * lanes
            points.source = image + group * points.channels * points.source_step + 4 * x.start
            points.weights = (<const float*>s.weights
                              + tile * MIXING_CHANNELS * (1 + points.channels))
            # The tiles take turns to fetch, so that memory is read while all of them compute.
            points.ahead = points.source + 8 * lanes - 1 - 64 * turn * (16 * turn < lanes)
            points.ahead_step = points.source_step * (16 * turn < lanes)
            mix_any_points(&points, turn == 0)
            for i in range(planes if planes < MIXING_CHANNELS else 0):
                memcpy(target + i * step, spare + 4 * i * lanes, 4 * lanes)
            if s.epilogue.finish:
                stored = Results(target, planes, step, lanes, 0, 4)
                (<Finish>s.epilogue.finish)(&s.epilogue, &stored)
            first, turn = first + MIXING_CHANNELS, turn + 1
            if first >= s.geometry.out_channels:
                group, first, turn = group + 1, 0, 0
        x.start += lanes


cdef void mix_in_place(const Args* args, const Window* window, char** tensors, Range y, Range x,
                       char* space) noexcept nogil:
    cdef const Geometry* shape = &args.staged.geometry
    cdef Py_ssize_t batch, row
    for batch in range(window.dims[3].start, window.dims[3].end):
        for row in range(y.start, y.end):
            mix_row(tensors[0] + batch * shape.output_batch_stride + row * shape.rows.output_stride,
                    tensors[1] + batch * shape.input_batch_stride + row * shape.rows.input_stride,
                    args, Range(window.dims[0].start, window.dims[0].end), x, space)

# The sums of a band. Plain float32 results go straight to the output, and others to working space.

cdef enum:
    MIXING_CHANNELS = REGISTERS // 4
    PAIRS_OF_LINES = PLANAR_LINES // 2

# A depthwise tile's lines come in pairs. The lower line reads what the upper does `lag` taps later,
# so most loads serve both; `offsets`, which are in bytes, go on for that many more.
ctypedef struct Filter:
    const Py_ssize_t* offsets
    Py_ssize_t taps, lag, line

# One band of a few output planes.
ctypedef struct Work:
    const Args* args
    const Band* band
    const float* staged
    const float* weights  # The biases, and then the taps.
    float* results
    char* corner
    const char* upcoming  # The input that will be staged next.
    Filter filter
    Py_ssize_t channels

# Gives whether it has stored to the output.
ctypedef bint (*Compute)(const Work* work) noexcept nogil

# Where a tile's vectors go.
ctypedef struct Sink:
    char* target
    Py_ssize_t step, lines, lanes
    float low, high


cdef inline bint can_store(const Args* args) noexcept nogil:
    return (args.staged.itemsize == 4 and not args.staged.epilogue.residual
            and args.staged.geometry.columns.output_stride == 4 * args.period)


cdef inline Py_ssize_t extent_of(const Args* args, const Band* band) noexcept nogil:
    """The floats from a band's first result to its last."""
    return ((band.y.end - band.y.start - 1) * args.staged.pitch
            + (band.x.end - band.x.start) * args.period)


cdef inline vf weight_at(const float* weights, Py_ssize_t tap, bint is_periodic) noexcept nogil:
    return vf_load(weights + tap * LANES) if is_periodic else vf_broadcast(weights + tap)


cdef inline void add_taps(vf* sums, const char** pairs, const float* weights, const Filter* f,
                          Range taps, bint upper, bint lower, bint is_periodic) noexcept nogil:
    cdef const Py_ssize_t* offsets = f.offsets + taps.end
    cdef Py_ssize_t offset, tap = taps.start - taps.end, width = LANES if is_periodic else 1
    cdef const float* own = weights + taps.end * width
    cdef const float* lagging = <const float*>opaque(<const char*>(own - f.lag * width))
    cdef vf value, above = vf_set(0), below = vf_set(0)
    cdef int pair
    while tap < 0:
        offset = offsets[tap]
        if upper:
            above = weight_at(own, tap, is_periodic)
        if lower:
            below = weight_at(lagging, tap, is_periodic)
        for pair in range(PAIRS_OF_LINES):
            value = in_register(vf_load(pairs[pair] + offset))
            if upper:
                sums[2 * pair] = vf_fma_in_order(sums[2 * pair], value, above)
            if lower:
                sums[2 * pair + 1] = vf_fma_in_order(sums[2 * pair + 1], value, below)
        tap += 1


cdef inline void store_lines(const vf* sums, const Sink* sink) noexcept nogil:
    cdef vf low = vf_set(sink.low), high = vf_set(sink.high)
    cdef char* target = sink.target
    cdef Py_ssize_t step = sink.step, lines = sink.lines, lanes = sink.lanes
    cdef int i
    if lanes == LANES and lines >= PLANAR_LINES:
        for i in range(PLANAR_LINES):
            vf_store(target + i * step, vf_clamp(sums[i], low, high))
    else:
        for i in range(PLANAR_LINES):
            if i < lines:
                vf_store_n(target + i * step, vf_clamp(sums[i], low, high), lanes)


cdef inline void filter_tile(const Sink* sink, const float* inputs, const float* weights,
                             const Filter* f, bint is_coded, bint is_periodic) noexcept nogil:
    """Codes leave int32 sums."""
    cdef vf[PLANAR_LINES] sums
    cdef const char* pairs[PAIRS_OF_LINES]
    cdef Py_ssize_t start = 0, end, both
    cdef const float* taps = weights + (LANES if is_periodic else 1)
    cdef char* target
    cdef int i
    for i in range(PAIRS_OF_LINES):
        pairs[i] = opaque(<const char*>(inputs + 2 * i * f.line))
    while start < f.taps:
        end, both = min(f.taps, start + EXACT_TERMS) if is_coded else f.taps, start + f.lag
        for i in range(PLANAR_LINES):
            sums[i] = weight_at(weights, 0, is_periodic)
        add_taps(sums, pairs, taps, f, Range(start, min(both, end)), True, False, is_periodic)
        add_taps(sums, pairs, taps, f, Range(both, end), True, True, is_periodic)
        add_taps(sums, pairs, taps, f, Range(max(both, end), end + f.lag), False, True, is_periodic)
        for i in range(PLANAR_LINES):
            sums[i] = in_register(sums[i])
        if not is_coded:
            store_lines(sums, sink)
            return
        for i in range(PLANAR_LINES):
            target = sink.target + i * sink.step
            vi_store(target, vi_add(vi_load(target) if start else vi_set(0), vi_truncate(sums[i])))
        start = end


cdef void any_tile(const Sink* sink, const float* inputs, const float* weights,
                   const Work* work) noexcept nogil:
    if work.args.period == 1:
        filter_tile(sink, inputs, weights, &work.filter, work.args.staged.itemsize == 1, False)
    else:
        filter_tile(sink, inputs, weights, &work.filter, work.args.staged.itemsize == 1, True)


cdef inline void add_row(vf* sums, const char* row, const Py_ssize_t* columns, const vf* weights,
                         int count) noexcept nogil:
    """The first sum takes the filter's first row, and so on."""
    cdef vf value
    cdef int kx, ky
    for kx in range(3):
        value = in_register(vf_load(row + columns[kx]))
        for ky in range(count):
            sums[ky] = vf_fma_in_order(sums[ky], value, weights[3 * ky + kx])


cdef inline void roll_down(Sink sink, const char* row, const float* weights, const Work* work,
                           bint is_coded, bint is_whole) noexcept nogil:
    cdef Py_ssize_t _, pitch = 4 * work.filter.line, width = 1 if work.args.period == 1 else LANES
    cdef Py_ssize_t[3] columns
    cdef vf[10] terms
    cdef vf[3] sums
    cdef vf low = vf_set(sink.low), high = vf_set(sink.high)
    cdef int i
    for i in range(3):
        columns[i] = work.filter.offsets[i]
    if width == 1:
        for i in range(10):
            terms[i] = weight_at(weights, i, False)
    else:
        for i in range(10):
            terms[i] = weight_at(weights, i, True)
    sums[0] = terms[0]
    add_row(sums, row, columns, terms + 1, 1)
    sums[0], sums[1], row = terms[0], sums[0], row + pitch
    add_row(sums, row, columns, terms + 1, 2)
    for _ in range(sink.lines):
        sums[0], sums[1], sums[2], row = terms[0], sums[0], sums[1], opaque(row + pitch)
        add_row(sums, row, columns, terms + 1, 3)
        if is_coded:
            vi_store(sink.target, vi_truncate(sums[2]))
        elif is_whole:
            vf_store(sink.target, vf_clamp(sums[2], low, high))
        else:
            vf_store_n(sink.target, vf_clamp(sums[2], low, high), sink.lanes)
        sink.target += sink.step


cdef void strip_3x3(const Sink* sink, const float* inputs, const float* weights,
                    const Work* work) noexcept nogil:
    """All of a band's rows at stride 1. Taps stay in registers, and a load serves three rows."""
    if work.args.staged.itemsize == 1:
        roll_down(sink[0], <const char*>inputs, weights, work, True, True)
    elif sink.lanes == LANES:
        roll_down(sink[0], <const char*>inputs, weights, work, False, True)
    else:
        roll_down(sink[0], <const char*>inputs, weights, work, False, False)


ctypedef void (*Tile)(const Sink*, const float*, const float*, const Work*) noexcept nogil


cdef inline void fetch_lines(const char* first, Py_ssize_t step, Py_ssize_t count) noexcept nogil:
    """In fours."""
    cdef int i
    while count > 0:
        for i in range(4):
            prefetch_far(first + i * step)
        first, count = first + 4 * step, count - 4


cdef bint filter_plane(const Work* work) noexcept nogil:
    """A tile's lines are rows of the band or, if it has few, runs of whole periods."""
    cdef const Args* args = work.args
    cdef const StagedArgs* s = &args.staged
    cdef const Axis* rows = &s.geometry.rows
    cdef Py_ssize_t line = args.line, width = line, at, phase, top = 0, together = PLANAR_LINES
    cdef Py_ssize_t lines = work.band.y.end - work.band.y.start
    cdef Py_ssize_t across = s.itemsize * min(s.geometry.columns.stride, 2)
    cdef Py_ssize_t down = min(rows.stride, 2), period_step = (1 + work.filter.taps) * LANES
    cdef bint is_tall = line == s.pitch, stores = is_tall and can_store(args)
    cdef bint fetches = is_tall and args.fetches_ahead
    cdef Tile tile = any_tile
    cdef Sink sink = Sink(NULL, 4 * line, 0, LANES, -INFINITY, INFINITY)
    cdef char* first = <char*>work.results
    if is_tall:
        width = (work.band.x.end - work.band.x.start) * args.period
    else:
        lines = ceil_div(extent_of(args, work.band), line)
    if work.filter.taps == 9 and work.filter.lag == 3 == rows.kernel:
        tile, together = strip_3x3, lines
    if stores:
        first, sink.step = work.corner, rows.output_stride
        sink.low, sink.high = s.epilogue.low, s.epilogue.high
    while top < lines:
        at = phase = 0
        sink.lines = min(lines - top, together)
        while at < width:
            if fetches and (at * s.itemsize & 63) == 0:
                fetch_lines(work.corner + top * rows.output_stride + at * s.itemsize + 128,
                            rows.output_stride, sink.lines)
            if fetches and (at * across & 63) == 0:
                fetch_lines(work.upcoming + top * down * rows.input_stride + at * across,
                            rows.input_stride, sink.lines * down)
            sink.target = first + top * sink.step + 4 * at
            if stores:
                sink.lanes = min(width - at, <Py_ssize_t>LANES)
            (<Tile>opaque(<const char*>tile))(&sink, work.staged + top * line + at,
                                              work.weights + phase * period_step, work)
            at, phase = at + LANES, 0 if phase + 1 == args.period else phase + 1
        top += together
    return stores


cdef inline void start_mixing(vf* sums, const float* biases, const Sink* sink, Py_ssize_t at,
                              int vectors) noexcept nogil:
    cdef int channel, v
    for channel in range(MIXING_CHANNELS):
        for v in range(vectors):
            sums[channel * vectors + v] = vf_broadcast(biases + channel)
            if v * VECTOR_BYTES % 64 == 0:
                prefetch(sink.target + channel * sink.step + 4 * at + v * VECTOR_BYTES + 64)


cdef inline void mix_values(vf* sums, const vf* values, const float* weights,
                            int vectors) noexcept nogil:
    cdef vf weight
    cdef int channel, v
    for channel in range(MIXING_CHANNELS):
        weight = vf_broadcast(weights + channel)
        for v in range(vectors):
            sums[channel * vectors + v] = vf_fma_in_order(sums[channel * vectors + v], values[v],
                                                          weight)


cdef inline void store_mixed(const vf* sums, const Sink* sink, Py_ssize_t at,
                             int vectors) noexcept nogil:
    sink = <const Sink*>opaque(<const char*>sink)
    cdef vf low = vf_set(sink.low), high = vf_set(sink.high)
    cdef char* target = sink.target + 4 * at
    cdef int channel, v
    for channel in range(MIXING_CHANNELS):
        for v in range(vectors):
            vf_store(target + v * VECTOR_BYTES,
                     vf_clamp(in_register(sums[channel * vectors + v]), low, high))
        target += sink.step


cdef inline void mix_tile(const Sink* sink, Py_ssize_t at, const float* inputs, const Work* work,
                          int vectors) noexcept nogil:
    cdef vf[MIXING_CHANNELS * MIXING_VECTORS] sums
    cdef vf[MIXING_VECTORS] values
    cdef const Py_ssize_t* offset = work.filter.offsets
    cdef const Py_ssize_t* end = offset + work.filter.taps
    cdef const float* weights = work.weights
    cdef const char* source
    cdef int v
    start_mixing(sums, weights, sink, at, vectors)
    while offset < end:
        weights = <const float*>opaque(<const char*>(weights + MIXING_CHANNELS))
        source, offset = <const char*>(inputs + at) + offset[0], offset + 1
        for v in range(vectors):
            values[v] = in_register(vf_load(source + v * VECTOR_BYTES))
        mix_values(sums, values, weights, vectors)
    store_mixed(sums, sink, at, vectors)


cdef void mix_run(const Sink* sink, const float* inputs, const Work* work) noexcept nogil:
    """`sink.lanes` results, which fill a tile or are whole vectors. The last tile steps back."""
    cdef Py_ssize_t at = 0, count = sink.lanes
    while count - at > 2 * LANES:
        mix_tile(sink, min(at, count - 3 * LANES), inputs, work, 3)
        at += 3 * LANES
    if count - at > LANES:
        mix_tile(sink, count - 2 * LANES, inputs, work, 2)
    elif at < count:
        mix_tile(sink, count - LANES, inputs, work, 1)


cdef bint mix_planes(const Work* work) noexcept nogil:
    """Narrow bands run on from row to row, and the results between their rows are dropped."""
    cdef const Args* args = work.args
    cdef const StagedArgs* s = &args.staged
    cdef Py_ssize_t row, width = work.band.x.end - work.band.x.start
    cdef Sink sink = Sink(work.corner, args.output_channel_stride, 1, width, s.epilogue.low,
                          s.epilogue.high)
    if not (can_store(args) and width >= 3 * LANES and work.channels == MIXING_CHANNELS):
        sink = Sink(<char*>work.results, 4 * args.results_size, 1,
                    round_up(extent_of(args, work.band), LANES), -INFINITY, INFINITY)
        mix_run(&sink, work.staged, work)
        return False
    for row in range(work.band.y.end - work.band.y.start):
        mix_run(&sink, work.staged + row * s.pitch, work)
        sink.target += s.geometry.rows.output_stride
    return True

# Passes each block of gathered rows by the panels of weights. Needs `step` and `multiply`.

from gemm_args cimport NAMED_WEIGHTS
from routine cimport continues


cdef inline vi dot(vi total, vi units, vi weights, int form) noexcept nogil:
    if form == PAIRS:
        return vi_dot_pair(total, units, weights)
    return step(total, units, weights, QUADS, False)


cdef inline void sum_rows_as(int* terms, const Block* block, const Args* args,
                             int form) noexcept nogil:
    cdef Py_ssize_t row, unit, depth = args.depth, vectors = (depth - 1) // LANES
    cdef Py_ssize_t values = (args.geometry.channels * args.geometry.rows.kernel
                              * args.geometry.columns.kernel)
    cdef unsigned factor = args.row_sum_factor  # Unsigned, so that the product may wrap.
    cdef vi ones = vi_set(0x01010101 if form == QUADS else 0x00010001)
    # The last unit may end in junk.
    cdef vi last_mask = vi_set(<int>(0xFFFFFFFFU >> (depth * form - values) * (32 // form)))
    cdef const char* units
    cdef vi last, total
    for row in range(block.rows):
        units = block.inputs[row]
        last = step(vi_set(0), vi_broadcast(units + 4 * depth - 4) & last_mask, ones, form, False)
        if depth <= 8:  # Every lane holds the whole sum, which saves adding across them.
            for unit in range(depth - 1):
                last = step(last, vi_broadcast(units + 4 * unit), ones, form, False)
            terms[row] = <int>(<unsigned>vi_first(last) * factor)
            continue
        total = dot(vi_set(0), vi_load_n(units + vectors * VECTOR_BYTES, (depth - 1) % LANES),
                    ones, form)
        for unit in range(vectors):
            total = dot(total, vi_load(units + unit * VECTOR_BYTES), ones, form)
        terms[row] = <int>((<unsigned>vi_first(last) + <unsigned>vi_sum(total)) * factor)


cdef void sum_rows(int* terms, const Block* block, const Args* args) noexcept nogil:
    """Each row's sum, times what the weights' zero point contributes for it."""
    if args.form == QUADS:
        sum_rows_as(terms, block, args, QUADS)
    else:
        sum_rows_as(terms, block, args, PAIRS)


cdef inline void aim_at_panel(Block* b, const Args* args, const char* weights, Py_ssize_t channel,
                              Range channels, Py_ssize_t done) noexcept nogil:
    """The one that starts at `channel`, from the units of depth that are `done`."""
    cdef Py_ssize_t vector_size = args.segments * args.depth * VECTOR_BYTES
    cdef Py_ssize_t reached = done * VECTOR_BYTES
    b.columns = <int>min(<Py_ssize_t>args.vectors * LANES, channels.end - channel)
    b.vectors = <int>ceil_div(b.columns, LANES)
    b.weights = weights + channel // LANES * vector_size + reached * b.vectors
    b.output_offset = channel * b.itemsize
    b.ahead = b.weights + b.vectors * vector_size
    if channel + b.columns == channels.end:  # The first panel comes next, a block further down.
        reached += b.segments * b.depth * VECTOR_BYTES
        b.ahead = (weights + channels.start // LANES * vector_size
                   + (reached * args.vectors if reached < vector_size else 0))


cdef inline void aim_at_depth(Block* b, const Args* args, Py_ssize_t done) noexcept nogil:
    """A block of depth is some whole segments, or else a part of the only one."""
    cdef Py_ssize_t first = done // args.depth
    if args.block_segments:
        b.inputs = <const char**>(b.outputs + args.block_rows) + first * args.block_rows
        b.segments = min(args.block_segments, args.segments - first)
    else:
        b.input_offset, b.depth = 4 * done, min(args.block_depth, args.depth - done)


cdef Py_ssize_t sum_early_depth(Block* b, const Args* args, Py_ssize_t first_vector,
                                Range channels) noexcept nogil:
    """Leaves the sums of all but the last block of depth in the outputs, and `b` at that block.
    Returns the depth before it."""
    cdef Py_ssize_t channel, vector, done = 0, depth = args.segments * args.depth
    cdef const char* weights = <const char*>args.weights + first_vector * depth * VECTOR_BYTES
    b.low, b.high, b.has_residual = -INFINITY, INFINITY, False
    aim_at_depth(b, args, 0)
    while done + b.segments * b.depth < depth:
        channel = channels.start
        while channel < channels.end:
            vector = channel // LANES
            aim_at_panel(b, args, weights, channel, channels, done)
            b.table = RESUMED if done else (
                <const char*>args.bias + (first_vector + vector) * VECTOR_BYTES)
            multiply(b)
            channel += b.columns
        done += b.segments * b.depth
        aim_at_depth(b, args, done)
    b.low, b.high, b.has_residual = args.epilogue.low, args.epilogue.high, args.epilogue.residual
    return done


cdef void run(const void* configured, const Window* window, char** tensors,
              const ThreadInfo* thread) noexcept nogil:
    cdef const Args* args = <const Args*>configured
    cdef const Geometry* shape = &args.geometry
    cdef Range channels = clipped(&window.dims[0], shape.out_channels)
    cdef Range pixels = clipped(&window.dims[1],
                                shape.batches * shape.rows.out_size * shape.columns.out_size)
    cdef Py_ssize_t vector_size = args.segments * args.depth * VECTOR_BYTES
    cdef Py_ssize_t group_vectors = ceil_div(shape.out_channels, LANES)
    cdef Py_ssize_t group, pixel, channel, finished, vector, done = 0
    cdef char* space = thread.working_space
    cdef bint fetches_sources = args.fetches == INPUTS and args.conversion != COPY
    cdef bint is_one_block = (pixels.end - pixels.start <= args.block_rows
                              and window.dims[2].end - window.dims[2].start == 1)
    cdef bint is_gathered = is_one_block and continues(configured, thread, 0)
    cdef const char* sources
    cdef Block b
    memset(space, args.zero_point, args.zeros_size)
    b.outputs = <char**>(space + args.zeros_size)
    b.inputs = <const char**>(b.outputs + args.block_rows)
    b.row_terms, b.corrections = NULL, NULL
    if args.row_sum_factor:
        b.row_terms = <int*>(b.inputs + args.segments * args.block_rows)
    b.segments, b.depth, b.table_pitch = args.segments, args.depth, args.block_rows
    b.form, b.tile_rows, b.itemsize = args.form, args.tile_rows, args.output_itemsize
    b.stage, b.fetches, b.input_offset = &args.stage, args.fetches, 0
    if fetches_sources:
        b.fetches = NAMED_WEIGHTS
    b.low, b.high, b.has_residual = args.epilogue.low, args.epilogue.high, args.epilogue.residual
    b.residual_offset = tensors[2] - tensors[0] if b.has_residual else 0
    for group in range(window.dims[2].start, window.dims[2].end):
        pixel = pixels.start
        while pixel < pixels.end:
            b.rows = min(args.block_rows, pixels.end - pixel)
            b.inputs = <const char**>(b.outputs + args.block_rows)
            if not is_gathered:
                gather(&b, space + args.patches_offset, space, args,
                       tensors[1] + group * args.input_group_stride,
                       tensors[0] + group * args.output_group_stride, pixel)
                if args.row_sum_factor:
                    sum_rows(<int*>b.row_terms, &b, args)
            if args.block_depth < args.depth or args.block_segments:
                done = sum_early_depth(&b, args, group * group_vectors, channels)
            channel = finished = channels.start
            sources = tensors[1] + (pixel + b.rows) * shape.columns.input_stride
            while channel < channels.end:
                vector = group * group_vectors + channel // LANES
                aim_at_panel(&b, args, <const char*>args.weights
                             + group * group_vectors * vector_size, channel, channels, done)
                if done:
                    b.table = RESUMED
                elif args.bias:
                    b.table = <const char*>args.bias + vector * VECTOR_BYTES
                else:
                    b.table = <const char*>args.stage.table + vector * PLANES * VECTOR_BYTES
                if fetches_sources:  # The next block's, which would else be waited for.
                    b.ahead = sources
                elif done and is_one_block and channel + b.columns == channels.end:
                    b.ahead = <const char*>args.weights + (vector + b.vectors) * vector_size
                multiply(&b)
                sources = b.ahead
                channel += b.columns
                if args.epilogue.finish and (
                        channel == channels.end
                        or (channel - finished) * b.itemsize * b.rows >= FINISH_BYTES
                        and (channel - finished) * b.itemsize % VECTOR_BYTES == 0):
                    finish_block(&b, args, group, Range(finished, channel))
                    finished = channel
            pixel += b.rows

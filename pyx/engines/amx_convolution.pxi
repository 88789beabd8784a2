# Convolution, staged as amx_layout.pxd says. Windows are the GEMM's: (a group's output channels,
# pixels, groups). Lines count the output rows of all images, with the margin's between each two.

ctypedef struct Job:
    const Args* args
    Layout at
    Staging staging
    char* space
    const char* input  # These two are the group's.
    char* output
    Py_ssize_t group, image_lines
    Range channels, pixels
    Py_ssize_t pitch  # The positions in a line of the block.
    const char* furthest  # The end of the input that has been staged.
    bint fetches_weights


cdef void set_pitch(Job* job, Py_ssize_t pitch) noexcept nogil:
    """Steps take every tap of some channels in turn, since those read much the same lines."""
    cdef const Spread* down = &job.at.down
    cdef const Spread* across = &job.at.across
    cdef Py_ssize_t* offsets = <Py_ssize_t*>(job.space + job.at.offsets)
    cdef Py_ssize_t apart = parts_of(job.staging.kind) * job.at.plane_size
    cdef Py_ssize_t y, x, line, phase, shift
    job.pitch = pitch
    for y in range(down.taps):
        for x in range(across.taps):
            phase = y % down.phases * across.phases + x % across.phases
            shift = y // down.phases * down.gap * pitch + x // across.phases * across.gap
            for line in range(job.args.depth):
                offsets[line * job.args.segments + y * across.taps + x] = (
                    (phase * job.args.depth + line) * apart + shift * LINE)


cdef void stage_edge(const Job* job, char* target, const char* line, Py_ssize_t left,
                     Range positions) noexcept nogil:
    """Those that are padding, or whose filter row must be put together a tap at a time."""
    cdef const Axis* axis = &job.args.geometry.columns
    cdef Py_ssize_t i, tap, column, size = job.args.tap_size
    cdef const char* padding = job.space + job.at.padding
    cdef char* patch = job.space + job.at.patch
    if line == NULL or job.at.across.taps == axis.kernel:
        convert_rows(target + positions.start * LINE, padding, 0, positions.end - positions.start,
                     &job.staging)
        return
    for i in range(positions.start, positions.end):
        for tap in range(axis.kernel):
            column = left + i * axis.stride + tap * axis.dilation
            memcpy(patch + tap * size,
                   line + column * axis.input_stride if 0 <= column < axis.size else padding, size)
        convert_rows(target + i * LINE, patch, 0, 1, &job.staging)


cdef inline Py_ssize_t margin_of(const Spread* spread, Py_ssize_t phase) noexcept nogil:
    return (spread.taps - 1 - phase) // spread.phases * spread.gap


cdef void stage_phase(Job* job, Range lines, Range strip, Py_ssize_t down,
                      Py_ssize_t across) noexcept nogil:
    cdef const Geometry* shape = &job.args.geometry
    cdef const Axis* axis = &shape.columns
    cdef char* target = job.space + ((down * job.at.across.phases + across) * job.args.depth
                                     * parts_of(job.staging.kind) * job.at.plane_size)
    cdef Py_ssize_t count = strip.end - strip.start + margin_of(&job.at.across, across)
    cdef Py_ssize_t left = strip.start * axis.stride + across * axis.dilation - axis.pad
    cdef Py_ssize_t width = axis.kernel // job.at.across.taps
    cdef Py_ssize_t step = axis.stride * axis.input_stride
    cdef Py_ssize_t batch = lines.start // job.image_lines, y = lines.start % job.image_lines
    cdef Py_ssize_t start = min(ceil_div(max(-left, 0), axis.stride), count), end = start, row, _
    cdef const char* line
    cdef const char* source
    if width == 1 or job.args.taps_adjoin:
        end = max(start, min(ceil_div(max(axis.size - width + 1 - left, 0), axis.stride), count))
    for _ in range(lines.start, lines.end + margin_of(&job.at.down, down)):
        row = y * shape.rows.stride + down * shape.rows.dilation - shape.rows.pad
        if 0 <= row < shape.rows.size:
            line = job.input + batch * shape.input_batch_stride + row * shape.rows.input_stride
            if start:
                stage_edge(job, target, line, left, Range(0, start))
            source = line + left * axis.input_stride
            convert_rows(target + start * LINE, source + start * step, step, end - start,
                         &job.staging)
            if end < count:
                stage_edge(job, target, line, left, Range(end, count))
            if source + end * step > job.furthest:
                job.furthest = source + end * step
        else:
            stage_edge(job, target, NULL, 0, Range(0, count))
        target += job.pitch * LINE
        y += 1
        if y == job.image_lines:
            y, batch = 0, batch + 1


cdef Range point_at_outputs(const Job* job, Range lines, Range strip) noexcept nogil:
    """Returns the positions from the first that is in the window to the last."""
    cdef const Geometry* shape = &job.args.geometry
    cdef char** outputs = <char**>(job.space + job.at.outputs)
    cdef Py_ssize_t batch = lines.start // job.image_lines, y = lines.start % job.image_lines
    cdef Py_ssize_t i, x, pixel, start, end, step = shape.columns.output_stride
    cdef Range used = Range(0, 0)
    cdef char* first
    memset(outputs, 0, (lines.end - lines.start) * job.pitch * sizeof(char*))
    for i in range(lines.end - lines.start):
        pixel = (batch * shape.rows.out_size + y) * shape.columns.out_size + strip.start
        start = max(job.pixels.start - pixel, 0)
        end = min(job.pixels.end - pixel, strip.end - strip.start)
        if y < shape.rows.out_size and start < end:
            first = (job.output + batch * shape.output_batch_stride + y * shape.rows.output_stride
                     + strip.start * step)
            for x in range(start, end):
                outputs[x] = first + x * step
            used = Range(used.start if used.end else i * job.pitch + start, i * job.pitch + end)
        outputs += job.pitch
        y += 1
        if y == job.image_lines:
            y, batch = 0, batch + 1
    return used


cdef void finish_block(const Job* job, const Destination* block, Range channels) noexcept nogil:
    """Takes the block's rows in runs that are evenly spaced."""
    cdef const Args* args = job.args
    cdef Py_ssize_t row, first = 0
    cdef Results results = Results(
        NULL, 0, args.geometry.columns.output_stride, channels.end - channels.start,
        job.group * args.geometry.out_channels + channels.start, args.output_itemsize)
    for row in range(1, block.rows + 1):
        if block.outputs[first] == NULL:
            first = row
        elif row == block.rows or block.outputs[row] != block.outputs[row - 1] + results.row_stride:
            results.data = block.outputs[first] + channels.start * results.itemsize
            results.rows, first = row - first, row
            (<Finish>args.epilogue.finish)(&args.epilogue, &results)


cdef void multiply_block(Job* job, Pipeline* p, const char* rows, Range used) noexcept nogil:
    cdef const Args* args = job.args
    cdef Destination to = Destination(<char**>(job.space + job.at.outputs) + used.start, NULL, NULL,
                                      0, used.end - used.start, 0)
    cdef Py_ssize_t tile_size = p.steps * parts_of(p.kind) * TILE_BYTES
    cdef Py_ssize_t steps = ceil_div(to.rows, SPAN) * p.steps
    cdef Py_ssize_t channel = job.channels.start, finished = channel, size
    cdef const char* weights = <const char*>args.weights + tile_size * (
        job.group * ceil_div(args.geometry.out_channels, SIDE) + channel // SIDE)
    cdef Py_ssize_t first_column = job.group * round_up(args.geometry.out_channels, LANES)
    if args.row_sum_factor:
        to.row_terms = <int*>(job.space + job.at.row_terms)
        sum_rows(<int*>to.row_terms, p, rows, to.rows, args.row_sum_factor)
    if job.fetches_weights:
        fetch_now(weights, ceil_div(min(job.channels.end - channel, <Py_ssize_t>SPAN), SIDE)
                  * tile_size)
    while channel < job.channels.end:
        to.columns = min(job.channels.end - channel, <Py_ssize_t>SPAN)
        to.offset = channel * args.output_itemsize
        if p.kind == BYTES:
            to.table = <const char*>args.stage.table + 4 * PLANES * (first_column + channel)
        else:
            to.table = <const char*>args.bias + 4 * (first_column + channel)
        channel += to.columns
        if job.fetches_weights and channel < job.channels.end:
            p.weights = paced(weights + 2 * tile_size, 2 * tile_size, steps)
        multiply_panel(p, rows, weights, to)
        weights += 2 * tile_size
        size = (channel - finished) * args.output_itemsize
        if args.epilogue.finish and (channel == job.channels.end
                                     or size * to.rows >= FINISH_BYTES and size % (4 * LINE) == 0):
            drain(p)
            finish_block(job, &to, Range(finished, channel))
            finished = channel
    drain(p)
    job.fetches_weights = args.fetches == WEIGHTS


cdef void run_block(Job* job, Pipeline* p, Range lines, Range strip, bint is_last) noexcept nogil:
    cdef const Geometry* shape = &job.args.geometry
    cdef Py_ssize_t down, across, pitch = strip.end - strip.start + job.at.across.margin
    if pitch != job.pitch:
        set_pitch(job, pitch)
    cdef Range used = point_at_outputs(job, lines, strip)
    if not used.end:
        return
    job.furthest = NULL
    for down in range(job.at.down.phases):
        for across in range(job.at.across.phases):
            stage_phase(job, lines, strip, down, across)
    cdef Py_ssize_t rows = used.end - used.start, size, sets
    if not is_last and job.furthest != NULL:
        size = rows * job.args.tap_size * job.at.down.phases * min(shape.columns.stride, 2)
        sets = ceil_div(rows, SPAN) * ceil_div(job.channels.end - job.channels.start, SPAN)
        p.inputs = paced(job.furthest, size, sets * p.steps)
    multiply_block(job, p, job.space + used.start * LINE, used)


cdef inline Py_ssize_t line_of(const Job* job, Py_ssize_t pixel) noexcept nogil:
    cdef Py_ssize_t row = pixel // job.args.geometry.columns.out_size
    return row + row // job.args.geometry.rows.out_size * job.at.down.margin


cdef void run_group(Job* job, Pipeline* p) noexcept nogil:
    cdef Py_ssize_t width = job.args.geometry.columns.out_size, end
    cdef Py_ssize_t first = line_of(job, job.pixels.start), last = line_of(job, job.pixels.end - 1)
    cdef Py_ssize_t band_lines = evenly(last + 1 - first, job.at.band_lines)
    cdef Range lines = Range(first, first), strip
    while lines.end <= last:
        lines = Range(lines.end, min(lines.end + band_lines, last + 1))
        strip.end = job.pixels.start % width if lines.end == first + 1 else 0
        end = (job.pixels.end - 1) % width + 1 if lines.start == last else width
        while strip.end < end:
            strip = Range(strip.end, min(strip.end + job.at.strip_columns, end))
            run_block(job, p, lines, strip, strip.end == end and lines.end > last)


cdef inline bint reads_in_place(const Args* args) noexcept nogil:
    """A dense matrix of bytes needs no staging. Where its depth is ragged, a row's last line runs
    into the next row, and meets zero weights there."""
    cdef const Geometry* shape = &args.geometry
    return (args.conversion == BYTES and not args.flip and not args.row_sum_factor
            and args.is_flat and args.fetches != WEIGHTS
            and shape.batches == shape.rows.out_size == 1
            and shape.columns.stride * shape.columns.input_stride == args.tap_size > 0)


cdef void run_in_place(Job* job, Pipeline* p) noexcept nogil:
    """Takes from the window the whole sets of rows whose lines all end within it."""
    cdef Py_ssize_t size = job.args.tap_size, start = job.pixels.start
    cdef Py_ssize_t rows = job.pixels.end - start - ceil_div(round_up(size, LINE) - size, size)
    cdef Py_ssize_t end = start + max(rows, 0) // SPAN * SPAN
    cdef Py_ssize_t panels = ceil_div(job.channels.end - job.channels.start, SPAN)
    p.offsets, p.pitch = NULL, size
    while start < end:
        rows = min(job.at.strip_columns // SPAN * SPAN, end - start)
        job.pitch = rows
        p.inputs = paced(job.input + (start + rows) * size,
                         min(rows, job.pixels.end - start - rows) * size,
                         rows // SPAN * panels * p.steps)
        multiply_block(job, p, job.input + start * size,
                       point_at_outputs(job, Range(0, 1), Range(start, start + rows)))
        start += rows
    job.pixels.start, job.pitch = end, 0


cdef void run_window(const Args* args, const Window* window, char** tensors,
                     const ThreadInfo* thread, bint is_signed) noexcept nogil:
    cdef const Geometry* shape = &args.geometry
    cdef Py_ssize_t group
    cdef Pipeline p
    cdef Job job
    job.channels = clipped(&window.dims[0], shape.out_channels)
    cdef Range pixels = clipped(&window.dims[1],
                                shape.batches * shape.rows.out_size * shape.columns.out_size)
    if pixels.start >= pixels.end:
        return
    job.args, job.at, job.space, job.pitch = args, staging_layout(args), thread.working_space, 0
    job.image_lines = shape.rows.out_size + job.at.down.margin
    job.staging = Staging(job.at.tap_size, LINE, job.at.plane_size, args.conversion, args.flip)
    if not args.is_flat:
        memset(job.space + job.at.padding, args.zero_point, job.at.tap_size)
    p.ending = Ending(&args.stage, args.epilogue.low, args.epilogue.high,
                      tensors[2] - tensors[0] if args.epilogue.residual else 0,
                      args.epilogue.residual, args.output_itemsize)
    start_pipeline(&p, args.conversion, job.at.steps, args.row_sum_factor != 0)
    p.is_signed, p.low_offset = is_signed, job.at.plane_size
    p.streams_weights = args.is_flat and args.fetches != WEIGHTS
    tiles_configure()
    for group in range(window.dims[2].start, window.dims[2].end):
        job.group, job.input = group, tensors[1] + group * args.input_group_stride
        job.output = tensors[0] + group * args.output_group_stride
        job.fetches_weights = True  # The first block finds even a few far away.
        job.pixels = pixels
        if reads_in_place(args):
            run_in_place(&job, &p)
        p.offsets, p.pitch = <Py_ssize_t*>(job.space + job.at.offsets), LINE
        if job.pixels.start < job.pixels.end:
            run_group(&job, &p)
    tiles_release()


cdef void run(const void* configured, const Window* window, char** tensors,
              const ThreadInfo* thread) noexcept nogil:
    run_window(<const Args*>configured, window, tensors, thread, False)


cdef void run_signed(const void* configured, const Window* window, char** tensors,
                     const ThreadInfo* thread) noexcept nogil:
    run_window(<const Args*>configured, window, tensors, thread, True)

# From an input plane to its staged phases, and from a plane of results to the output.

cdef inline void gather_row(char* raw, const char* source, const Args* args, Py_ssize_t pixels,
                            int itemsize) noexcept nogil:
    cdef const Axis* columns = &args.staged.geometry.columns
    cdef Py_ssize_t step = columns.stride * columns.input_stride, period = args.period
    cdef Py_ssize_t channel, pixel
    cdef const char* first
    for channel in range(period):
        first = source + <unsigned>channel // <unsigned>args.multiplier * args.input_channel_stride
        for pixel in range(pixels):
            memcpy(raw + (pixel * period + channel) * itemsize, first + pixel * step, itemsize)


cdef inline void convert_row(float* target, const char* source, Py_ssize_t count, vi flip,
                             Py_ssize_t ahead, int itemsize, int step) noexcept nogil:
    """Takes every element or every other. Writes on past the end, up to a whole vector."""
    cdef Py_ssize_t left = (count - 1) * step + 1, size = LANES * itemsize
    cdef vf value
    while left >= step * LANES:
        prefetch(source + ahead)
        value = load_values(source, itemsize, LANES, flip)
        if step == 2:
            value = vf_evens(value, load_values(source + size, itemsize, LANES, flip))
        vf_store(target, value)
        target, source, left = target + LANES, source + step * size, left - step * LANES
    if left > 0:
        value = load_values(source, itemsize, min(left, <Py_ssize_t>LANES), flip)
        if step == 2 and left > LANES:
            value = vf_evens(value, load_values(source + size, itemsize, left - LANES, flip))
        elif step == 2:
            value = vf_evens(value, value)
        vf_store(target, value)


cdef inline void stage_phase(float* target, const char* plane, const Args* args, Samples y,
                             Samples x, char* raw, int itemsize) noexcept nogil:
    cdef const Axis* rows = &args.staged.geometry.rows
    cdef const Axis* columns = &args.staged.geometry.columns
    cdef Py_ssize_t row, pitch = args.staged.pitch, width = x.count * args.period
    cdef Py_ssize_t start = x.present.start * args.period, end = x.present.end * args.period
    cdef Py_ssize_t row_step = rows.stride * rows.input_stride, step = 0
    cdef Py_ssize_t ahead = args.input_channel_stride if y.count == 1 else row_step
    cdef vf padding = padding_of(&args.staged)
    cdef vi flip = vi_set(args.staged.flip)
    if args.multiplier == 1 and columns.input_stride == args.period * itemsize:
        step = columns.stride if args.period == 1 or columns.stride == 1 else 0
    if start == end:
        y.present = Range(0, 0)
    fill(target, y.present.start * pitch, padding)
    if y.present.start < y.present.end:
        plane += ((y.first + y.present.start * rows.stride) * rows.input_stride
                  + (x.first + x.present.start * columns.stride) * columns.input_stride)
    target += y.present.start * pitch
    for row in range(y.present.end - y.present.start):
        fill(target, start, padding)
        if step == 1:
            convert_row(target + start, plane + row * row_step, end - start, flip, ahead,
                        itemsize, 1)
        elif step == 2:
            convert_row(target + start, plane + row * row_step, end - start, flip, ahead,
                        itemsize, 2)
        else:
            gather_row(raw, plane + row * row_step, args, x.present.end - x.present.start, itemsize)
            convert_row(target + start, raw, end - start, flip, 0, itemsize, 1)
        fill(target + end, width - end, padding)
        target += pitch
    fill(target, (y.count - y.present.end) * pitch, padding)


cdef void stage_planes(float* target, const char* first, const Args* args, const Band* band,
                       char* raw) noexcept nogil:
    """A group's input channels."""
    cdef const StagedArgs* s = &args.staged
    cdef Py_ssize_t down, across, channel, phases = s.down.count * s.across.count
    cdef Samples y, x
    cdef const char* plane
    cdef float* own
    for down in range(s.down.count):
        y = samples_of(&s.geometry.rows, &s.down, down, band.y, band.rows)
        for across in range(s.across.count):
            x = samples_of(&s.geometry.columns, &s.across, across, band.x, band.columns)
            for channel in range(s.geometry.channels):
                own = target + channel * phases * s.plane
                plane = first + channel * args.input_channel_stride
                if s.itemsize == 4:
                    stage_phase(own, plane, args, y, x, raw, 4)
                elif s.itemsize == 2:
                    stage_phase(own, plane, args, y, x, raw, 2)
                else:
                    stage_phase(own, plane, args, y, x, raw, 1)
            target += s.plane


cdef void store_codes(const Results* to, const float* results, Py_ssize_t pitch, const Args* args,
                      Py_ssize_t channel) noexcept nogil:
    """Interleaved, the stage's table has every vector of a period, and then three more."""
    cdef const Stage* stage = &args.staged.stage
    cdef const vi* table = <const vi*>stage.table
    cdef const int32_t* lane = <const int32_t*>(table + channel // LANES * PLANES) + channel % LANES
    cdef Py_ssize_t row, done, vector
    cdef vi[24] spread
    cdef vi[4] sums
    cdef vb codes
    cdef int i
    if args.period == 1:
        for i in range(4 * PLANES):
            spread[i] = vi_broadcast(lane + i % PLANES * LANES)
        table = spread
    for row in range(to.rows):
        done = vector = 0
        while done < to.columns:
            for i in range(4):
                sums[i] = vi_add(vi_load(results + row * pitch + done + i * LANES),
                                 table[(vector + i) * PLANES + BIAS])
            requantize(stage, table + vector * PLANES, sums, 4, 4, &codes)
            if to.columns - done >= VECTOR_BYTES:
                vb_store(to.data + row * to.row_stride + done, codes)
            else:
                vb_store_n(to.data + row * to.row_stride + done, codes, to.columns - done)
            done, vector = done + VECTOR_BYTES, 0 if args.period == 1 else vector + 4
            while vector >= args.period:
                vector -= args.period


cdef void store_rows(const Results* to, const float* results, Py_ssize_t pitch, const Args* args,
                     Py_ssize_t channel, Py_ssize_t residual_offset) noexcept nogil:
    cdef const Epilogue* epilogue = &args.staged.epilogue
    if to.itemsize == 4:
        store_results(to[0], results, pitch, epilogue, residual_offset, 4)
    elif to.itemsize == 2:
        store_results(to[0], results, pitch, epilogue, residual_offset, 2)
    else:
        store_codes(to, results, pitch, args, channel)
    if epilogue.finish:
        (<Finish>epilogue.finish)(epilogue, to)


cdef inline void store_plane(char* corner, const float* results, const Args* args, const Band* band,
                             Py_ssize_t channel, Py_ssize_t residual_offset) noexcept nogil:
    cdef const StagedArgs* s = &args.staged
    cdef Py_ssize_t row, height = band.y.end - band.y.start, width = band.x.end - band.x.start
    cdef Py_ssize_t pixel = s.geometry.columns.output_stride, line = s.geometry.rows.output_stride
    cdef Results to = Results(corner, height, line, width * args.period, 0, s.itemsize)
    if pixel == args.period * s.itemsize:
        store_rows(&to, results, s.pitch, args, channel, residual_offset)
        return
    for row in range(height):
        to = Results(corner + row * line, width, pixel, args.period, 0, s.itemsize)
        store_rows(&to, results + row * s.pitch, args.period, args, channel, residual_offset)

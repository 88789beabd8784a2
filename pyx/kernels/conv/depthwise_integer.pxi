# 8-bit tiles. A strip of input rows is first interleaved, so that each lane holds one channel's
# column: four bytes for the dot product, or two int16 values. One instruction then does several
# taps, and a filter shifted down by a row gives the next output row from the same lanes.

ctypedef struct Strip:
    const char* staged  # [row group][column][channel] lanes
    char* output
    const vi* weights  # [vector of channels][row group][tile row][filter column]
    const vi* table
    Py_ssize_t pixel, plane  # Bytes between staged columns, and between row groups.
    Py_ssize_t groups, width, stride, channels, rows, columns, row_stride, column_stride


cdef inline void interleave_vector(char* target, const char** rows, Py_ssize_t at, vb flip,
                                   Py_ssize_t count, int taps) noexcept nogil:
    cdef vb[4] bytes_of
    cdef vi4 lanes
    cdef int i
    for i in range(taps):
        bytes_of[i] = vb_xor(flip, vb_load(rows[i] + at) if count == VECTOR_BYTES
                             else vb_load_n(rows[i] + at, count))
    if taps == 4:
        lanes = vi_interleave_quads(bytes_of[0], bytes_of[1], bytes_of[2], bytes_of[3])
    else:
        lanes = vi_interleave_pairs(bytes_of[0], bytes_of[1])
    for i in range(4):
        vi_store(target + 4 * at + i * VECTOR_BYTES, lanes.v[i])


cdef inline void interleave(char* target, const char** rows, Py_ssize_t count, vb flip,
                            int taps) noexcept nogil:
    """Writes up to four vectors past the end, so calls must go from left to right."""
    cdef Py_ssize_t at = 0
    while at + VECTOR_BYTES <= count:
        interleave_vector(target, rows, at, flip, VECTOR_BYTES, taps)
        at += VECTOR_BYTES
    if at < count:
        interleave_vector(target, rows, at, flip, (count - at) % VECTOR_BYTES, taps)


cdef inline Py_ssize_t staged_lanes(Py_ssize_t channels, int taps) noexcept nogil:
    """Where a pair's halves lie apart in their vector, each pixel must start a vector."""
    return channels if taps == 4 or PAIRS_ARE_INTERLEAVED else round_up(channels, LANES)


cdef inline void stage_columns(char* target, const Args* args, const View* view,
                               const char* padding, Py_ssize_t top, Py_ssize_t bottom,
                               Py_ssize_t left, Py_ssize_t count, int taps) noexcept nogil:
    """Interleaves rows from `top`, of which those from `bottom` count as padding."""
    cdef Py_ssize_t channels = view.channels.end - view.channels.start
    cdef Py_ssize_t column = left, end = left + count, run, size = view.columns.size
    cdef const char* rows[4]
    cdef vb flip = vb_set(args.flip)
    cdef int i
    while column < end:
        if column < 0 or column >= size:
            run = (min(0, end) if column < 0 else end) - column
        else:
            run = min(size, end) - column if view.columns.input_stride == channels else 1
        if staged_lanes(channels, taps) != channels:
            run = 1
        for i in range(taps):
            rows[i] = padding
            if 0 <= column < size and 0 <= top + i < bottom:
                rows[i] = (view.input + (top + i) * view.rows.input_stride
                           + column * view.columns.input_stride + view.channels.start)
        interleave(target + 4 * staged_lanes(channels, taps) * (column - left), rows,
                   run * channels, flip, taps)
        column += run


ctypedef void (*StageColumns)(char*, const Args*, const View*, const char*, Py_ssize_t, Py_ssize_t,
                              Py_ssize_t, Py_ssize_t) noexcept nogil


cdef void stage_quads(char* target, const Args* args, const View* view, const char* padding,
                      Py_ssize_t top, Py_ssize_t bottom, Py_ssize_t left,
                      Py_ssize_t count) noexcept nogil:
    stage_columns(target, args, view, padding, top, bottom, left, count, 4)


cdef void stage_pairs(char* target, const Args* args, const View* view, const char* padding,
                      Py_ssize_t top, Py_ssize_t bottom, Py_ssize_t left,
                      Py_ssize_t count) noexcept nogil:
    stage_columns(target, args, view, padding, top, bottom, left, count, 2)


cdef inline void sum_groups(vi* sums, const Strip* s, const char* staged, const vi* weights,
                            int taps, int size, int stride, int rows, int columns) noexcept nogil:
    cdef int group, x, row, kx, column
    cdef Py_ssize_t pixel = s.pixel
    cdef const char* source
    cdef vi value
    for group in range(((rows - 1) * stride + size + taps - 1) // taps):
        source = staged + group * s.plane
        for x in range((columns - 1) * stride + size):
            value = vi_load(source)
            source = opaque(source + pixel)
            for row in range(rows):
                if row * stride < (group + 1) * taps and group * taps < row * stride + size:
                    for kx in range(size):
                        column = (x - kx) // stride
                        if kx <= x and column * stride == x - kx and column < columns:
                            sums[row * columns + column] = vi_dot(
                                sums[row * columns + column], value,
                                weights[(group * rows + row) * size + kx], taps)


cdef inline void sum_any_groups(vi* sums, const Strip* s, const char* staged, const vi* weights,
                                int taps, int columns) noexcept nogil:
    cdef Py_ssize_t group, kx, step = s.stride * s.pixel
    cdef const char* source
    cdef int column
    for group in range(s.groups):
        for kx in range(s.width):
            source = staged + group * s.plane + kx * s.pixel
            for column in range(columns):
                sums[column] = vi_dot(sums[column], vi_load(source + column * step), weights[0],
                                      taps)
            weights += 1


cdef inline void store_tile(const Strip* s, const Stage* stage, const vi* table, vi* sums,
                            Py_ssize_t x, Py_ssize_t c, int rows, int columns) noexcept nogil:
    cdef Py_ssize_t lanes = min(<Py_ssize_t>LANES, s.channels - c), step = s.column_stride
    cdef Py_ssize_t row, column, present = min(s.columns - x, <Py_ssize_t>columns)
    cdef char* target = NULL
    cdef vb[4] narrowed
    cdef vi[16] spilled
    cdef int i
    if stage.kind == RAW and lanes == LANES and s.rows == rows and present == columns:
        for i in range(rows * columns):
            if i % columns == 0:
                target = s.output + i // columns * s.row_stride + x * step + 4 * c
            vi_store(target, sums[i])
            target = <char*>opaque(target + step)
        return
    if stage.kind == RAW:
        for i in range(rows * columns):
            spilled[i] = sums[i]
        for row in range(s.rows):
            for column in range(present):
                vf_store_upto(s.output + row * s.row_stride + (x + column) * step + 4 * c,
                              vf_from_bits(spilled[row * columns + column]), lanes)
        return
    requantize(stage, table, sums, rows * columns, 1, narrowed)
    if (HAS_MASKS or lanes == LANES) and s.rows == rows and present == columns:
        for i in range(rows * columns):
            if i % columns == 0:
                target = s.output + i // columns * s.row_stride + x * step + c
            if HAS_MASKS:
                vb_store_quarter_n(target, narrowed[i // 4], i % 4, lanes)
            else:
                vb_store_quarter(target, narrowed[i // 4], i % 4)
            target = <char*>opaque(target + step)
        return
    for i in range((rows * columns + 3) // 4):
        spilled[i] = vi_from_bytes(narrowed[i])
    for row in range(s.rows):
        target = s.output + row * s.row_stride + x * step + c
        for column in range(present):
            copy_lanes(target + column * step, <char*>spilled + (row * columns + column) * LANES,
                       lanes)


cdef inline void integer_strip(const Strip* s, const Stage* stage, int taps, int size, int stride,
                               int rows, int columns) noexcept nogil:
    cdef Py_ssize_t x = 0, c
    cdef const vi* weights
    cdef const vi* table
    cdef vi[16] sums
    cdef int i
    while x < s.columns:
        c, weights, table = 0, s.weights, s.table
        while c < s.channels:
            for i in range(rows * columns):
                sums[i] = table[BIAS]
            if size:
                sum_groups(sums, s, s.staged + x * stride * s.pixel + 4 * c, weights, taps, size,
                           stride, rows, columns)
            else:
                sum_any_groups(sums, s, s.staged + x * s.stride * s.pixel + 4 * c, weights, taps,
                               columns)
            store_tile(s, stage, table, sums, x, c, rows, columns)
            c += LANES
            weights += s.groups * rows * s.width
            table += PLANES
        x += columns


cdef inline void filter_integers(const Args* args, const View* view, char* space, int taps,
                                 int size, int stride, int rows, int columns) noexcept nogil:
    cdef StageColumns stage = stage_quads if taps == 4 else stage_pairs
    cdef Range y_in = inputs_of(&view.rows, view.y)
    cdef Py_ssize_t y = view.y.start, x, top, left, group, column
    cdef Py_ssize_t height = (rows - 1) * stride + view.rows.kernel
    cdef Py_ssize_t vector = view.channels.start // LANES
    cdef char* staged = space + args.padding_size
    cdef Strip s
    stage = <StageColumns>opaque(<const char*>stage)
    s.staged, s.groups, s.width = staged, ceil_div(height, taps), view.columns.kernel
    s.stride = min(view.columns.stride, s.width)
    s.channels = view.channels.end - view.channels.start
    s.pixel = 4 * staged_lanes(s.channels, taps)
    s.plane = round_up(((args.chunk_columns - 1) * s.stride + s.width) * s.pixel, VECTOR_BYTES)
    s.plane += 4 * VECTOR_BYTES
    s.weights = <const vi*>args.weights + vector * s.groups * rows * s.width
    s.table = <const vi*>args.stage.table + vector * PLANES
    s.row_stride, s.column_stride = view.rows.output_stride, view.columns.output_stride
    while y < view.y.end:
        top, x = y * view.rows.stride - view.rows.pad, view.x.start
        s.rows = min(<Py_ssize_t>rows, view.y.end - y)
        while x < view.x.end:
            left = x * view.columns.stride - view.columns.pad
            s.columns = min(args.chunk_columns, view.x.end - x)
            for group in range(s.groups):
                if view.columns.stride <= s.width:
                    stage(staged + group * s.plane, args, view, space, top + group * taps,
                          min(y_in.end, top + height), left, (s.columns - 1) * s.stride + s.width)
                    continue
                for column in range(s.columns):
                    stage(staged + group * s.plane + column * s.width * s.pixel, args, view, space,
                          top + group * taps, min(y_in.end, top + height),
                          left + column * view.columns.stride, s.width)
            s.output = (view.output + y * s.row_stride + x * s.column_stride
                        + view.channels.start * (4 if args.stage.kind == RAW else 1))
            integer_strip(<const Strip*>opaque(<const char*>&s), &args.stage, taps, size, stride,
                          rows, columns)
            x += s.columns
        y += rows


cdef void quad_3x3_s1_2x7(const Args* args, const View* view, char* space) noexcept nogil:
    filter_integers(args, view, space, 4, 3, 1, 2, 7)


cdef void quad_3x3_s1_2x4(const Args* args, const View* view, char* space) noexcept nogil:
    filter_integers(args, view, space, 4, 3, 1, 2, 4)


cdef void quad_3x3_s2_1x7(const Args* args, const View* view, char* space) noexcept nogil:
    filter_integers(args, view, space, 4, 3, 2, 1, 7)


cdef void quad_5x5_s1_2x7(const Args* args, const View* view, char* space) noexcept nogil:
    filter_integers(args, view, space, 4, 5, 1, 2, 7)


cdef void quad_5x5_s2_1x7(const Args* args, const View* view, char* space) noexcept nogil:
    filter_integers(args, view, space, 4, 5, 2, 1, 7)


cdef void quad_native(const Args* args, const View* view, char* space) noexcept nogil:
    if view.columns.out_size == 1:
        filter_integers(args, view, space, 4, 0, 0, 1, 1)
    else:
        filter_integers(args, view, space, 4, 0, 0, 1, 7)


cdef void pair_3x3_s1_2x4(const Args* args, const View* view, char* space) noexcept nogil:
    filter_integers(args, view, space, 2, 3, 1, 2, 4)


cdef void pair_3x3_s2_1x7(const Args* args, const View* view, char* space) noexcept nogil:
    filter_integers(args, view, space, 2, 3, 2, 1, 7)


cdef void pair_5x5_s1_2x4(const Args* args, const View* view, char* space) noexcept nogil:
    filter_integers(args, view, space, 2, 5, 1, 2, 4)


cdef void pair_5x5_s2_1x7(const Args* args, const View* view, char* space) noexcept nogil:
    filter_integers(args, view, space, 2, 5, 2, 1, 7)


cdef void pair_native(const Args* args, const View* view, char* space) noexcept nogil:
    if view.columns.out_size == 1:
        filter_integers(args, view, space, 2, 0, 0, 1, 1)
    else:
        filter_integers(args, view, space, 2, 0, 0, 1, 7)


cdef offer_integer_tiles():
    if HAS_QUAD_DOT:
        offer((4, 3, 1, 2, 7), quad_3x3_s1_2x7)
        offer((4, 3, 1, 2, 4), quad_3x3_s1_2x4)
        offer((4, 3, 2, 1, 7), quad_3x3_s2_1x7)
        offer((4, 5, 1, 2, 7), quad_5x5_s1_2x7)
        offer((4, 5, 2, 1, 7), quad_5x5_s2_1x7)
        offer((4, 0, 0, 1, 7), quad_native)
    offer((2, 3, 1, 2, 4), pair_3x3_s1_2x4)
    offer((2, 3, 2, 1, 7), pair_3x3_s2_1x7)
    offer((2, 5, 1, 2, 4), pair_5x5_s1_2x4)
    offer((2, 5, 2, 1, 7), pair_5x5_s2_1x7)
    offer((2, 0, 0, 1, 7), pair_native)

# Float tiles. A tile reads and writes through tables of pixel pointers, in which a missing input
# is a pixel of zeros and a surplus output is a pixel of scratch, so borders need no other code.

ctypedef struct Tiles:
    const char** inputs
    char** outputs
    const vf* weights  # For each vector of channels: the bias, then the taps.
    Py_ssize_t count, input_step, output_step  # Adjacent tiles that the tables serve.
    bint is_inner  # No input is missing, so that these two strides find them all from the first.
    Py_ssize_t row_stride, column_stride
    # Cursors that run through the next strip in address order, since the hardware loses track of
    # a tile's many streams from memory. NULL for tensors that a cache may hold.
    const char* next_inputs
    const char* next_outputs
    bint fetches_next_tile  # From beyond L2, for the narrow tile at stride 2.
    Py_ssize_t channels, height, width, stride
    float low, high
    int itemsize

# How much of a vector of channels exists, and whether that fits in its low half.
ctypedef struct Part:
    int itemsize
    Py_ssize_t lanes
    bint low


cdef inline vf load_part(const char* source, Part part) noexcept nogil:
    if part.low:
        return vf_load_low(source, part.lanes)
    return load_floats(source, part.itemsize, part.lanes)


cdef inline void store_part(char* target, vf value, Part part) noexcept nogil:
    if part.low:
        vf_store_low(target, value, part.lanes)
    else:
        store_floats(target, value, part.itemsize, part.lanes)


cdef inline void sum_by_input(vf* sums, const Tiles* t, const vf* taps, Py_ssize_t at, Part part,
                              int size, int stride, int rows,
                              int columns) noexcept nogil:
    """Loads each input once; all the taps stay in registers."""
    cdef const char** inputs = t.inputs
    cdef int y, x, row, span = (columns - 1) * stride + size
    cdef vf[9] weights
    cdef vf value
    for x in range(size * size):
        weights[x] = in_register(taps[x])
    for y in range((rows - 1) * stride + size):
        for x in range(span):
            value = in_register(load_part(inputs[y * span + x] + at, part))
            for row in range(rows):
                if 0 <= y - row * stride < size:
                    feed_row(sums + row * columns, value, weights + (y - row * stride) * size, x,
                             size, stride, columns, part.low)


cdef inline void feed_row(vf* sums, vf value, const vf* weights, int x, int size, int stride,
                          int columns, bint low) noexcept nogil:
    cdef int kx, column
    for kx in range(size):
        column = (x - kx) // stride
        if kx <= x and column * stride == x - kx and column < columns:
            sums[column] = (vf_fma_low(sums[column], value, weights[kx]) if low
                            else vf_fma_in_order(sums[column], value, weights[kx]))


cdef inline void sum_by_filter_row(vf* sums, const Tiles* t, const vf* taps, Py_ssize_t at,
                                   Part part, int size, int stride, int rows,
                                   int columns) noexcept nogil:
    """Keeps one row of taps in registers at a time."""
    cdef const char** inputs = t.inputs
    cdef int x, row, span = (columns - 1) * stride + size
    cdef Py_ssize_t _
    cdef vf[7] weights
    cdef vf value
    for _ in range(3 if size == 3 else t.height):
        for x in range(size):
            weights[x] = in_register(taps[x])
        for row in range(rows):
            for x in range(span):
                value = load_part(inputs[row * stride * span + x] + at, part)
                feed_row(sums + row * columns, in_register(value), weights, x, size, stride,
                         columns, part.low)
        taps += size
        inputs = <const char**>opaque(<const char*>(inputs + span))


cdef inline void sum_any_filter(vf* sums, const Tiles* t, const vf* taps, Py_ssize_t at,
                                Part part, int columns) noexcept nogil:
    cdef const char** inputs = t.inputs
    cdef Py_ssize_t _, kx, stride = t.stride
    cdef int column
    for _ in range(t.height):
        for kx in range(t.width):
            for column in range(columns):
                sums[column] = vf_fma(
                    sums[column], load_part(inputs[column * stride + kx] + at, part),
                    taps[kx])
        taps += t.width
        inputs += (columns - 1) * stride + t.width


cdef inline const char* fetch_ahead(const char* cursor, int size) noexcept nogil:
    cdef int line
    for line in range((size + CACHE_LINE - 1) // CACHE_LINE):
        prefetch_far(cursor + line * CACHE_LINE)
    return cursor + size


cdef inline void float_vector(Tiles* t, const vf* weights, Py_ssize_t input_at,
                              Py_ssize_t output_at, Part part, int size,
                              int stride, int rows, int columns) noexcept nogil:
    cdef vf[18] sums
    cdef int i
    for i in range(rows * columns):
        sums[i] = weights[0]
    if t.next_inputs != NULL:
        i = rows * columns * LANES * part.itemsize
        t.next_inputs = fetch_ahead(t.next_inputs, i * stride * stride)
        t.next_outputs = fetch_ahead(t.next_outputs, i)
    if size == 0:
        sum_any_filter(sums, t, weights + 1, input_at, part, columns)
    elif size == 3 and REGISTERS == 32:
        sum_by_input(sums, t, weights + 1, input_at, part, size, stride, rows, columns)
    else:
        sum_by_filter_row(sums, t, weights + 1, input_at, part, size, stride, rows,
                          columns)
    cdef vf low = vf_set(t.low), high = vf_set(t.high)
    cdef char** outputs = t.outputs
    for i in range(rows * columns):
        store_part(outputs[i] + output_at, vf_clamp(sums[i], low, high), part)


cdef inline void sum_inner(vf* sums, const char* corner, Py_ssize_t row_stride,
                           Py_ssize_t column_stride, const vf* taps, Py_ssize_t height, int size,
                           int stride, int rows, int columns) noexcept nogil:
    """As sum_by_filter_row, but without the table, which doubles the loads."""
    cdef int x, row, span = (columns - 1) * stride + size
    cdef int group = span if span <= 6 else 4  # Columns whose offsets stay in registers.
    cdef const char* source
    cdef Py_ssize_t _
    cdef vf[7] weights
    for _ in range(height):
        for x in range(size):
            weights[x] = in_register(taps[x])
        for row in range(rows):
            source = corner + row * stride * row_stride
            for x in range(span):
                if x % group == 0:
                    source = opaque(source + group * column_stride if x else source)
                feed_row(sums + row * columns,
                         in_register(vf_load(source + x % group * column_stride)), weights, x, size,
                         stride, columns, False)
        corner, taps = opaque(corner + row_stride), taps + size


cdef inline const char* fetch_rows(const char* cursor, Py_ssize_t row_stride, int rows,
                                   int size) noexcept nogil:
    cdef int row, line
    for row in range(rows):
        for line in range((size + CACHE_LINE - 1) // CACHE_LINE):
            if REGISTERS == 16:
                prefetch_far(cursor + row * row_stride + line * CACHE_LINE)
            else:
                prefetch(cursor + row * row_stride + line * CACHE_LINE)
    return cursor + size


cdef inline void store_inner(char** outputs, Py_ssize_t at, const vf* sums, const Tiles* t,
                             int bounds, int count) noexcept nogil:
    """A bound takes the place of a product, so only those that there are get applied."""
    cdef vf low, high
    cdef int i
    if bounds == 0:
        for i in range(count):
            vf_store(outputs[i] + at, sums[i])
    elif bounds == 1:
        low = vf_set(t.low)
        for i in range(count):
            vf_store(outputs[i] + at, vf_max(low, sums[i]))
    else:
        low, high = vf_set(t.low), vf_set(t.high)
        for i in range(count):
            vf_store(outputs[i] + at, vf_clamp(sums[i], low, high))


cdef inline void inner_tiles(const Tiles* t, int size, int stride, int rows, int columns,
                             bint fetches) noexcept nogil:
    """Of float32 channels in whole vectors."""
    cdef Py_ssize_t row_stride = t.row_stride, column_stride = t.column_stride
    cdef Py_ssize_t tile, at, _, height = 3 if size == 3 else t.height
    cdef char** outputs = t.outputs
    cdef const char* corner
    cdef const char* ahead
    cdef const vf* weights
    cdef vf[18] sums
    cdef int i, bounds = 2 if REGISTERS > 16 or t.high != INFINITY else t.low != -INFINITY
    for tile in range(t.count):
        corner, weights, at = t.inputs[0] + tile * t.input_step, t.weights, tile * t.output_step
        ahead = corner + t.input_step + (size - stride) * row_stride
        for _ in range(t.channels // LANES):
            if fetches:  # In address order, the rows that the strip above did not read.
                ahead = fetch_rows(ahead, row_stride, rows * stride,
                                   columns * stride * VECTOR_BYTES)
            for i in range(rows * columns):
                sums[i] = weights[0]
            sum_inner(sums, corner, row_stride, column_stride, weights + 1, height, size, stride,
                      rows, columns)
            store_inner(outputs, at, sums, t, bounds, rows * columns)
            corner, at = corner + VECTOR_BYTES, at + VECTOR_BYTES
            weights += 1 + size * size


cdef inline void float_tiles_of(Tiles* t, int itemsize, int size, int stride, int rows,
                                int columns) noexcept nogil:
    cdef Py_ssize_t tile, vector, at, whole = t.channels // LANES, rest = t.channels % LANES
    cdef Py_ssize_t packed = 1 + t.height * t.width
    for tile in range(t.count):
        for vector in range(whole):
            at = vector * LANES * itemsize
            float_vector(t, t.weights + vector * packed, tile * t.input_step + at,
                         tile * t.output_step + at, Part(itemsize, LANES, False), size, stride,
                         rows, columns)
        at = whole * LANES * itemsize
        if HAS_LOW_HALF and size and itemsize == 4 and 0 < rest <= LANES // 2:
            float_vector(t, t.weights + whole * packed, tile * t.input_step + at,
                         tile * t.output_step + at, Part(4, rest, True), size, stride, rows,
                         columns)
        elif rest:
            float_vector(t, t.weights + whole * packed, tile * t.input_step + at,
                         tile * t.output_step + at, Part(itemsize, rest, False), size, stride,
                         rows, columns)


cdef inline void float_tiles(Tiles* t, int size, int stride, int rows,
                             int columns) noexcept nogil:
    # Tiles for 32 registers make so few loads that only the smallest gains.
    cdef bint may_be_inner = size != 0 and (REGISTERS == 16 or columns <= 2)
    if may_be_inner and t.is_inner and t.itemsize == 4 and t.channels % LANES == 0:
        if columns <= 2 and t.fetches_next_tile:
            inner_tiles(t, size, stride, rows, columns, True)
        else:
            inner_tiles(t, size, stride, rows, columns, False)
    elif t.itemsize == 4:
        float_tiles_of(t, 4, size, stride, rows, columns)
    else:
        float_tiles_of(t, 2, size, stride, rows, columns)


cdef inline void point_at_tile(Tiles* t, const View* view, Range y_in, Range x_in, Py_ssize_t y,
                               Py_ssize_t x, char* zeros, char* discard, int size, int stride,
                               int rows, int columns) noexcept nogil:
    cdef Py_ssize_t row, column, source
    cdef Py_ssize_t height = (rows - 1) * stride + size if size else t.height
    cdef Py_ssize_t width = (columns - 1) * stride + size if size else (
        (columns - 1) * t.stride + t.width)
    cdef Py_ssize_t top = y * view.rows.stride - view.rows.pad
    cdef Py_ssize_t left = x * view.columns.stride - view.columns.pad
    cdef Py_ssize_t row_stride = view.rows.input_stride, column_stride = view.columns.input_stride
    cdef const char* first = view.input + view.channels.start * t.itemsize
    cdef const char** inputs = t.inputs
    cdef const char* line
    cdef size_t present
    for row in range(height):
        line = first + (top + row) * row_stride
        present = max(0, x_in.end) if 0 <= top + row < y_in.end else 0
        for column in range(width):
            source = left + column
            if size == 0 and view.columns.stride > t.width:  # The tables omit skipped columns.
                source += column // t.width * (view.columns.stride - t.width)
            inputs[row * width + column] = (
                line + source * column_stride if <size_t>source < present else zeros)
    cdef char** outputs = t.outputs
    cdef char* corner = view.output + view.channels.start * t.itemsize
    row_stride, column_stride = view.rows.output_stride, view.columns.output_stride
    for row in range(rows):
        present = view.x.end - x if y + row < view.y.end else 0
        for column in range(columns):
            outputs[row * columns + column] = (
                corner + (y + row) * row_stride + (x + column) * column_stride
                if <size_t>column < present else discard)


cdef inline void filter_floats(const Args* args, const View* view, char* space, int size,
                               int stride, int rows, int columns) noexcept nogil:
    cdef Range y_in = inputs_of(&view.rows, view.y), x_in = inputs_of(&view.columns, view.x)
    cdef Py_ssize_t y = view.y.start, x, top, left, step = columns * view.columns.stride
    cdef Py_ssize_t reach = step - view.columns.stride + view.columns.kernel
    cdef bint whole_rows
    cdef char* discard = space + args.padding_size
    cdef Tiles t
    t.outputs = <char**>(discard + round_up(args.geometry.out_channels, LANES) * 4)
    t.inputs = <const char**>(t.outputs + rows * columns)
    t.height, t.width = view.rows.kernel, view.columns.kernel
    t.stride = min(view.columns.stride, t.width)
    t.weights = <const vf*>args.weights + view.channels.start // LANES * (1 + t.height * t.width)
    t.input_step = step * view.columns.input_stride
    t.output_step = columns * view.columns.output_stride
    t.row_stride, t.column_stride = view.rows.input_stride, view.columns.input_stride
    t.channels = view.channels.end - view.channels.start
    t.low, t.high, t.itemsize = args.epilogue.low, args.epilogue.high, args.itemsize
    t.fetches_next_tile = args.overflows_l2 and t.column_stride == t.channels * t.itemsize
    if args.epilogue.residual:  # The clamp comes after it.
        t.low, t.high = -INFINITY, INFINITY
    while y < view.y.end:
        top = y * view.rows.stride - view.rows.pad
        whole_rows = top >= 0 and top + (rows - 1) * stride + t.height <= y_in.end
        x, t.next_inputs = view.x.start, NULL
        if args.fetches_ahead:
            t.next_inputs = view.input + (top + (rows - 1) * stride + size) * view.rows.input_stride
            t.next_inputs += x * stride * view.columns.input_stride
            t.next_outputs = (view.output + (y + rows) * view.rows.output_stride
                              + x * view.columns.output_stride)
        while x < view.x.end:
            left = x * view.columns.stride - view.columns.pad
            t.count = 1
            t.is_inner = (whole_rows and left >= 0 and left + reach <= x_in.end
                          and not args.fetches_ahead)
            if whole_rows and left >= 0 and left + step + reach <= x_in.end:
                t.count += (x_in.end - reach - left) // step
            point_at_tile(&t, view, y_in, x_in, y, x, space, discard, size, stride, rows, columns)
            float_tiles(<Tiles*>opaque(<const char*>&t), size, stride, rows, columns)
            x += t.count * columns
        y += rows


cdef void float_3x3_s1_4x4(const Args* args, const View* view, char* space) noexcept nogil:
    filter_floats(args, view, space, 3, 1, 4, 4)


cdef void float_3x3_s1_2x7(const Args* args, const View* view, char* space) noexcept nogil:
    filter_floats(args, view, space, 3, 1, 2, 7)


cdef void float_3x3_s2_2x4(const Args* args, const View* view, char* space) noexcept nogil:
    filter_floats(args, view, space, 3, 2, 2, 4)


cdef void float_5x5_s1_2x7(const Args* args, const View* view, char* space) noexcept nogil:
    filter_floats(args, view, space, 5, 1, 2, 7)


cdef void float_3x3_s1_2x4(const Args* args, const View* view, char* space) noexcept nogil:
    filter_floats(args, view, space, 3, 1, 2, 4)


cdef void float_3x3_s2_1x7(const Args* args, const View* view, char* space) noexcept nogil:
    filter_floats(args, view, space, 3, 2, 1, 7)


cdef void float_5x5_s1_2x4(const Args* args, const View* view, char* space) noexcept nogil:
    filter_floats(args, view, space, 5, 1, 2, 4)


cdef void float_5x5_s2_1x7(const Args* args, const View* view, char* space) noexcept nogil:
    filter_floats(args, view, space, 5, 2, 1, 7)


cdef void float_7x7_s1_1x7(const Args* args, const View* view, char* space) noexcept nogil:
    filter_floats(args, view, space, 7, 1, 1, 7)


cdef void float_native(const Args* args, const View* view, char* space) noexcept nogil:
    if view.columns.out_size == 1:  # A signal that runs down the rows, as in TFLite's audio models.
        filter_floats(args, view, space, 0, 0, 1, 1)
    else:
        filter_floats(args, view, space, 0, 0, 1, 7)


cdef void float_3x3_s1_1x7(const Args* args, const View* view, char* space) noexcept nogil:
    filter_floats(args, view, space, 3, 1, 1, 7)


cdef void float_3x3_s2_1x4(const Args* args, const View* view, char* space) noexcept nogil:
    filter_floats(args, view, space, 3, 2, 1, 4)


cdef void float_3x3_s2_2x2(const Args* args, const View* view, char* space) noexcept nogil:
    filter_floats(args, view, space, 3, 2, 2, 2)


cdef void float_3x3_s1_3x6(const Args* args, const View* view, char* space) noexcept nogil:
    filter_floats(args, view, space, 3, 1, 3, 6)


cdef void float_7x7_s1_2x7(const Args* args, const View* view, char* space) noexcept nogil:
    filter_floats(args, view, space, 7, 1, 2, 7)


cdef void float_7x7_s2_1x7(const Args* args, const View* view, char* space) noexcept nogil:
    filter_floats(args, view, space, 7, 2, 1, 7)


cdef offer_float_tiles():
    if REGISTERS == 32:
        offer((1, 3, 1, 4, 4), float_3x3_s1_4x4)
        offer((1, 3, 1, 2, 7), float_3x3_s1_2x7)
        offer((1, 3, 1, 3, 6), float_3x3_s1_3x6)
        offer((1, 7, 1, 2, 7), float_7x7_s1_2x7)
        offer((1, 3, 2, 2, 4), float_3x3_s2_2x4)
        offer((1, 5, 1, 2, 7), float_5x5_s1_2x7)
    offer((1, 3, 1, 2, 4), float_3x3_s1_2x4)
    offer((1, 3, 2, 1, 7), float_3x3_s2_1x7)
    offer((1, 3, 2, 2, 2), float_3x3_s2_2x2)
    offer((1, 5, 1, 2, 4), float_5x5_s1_2x4)
    offer((1, 5, 2, 1, 7), float_5x5_s2_1x7)
    offer((1, 7, 2, 1, 7), float_7x7_s2_1x7)
    offer((1, 0, 0, 1, 7), float_native)
    if REGISTERS == 16:
        offer((1, 7, 1, 1, 7), float_7x7_s1_1x7)
        offer((1, 3, 1, 1, 7), float_3x3_s1_1x7)
        offer((1, 3, 2, 1, 4), float_3x3_s2_1x4)

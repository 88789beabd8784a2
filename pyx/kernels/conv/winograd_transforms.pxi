# The input and output transforms, a vector of channels at a time.
#
# The points are 0, then pairs +p and -p, then infinity. A pair's two rows of B^T differ only in
# the sign of their odd part, and likewise its columns of A^T, so they share their sums. The
# matrices come from armcore.ops.winograd_matrices, with rows eight floats apart.

ctypedef struct Tile:
    char** pixels  # Inputs, where a missing one is zeros; or outputs, where it is NULL.
    char* matrices  # This tile's row of the first matrix.
    Py_ssize_t plane  # Bytes to its row of the next.
    Py_ssize_t channels, residual_offset
    const float* transform
    const float* bias
    float low, high
    int itemsize
    bint has_residual

ctypedef void (*Transform)(const Tile* tile) noexcept nogil


cdef inline vf horner(const vf* values, int shift, const float* coefficients,
                      int last) noexcept nogil:
    """The sum over every second value, down from `last + shift`, whose own coefficient is 1."""
    cdef vf total = values[last + shift]
    cdef int i
    for i in range(1, (last - 1) // 2 + 1):
        total = vf_fma(total, values[last + shift - 2 * i], vf_set(coefficients[last - 2 * i]))
    return total


cdef inline void to_points(vf* points, const vf* d, const float* bt, int size) noexcept nogil:
    cdef const float* row
    cdef vf even, odd
    cdef int pair
    if size == 1:
        points[0] = d[0]
        return
    points[0] = vf_fma(horner(d, 0, bt, size - 2), d[0], vf_set(bt[0]))
    points[size - 1] = vf_fma(horner(d, 1, bt, size - 2), d[1], vf_set(bt[0]))
    for pair in range(size // 2 - 1):
        row = bt + 8 * (2 * pair + 1)
        even, odd = horner(d, 0, row, size - 2), horner(d, -1, row, size - 2)
        points[2 * pair + 1] = vf_fma(even, odd, vf_set(row[size - 3]))
        points[2 * pair + 2] = vf_fma(even, odd, vf_set(row[8 + size - 3]))


cdef inline void from_points(vf* y, const vf* points, const float* at, int size,
                             int outputs) noexcept nogil:
    cdef vf both, apart
    cdef int pair, j
    y[0] = points[0]
    for pair in range(size // 2 - 1):
        both = points[2 * pair + 1] + points[2 * pair + 2]
        apart = points[2 * pair + 1] - points[2 * pair + 2]
        y[0] = y[0] + both
        for j in range(1, outputs):
            if pair == 0 and j < outputs - 1:
                y[j] = (apart if j % 2 else both) * vf_set(at[8 * j + 1])
            else:
                y[j] = vf_fma(y[j] if pair else points[size - 1], apart if j % 2 else both,
                              vf_set(at[8 * j + 2 * pair + 1]))


cdef inline void input_vector(const Tile* t, Py_ssize_t channel, int itemsize, Py_ssize_t lanes,
                              int rows, int columns) noexcept nogil:
    cdef vf[8][8] halfway
    cdef vf[8] line
    cdef vf[8] points
    cdef char** pixels = t.pixels
    cdef char* target = t.matrices + 4 * channel
    cdef Py_ssize_t plane = t.plane
    cdef float[64] bt
    cdef int row, column
    for row in range(8 * (columns - 1)):
        bt[row] = t.transform[row]
    for column in range(columns):
        for row in range(rows):
            line[row] = in_register(
                load_floats(pixels[row * columns + column] + channel * itemsize, itemsize, lanes))
        to_points(halfway[column], line, bt, rows)
    for row in range(rows):
        for column in range(columns):
            line[column] = halfway[column][row]
        to_points(points, line, bt, columns)
        for column in range(columns):
            store_floats(target, points[column], 4, lanes)
            target = <char*>opaque(target + plane)


cdef inline void output_vector(const Tile* t, Py_ssize_t channel, int itemsize, Py_ssize_t lanes,
                               int rows, int columns, int outputs) noexcept nogil:
    cdef vf[8][6] halfway
    cdef vf[8] points
    cdef vf[6] line
    cdef vf value, bias = vf_load(t.bias + channel), low = vf_set(t.low), high = vf_set(t.high)
    cdef const char* source = t.matrices + 4 * channel
    cdef char** pixels = t.pixels
    cdef char* target
    cdef Py_ssize_t plane = t.plane, residual_offset = t.residual_offset
    cdef bint has_residual = t.has_residual
    cdef float[48] at
    cdef int row, column
    for row in range(8 * outputs):
        at[row] = t.transform[row]
    for row in range(rows):
        for column in range(columns):
            points[column] = in_register(vf_load(source))
            source = opaque(source + plane)
        from_points(halfway[row], points, at, columns, outputs)
    for column in range(outputs):
        for row in range(rows):
            points[row] = halfway[row][column]
        from_points(line, points, at, rows, outputs)
        for row in range(outputs if rows > 1 else 1):
            target = pixels[row * outputs + column]
            if target != NULL:
                target += channel * itemsize
                value = line[row] + bias
                if has_residual:
                    value = value + load_floats(target + residual_offset, itemsize, lanes)
                store_floats(target, vf_clamp(value, low, high), itemsize, lanes)


cdef inline void transform_vector(const Tile* t, Py_ssize_t channel, int itemsize, Py_ssize_t lanes,
                                  int rows, int columns, int outputs) noexcept nogil:
    if outputs:
        output_vector(t, channel, itemsize, lanes, rows, columns, outputs)
    else:
        input_vector(t, channel, itemsize, lanes, rows, columns)


cdef inline void transform(const Tile* t, int rows, int columns, int outputs) noexcept nogil:
    """From rows x columns points to `outputs` along each axis, or the reverse if that is 0."""
    cdef Py_ssize_t channel = 0
    while t.itemsize == 4 and channel + LANES <= t.channels:
        transform_vector(t, channel, 4, LANES, rows, columns, outputs)
        channel += LANES
    while channel < t.channels:
        if t.itemsize == 4:
            transform_vector(t, channel, 4, (t.channels - channel) % LANES, rows, columns, outputs)
        else:
            transform_vector(t, channel, 2, min(t.channels - channel, <Py_ssize_t>LANES), rows,
                             columns, outputs)
        channel += LANES


cdef void input_4x4(const Tile* t) noexcept nogil:
    transform(t, 4, 4, 0)


cdef void input_6x6(const Tile* t) noexcept nogil:
    transform(t, 6, 6, 0)


cdef void input_8x8(const Tile* t) noexcept nogil:
    transform(t, 8, 8, 0)


cdef void input_1x8(const Tile* t) noexcept nogil:
    transform(t, 1, 8, 0)


cdef void output_4x4_to_2(const Tile* t) noexcept nogil:
    transform(t, 4, 4, 2)


cdef void output_6x6_to_4(const Tile* t) noexcept nogil:
    transform(t, 6, 6, 4)


cdef void output_6x6_to_2(const Tile* t) noexcept nogil:
    transform(t, 6, 6, 2)


cdef void output_8x8_to_6(const Tile* t) noexcept nogil:
    transform(t, 8, 8, 6)


cdef void output_1x8_to_6(const Tile* t) noexcept nogil:
    transform(t, 1, 8, 6)


cdef void output_1x8_to_4(const Tile* t) noexcept nogil:
    transform(t, 1, 8, 4)


cdef void output_1x8_to_2(const Tile* t) noexcept nogil:
    transform(t, 1, 8, 2)


# (points in all, outputs along an axis or 0) -> function. One axis is as good as the other.
transforms = {
    (16, 0): <size_t>input_4x4,
    (36, 0): <size_t>input_6x6,
    (64, 0): <size_t>input_8x8,
    (8, 0): <size_t>input_1x8,
    (16, 2): <size_t>output_4x4_to_2,
    (36, 4): <size_t>output_6x6_to_4,
    (36, 2): <size_t>output_6x6_to_2,
    (64, 6): <size_t>output_8x8_to_6,
    (8, 6): <size_t>output_1x8_to_6,
    (8, 4): <size_t>output_1x8_to_4,
    (8, 2): <size_t>output_1x8_to_2,
}

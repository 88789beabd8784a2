# The integer transforms of F(2, 3) and F(4, 3), a vector of channels at a time.
#
# `tile` is the outputs along an axis. The points are 0, 1, -1, for F(4, 3) also 2 and -2, and
# infinity. Along each axis, results come out 2 or 24 times too large.

cdef enum:
    WORDS = 2 * LANES
    INVERSE_OF_9 = 0x38E38E39  # Modulo 2^32.

# A tile's part of the output, for some channels.
ctypedef struct Outputs:
    char* corner
    Py_ssize_t rows, columns
    Range channels

ctypedef void (*InputTransform)(const Args* args, char* matrices, char** pixels) noexcept nogil
ctypedef void (*OutputTransform)(const Args* args, const Outputs* outputs,
                                 const char* matrices) noexcept nogil


cdef inline void weights_to_points(vw* p, const vw* g, int tile) noexcept nogil:
    """Magnitudes grow by at most 3 or 12 times."""
    cdef vw ends = g[0] + g[2]
    if tile == 2:
        p[0], p[1], p[2], p[3] = 2 * g[0], ends + g[1], ends - g[1], 2 * g[2]
        return
    p[0], p[1], p[2] = 6 * g[0], -(4 * (ends + g[1])), 4 * (g[1] - ends)
    p[3], p[4] = g[0] + 4 * g[2] + 2 * g[1], g[0] + 4 * g[2] - 2 * g[1]
    p[5] = 6 * g[2]  # 24 would not fit, so `from_points` has the other factor of 4.


cdef inline void inputs_to_points(vw* p, const vw* d, int tile) noexcept nogil:
    """Magnitudes grow by at most 2 or 10 times."""
    if tile == 2:
        p[0], p[1], p[2], p[3] = d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]
        return
    cdef vw even = d[4] - 4 * d[2], odd = d[3] - 4 * d[1]
    p[1], p[2] = even + odd, even - odd
    even, odd = d[4] - d[2], 2 * (d[3] - d[1])
    p[3], p[4] = even + odd, even - odd
    p[0], p[5] = 4 * (d[0] - d[2]) + even, d[5] - d[3] - 2 * odd


cdef inline void from_points(vu* y, const vu* p, int tile) noexcept nogil:
    cdef vu both = p[1] + p[2], apart = p[1] - p[2]
    if tile == 2:
        y[0], y[1] = p[0] + both, apart + p[3]
        return
    cdef vu far_both = p[3] + p[4], far_apart = 2 * (p[3] - p[4])
    y[0], y[1] = p[0] + both + far_both, apart + far_apart
    y[2], y[3] = both + 4 * far_both, apart + 4 * (far_apart + p[5])


cdef inline vi unscaled(vu y, int tile) noexcept nogil:
    """Divides by 4, or by 576 = 9 * 64."""
    if tile == 2:
        return <vi>y >> 2
    return vi_mul(<vi>y, vi_set(INVERSE_OF_9)) >> 6


cdef inline void weight_vector(char* target, const char* taps, Py_ssize_t plane,
                               int tile) noexcept nogil:
    cdef vw[3][6] halfway
    cdef vw[3] line
    cdef vw[6] points
    cdef int row, column
    for column in range(3):
        for row in range(3):
            line[row] = vw_load(taps + (3 * row + column) * plane)
        weights_to_points(halfway[column], line, tile)
    for row in range(tile + 2):
        for column in range(3):
            line[column] = halfway[column][row]
        weights_to_points(points, line, tile)
        for column in range(tile + 2):
            vw_store(target, points[column])
            target = <char*>opaque(target + plane)


cdef inline void input_vector(char* target, Py_ssize_t plane, char** pixels, Py_ssize_t channel,
                              vb flip, int tile) noexcept nogil:
    cdef vw[6][6] halfway
    cdef vw[6] line
    cdef vw[6] points
    cdef int row, column, side = tile + 2
    for column in range(side):
        for row in range(side):
            line[row] = vw_load_s8(pixels[row * side + column] + channel, flip)
        inputs_to_points(halfway[column], line, tile)
    for row in range(side):
        for column in range(side):
            line[column] = halfway[column][row]
        inputs_to_points(points, line, tile)
        for column in range(side):
            vw_store(target, points[column])
            target = <char*>opaque(target + plane)


cdef void extend_pixels(char** extended, vb* copies, char** pixels, int count,
                        Py_ssize_t channels) noexcept nogil:
    """Points `extended` at copies, from which a whole vector may be read."""
    cdef int i
    for i in range(count):
        copies[i] = vb_load_n(pixels[i], channels)
        extended[i] = <char*>&copies[i]


cdef inline void transform_input(const Args* args, char* matrices, char** pixels,
                                 int tile) noexcept nogil:
    """The last vector overlaps the one before. An odd channel's partner is junk, with weight 0."""
    cdef Py_ssize_t channel = 0, last = args.geometry.channels - WORDS
    cdef vb flip = vb_set(args.flip)
    cdef vb[36] copies
    cdef char* extended[36]
    if last < 0:
        extend_pixels(extended, copies, pixels, (tile + 2) * (tile + 2), args.geometry.channels)
        pixels, last = extended, 0
    while channel < last + WORDS:
        channel = min(channel, last)
        input_vector(matrices + 2 * channel, args.transformed.plane, pixels, channel, flip, tile)
        channel += WORDS


cdef void store_ragged(const Args* args, const Outputs* o, Py_ssize_t channel,
                       const char* codes) noexcept nogil:
    """From a whole tile, with LANES bytes for each pixel."""
    cdef Py_ssize_t row, column, lanes = min(<Py_ssize_t>LANES, o.channels.end - channel)
    for row in range(o.rows):
        for column in range(o.columns):
            copy_lanes(o.corner + row * args.geometry.rows.output_stride
                       + column * args.geometry.columns.output_stride + channel,
                       codes + (row * args.tile_columns + column) * LANES, lanes)


cdef inline void output_vector(const Args* args, const Outputs* o, const char* source,
                               Py_ssize_t channel, int tile) noexcept nogil:
    cdef const vi* table = <const vi*>args.stage.table + channel // LANES * PLANES
    cdef Py_ssize_t plane = args.products.plane
    cdef vu[6][4] halfway
    cdef vu[6] points
    cdef vu[4] line
    cdef vi[16] sums
    cdef vb[4] codes
    cdef vb[4] spilled
    cdef int row, column, i
    for row in range(tile + 2):
        for column in range(tile + 2):
            points[column] = vu_load(source)
            source = opaque(source + plane)
        from_points(halfway[row], points, tile)
    for column in range(tile):
        for row in range(tile + 2):
            points[row] = halfway[row][column]
        from_points(line, points, tile)
        for row in range(tile):
            sums[row * tile + column] = vi_add(unscaled(line[row], tile), table[BIAS])
    requantize(&args.stage, table, sums, tile * tile, 1, codes)
    if o.rows < tile or o.columns < tile or channel + LANES > o.channels.end:
        for i in range(tile * tile // 4):
            spilled[i] = codes[i]
        store_ragged(args, o, channel, <char*>spilled)
        return
    cdef Py_ssize_t down = args.geometry.rows.output_stride
    cdef Py_ssize_t across = args.geometry.columns.output_stride
    cdef char* target = o.corner + channel
    for i in range(tile * tile):
        vb_store_quarter(target + i // tile * down + i % tile * across, codes[i // 4], i % 4)


cdef inline void transform_output(const Args* args, const Outputs* o, const char* matrices,
                                  int tile) noexcept nogil:
    cdef Py_ssize_t channel = o.channels.start
    while channel < o.channels.end:
        output_vector(args, o, matrices, channel, tile)
        matrices += VECTOR_BYTES
        channel += LANES


cdef void input_4x4(const Args* args, char* matrices, char** pixels) noexcept nogil:
    transform_input(args, matrices, pixels, 2)


cdef void input_6x6(const Args* args, char* matrices, char** pixels) noexcept nogil:
    transform_input(args, matrices, pixels, 4)


cdef void output_2x2(const Args* args, const Outputs* o, const char* matrices) noexcept nogil:
    transform_output(args, o, matrices, 2)


cdef void output_4x4(const Args* args, const Outputs* o, const char* matrices) noexcept nogil:
    transform_output(args, o, matrices, 4)


# The input's and the output's, by tile.
transforms = {
    2: (<size_t>input_4x4, <size_t>output_2x2),
    4: (<size_t>input_6x6, <size_t>output_4x4),
}

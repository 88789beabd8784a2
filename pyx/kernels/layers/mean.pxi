# Means. The window covers the output; the averaged axes form lines, dimension 0 running along
# each. Vectors lie `along` a line where that is contiguous, otherwise across the output's columns.


cdef enum:
    SUM_BLOCK = 256  # float sums restart this often, so that rounding errors stay small


cdef struct MeanArgs:
    Walk walk
    int64_t extents[MAX_DIMENSIONS]
    int64_t strides[MAX_DIMENSIONS]
    int64_t lines
    bint along
    bint quantized
    int32_t flip
    int32_t bias
    int32_t zero_point
    Multiplier multiplier


cdef inline int64_t line_offset(const MeanArgs* args, int64_t line) noexcept nogil:
    cdef int64_t offset = 0
    cdef int d = 1
    while line >= args.extents[d]:
        offset += line % args.extents[d] * args.strides[d]
        line //= args.extents[d]
        d += 1
    return offset + line * args.strides[d]


cdef inline void mean_floats(
    const MeanArgs* args, char* out, const char* x, int vectors, int64_t count, bint along
) noexcept nogil:
    cdef vf total[4]
    cdef vf part[4]
    cdef int64_t line, i, length = args.extents[0], step = LANES if along else 1
    cdef int v, terms = 0
    cdef const char* start
    for v in range(vectors):
        total[v] = vf_set(0)
        part[v] = vf_set(0)
    for line in range(args.lines):
        start, i = x + line_offset(args, line), 0
        while i < length:
            for v in range(vectors):
                part[v] = part[v] + vf_load_upto(
                    start + i * args.strides[0] + 4 * LANES * v, length - i if along else count
                )
            i += step
            terms += 1
            if terms == SUM_BLOCK:
                terms = 0
                for v in range(vectors):
                    total[v] = total[v] + part[v]
                    part[v] = vf_set(0)
    for v in range(vectors):
        total[v] = total[v] + part[v]
        if along:
            total[v] = vf_total(total[v])
        vf_store_upto(out + 4 * LANES * v, total[v] / vf_set(args.lines * length), count)


cdef inline void mean_codes(
    const MeanArgs* args, char* out, const char* x, int vectors, int64_t count, bint along
) noexcept nogil:
    cdef vi total[4]
    cdef vi codes
    cdef int64_t line, i, length = args.extents[0], step = LANES if along else 1
    cdef int v
    cdef const char* start
    for v in range(vectors):
        total[v] = vi_set(0)
    for line in range(args.lines):
        start, i = x + line_offset(args, line), 0
        while i < length:
            for v in range(vectors):
                codes = load_codes(
                    start + i * args.strides[0] + LANES * v, args.flip,
                    length - i if along else count,
                )
                if along:
                    codes = codes & vi_lanes_before(length - i)
                total[v] = total[v] + codes
            i += step
    for v in range(vectors):
        if along:
            total[v] = vi_set(vi_sum(total[v]))
        codes = rescaled(total[v] + vi_set(args.bias), args.multiplier)
        codes = bounded(codes, -args.zero_point, 255 - args.zero_point) + vi_set(args.zero_point)
        store_codes(out + LANES * v, codes, args.flip, count)


cdef inline void mean_at(
    const MeanArgs* args, Plane p, int64_t row, int64_t column, int vectors, int64_t count,
    bint along,
) noexcept nogil:
    cdef char* out = element(p.out, row, column)
    if args.quantized:
        mean_codes(args, out, element(p.a, row, column), vectors, count, along)
    else:
        mean_floats(args, out, element(p.a, row, column), vectors, count, along)


cdef void mean_plane(const void* arguments, Plane p) noexcept nogil:
    cdef const MeanArgs* args = <const MeanArgs*>arguments
    cdef int64_t row, column
    for row in range(p.rows):
        column = 0
        while column < p.columns:
            if args.along:
                mean_at(args, p, row, column, 1, 1, True)
                column += 1
            elif column + 4 * LANES <= p.columns:
                mean_at(args, p, row, column, 4, LANES, False)
                column += 4 * LANES
            else:
                mean_at(args, p, row, column, 1, p.columns - column, False)
                column += LANES

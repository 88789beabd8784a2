# Pooling. Columns are channels, rows are the pixels of one output row, and dimension 2 counts
# those rows. Windows come already cut to the image, so no body knows about padding.


cdef struct Span:
    int64_t offset  # bytes to the first tap inside the image
    int64_t taps
    int64_t count  # this axis's share of an average's divisor


cdef struct PoolArgs:
    Walk walk
    size_t down  # addresses of Span tables
    size_t across
    int64_t row_step  # bytes from one tap to the next
    int64_t column_step
    bint average
    bint undivided  # The window's sum.
    int32_t flip
    float low
    float high


cdef struct Patch:
    const char* data
    int64_t rows
    int64_t columns
    int64_t row_step
    int64_t column_step
    int64_t divisor


cdef inline Patch patch_at(const PoolArgs* args, Plane p, int64_t pixel) noexcept nogil:
    cdef Span down = (<const Span*>args.down)[p.index[2]]
    cdef Span across = (<const Span*>args.across)[p.index[1] + pixel]
    cdef Patch patch
    patch.data = p.a.data + down.offset + across.offset
    patch.rows, patch.columns = down.taps, across.taps
    patch.row_step, patch.column_step = args.row_step, args.column_step
    patch.divisor = 1 if args.undivided else max(down.count * across.count, 1)
    return patch


cdef inline const char* tap(Patch patch, int64_t row, int64_t column) noexcept nogil:
    return patch.data + row * patch.row_step + column * patch.column_step


cdef inline void pool_floats(
    const PoolArgs* args, char* out, Patch patch, int64_t first, int vectors, int64_t count,
    bint average,
) noexcept nogil:
    cdef vf pooled[4]
    cdef vf x
    cdef int64_t row, column
    cdef int v
    for v in range(vectors):
        pooled[v] = vf_set(0 if average else -INFINITY)
    for row in range(patch.rows):
        for column in range(patch.columns):
            for v in range(vectors):
                x = vf_load_upto(tap(patch, row, column) + 4 * (first + v * LANES), count)
                if average:
                    pooled[v] = pooled[v] + x
                else:
                    pooled[v] = vf_maximum(pooled[v], x)
    for v in range(vectors):
        if average:
            pooled[v] = pooled[v] / vf_set(patch.divisor)
        x = clamped(pooled[v], args.low, args.high)
        vf_store_upto(out + 4 * (first + v * LANES), x, count)


cdef inline vf greatest(const vf* x, int count) noexcept nogil:
    return vf_maximum(x[0], x[1]) if count == 2 else vf_maximum_of_3(x[0], x[1], x[2])


cdef inline void max_of_square(
    const PoolArgs* args, char* out, Patch patch, int64_t first, int64_t count, int side
) noexcept nogil:
    cdef vf[3] taps, rows
    cdef int y, x
    for y in range(side):
        for x in range(side):
            taps[x] = in_register(vf_load_upto(tap(patch, y, x) + 4 * first, count))
        rows[y] = greatest(taps, side)
    vf_store_upto(out + 4 * first, clamped(greatest(rows, side), args.low, args.high), count)


cdef inline void pool_square(
    const PoolArgs* args, char* out, Patch patch, int64_t channels, int side
) noexcept nogil:
    cdef int64_t c = 0
    while c + LANES <= channels:
        max_of_square(args, out, patch, c, LANES, side)
        c += LANES
    if c < channels and (HAS_MASKS or c == 0):
        max_of_square(args, out, patch, c, channels - c, side)
    elif c < channels:
        max_of_square(args, out, patch, channels - LANES, LANES, side)


cdef inline void pool_float_pixel(
    const PoolArgs* args, char* out, Patch patch, int64_t channels, bint average
) noexcept nogil:
    cdef int64_t c = 0
    while c + 4 * LANES <= channels:
        pool_floats(args, out, patch, c, 4, LANES, average)
        c += 4 * LANES
    while c + LANES <= channels:
        pool_floats(args, out, patch, c, 1, LANES, average)
        c += LANES
    if c < channels:
        pool_floats(args, out, patch, c, 1, channels - c, average)


cdef inline void pool_float_pixels(PoolArgs args, Plane p, bint average) noexcept nogil:
    cdef int64_t pixel
    cdef Patch patch
    cdef char* out
    for pixel in range(p.rows):
        patch, out = patch_at(&args, p, pixel), element(p.out, pixel, 0)
        if not average and patch.rows == patch.columns == 3:
            pool_square(&args, out, patch, p.columns, 3)
        elif not average and patch.rows == patch.columns == 2:
            pool_square(&args, out, patch, p.columns, 2)
        else:
            pool_float_pixel(&args, out, patch, p.columns, average)


cdef void float_pool_plane(const void* arguments, Plane p) noexcept nogil:
    cdef const PoolArgs* args = <const PoolArgs*>arguments
    if args.average:
        pool_float_pixels(args[0], p, True)
    else:
        pool_float_pixels(args[0], p, False)


cdef inline block repeat_byte(uint8_t value) noexcept nogil:
    return block_repeat(value * <uint64_t>0x0101010101010101)


cdef inline void max_blocks(
    char* out, Patch patch, int64_t first, int blocks, block flip, block low, block high
) noexcept nogil:
    cdef block pooled[4]
    cdef block x
    cdef int64_t row, column
    cdef int v
    for v in range(blocks):
        pooled[v] = low
    for row in range(patch.rows):
        for column in range(patch.columns):
            for v in range(blocks):
                x = block_load(tap(patch, row, column) + first + 16 * v)
                pooled[v] = block_max(pooled[v], block_xor(x, flip))
    for v in range(blocks):
        block_store(out + first + 16 * v, block_xor(block_min(pooled[v], high), flip))


cdef void max_block_pixels(PoolArgs args, Plane p) noexcept nogil:
    cdef block flip = repeat_byte(args.flip)
    cdef block low = repeat_byte(<uint8_t>args.low), high = repeat_byte(<uint8_t>args.high)
    cdef int64_t pixel, c
    cdef Patch patch
    cdef char* out
    for pixel in range(p.rows):
        patch, out, c = patch_at(&args, p, pixel), element(p.out, pixel, 0), 0
        while c + 64 <= p.columns:
            max_blocks(out, patch, c, 4, flip, low, high)
            c += 64
        while c < p.columns:
            max_blocks(out, patch, min(c, p.columns - 16), 1, flip, low, high)
            c += 16


cdef inline vi divided(vi total, int32_t divisor) noexcept nogil:
    """Ties go away from zero. The float quotient is within one, and the remainder settles it."""
    cdef vi sign = total >> 31
    cdef vi dividend = (total ^ sign) - sign + vi_set(divisor >> 1)
    cdef vi quotient = vi_round(vf_from_int(dividend) * vf_set(1 / <float>divisor))
    quotient = quotient + ((dividend - quotient * vi_set(divisor)) >> 31)
    return (quotient ^ sign) - sign


cdef inline void pool_codes(
    const PoolArgs* args, char* out, Patch patch, int64_t first, int64_t count
) noexcept nogil:
    cdef vi total = vi_set(0), peak = vi_set(0), x
    cdef int64_t row, column
    for row in range(patch.rows):
        for column in range(patch.columns):
            x = load_codes(tap(patch, row, column) + first, args.flip, count)
            total = total + x
            peak = vi_max(peak, x)
    if args.average:
        total = total - vi_set(args.flip * patch.rows * patch.columns)
        peak = divided(total, patch.divisor) + vi_set(args.flip)
    store_codes(out + first, bounded(peak, <int>args.low, <int>args.high), args.flip, count)


cdef void quantized_pool_plane(const void* arguments, Plane p) noexcept nogil:
    cdef PoolArgs args = (<const PoolArgs*>arguments)[0]
    cdef int64_t pixel, c
    cdef Patch patch
    if not args.average and p.columns >= 16:
        max_block_pixels(args, p)
        return
    for pixel in range(p.rows):
        patch, c = patch_at(&args, p, pixel), 0
        while c + LANES <= p.columns:
            pool_codes(&args, element(p.out, pixel, 0), patch, c, LANES)
            c += LANES
        if c < p.columns:
            pool_codes(&args, element(p.out, pixel, 0), patch, c, p.columns - c)

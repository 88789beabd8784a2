# What becomes of a block. `out` is the vector's place in the first row of its panel, and `pitch`
# the bytes between that panel's rows.

cdef inline vf load_floats(const char* row, int itemsize) noexcept nogil:
    return vf_load(row) if itemsize == 4 else vf_load_half(row)


cdef void put_floats(const Args* args, const Block* block, char* out,
                     Py_ssize_t pitch) noexcept nogil:
    cdef Rows rows = block.rows
    cdef int itemsize = args.source.itemsize
    cdef Py_ssize_t tap, channel
    cdef Tap cursor = Tap(block.start, 0)
    cdef const char* start
    cdef char* to
    for tap in range(rows.height * rows.width):
        start = next_tap(&rows, &cursor)
        to = out + (tap * args.source.rows.channels + block.first_channel) * pitch
        for channel in range(rows.channels):
            vf_store(to + channel * pitch, load_floats(start + channel * rows.along, itemsize))


cdef inline vi load_bytes(const char* row, bint is_signed) noexcept nogil:
    return vi_load_s8(row) if is_signed else vi_load_u8(row)


cdef inline vi put_unit(char* to, const char** rows, int taps, bint is_signed,
                        vi centre) noexcept nogil:
    """Makes lanes of `taps` rows, less their centre, and returns the sum of each lane."""
    cdef int bits = 32 // taps, tap, lane
    cdef vi unit = vi_set(0), total = vi_set(0), weights
    cdef int32_t[16] lanes
    for tap in range(taps):
        weights = vi_sub(load_bytes(rows[tap], is_signed), centre)
        total = vi_add(total, weights)
        if taps == 2 and not PAIRS_ARE_INTERLEAVED:
            vi_store(lanes, weights)
            for lane in range(LANES):
                (<int16_t*>to)[tap * LANES + lane] = <int16_t>lanes[lane]
        weights = vi_and(weights, vi_set((1 << bits) - 1))
        unit = vi_add(unit, vi_shift_left(weights, vi_set(tap * bits)))
    if taps == 4 or PAIRS_ARE_INTERLEAVED:
        vi_store(to, unit)
    return total


cdef inline vi put_units(const Args* args, const Block* block, char* out, Py_ssize_t pitch,
                         int taps, bint is_signed) noexcept nogil:
    """A unit may begin in one tap and end in another, if the block has every channel."""
    cdef Rows rows = block.rows
    cdef vi centre = vi_set(args.centre), total = vi_set(0)
    cdef const char* unit[4]
    cdef const char* waiting[4]
    cdef Tap cursor = Tap(block.start, 0)
    cdef const char* row
    cdef char[16] padding
    cdef char* to = out
    cdef Py_ssize_t tap, left
    cdef int count = 0, i
    for tap in range(rows.height * rows.width):
        row, left = next_tap(&rows, &cursor), rows.channels
        to = out + (tap * args.source.rows.channels + block.first_channel) // taps * pitch
        while left:
            while left >= taps and not count:
                for i in range(taps):
                    unit[i] = row + i * rows.along
                total = vi_add(total, put_unit(to, unit, taps, is_signed, centre))
                row, left, to = row + taps * rows.along, left - taps, to + pitch
            if left:
                waiting[count] = row
                row, left, count = row + rows.along, left - 1, count + 1
            if count == taps:
                total = vi_add(total, put_unit(to, waiting, taps, is_signed, centre))
                count, to = 0, to + pitch
    if count:
        memset(padding, args.source.padding, LANES)
        for i in range(count, taps):
            waiting[i] = padding
        total = vi_add(total, put_unit(to, waiting, taps, is_signed, centre))
    return total


cdef vi put_integers(const Args* args, const Block* block, char* out,
                     Py_ssize_t pitch) noexcept nogil:
    """Returns the sum of each column."""
    if args.taps == 4:
        if args.is_signed:
            return put_units(args, block, out, pitch, 4, True)
        return put_units(args, block, out, pitch, 4, False)
    if args.is_signed:
        return put_units(args, block, out, pitch, 2, True)
    return put_units(args, block, out, pitch, 2, False)


cdef void put_shifted(const Args* args, const Block* block, char* out) noexcept nogil:
    """A depthwise filter, once for each row of the tile, moved down to the rows that it reads."""
    cdef Rows rows = block.rows
    cdef vi centre = vi_set(args.centre)
    cdef const char* unit[4]
    cdef char[16] padding
    cdef Py_ssize_t group, tile_row, x, y
    cdef int i
    memset(padding, args.source.padding, LANES)
    for group in range(args.row_groups):
        for tile_row in range(args.tile_rows):
            for x in range(rows.width):
                for i in range(args.taps):
                    y = group * args.taps + i - tile_row * args.stride
                    unit[i] = padding
                    if 0 <= y < rows.height:
                        unit[i] = block.start + y * rows.down + x * rows.across
                if args.taps == 4:
                    put_unit(out, unit, 4, args.is_signed, centre)
                else:
                    put_unit(out, unit, 2, args.is_signed, centre)
                out += VECTOR_BYTES


cdef void add_totals(const Args* args, const Block* block, int64_t* totals,
                     const char* centres) noexcept nogil:
    """Updates one vector's part of four planes: sums, magnitudes, least and greatest."""
    cdef Rows rows = block.rows
    cdef vi centre = vi_load(centres), zero = vi_set(0), weights, sums, magnitudes, least, greatest
    cdef int32_t[4][16] lanes
    cdef bint is_signed = args.is_signed
    cdef Py_ssize_t plane = args.all_vectors * LANES, tap, channel
    cdef Tap cursor = Tap(block.start, 0)
    cdef const char* start
    cdef int lane
    if not block.first_channel:
        for lane in range(LANES):
            totals[lane] = totals[plane + lane] = 0
            totals[2 * plane + lane], totals[3 * plane + lane] = INT32_MAX, INT32_MIN
    for tap in range(rows.height * rows.width):
        start = next_tap(&rows, &cursor)
        sums, magnitudes, least, greatest = zero, zero, vi_set(INT32_MAX), vi_set(INT32_MIN)
        for channel in range(rows.channels):
            weights = vi_sub(load_bytes(start + channel * rows.along, is_signed), centre)
            sums = vi_add(sums, weights)
            magnitudes = vi_add(magnitudes, vi_max(weights, vi_sub(zero, weights)))
            least, greatest = vi_min(least, weights), vi_max(greatest, weights)
        vi_store(lanes[0], sums)
        vi_store(lanes[1], magnitudes)
        vi_store(lanes[2], least)
        vi_store(lanes[3], greatest)
        for lane in range(LANES):
            totals[lane] += lanes[0][lane]
            totals[plane + lane] += lanes[1][lane]
            totals[2 * plane + lane] = min(totals[2 * plane + lane], <int64_t>lanes[2][lane])
            totals[3 * plane + lane] = max(totals[3 * plane + lane], <int64_t>lanes[3][lane])


cdef enum:
    MOST_TAPS = 25
    BATCH = 4  # Channels transformed together, whose sums fill eight registers.
    BATCH_SIZE = BATCH * LANES


cdef bint widen_batch(const Args* args, const Block* block, Py_ssize_t first,
                      double* wide) noexcept nogil:
    """Fills (taps, BATCH, LANES), and tells whether all of it is finite."""
    cdef float[64] narrow
    cdef vf weights, probe = vf_set(0)
    cdef Py_ssize_t tap, channel
    cdef Tap cursor = Tap(block.start, 0)
    cdef const char* start
    cdef int i
    for tap in range(block.rows.height * block.rows.width):
        start = next_tap(&block.rows, &cursor)
        for i in range(BATCH):
            channel = min(first + i, block.rows.channels - 1)
            weights = load_floats(start + channel * block.rows.along, args.source.itemsize)
            probe = vf_add(probe, weights)
            vf_store(&narrow[i * LANES], weights)
        for i in range(BATCH_SIZE):
            wide[tap * BATCH_SIZE + i] = narrow[i]
    vf_store(narrow, probe)
    for i in range(LANES):
        if not isfinite(narrow[i]):
            return False
    return True


cdef void put_transformed(const Args* args, const Block* block, char* out, Py_ssize_t pitch,
                          const double* transform) noexcept nogil:
    """Winograd's (points, taps) transform, each point summed from zero in the order of the taps."""
    cdef Py_ssize_t taps = block.rows.height * block.rows.width, all_channels, first, point, tap
    cdef double[MOST_TAPS * 64] wide
    cdef double[64] sums
    cdef float[64] narrow
    cdef double factor
    cdef bint is_finite
    cdef char* to
    cdef int i
    all_channels = args.source.rows.channels
    for first in range(0, block.rows.channels, 4):
        is_finite = widen_batch(args, block, first, wide)
        for point in range(args.points):
            for i in range(BATCH_SIZE):
                sums[i] = 0
            for tap in range(taps):
                factor = transform[point * taps + tap]
                if factor != 0 or not is_finite:  # Zero times anything finite changes no sum.
                    for i in range(BATCH_SIZE):
                        sums[i] += factor * wide[tap * BATCH_SIZE + i]
            for i in range(BATCH_SIZE):
                narrow[i] = <float>sums[i]
            to = out + (point * all_channels + block.first_channel + first) * pitch
            for i in range(BATCH):
                if first + i < block.rows.channels:
                    vf_store(to + i * pitch, vf_load(&narrow[i * LANES]))
                    prefetch_far(to + (i + 2 * BATCH) * pitch)  # There are too many streams.

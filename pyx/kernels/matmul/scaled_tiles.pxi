# The micro-kernels: each chunk is summed in int32, and its sums are scaled and added in float32.
#
# They take a float Block whose weights are a taken panel, and a table of taken rows.

cdef enum:
    TILE_ROWS = 6
    BAND_ROWS = 10 * TILE_ROWS  # Their totals wait on the stack from one chunk to the next.
    UNROLLED = DEPTH_MULTIPLE // 2

# Some rows, and a stretch of depth that lies in one chunk of theirs and one of the panel's.
ctypedef struct Stretch:
    const char** taken
    char** outputs  # NULL while the results are to stay in `totals`.
    vf* totals
    const vf* earlier  # The totals so far, or with a step of 0 the bias.
    const vi* pairs
    const vf* scales
    Py_ssize_t rows, earlier_step, chunk, end, size  # The last two are in bytes of a row.
    Py_ssize_t apart  # Between the streams along which the next panel is fetched.
    float low, high
    bint clamps, has_residual


cdef inline int tallest(int vectors) noexcept nogil:
    """Narrower vectors than AVX2's get no tiles: NEON multiplies int16 no faster than float32."""
    if LANES < 8 or 5 * vectors + 1 > REGISTERS:
        return 0
    return TILE_ROWS if (TILE_ROWS + 1) * vectors + 2 <= REGISTERS else 4


cdef inline void add_pairs(vi* sums, const char** inputs, Py_ssize_t at, const vi* line, int rows,
                           int vectors) noexcept nogil:
    """The last vector stays in memory if there is no register for it."""
    cdef int row, v, held = min(vectors, REGISTERS - 2 - rows * vectors)
    cdef vi[4] weights
    cdef vi unit
    for v in range(vectors):
        if v < held:
            weights[v] = vi_load(line + v)
    for row in range(rows):
        unit = vi_broadcast(inputs[row] + at)
        for v in range(vectors):
            if v < held:
                sums[row * vectors + v] = vi_add_pairs(sums[row * vectors + v], unit, weights[v])
            else:
                sums[row * vectors + v] = vi_add_pairs_at(sums[row * vectors + v], unit, line + v)


cdef inline void sum_pairs(vi* sums, Block* b, const Stretch* s, const char** taken, int rows,
                           int vectors) noexcept nogil:
    cdef const char* inputs[TILE_ROWS]
    cdef const char* ahead = b.ahead
    cdef const vi* line = s.pairs
    cdef Py_ssize_t ahead_step = b.ahead_step, apart = s.apart, at = -s.size
    cdef int i
    for i in range(rows):
        inputs[i] = opaque(taken[i] + s.end)
    for i in range(rows * vectors):
        sums[i] = vi_set(0)
    while True:
        for i in range(UNROLLED):
            add_pairs(sums, inputs, at + 4 * i, line + i * vectors, rows, vectors)
            if i == 0 or LANES > 8:
                prefetch_far(ahead + i * apart)
        ahead += ahead_step
        line += UNROLLED * vectors
        at += 4 * UNROLLED
        if at == 0:
            break
    b.ahead = ahead


cdef inline void scaled_tile(Block* b, const Stretch* s, Py_ssize_t first, int rows,
                             int vectors) noexcept nogil:
    cdef vi[TILE_ROWS * 4] sums
    cdef vf[TILE_ROWS * 4] totals
    cdef const vf* earlier
    cdef char* target
    cdef vf scale
    cdef int row, v, i
    if s.outputs != NULL:
        for row in range(rows):
            for i in range((vectors * VECTOR_BYTES + CACHE_LINE - 1) // CACHE_LINE):
                target = s.outputs[first + row] + b.output_offset + i * CACHE_LINE
                prefetch_to_write(target)
                if s.has_residual:
                    prefetch(target + b.residual_offset)
    sum_pairs(sums, b, s, s.taken + first, rows, vectors)
    earlier = s.earlier + first * s.earlier_step
    for row in range(rows):
        scale = vf_broadcast(scale_of(s.taken[first + row], s.chunk))
        for v in range(vectors):
            i = row * vectors + v
            totals[i] = in_register(vf_fma(vf_load(earlier + v), scale,
                                           vf_from_int(sums[i]) * vf_load(s.scales + v)))
        earlier += s.earlier_step
    if s.outputs == NULL:
        target = <char*>(s.totals + first * vectors)
        for i in range(rows * vectors):
            vf_store(target + i * VECTOR_BYTES, totals[i])
        return
    cdef char** outputs = s.outputs + first
    cdef Py_ssize_t offset = b.output_offset
    if s.has_residual:
        for i in range(rows * vectors):
            totals[i] = totals[i] + vf_load(outputs[i // vectors] + offset + b.residual_offset
                                            + i % vectors * VECTOR_BYTES)
    if s.clamps:
        for i in range(rows * vectors):
            totals[i] = vf_clamp(totals[i], vf_set(s.low), vf_set(s.high))
    for row in range(rows):
        target = outputs[row] + offset
        for v in range(vectors):
            vf_store(target + v * VECTOR_BYTES, totals[row * vectors + v])


cdef inline void scaled_tiles(Block* b, const Stretch* s, int vectors) noexcept nogil:
    cdef Py_ssize_t first = 0
    if not tallest(vectors):
        return
    while tallest(vectors) == TILE_ROWS and first + TILE_ROWS <= s.rows:
        scaled_tile(b, s, first, TILE_ROWS, vectors)
        first += TILE_ROWS
    while first + 4 <= s.rows:
        scaled_tile(b, s, first, 4, vectors)
        first += 4
    if first + 2 <= s.rows:
        scaled_tile(b, s, first, 2, vectors)
        first += 2
    if first < s.rows:
        scaled_tile(b, s, first, 1, vectors)


cdef void tiles_of_1(Block* b, const Stretch* s) noexcept nogil:
    scaled_tiles(b, s, 1)


cdef void tiles_of_2(Block* b, const Stretch* s) noexcept nogil:
    scaled_tiles(b, s, 2)


cdef void tiles_of_3(Block* b, const Stretch* s) noexcept nogil:
    scaled_tiles(b, s, 3)


cdef void tiles_of_4(Block* b, const Stretch* s) noexcept nogil:
    scaled_tiles(b, s, 4)


ctypedef void (*Tiles)(Block* b, const Stretch* s) noexcept nogil
cdef Tiles[4] TILES = [tiles_of_1, tiles_of_2, tiles_of_3, tiles_of_4]


cdef void sum_chunks(Block* b, Stretch* s, const vf* bias, char** outputs) noexcept nogil:
    """The rows' chunks lie as the panel's do, unless there is an offset."""
    cdef Py_ssize_t at = 0, count, start, depth = b.segments * b.depth
    s.earlier, s.earlier_step = bias, 0
    while at < depth:
        start = at + b.input_offset // 4
        count = min(depth - at, CHUNK - max(at % CHUNK, start % CHUNK))
        s.pairs = <const vi*>b.weights + pair_line(at) * b.vectors
        s.scales = <const vf*>b.weights + (pair_line(at - at % CHUNK) - 1) * b.vectors
        s.chunk, s.size = start // CHUNK, 2 * round_up(count, DEPTH_MULTIPLE)
        s.end, s.outputs = 2 * start + s.size, outputs if at + count == depth else NULL
        TILES[b.vectors - 1](b, s)
        s.earlier, s.earlier_step = s.totals, b.vectors
        at += count


cdef void add_float_products(vf* totals, const Block* b, const char** taken, Py_ssize_t first,
                             int rows) noexcept nogil:
    """The path of what could not be scaled."""
    cdef const float* inputs[TILE_ROWS]
    cdef vf[CHUNK] lines
    cdef vf[TILE_ROWS] sums
    cdef Py_ssize_t i, count, at = 0, depth = b.segments * b.depth
    cdef int row, own, v
    while at < depth:
        count = min(CHUNK - at % CHUNK, b.depth - at % b.depth)
        for row in range(TILE_ROWS):
            own = min(row, rows - 1)
            inputs[row] = <const float*>(
                head_of(taken[first + own]).floats if at < b.depth
                else b.inputs[at // b.depth * b.table_pitch + first + own])
            inputs[row] += b.input_offset // 4 + at % b.depth
        for v in range(b.vectors):
            restore_columns(lines, b.weights, b.vectors, v, depth, at, count)
            for row in range(TILE_ROWS):
                sums[row] = vf_set(0)
            for i in range(count):
                for row in range(TILE_ROWS):
                    sums[row] = vf_fma(sums[row], lines[i], vf_broadcast(inputs[row] + i))
            for row in range(TILE_ROWS):
                if row < rows:
                    totals[row * b.vectors + v] += sums[row]
        at += count


cdef void redo_in_floats(const Block* b, const Stretch* s, const vf* bias, const char** taken,
                         Py_ssize_t first, bint are_all) noexcept nogil:
    """Only the rows that need it, so that none's bits depend on its neighbours."""
    cdef vf[TILE_ROWS * 4] redone
    cdef Py_ssize_t tile, start, row, rows
    cdef bint[TILE_ROWS] needs
    cdef bint any_needs
    for tile in range(ceil_div(s.rows, TILE_ROWS)):
        start, any_needs = tile * TILE_ROWS, False
        rows = min(s.rows - start, <Py_ssize_t>TILE_ROWS)
        for row in range(rows):
            needs[row] = are_all or not head_of(s.taken[start + row]).is_scaled
            any_needs |= needs[row]
            memcpy(redone + row * b.vectors, bias, b.vectors * VECTOR_BYTES)
        if any_needs:
            add_float_products(redone, b, taken, first + start, <int>rows)
        for row in range(rows):
            if needs[row]:
                memcpy(s.totals + (start + row) * b.vectors, redone + row * b.vectors,
                       b.vectors * VECTOR_BYTES)


cdef void store_totals(const Block* b, const Stretch* s, char** outputs) noexcept nogil:
    """For ragged panels, and after the float path."""
    cdef vf value, low = vf_set(s.low), high = vf_set(s.high)
    cdef Py_ssize_t row, v, vectors = b.vectors, columns = b.columns
    cdef char* target
    for row in range(s.rows):
        for v in range(vectors):
            target = outputs[row] + b.output_offset + v * VECTOR_BYTES
            value = s.totals[row * vectors + v]
            if s.has_residual:
                value = value + vf_load_upto(target + b.residual_offset, columns - v * LANES)
            vf_store_upto(target, vf_clamp(value, low, high), columns - v * LANES)


cdef void multiply_taken(Block* b, const char** taken, bint rows_are_scaled) noexcept nogil:
    """Meanwhile it fetches what `b.ahead` points at, which is a panel like its own."""
    cdef vf[BAND_ROWS * 4] totals
    cdef vf[4] bias
    cdef Stretch s
    cdef Py_ssize_t v, first = 0, pace = b.vectors * VECTOR_BYTES * (1 if LANES > 8 else UNROLLED)
    cdef bint is_bare = b.table == NULL, has_pairs = b.depth and not holds_floats(b.weights)
    cdef bint are_scaled = has_pairs and rows_are_scaled
    cdef bint is_direct = are_scaled and b.columns == b.vectors * LANES
    b.ahead_step = min(ceil_div(pace * tallest(b.vectors), max(b.rows, 1)), <Py_ssize_t>CACHE_LINE)
    s.apart = pair_line(b.segments * b.depth) * b.vectors * VECTOR_BYTES // UNROLLED
    for v in range(b.vectors):
        bias[v] = vf_set(0) if is_bare else vf_load(b.table + v * VECTOR_BYTES)
    s.low, s.high = -INFINITY if is_bare else b.low, INFINITY if is_bare else b.high
    s.clamps = s.low != -INFINITY or s.high != INFINITY
    s.totals, s.has_residual = totals, not is_bare and b.has_residual
    while first < b.rows:
        s.taken, s.rows = taken + first, min(b.rows - first, <Py_ssize_t>BAND_ROWS)
        if has_pairs:
            sum_chunks(b, &s, bias, b.outputs + first if is_direct else NULL)
        if not are_scaled:
            redo_in_floats(b, &s, bias, taken, first, not has_pairs)
        if not is_direct:
            store_totals(b, &s, b.outputs + first)
        first += s.rows


cdef inline bint are_all_scaled(const Block* b, const char** taken) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(b.rows if b.depth else 0):
        if not head_of(taken[row]).is_scaled:
            return False
    return True


cdef void multiply(Block* b) noexcept nogil:
    b.ahead = b.weights
    multiply_taken(b, b.inputs, are_all_scaled(b, b.inputs))

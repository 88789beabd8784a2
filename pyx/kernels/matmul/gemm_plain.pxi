# The usual float32 tiles of a target with 16 registers. The general ones, for the sake of rarer
# cases, have several loops and move their sums between them, which a shallow layer feels.

cdef float[3 * 16] NO_BIAS


cdef inline void sum_segment(vf* sums, const char** table, const char** weights,
                             const char** ahead, const Block* b, Py_ssize_t ahead_step, int rows,
                             int vectors, int unrolled) noexcept nogil:
    cdef const char* inputs[8]
    cdef Py_ssize_t at = b.input_offset, end = at + 4 * b.depth
    cdef int row, lane
    for row in range(rows):
        inputs[row] = table[row]
    while True:
        for lane in range(unrolled):
            step_tile(sums, inputs, at + 4 * lane, weights[0] + lane * vectors * VECTOR_BYTES,
                      FLOATS, rows, vectors, False)
            if lane % 2 == 0:
                prefetch_far(ahead[0])
                ahead[0] += ahead_step
        weights[0] += unrolled * vectors * VECTOR_BYTES
        at += 4 * unrolled
        if at == end:
            return


cdef inline Py_ssize_t plain_tiles_as(Block* b, int rows, int vectors, int unrolled) noexcept nogil:
    if REGISTERS > 16:
        return 0
    cdef bint is_bare = b.table == NULL
    cdef bint has_low = not is_bare and b.low != -INFINITY
    cdef bint has_high = not is_bare and b.high != INFINITY
    cdef bint has_residual = not is_bare and b.has_residual
    cdef const char* bias = <const char*>NO_BIAS if is_bare else b.table
    cdef Py_ssize_t ahead_step = min(unrolled * b.ahead_step // 2, <Py_ssize_t>CACHE_LINE)
    cdef Py_ssize_t segments, first = 0
    cdef const char* ahead = b.ahead
    cdef const char* weights
    cdef const char** table
    cdef char** outputs
    cdef vf[12] sums
    cdef int i
    while first + rows <= b.rows:
        for i in range(rows * vectors):
            sums[i] = vf_load(bias + i % vectors * VECTOR_BYTES)
        fetch_outputs(b, first, rows, vectors * VECTOR_BYTES)
        table, weights, segments = b.inputs + first, b.weights, b.segments
        while True:
            sum_segment(sums, table, &weights, &ahead, b, ahead_step, rows, vectors, unrolled)
            table, segments = table + b.table_pitch, segments - 1
            if segments == 0:
                break
        outputs = b.outputs + first
        if has_residual:
            add_residual(sums, outputs, b.output_offset + b.residual_offset, LANES, rows, vectors)
        if has_low:  # bound_sums would hold both bounds in registers, and the tile would spill.
            for i in range(rows * vectors):
                sums[i] = vf_max(vf_set(b.low), sums[i])
        if has_high:
            for i in range(rows * vectors):
                sums[i] = vf_min(vf_set(b.high), sums[i])
        store_sums(sums, outputs, b.output_offset, LANES, -INFINITY, INFINITY, rows, vectors, False)
        first += rows
    b.ahead = ahead
    return first


cdef Py_ssize_t plain_8x1(Block* b) noexcept nogil:
    return plain_tiles_as(b, 8, 1, 4)


cdef Py_ssize_t plain_6x2(Block* b) noexcept nogil:
    return plain_tiles_as(b, 6, 2, 4)


cdef Py_ssize_t plain_4x3(Block* b) noexcept nogil:
    return plain_tiles_as(b, 4, 3, 4)


cdef Py_ssize_t triples_8x1(Block* b) noexcept nogil:
    return plain_tiles_as(b, 8, 1, 3)


cdef Py_ssize_t triples_6x2(Block* b) noexcept nogil:
    return plain_tiles_as(b, 6, 2, 3)


cdef Py_ssize_t triples_4x3(Block* b) noexcept nogil:
    return plain_tiles_as(b, 4, 3, 3)


ctypedef Py_ssize_t (*PlainTiles)(Block* b) noexcept nogil

# By vectors - 1. Triples are for the filter rows of an image in colour.
cdef PlainTiles[3] PLAIN = [plain_8x1, plain_6x2, plain_4x3]
cdef PlainTiles[3] TRIPLES = [triples_8x1, triples_6x2, triples_4x3]


cdef inline Py_ssize_t plain_tiles(Block* b) noexcept nogil:
    """Runs the whole tiles of a block that suits them, and returns the first row that is left."""
    cdef bint stores_vectors = b.table == NULL or (
        b.table != RESUMED and b.itemsize == 4 and b.columns == b.vectors * LANES)
    cdef bint fetches_enough = 2 * b.ahead_step <= CACHE_LINE or b.fetches == OUTPUTS
    if not (REGISTERS == 16 and b.form == FLOATS and b.vectors <= 3 and b.segments and b.depth
            and stores_vectors and fetches_enough):
        return 0
    if b.depth % 4 == 0:
        return PLAIN[b.vectors - 1](b)
    return TRIPLES[b.vectors - 1](b) if b.depth % 3 == 0 else 0

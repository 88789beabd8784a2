# One register tile: how its sums start, and how they are stored. Needs `sum_products`.

# As a float32 Block's table, starts each sum from its output, where an earlier Block left it.
cdef const char* RESUMED = "resumed"


cdef inline void fetch_outputs(const Block* b, Py_ssize_t first, int rows, int size) noexcept nogil:
    """A tile's stores come all at once, and would otherwise wait for their lines in turn."""
    cdef int row, line
    if b.fetches == OUTPUTS:
        return
    for row in range(rows):
        for line in range((size + CACHE_LINE - 1) // CACHE_LINE):
            prefetch(b.outputs[first + row] + b.output_offset + line * CACHE_LINE)


cdef void finish_floats(const Block* b, Py_ssize_t first, int rows, const vf* sums) noexcept nogil:
    """The store for float16."""
    cdef int row, v, lanes
    cdef char* target
    cdef vf value
    for row in range(rows):
        for v in range(b.vectors):
            target = b.outputs[first + row] + b.output_offset + v * LANES * b.itemsize
            lanes, value = min(<int>LANES, b.columns - v * LANES), sums[row * b.vectors + v]
            if b.has_residual:
                value = value + load_floats(target + b.residual_offset, b.itemsize, lanes)
            store_floats(target, vf_clamp(value, vf_set(b.low), vf_set(b.high)), b.itemsize, lanes)


cdef void reload_sums(const Block* b, Py_ssize_t first, int rows, vf* sums) noexcept nogil:
    cdef int row, v
    for row in range(rows):
        for v in range(b.vectors):
            sums[row * b.vectors + v] = vf_load_upto(
                b.outputs[first + row] + b.output_offset + v * VECTOR_BYTES, b.columns - v * LANES)


cdef inline void add_residual(vf* sums, char** outputs, Py_ssize_t offset, Py_ssize_t lanes,
                              int rows, int vectors) noexcept nogil:
    """The last vector of each row has `lanes`."""
    cdef int row, v
    cdef const char* source
    for row in range(rows):
        for v in range(vectors):
            source = outputs[row] + offset + v * VECTOR_BYTES
            # As at the end of `sum_products`, this keeps moves out of its loop.
            sums[row * vectors + v] = in_register(sums[row * vectors + v])
            sums[row * vectors + v] += (vf_load_n(source, lanes) if v == vectors - 1 and (
                HAS_MASKS or lanes < LANES) else vf_load(source))


cdef inline void bound_sums(vf* sums, float low, float high, int count) noexcept nogil:
    """Bounds share their ports with the products, which a shallow tile feels."""
    cdef int i
    if low != -INFINITY:
        for i in range(count):
            sums[i] = vf_max(vf_set(low), sums[i])
    if high != INFINITY:
        for i in range(count):
            sums[i] = vf_min(vf_set(high), sums[i])


cdef void store_ends(char** outputs, Py_ssize_t offset, const vf* ends, Py_ssize_t lanes,
                     int rows) noexcept nogil:
    """Where there are no masks, the last vectors of a ragged panel."""
    cdef int row
    if 2 * lanes == LANES:
        for row in range(rows):
            vf_store_n(outputs[row] + offset, ends[row], LANES // 2)
    else:
        for row in range(rows):
            copy_short(outputs[row] + offset, ends + row, 4 * lanes)


cdef inline void store_sums(vf* sums, char** outputs, Py_ssize_t offset, Py_ssize_t lanes,
                            float low, float high, int rows, int vectors,
                            bint narrow) noexcept nogil:
    cdef vf[8] ends
    cdef vf value
    cdef int row, v, last = vectors - 1
    cdef char* target
    if REGISTERS == 16:  # With more sums, this fills their loop with moves.
        bound_sums(sums, low, high, rows * vectors)
    for row in range(rows):
        target = outputs[row] + offset
        for v in range(vectors):
            value = sums[row * vectors + v]
            if REGISTERS > 16:
                value = vf_clamp(value, vf_set(low), vf_set(high))
            if v < last:
                vf_store(target + v * VECTOR_BYTES, value)
            elif narrow:
                vf_store_low(target + v * VECTOR_BYTES, value, lanes)
            elif HAS_MASKS:
                vf_store_n(target + v * VECTOR_BYTES, value, lanes)
            elif lanes == LANES:
                vf_store(target + v * VECTOR_BYTES, value)
            else:
                ends[row] = value
    if not HAS_MASKS and lanes < LANES:
        store_ends(outputs, offset + last * VECTOR_BYTES, ends, lanes, rows)


cdef inline void float_tile(Block* b, Py_ssize_t first, int rows, int vectors,
                            bint narrow) noexcept nogil:
    cdef vf[24] sums
    cdef vf[24] spilled
    cdef vf bias
    cdef int i, row, v, last = vectors - 1
    cdef char* target
    if b.table == RESUMED:
        reload_sums(b, first, rows, spilled)
        for i in range(rows * vectors):
            sums[i] = spilled[i]
    else:
        for v in range(vectors):
            bias = vf_load(b.table + v * VECTOR_BYTES) if b.table != NULL else vf_set(0)
            for row in range(rows):
                sums[row * vectors + v] = bias
    fetch_outputs(b, first, rows, vectors * VECTOR_BYTES)
    sum_products(&sums[0], b, first, FLOATS, rows, vectors, narrow)
    cdef char** outputs = b.outputs + first
    cdef Py_ssize_t offset = b.output_offset, lanes = b.columns - last * LANES
    if b.table == NULL:
        for row in range(rows):
            target = outputs[row] + offset
            for v in range(vectors):
                vf_store(target + v * VECTOR_BYTES, sums[row * vectors + v])
    elif b.itemsize == 4:
        if b.has_residual:
            add_residual(sums, outputs, offset + b.residual_offset, lanes, rows, vectors)
        store_sums(sums, outputs, offset, lanes, b.low, b.high, rows, vectors, narrow)
    else:
        for i in range(rows * vectors):
            spilled[i] = sums[i]
        finish_floats(b, first, rows, spilled)


cdef void copy_rows(const Block* b, Py_ssize_t first, int rows, const char* values) noexcept nogil:
    """The store for ragged panels: of raw sums, and of bytes where there are no masks."""
    cdef Py_ssize_t row, part, done, size = b.columns * b.itemsize
    cdef Py_ssize_t offset = b.output_offset, pitch = b.vectors * LANES * b.itemsize
    cdef char** outputs = b.outputs + first
    if size <= VECTOR_BYTES:
        for row in range(rows):
            copy_short(outputs[row] + offset, values + row * pitch, size)
        return
    for row in range(rows):
        for part in range(ceil_div(size, VECTOR_BYTES)):
            done = part * VECTOR_BYTES
            copy_short(outputs[row] + offset + done, values + row * pitch + done,
                       min(size - done, <Py_ssize_t>VECTOR_BYTES))


cdef inline void integer_tile(Block* b, Py_ssize_t first, int form, int rows, int vectors,
                              bint narrow) noexcept nogil:
    cdef const vi* table = <const vi*>b.table
    cdef vi[24] sums
    cdef vi[24] spilled
    cdef vb[6] narrowed
    cdef int i, row, v, last = vectors - 1
    cdef char* target
    for i in range(rows * vectors):
        sums[i] = table[i % vectors * PLANES + BIAS]
    if b.row_terms != NULL:
        for i in range(rows * vectors):
            sums[i] = vi_add(sums[i], vi_broadcast(b.row_terms + first + i // vectors))
    fetch_outputs(b, first, rows, vectors * LANES)
    sum_products(&sums[0], b, first, form, rows, vectors, narrow)
    if b.itemsize == 4 and b.columns == vectors * LANES:
        for row in range(rows):
            target = b.outputs[first + row] + b.output_offset
            for v in range(vectors):
                vi_store(target + v * VECTOR_BYTES, sums[row * vectors + v])
        return
    if b.itemsize == 4:
        for i in range(rows * vectors):
            spilled[i] = sums[i]
        copy_rows(b, first, rows, <char*>spilled)
        return
    requantize(<const Stage*>b.stage, <const vi*>opaque(b.table), sums, rows * vectors, vectors,
               narrowed)
    cdef char** outputs = b.outputs + first
    cdef Py_ssize_t offset = b.output_offset, lanes = b.columns - last * LANES
    if not HAS_MASKS and lanes < LANES:
        for i in range((rows * vectors + 3) // 4):
            spilled[i] = vi_from_bytes(narrowed[i])
        copy_rows(b, first, rows, <char*>spilled)
        return
    for row in range(rows):
        target = outputs[row] + offset
        if vectors == 4 and HAS_MASKS:
            vb_store_n(target, narrowed[row], 3 * LANES + lanes)
        elif vectors == 4:
            vb_store(target, narrowed[row])
        elif vectors == 2 and not HAS_MASKS:
            vb_store_half(target, narrowed[row // 2], row % 2)
        else:
            for v in range(vectors):
                i = row * vectors + v
                if HAS_MASKS and v == last:
                    vb_store_quarter_n(target + v * LANES, narrowed[i // 4], i % 4, lanes)
                else:
                    vb_store_quarter(target + v * LANES, narrowed[i // 4], i % 4)

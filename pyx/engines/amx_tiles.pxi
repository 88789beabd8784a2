# The products. Tiles 0 to 3 hold 32 rows by 32 columns of sums, 4 and 5 the rows' next line, and 6
# and 7 the weights. While one set of sums is computed, vectors finish and store the one before.
#
# An operand's tile is zeroed after its last use. While a core's other hyperthread is awake, each
# tile that holds anything slows the rest, as if they were renamed from one small pool: on Sapphire
# Rapids the three products of a step then take 320 ns, and 210 so. Otherwise both take 88.

ctypedef struct Pipeline:
    const Py_ssize_t* offsets  # Of each step's line in a row. If NULL, they adjoin.
    Py_ssize_t steps, pitch, low_offset
    int kind
    bint is_signed
    bint streams_weights  # Of bytes, so that the rows stay in L1. Split operands are too large to.
    Ending ending
    Store store
    Py_ssize_t share  # How many rows are finished at each step.
    Ahead weights, inputs
    Destination waiting
    Py_ssize_t finished  # How many of the waiting rows are.
    char* sums  # Theirs. The next go to `spare`.
    char* spare
    char[8 * TILE_BYTES + LINE] space
    vi[SPAN_VECTORS * PLANES] ragged_table


cdef inline void start_pipeline(Pipeline* p, int kind, Py_ssize_t steps,
                                bint has_terms) noexcept nogil:
    """Once its `ending` is set."""
    p.kind, p.steps, p.offsets, p.waiting.rows, p.finished = kind, steps, NULL, 0, 0
    p.sums = p.space + (-<size_t>p.space) % LINE
    p.spare = p.sums + 4 * TILE_BYTES
    p.store = store_for(&p.ending, kind, has_terms)
    p.share = 4 if steps >= 8 else 2 * ceil_div(SIDE, max(steps, 1))
    p.weights = p.inputs = paced(NULL, 0, 1)
    p.is_signed = p.streams_weights = False


cdef inline void finish_rows(Pipeline* p, Py_ssize_t count) noexcept nogil:
    """The next few of those that wait."""
    cdef Range rows = Range(p.finished, min(p.finished + count, p.waiting.rows))
    if rows.start < rows.end:
        p.finished = rows.end
        p.store(&p.ending, &p.waiting, <const vi*>p.sums, rows)


cdef inline void drain(Pipeline* p) noexcept nogil:
    finish_rows(p, SPAN)


cdef inline void fetch_outputs(const Pipeline* p, const Destination* to, Py_ssize_t first,
                               Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t row
    cdef const char* target
    for row in range(first, min(first + count, to.rows)):
        if to.outputs[row] != NULL:
            target = to.outputs[row] + to.offset
            prefetch_to_write(target)
            prefetch_to_write(target + LINE)
            if p.ending.has_residual:
                prefetch(target + p.ending.residual_offset)
                prefetch(target + p.ending.residual_offset + LINE)


cdef inline void step(const char* rows, Py_ssize_t pitch, const char* weights, Py_ssize_t apart,
                      bint is_tall, bint is_wide, int kind, bint is_signed,
                      bint streams_weights) noexcept nogil:
    """Leaves the weights of a split product loaded."""
    tile_read(kind == SPLIT_BFLOATS, 4, rows, pitch)
    tile_read(streams_weights, 6, weights, LINE)
    tile_dot(kind == BYTES, is_signed, 0, 4, 6)
    if is_wide:
        tile_read(streams_weights, 7, weights + apart, LINE)
        tile_dot(kind == BYTES, is_signed, 1, 4, 7)
    tile_zero(4)
    if is_tall:
        tile_read(kind == SPLIT_BFLOATS, 5, rows + SIDE * pitch, pitch)
        tile_dot(kind == BYTES, is_signed, 2, 5, 6)
    if kind != SPLIT_BFLOATS:
        tile_zero(6)
    if is_tall and is_wide:
        tile_dot(kind == BYTES, is_signed, 3, 5, 7)
    tile_zero(5)
    if kind != SPLIT_BFLOATS:
        tile_zero(7)


cdef inline void high_step(const char* rows, Py_ssize_t pitch, const char* low_weights,
                           Py_ssize_t apart, bint is_tall, bint is_wide) noexcept nogil:
    """The rows' high parts meet the weights that `step` left, and then the low ones."""
    tile_read(True, 4, rows, pitch)
    tile_dot_bfloats(0, 4, 6)
    if is_wide:
        tile_dot_bfloats(1, 4, 7)
    if is_tall:
        tile_read(True, 5, rows + SIDE * pitch, pitch)
        tile_dot_bfloats(2, 5, 6)
    tile_zero(6)
    if is_tall and is_wide:
        tile_dot_bfloats(3, 5, 7)
    tile_zero(7)
    tile_read(True, 6, low_weights, LINE)
    tile_dot_bfloats(0, 4, 6)
    if is_tall:
        tile_dot_bfloats(2, 5, 6)
    tile_zero(6)
    if is_wide:
        tile_read(True, 7, low_weights + apart, LINE)
        tile_dot_bfloats(1, 4, 7)
    tile_zero(4)
    if is_tall and is_wide:
        tile_dot_bfloats(3, 5, 7)
    tile_zero(5)
    tile_zero(7)


cdef inline void multiply_as(Pipeline* p, const char* rows, const char* weights,
                             const Destination* to, int kind, bint is_signed) noexcept nogil:
    cdef Py_ssize_t i, steps = p.steps, pitch = p.pitch, size = parts_of(kind) * TILE_BYTES
    cdef Py_ssize_t apart = steps * size
    cdef bint is_tall = to.rows > SIDE, is_wide = to.columns > SIDE
    cdef const char* line
    tile_zero(0)
    tile_zero(1)
    tile_zero(2)
    tile_zero(3)
    for i in range(steps):
        line = rows + (p.offsets[i] if p.offsets != NULL else i * parts_of(kind) * LINE)
        if kind == SPLIT_BFLOATS:
            step(line + p.low_offset, pitch, weights, apart, is_tall, is_wide, kind, False, True)
            high_step(line, pitch, weights + TILE_BYTES, apart, is_tall, is_wide)
        else:
            step(line, pitch, weights, apart, is_tall, is_wide, kind, is_signed,
                 kind == BYTES and p.streams_weights)
        weights += size
        if kind != BYTES:
            fetch_outputs(p, to, i * p.share, p.share)
        fetch_step(&p.weights)
        fetch_step(&p.inputs)
        if i:  # Stored tiles take a while to be readable.
            finish_rows(p, p.share)
    tile_store(0, p.spare, 2 * LINE)
    if is_wide:
        tile_store(1, p.spare + LINE, 2 * LINE)
    if is_tall:
        tile_store(2, p.spare + 2 * TILE_BYTES, 2 * LINE)
        if is_wide:
            tile_store(3, p.spare + 2 * TILE_BYTES + LINE, 2 * LINE)
    drain(p)
    p.sums, p.spare = p.spare, p.sums
    p.waiting, p.finished = to[0], 0


cdef void multiply_panel(Pipeline* p, const char* rows, const char* weights,
                         Destination panel) noexcept nogil:
    """Any number of rows, by up to SPAN columns. The last sums are left waiting."""
    cdef Py_ssize_t left = panel.rows
    cdef Py_ssize_t size = ceil_div(panel.columns, LANES) * VECTOR_BYTES
    if panel.table == NULL or size < 2 * LINE:  # Only a block's last panel can be ragged.
        memset(p.ragged_table, 0, sizeof(p.ragged_table) if p.kind == BYTES else 2 * LINE)
        if panel.table != NULL:
            memcpy(p.ragged_table, panel.table, size * (PLANES if p.kind == BYTES else 1))
        panel.table = <const char*>p.ragged_table
    while left > 0:
        panel.rows = min(left, <Py_ssize_t>SPAN)
        if p.is_signed:
            multiply_as(p, rows, weights, &panel, BYTES, True)
        elif p.kind == BYTES:
            multiply_as(p, rows, weights, &panel, BYTES, False)
        elif p.kind == BFLOATS:
            multiply_as(p, rows, weights, &panel, BFLOATS, False)
        else:
            multiply_as(p, rows, weights, &panel, SPLIT_BFLOATS, False)
        rows += SPAN * p.pitch
        panel.outputs += SPAN
        if panel.row_terms != NULL:
            panel.row_terms += SPAN
        left -= SPAN


cdef void sum_rows(int* terms, const Pipeline* p, const char* rows, Py_ssize_t count,
                   unsigned factor) noexcept nogil:
    """Each row's sum of bytes, times what the weights' zero point contributes for it."""
    cdef Py_ssize_t tile, i
    memset(p.sums, 1, LINE)
    tile_load(6, p.sums, 0)
    for tile in range(ceil_div(count, SIDE)):
        tile_zero(0)
        for i in range(p.steps):
            tile_load(4, rows + tile * SIDE * p.pitch + p.offsets[i], p.pitch)
            tile_dot(True, p.is_signed, 0, 4, 6)
        tile_store(0, p.sums, LINE)
        for i in range(min(count - tile * SIDE, <Py_ssize_t>SIDE)):
            terms[tile * SIDE + i] = <int>((<unsigned*>p.sums)[i * SIDE] * factor)

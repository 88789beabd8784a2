# The micro-kernels, which read rows of one segment.

include "matmul/gemm_stores.pxi"
include "matmul/gemm_shapes.pxi"


cdef inline Py_ssize_t plain_tiles(Block* b) noexcept nogil:
    return 0


cdef inline vi step(vi total, vi unit, vi weights, int form, bint low) noexcept nogil:
    return dot_units(total, unit, weights)


cdef inline Py_ssize_t sum_squares(vi* sums, Block* b, const char** inputs, int rows,
                                   int vectors) noexcept nogil:
    """Two rows by two units at a time. Returns how many units that took."""
    cdef const char* weights = b.weights
    cdef const char* ahead = b.ahead
    cdef Py_ssize_t ahead_step = 2 * b.ahead_step
    cdef Py_ssize_t at = b.input_offset, end = at + b.depth // 2 * 8
    cdef vi[24] squares
    cdef vi[3] units
    cdef vi columns
    cdef int pair, i, pairs = (rows + 1) // 2, width = 2 * vectors
    cdef int below = rows > 1  # A lone row is its own partner.
    for pair in range(pairs):
        for i in range(width):
            squares[pair * width + i] = zip_halves(
                sums[pair * width + i // 2], sums[pair * width + below * vectors + i // 2], i % 2)
    while at < end:
        for pair in range(pairs):
            units[pair] = load_two_rows(inputs[2 * pair] + at, inputs[2 * pair + below] + at)
        for i in range(width):
            columns = vi_load(weights + i * VECTOR_BYTES)
            for pair in range(pairs):
                squares[pair * width + i] = multiply_squares(squares[pair * width + i], units[pair],
                                                             columns)
        prefetch_far(ahead)
        ahead += ahead_step
        weights += width * VECTOR_BYTES
        at += 8
    b.ahead = ahead
    for i in range(rows * vectors):
        pair = i // width * width + i % vectors * 2
        sums[i] = zip_halves(squares[pair], squares[pair + 1], i // vectors % 2)
    return b.depth // 2 * 2


cdef inline void sum_units(vi* sums, Block* b, const char** inputs, Py_ssize_t done, int rows,
                           int vectors) noexcept nogil:
    cdef const char* weights = b.weights + done * vectors * VECTOR_BYTES
    cdef const char* ahead = b.ahead
    cdef Py_ssize_t ahead_step = b.ahead_step
    cdef Py_ssize_t at = b.input_offset + 4 * done, end = b.input_offset + 4 * b.depth
    cdef vi[4] panel
    cdef vi unit
    cdef int row, v
    while at < end:
        for v in range(vectors):
            panel[v] = vi_load(weights + v * VECTOR_BYTES)
        for row in range(rows):
            unit = vi_broadcast(inputs[row] + at)
            for v in range(vectors):
                sums[row * vectors + v] = dot_units(sums[row * vectors + v], unit, panel[v])
        prefetch_far(ahead)
        ahead += ahead_step
        weights += vectors * VECTOR_BYTES
        at += 4
    b.ahead = ahead


cdef inline void sum_products(void* sums, Block* b, Py_ssize_t first, int form, int rows,
                              int vectors, bint narrow) noexcept nogil:
    cdef const char* inputs[6]
    cdef vi[24] totals
    cdef Py_ssize_t done = 0
    cdef int i
    for i in range(rows):
        inputs[i] = b.inputs[first + i]
    for i in range(rows * vectors):
        totals[i] = vi_from_bits((<vf*>sums)[i]) if HAS_BFLOATS else (<vi*>sums)[i]
    if HAS_SQUARES:
        done = sum_squares(totals, b, inputs, rows, vectors)
    sum_units(totals, b, inputs, done, rows, vectors)
    for i in range(rows * vectors):
        if HAS_BFLOATS:
            (<vf*>sums)[i] = in_register(vf_from_bits(totals[i]))
        else:
            (<vi*>sums)[i] = vi_from_bits(in_register(vf_from_bits(totals[i])))


cdef inline bint fits_registers(int rows, int vectors) noexcept nogil:
    return rows <= 6 and rows * vectors + vectors + 1 <= ENGINE_REGISTERS


cdef inline Py_ssize_t whole_tiles(Block* b, Py_ssize_t first, int rows,
                                   int vectors) noexcept nogil:
    while first + rows <= b.rows:
        if HAS_BFLOATS:
            float_tile(b, first, rows, vectors, False)
        else:
            integer_tile(b, first, QUADS, rows, vectors, False)
        first += rows
    return first


ctypedef Py_ssize_t (*AnyTiles)(Block*, Py_ssize_t, int, int) noexcept nogil


cdef inline Py_ssize_t tiles(Block* b, Py_ssize_t first, int rows, int vectors,
                             bint narrow) noexcept nogil:
    """Runs whole tiles from row `first`, and returns the first row that is left."""
    if not fits_registers(rows, vectors):
        return first
    if IS_TWIN:  # One copy for every shape is quick to compile.
        return (<AnyTiles>opaque(<const char*>whole_tiles))(b, first, rows, vectors)
    return whole_tiles(b, first, rows, vectors)

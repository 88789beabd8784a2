# The micro-kernels. One loop over depth serves floats, pairs and quads.

from small_quads cimport HAS_SMALL_QUAD_DOT, vi_dot_small_quad
from split_args cimport CORRECTION_VECTORS

cdef enum:
    # Steps of a small float tile between two jumps, with half as many prefetches. A core that
    # issues four instructions a cycle, or shares its issue with a sibling, has none to spare.
    UNROLLED = 4

ctypedef fused Lanes:
    vf
    vi


cdef inline Lanes step(Lanes total, Lanes unit, Lanes weights, int form, bint low) noexcept nogil:
    if Lanes is vf:
        return vf_fma_low(total, weights, unit) if low else vf_fma_in_order(total, weights, unit)
    elif form == PAIRS:
        return vi_dot_pair_broadcast(total, unit, weights)
    elif HAS_SMALL_QUAD_DOT:
        return vi_dot_small_quad(total, unit, weights)
    else:
        return vi_dot_quad_low(total, unit, weights) if low else vi_dot_quad(total, unit, weights)


cdef inline Lanes broadcast(const char* unit, Lanes* like, bint low) noexcept nogil:
    if Lanes is vf:
        return vf_broadcast_low(unit) if low else vf_broadcast(unit)
    else:
        return vi_from_bits(vf_broadcast_low(unit)) if low else vi_broadcast(unit)


cdef inline Lanes lane_step(Lanes total, Lanes units, Lanes weights, int lane,
                            int form) noexcept nogil:
    if Lanes is vf:
        return vf_fma_lane(total, weights, units, lane)
    elif form == PAIRS:
        return vi_dot_pair_lane(total, units, weights, lane)
    else:
        return vi_dot_quad_lane(total, units, weights, lane)


cdef inline Lanes load_lanes(const char* source, Lanes* like) noexcept nogil:
    if Lanes is vf:
        return vf_load(source)
    else:
        return vi_load(source)


cdef inline void hold(Lanes* sums, int count) noexcept nogil:
    """Whatever uses the sums next must not decide their registers, or the loop fills with moves."""
    cdef int i
    for i in range(count):
        if Lanes is vf:
            sums[i] = in_register(sums[i])
        else:
            sums[i] = vi_from_bits(in_register(vf_from_bits(sums[i])))


cdef inline void step_tile(Lanes* sums, const char** inputs, Py_ssize_t at, const char* weights,
                           int form, int rows, int vectors, bint narrow) noexcept nogil:
    cdef Lanes[4] panel
    cdef Lanes unit
    cdef int row, v
    for v in range(vectors):
        panel[v] = load_lanes(weights + v * VECTOR_BYTES, sums)
    for row in range(rows):
        unit = broadcast(inputs[row] + at, sums, narrow and vectors == 1)
        for v in range(vectors):
            sums[row * vectors + v] = step(sums[row * vectors + v], unit, panel[v], form,
                                           narrow and v == vectors - 1)


cdef inline void sum_products(Lanes* sums, Block* b, Py_ssize_t first, int form, int rows,
                              int vectors, bint narrow) noexcept nogil:
    cdef const char** table = b.inputs + first
    cdef const char* weights = b.weights
    cdef const char* ahead = b.ahead
    cdef Py_ssize_t ahead_step = b.ahead_step
    cdef const char* inputs[8]
    cdef Lanes[8] units
    cdef Lanes[4] panel
    cdef Py_ssize_t _, at, end = b.input_offset + 4 * b.depth
    cdef bint unrolls = (form == FLOATS and DEPTH_PER_LOAD == 1 and not narrow
                         and rows * vectors in (8, 12) and rows >= (4 if REGISTERS == 16 else 8))
    cdef Py_ssize_t unrolled_end = end - 4 * (UNROLLED - 1) if 2 * ahead_step <= CACHE_LINE else 0
    cdef int row, v, lane
    if Lanes is vi:
        if HAS_SMALL_QUAD_DOT and form == QUADS and b.corrections != NULL:
            for row in range(rows):
                for v in range(vectors):
                    sums[row * vectors + v] = vi_add(sums[row * vectors + v], vi_load(
                        b.corrections + ((first + row) * CORRECTION_VECTORS + v) * VECTOR_BYTES))
    for _ in range(b.segments):
        for row in range(rows):
            inputs[row] = table[row]
        table += b.table_pitch
        at = b.input_offset
        while DEPTH_PER_LOAD > 1 and at + 4 * DEPTH_PER_LOAD <= end:
            for row in range(rows):
                units[row] = load_lanes(inputs[row] + at, sums)
            for lane in range(DEPTH_PER_LOAD):
                for v in range(vectors):
                    panel[0] = load_lanes(weights + (lane * vectors + v) * VECTOR_BYTES, sums)
                    for row in range(rows):
                        sums[row * vectors + v] = lane_step(sums[row * vectors + v], units[row],
                                                            panel[0], lane, form)
            prefetch_far(ahead)
            ahead += DEPTH_PER_LOAD * ahead_step
            weights += DEPTH_PER_LOAD * vectors * VECTOR_BYTES
            at += 4 * DEPTH_PER_LOAD
        while unrolls and at < unrolled_end:
            hold(sums, rows * vectors)
            for lane in range(UNROLLED):
                step_tile(sums, inputs, at + 4 * lane, weights + lane * vectors * VECTOR_BYTES,
                          form, rows, vectors, narrow)
                if lane % 2:
                    prefetch_far(ahead)
                    ahead += 2 * ahead_step
            weights += UNROLLED * vectors * VECTOR_BYTES
            at += 4 * UNROLLED
        while at < end:
            step_tile(sums, inputs, at, weights, form, rows, vectors, narrow)
            prefetch_far(ahead)
            ahead += ahead_step
            weights += vectors * VECTOR_BYTES
            at += 4
    b.ahead = ahead
    hold(sums, rows * vectors)


cdef inline bint fits_registers(int form, int rows, int vectors) noexcept nogil:
    if form == QUADS and not (HAS_QUAD_DOT or HAS_SMALL_QUAD_DOT and vectors <= 2):
        return False
    if DEPTH_PER_LOAD > 1:
        return rows * vectors + rows + 2 <= REGISTERS
    return rows * vectors + vectors + 1 + (form != FLOATS) <= REGISTERS


cdef inline Py_ssize_t tiles(Block* b, Py_ssize_t first, int rows, int vectors,
                             bint narrow) noexcept nogil:
    """Runs whole tiles from row `first`, and returns the first row that is left.

    In a narrow tile, only the low half of the last vector counts.
    """
    if b.form == FLOATS and fits_registers(FLOATS, rows, vectors):
        while first + rows <= b.rows:
            float_tile(b, first, rows, vectors, narrow)
            first += rows
    elif b.form == PAIRS and fits_registers(PAIRS, rows, vectors):
        while first + rows <= b.rows:
            integer_tile(b, first, PAIRS, rows, vectors, False)
            first += rows
    elif b.form == QUADS and fits_registers(QUADS, rows, vectors):
        while first + rows <= b.rows:
            integer_tile(b, first, QUADS, rows, vectors, narrow)
            first += rows
    return first

# From int32 sums to bytes, as a Stage says.

from libc.math cimport round as round_away
from libc.stdint cimport INT32_MIN, int32_t, uint32_t, uint64_t
from stage cimport *


cdef inline vi times_in_double(const vi* table, vi x) noexcept nogil:
    cdef const uint32_t* words = <const uint32_t*>table
    cdef int32_t[16] lanes
    cdef uint64_t bits
    cdef double product
    cdef int lane
    vi_store(lanes, x)
    for lane in range(LANES):
        bits = <uint64_t>words[LEFT * LANES + lane] << 32 | words[MULTIPLIER * LANES + lane]
        product = lanes[lane] * (<double*>&bits)[0]
        lanes[lane] = <int32_t>round_away(max(-1024.0, min(product, 1024.0)))
    return vi_load(lanes)


cdef inline vi times_fixed_point(const vi* table, vi x, bint saturates) noexcept nogil:
    """gemmlowp's two roundings: ties go upward in the product, then away from zero."""
    cdef vi y = vi_mul_q31(vi_shift_left(x, table[LEFT]), table[MULTIPLIER])
    if saturates:  # Only the overflow, (-2^31)^2, gives -2^31.
        y = vi_sub(y, vi_sub(vi_max(y, vi_set(INT32_MIN + 1)), y))
    # All but the last place of the shift, then a halving that rounds up. With no shift to make,
    # NEGATIVE is 0 and neither step does anything.
    y = vi_add_if_negative(y, table[NEGATIVE], y) >> table[RIGHT]
    return vi_sub(y, (y >> 1) & table[NEGATIVE])


cdef inline vi rescale(const Stage* stage, int kind, const vi* table, vi x) noexcept nogil:
    """Any sum, in the kinds that assume nothing; the result is clamped and recentred."""
    cdef vi offset = vi_set(stage.offset)
    cdef vf real
    if kind == FIXEDPOINT or kind == SATURATING_FIXEDPOINT:
        x = vi_add(times_fixed_point(table, x, kind == SATURATING_FIXEDPOINT), offset)
    elif kind == INTEGER:
        x = vi_mul(vi_add(x, offset), table[MULTIPLIER]) >> table[RIGHT]
    elif kind == FLOAT:
        real = vf_from_int(x) * vf_from_bits(table[MULTIPLIER])
        x = vi_add(vi_round(vf_clamp(real, vf_set(-2.0 ** 23), vf_set(2.0 ** 23))), offset)
    else:
        x = vi_add(times_in_double(table, x), offset)
    x = vi_min(vi_max(x, vi_set(stage.low)), vi_set(stage.high))
    return vi_sub(x, vi_set(stage.recentre))


# Called through an opaque pointer, so that it is not copied into every tile.
ctypedef void (*Rescale)(const Stage*, const vi*, vi*, int, int) noexcept nogil


cdef void rescale_in_memory(const Stage* stage, const vi* table, vi* sums, int count,
                            int vectors) noexcept nogil:
    cdef int row, v
    for row in range(count // vectors):
        for v in range(vectors):
            sums[0] = rescale(stage, stage.kind, table + v * PLANES, sums[0])
            sums += 1


cdef inline void requantize(const Stage* stage, const vi* table, vi* sums, int count, int vectors,
                            vb* narrowed) noexcept nogil:
    """Turns a register tile, whose rows are `vectors` wide, into bytes in the same order."""
    cdef vi[24] spilled
    cdef vi offset
    cdef const vi* own
    cdef int i, last = count - 1
    if stage.kind == BOUNDED_FLOAT:
        offset = vi_set(stage.offset - stage.recentre)
        for i in range(count):
            own = table + i % vectors * PLANES
            sums[i] = vi_add(vi_round(vf_from_int(sums[i]) * vf_from_bits(own[MULTIPLIER])), offset)
    elif stage.kind == BOUNDED_FIXEDPOINT:
        # With t = floor(x * m / 2^30), the two roundings make (t + 1 + 2^s - 2 * (t < 0)) >> s + 1.
        for i in range(count):
            own = table + i % vectors * PLANES
            sums[i] = vi_mul_high(vi_shift_left(sums[i], own[LEFT]), own[MULTIPLIER])
        if stage.low < stage.offset:  # Under a ReLU, negative results are clamped away.
            for i in range(count):
                sums[i] = vi_add_if_negative(sums[i], table[i % vectors * PLANES + NEGATIVE],
                                             sums[i])
        for i in range(count):
            own = table + i % vectors * PLANES
            sums[i] = vi_add(sums[i], own[ROUND]) >> own[RIGHT]
    else:
        for i in range(count):
            spilled[i] = sums[i]
        (<Rescale>opaque(<const char*>rescale_in_memory))(stage, table, spilled, count, vectors)
        for i in range(count):
            sums[i] = spilled[i]
    cdef vb low = vb_set(stage.low - stage.recentre), high = vb_set(stage.high - stage.recentre)
    cdef vb flip = vb_set(stage.recentre)
    for i in range((count + 3) // 4):
        narrowed[i] = vb_xor(flip, vb_clamp_signed(
            vb_narrow(sums[4 * i], sums[min(4 * i + 1, last)], sums[min(4 * i + 2, last)],
                      sums[min(4 * i + 3, last)]), low, high))

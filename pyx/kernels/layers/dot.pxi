# The product of two vectors, at each point of the window. A matrix product's kernel keeps a lane
# for each result, and would use only one.


cdef enum:
    DOT_RUN = 256 * LANES  # Sums restart after this many terms, so that errors stay small.


cdef struct DotArgs:
    Walk walk
    int64_t length


cdef inline vf dot_run(const float* a, const float* b, int64_t length) noexcept nogil:
    cdef vf[4] sums = [vf_set(0), vf_set(0), vf_set(0), vf_set(0)]
    cdef int64_t i = 0
    cdef int v
    while i + 4 * LANES <= length:
        for v in range(4):
            sums[v] = vf_fma(sums[v], vf_load(a + i + v * LANES), vf_load(b + i + v * LANES))
        i += 4 * LANES
    while i < length:
        sums[0] = vf_fma(sums[0], vf_load_upto(a + i, length - i), vf_load_upto(b + i, length - i))
        i += LANES
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef void dot_plane(const void* arguments, Plane p) noexcept nogil:
    cdef int64_t row, column, i, length = (<const DotArgs*>arguments).length
    cdef const float* a
    cdef const float* b
    cdef vf total
    for row in range(p.rows):
        for column in range(p.columns):
            a, b = <const float*>element(p.a, row, column), <const float*>element(p.b, row, column)
            total, i = vf_set(0), 0
            while i < length:
                total = total + dot_run(a + i, b + i, min(length - i, <int64_t>DOT_RUN))
                i += DOT_RUN
            vf_store_n(element(p.out, row, column), vf_total(total), 1)

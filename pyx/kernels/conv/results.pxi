# From float32 sums in working space to the output, with the residual and the clamp.

from epilogue cimport Epilogue, Finish, Results


cdef inline void store_result(char* target, vf value, vf low, vf high, bint has_residual,
                              Py_ssize_t residual_offset, int itemsize,
                              Py_ssize_t lanes) noexcept nogil:
    if has_residual:
        value = value + load_floats(target + residual_offset, itemsize, lanes)
    store_floats(target, vf_clamp(value, low, high), itemsize, lanes)


cdef inline void store_results(Results to, const float* results, Py_ssize_t pitch,
                               const Epilogue* epilogue, Py_ssize_t residual_offset,
                               int itemsize) noexcept nogil:
    """Reads on past the end of each row, up to a whole vector."""
    cdef vf low = vf_set(epilogue.low), high = vf_set(epilogue.high)
    cdef bint has_residual = epilogue.residual
    cdef Py_ssize_t _, at, rest = to.columns & (LANES - 1), whole = to.columns - rest
    for _ in range(to.rows):
        at = 0
        while at < whole:
            store_result(to.data + at * itemsize, vf_load(results + at), low, high, has_residual,
                         residual_offset, itemsize, LANES)
            at += LANES
        if rest:
            store_result(to.data + at * itemsize, vf_load(results + at), low, high, has_residual,
                         residual_offset, itemsize, rest)
        to.data, results = to.data + to.row_stride, results + pitch

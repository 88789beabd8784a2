# Vectors of float32 or float16 elements.


cdef inline vf load_floats(const char* source, int itemsize, Py_ssize_t count) noexcept nogil:
    """The first `count` lanes, from float32 or float16."""
    if itemsize == 2:
        return vf_load_half(source) if count == LANES else vf_load_half_n(source, count)
    return vf_load(source) if count == LANES else vf_load_n(source, count)


cdef inline void store_floats(char* target, vf value, int itemsize,
                              Py_ssize_t count) noexcept nogil:
    if itemsize == 2:
        if count == LANES:
            vf_store_half(target, value)
        else:
            vf_store_half_n(target, value, count)
    elif count == LANES:
        vf_store(target, value)
    else:
        vf_store_n(target, value, count)

# Ranges of a convolution's axes, and float elements.

from geometry cimport Axis, Geometry
from routine cimport Dimension

ctypedef struct Range:
    Py_ssize_t start, end


cdef inline Range clipped(const Dimension* dim, Py_ssize_t size) noexcept nogil:
    return Range(dim.start, min(dim.end, size))


cdef inline Range inputs_of(const Axis* axis, Range outputs) noexcept nogil:
    """The inputs that exist, among those that the outputs span."""
    cdef Py_ssize_t last = (outputs.end - 1) * axis.stride + (axis.kernel - 1) * axis.dilation
    return Range(max(0, outputs.start * axis.stride - axis.pad),
                 min(axis.size, last - axis.pad + 1))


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

# Ranges of a convolution's axes.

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

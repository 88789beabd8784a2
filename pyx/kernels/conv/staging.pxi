# Where a band's inputs come from, and where each tap finds them once they are staged.

from libc.string cimport memset
from routine cimport ceil_div
from staged_args cimport *

# Outputs, and the inputs that exist among those they read.
ctypedef struct Band:
    Range y, x, rows, columns

# One phase of an axis: `count` values from input `first` on, of which the `present` are no padding.
ctypedef struct Samples:
    Py_ssize_t first, count
    Range present


cdef inline Py_ssize_t strides_in(Py_ssize_t distance, Py_ssize_t stride) noexcept nogil:
    """A division would cost as much as staging a small plane."""
    if distance <= 0:
        return 0
    if stride <= 2:
        return (distance + stride - 1) >> (stride - 1)
    return ceil_div(distance, stride)


cdef inline Samples samples_of(const Axis* axis, const Phases* phases, Py_ssize_t phase,
                               Range outputs, Range inputs) noexcept nogil:
    cdef Py_ssize_t first = outputs.start * axis.stride + phase * axis.dilation - axis.pad
    cdef Py_ssize_t count = outputs.end - outputs.start + phases.halo
    cdef Py_ssize_t end = min(count, strides_in(inputs.end - first, axis.stride))
    return Samples(first, count, Range(min(end, strides_in(-first, axis.stride)), end))


cdef inline bint next_band(Band* band, const StagedArgs* args, Range y, Range x) noexcept nogil:
    """In reading order, from the band that `before_bands` gives."""
    if band.x.end == x.end:
        if band.y.end >= y.end or x.start >= x.end:
            return False
        band.y, band.x.end = Range(band.y.end, min(band.y.end + args.band_rows, y.end)), x.start
    band.x = Range(band.x.end, min(band.x.end + args.band_columns, x.end))
    band.rows = inputs_of(&args.geometry.rows, band.y)
    band.columns = inputs_of(&args.geometry.columns, band.x)
    return True


cdef inline Band before_bands(Range y, Range x) noexcept nogil:
    return Band(Range(y.start, y.start), x, y, x)


cdef void locate_taps(Py_ssize_t* offsets, const StagedArgs* args, Py_ssize_t pixel,
                      Py_ssize_t channels) noexcept nogil:
    """In floats, by filter row, filter column and channel. Each channel has its own phases."""
    cdef Py_ssize_t ky, kx, channel, offset
    cdef Py_ssize_t channel_size = args.down.count * args.across.count * args.plane
    for ky in range(args.geometry.rows.kernel):
        for kx in range(args.geometry.columns.kernel):
            offset = ((ky % args.down.count * args.across.count + kx % args.across.count)
                      * args.plane + ky // args.down.count * args.down.gap * args.pitch
                      + kx // args.across.count * args.across.gap * pixel)
            for channel in range(channels):
                offsets[0], offsets = offset + channel * channel_size, offsets + 1


cdef inline vf padding_of(const StagedArgs* args) noexcept nogil:
    return vf_set(args.zero_point ^ args.flip)


cdef inline vf load_values(const char* source, int itemsize, Py_ssize_t count,
                           vi flip) noexcept nogil:
    """Bytes become unsigned codes."""
    if itemsize == 1:
        return vf_from_int(vi_load_u8_upto(source, count) ^ flip)
    return load_floats(source, itemsize, count)


cdef inline void fill(float* target, Py_ssize_t count, vf value) noexcept nogil:
    """Writes on past the end, up to a whole vector."""
    while count > 0:
        vf_store(target, value)
        target, count = target + LANES, count - LANES


cdef inline float* cleared(char* space, const StagedArgs* args) noexcept nogil:
    """Tiles overhang the band, and junk there could be denormal, which is slow."""
    memset(space, 0, 4 * args.staged_size)
    return <float*>space

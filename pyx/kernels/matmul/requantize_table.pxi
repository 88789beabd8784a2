# Writes the tables that requantize.pxi reads.

from libc.math cimport fabs
from libc.stdint cimport uint32_t
from routine cimport ceil_div
from stage cimport *

cdef enum:
    # Above this, the zero point no longer fits beside the rounding term.
    LARGEST_BOUNDED_SHIFT = 20

ctypedef struct Channel:
    int64_t bias, shift
    double multiplier
    double largest  # A bound on the channel's sums.

STAGE_KINDS = {"raw": RAW, "float": FLOAT, "fixedpoint": FIXEDPOINT, "integer": INTEGER,
               "double": DOUBLE}
STAGE_PLANES = PLANES


cdef bint is_bounded(const Channel* channel, int kind) noexcept:
    if kind == FLOAT:
        return min(channel.largest, 2.0 ** 31) * fabs(channel.multiplier) < 2.0 ** 30
    return (channel.largest * (<int64_t>1 << max(-channel.shift, 0)) < 2.0 ** 29
            and channel.shift <= LARGEST_BOUNDED_SHIFT and channel.multiplier >= 0)


cdef int cheapest_kind(const Channel* channels, Py_ssize_t count, int kind,
                       bint may_be_bounded) noexcept:
    cdef Py_ssize_t i
    if kind != FLOAT and kind != FIXEDPOINT:
        return kind
    for i in range(count):
        if kind == FIXEDPOINT and channels[i].multiplier == INT32_MIN:
            return SATURATING_FIXEDPOINT
        may_be_bounded = may_be_bounded and is_bounded(&channels[i], kind)
    if may_be_bounded:
        return BOUNDED_FLOAT if kind == FLOAT else BOUNDED_FIXEDPOINT
    return kind


cdef void put_channel(uint32_t* lane, const Channel* channel, int kind, int64_t offset) noexcept:
    cdef int64_t left = max(-channel.shift, 0), right = max(channel.shift, 0), rounds = right > 0
    cdef int64_t multiplier = 0, rounding = 0, negative = 0
    cdef float single = <float>channel.multiplier
    if kind == DOUBLE:
        memcpy(&multiplier, &channel.multiplier, 8)
        left = multiplier >> 32
    elif kind == FLOAT or kind == BOUNDED_FLOAT:
        memcpy(&multiplier, &single, 4)
    else:
        multiplier = <int64_t>channel.multiplier
    if kind == FIXEDPOINT or kind == SATURATING_FIXEDPOINT:
        right, negative = right - rounds, -rounds
    elif kind == BOUNDED_FIXEDPOINT:
        rounding = 1 + (rounds << right) + offset * (<int64_t>2 << right)
        left, right, negative = left + 2, right + 1, -2 * rounds
    lane[BIAS * LANES] = <uint32_t>channel.bias
    lane[MULTIPLIER * LANES] = <uint32_t>multiplier
    lane[LEFT * LANES] = <uint32_t>left
    lane[RIGHT * LANES] = <uint32_t>right
    lane[ROUND * LANES] = <uint32_t>rounding
    lane[NEGATIVE * LANES] = <uint32_t>negative


def fill_stage(size_t table, size_t channels, Py_ssize_t groups, Py_ssize_t width, int kind,
               bint may_be_bounded, int64_t recentred_offset):
    """From (groups, width) Channels. Returns the cheapest kind that has the results of `kind`."""
    cdef const Channel* channel = <const Channel*>channels
    cdef Py_ssize_t vectors = ceil_div(width, LANES), group, column
    cdef uint32_t* planes
    kind = cheapest_kind(channel, groups * width, kind, may_be_bounded)
    memset(<void*>table, 0, groups * vectors * PLANES * VECTOR_BYTES)
    for group in range(groups):
        for column in range(width):
            planes = <uint32_t*>table + (group * vectors + column // LANES) * PLANES * LANES
            put_channel(planes + column % LANES, channel + group * width + column, kind,
                        recentred_offset)
    return kind

# Writes the tables that requantize.pxi reads.

from libc.math cimport fabs, frexp
from libc.stdint cimport uint32_t
from libc.stdlib cimport llabs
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


cdef void split_ratio(Channel* channel) noexcept:
    """Its real multiplier becomes armcore.quantization.quantized_multiplier's pair."""
    cdef int exponent
    cdef int64_t mantissa = <int64_t>(frexp(channel.multiplier, &exponent) * 2.0 ** 31 + 0.5)
    if mantissa >> 31:
        mantissa, exponent = mantissa >> 1, exponent + 1
    if exponent < -31:
        mantissa, exponent = 0, 0
    channel.multiplier, channel.shift = mantissa, -exponent


cdef inline int64_t largest_sum(size_t bias, size_t magnitudes, Py_ssize_t channel,
                                int64_t reach) noexcept:
    return llabs((<const int32_t*>bias)[channel]) + reach * (<const int64_t*>magnitudes)[channel]


def first_largest_sum(Py_ssize_t count, size_t bias, size_t magnitudes, int64_t reach):
    """(channel, bound), for inputs up to `reach` from their zero point."""
    cdef Py_ssize_t i, found = 0
    for i in range(count):
        if largest_sum(bias, magnitudes, i, reach) > largest_sum(bias, magnitudes, found, reach):
            found = i
    return found, largest_sum(bias, magnitudes, found, reach)


def describe_layer(size_t channels, Py_ssize_t count, size_t bias, size_t magnitudes, int64_t reach,
                   size_t sums, int64_t zero_point, size_t ratios, bint is_per_channel, int kind):
    """Fills Channels from int32 `bias`, the weights' int64 totals, and float64 `ratios`."""
    cdef Channel* channel
    cdef Py_ssize_t i
    for i in range(count):
        channel = <Channel*>channels + i
        channel.bias = (<const int32_t*>bias)[i] - zero_point * (<const int64_t*>sums)[i]
        channel.largest = largest_sum(bias, magnitudes, i, reach)
        channel.multiplier, channel.shift = (<const double*>ratios)[i * is_per_channel], 0
        if kind == FIXEDPOINT:
            split_ratio(channel)

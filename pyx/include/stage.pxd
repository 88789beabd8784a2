"""From int32 sums to bytes. armcore.ops.matmul.requantize packs the table and picks the kind."""

from libc.stdint cimport int32_t


cdef enum:
    # The bounded kinds are chosen where the weights prove that no step can overflow.
    BOUNDED_FLOAT
    BOUNDED_FIXEDPOINT
    RAW
    FLOAT
    FIXEDPOINT
    INTEGER
    DOUBLE
    SATURATING_FIXEDPOINT

cdef enum:
    # A table holds these vectors for each vector of channels.
    BIAS
    MULTIPLIER
    LEFT
    RIGHT
    ROUND
    NEGATIVE
    PLANES

ctypedef struct Stage:
    int kind
    size_t table
    int32_t offset, low, high
    int32_t recentre  # 128 for uint8, whose results are narrowed as int8 and flipped back.

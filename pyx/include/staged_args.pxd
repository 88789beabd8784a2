"""The arguments of the planar and grouped kernels, which stage bands of their input as floats."""

from epilogue cimport Epilogue
from geometry cimport Geometry
from stage cimport Stage


cdef enum:
    EXACT_TERMS = 256  # Products of two 8-bit values that float32 adds up without rounding.
    PLANAR_LINES = 8  # The vectors of sums in a depthwise tile.
    MIXING_VECTORS = 3
    GROUPED_RUN = 7  # A grouped tile is two runs of this many pixels.

# An axis is staged in phases, each of every stride-th input, so that adjacent outputs read adjacent
# values. Tap k reads phase k % count, from k // count * gap on. `halo` is the furthest of those.
ctypedef struct Phases:
    Py_ssize_t count, gap, halo

ctypedef struct StagedArgs:
    Geometry geometry  # Its channel counts are one group's.
    Stage stage
    Epilogue epilogue
    size_t weights, bias
    Phases down, across
    Py_ssize_t groups, band_rows, band_columns
    Py_ssize_t pitch, plane  # In floats: a staged row, and a phase.
    Py_ssize_t staged_size  # In floats. Working space starts with these.
    int itemsize, flip, zero_point

ctypedef struct PlanarArgs:
    StagedArgs staged
    Py_ssize_t input_channel_stride, output_channel_stride
    # Interleaved channels make one plane, whose weights repeat every `period` elements.
    Py_ssize_t period, multiplier
    Py_ssize_t tile_channels  # The output planes that are computed together. Depthwise, it is 1.
    # In floats: between a depthwise tile's vectors, one output plane's results, and a raw row.
    Py_ssize_t line, results_size, raw_size
    bint fetches_ahead, mixes_in_place

ctypedef struct GroupedArgs:
    StagedArgs staged
    int span  # The adjacent input channels that a vector multiplies at once.

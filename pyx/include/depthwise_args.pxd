from epilogue cimport Epilogue
from geometry cimport Geometry
from stage cimport Stage


cdef enum:
    LEAST_PART = 16  # The fewest channels that a rolling tile takes.

ctypedef struct DepthwiseArgs:
    Geometry geometry
    Stage stage
    Epilogue epilogue  # Its residual must not overlap the output.
    size_t filter  # From the module's `tiles`.
    size_t weights, repeat_pattern
    int tile_rows, tile_columns, itemsize, flip, zero_point
    bint fetches_ahead, overflows_l2
    Py_ssize_t chunk_rows, chunk_columns, band_rows, band_columns, padding_size, repeated_offset

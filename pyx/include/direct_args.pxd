from epilogue cimport Epilogue
from geometry cimport Geometry


cdef enum:
    DIRECT_SUMS = 8  # As many vectors of sums as hide a multiplication's latency.

ctypedef struct DirectArgs:
    Geometry geometry  # It has no groups and no dilation.
    Epilogue epilogue
    size_t weights, bias
    Py_ssize_t band_rows, band_columns
    Py_ssize_t pitch, results_offset  # In floats: a staged row, and all of them.
    int itemsize

from gemm_args cimport GemmArgs
from libc.stdint cimport int32_t, uint32_t


cdef enum:
    CORRECTION_VECTORS = 2  # For each row; no panel of small quads is wider.

# A unit of a block's row, and what its bytes lost and gained on their way into range.
ctypedef struct Outlier:
    uint32_t row, unit, lost, gained
    int32_t follows  # All ones if the outlier before it is in the same row.

ctypedef struct SplitArgs:
    GemmArgs gemm
    int shift  # Taken from every input. The stage's bias makes up for it.
    int units_per_outlier  # With more outliers than this allows, pairs are quicker.
    Py_ssize_t rows_offset, panel_offset, corrections_offset, outliers_offset

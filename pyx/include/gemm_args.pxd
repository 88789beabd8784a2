from epilogue cimport Epilogue
from geometry cimport Geometry
from stage cimport Stage


cdef enum:
    # The form: how many values share a 32-bit unit.
    FLOATS = 1
    PAIRS = 2
    QUADS = 4

cdef enum:
    # The conversion that activations need on their way to the micro-kernel.
    COPY
    FROM_HALF
    FLIP
    FLIP_AND_WIDEN

cdef enum:
    # What is furthest away, and so is prefetched. Inputs and outputs must adjoin, row to row.
    WEIGHTS
    INPUTS
    OUTPUTS
    NAMED_WEIGHTS  # As WEIGHTS, where the next do not follow on: the Block's `ahead` names them.

cdef enum:
    # The tile of gemm_folded.pxi.
    FOLDED_ROWS = 8
    FOLDED_CHANNELS = 4

ctypedef struct GemmArgs:
    Geometry geometry  # Its channel counts are one group's.
    Stage stage
    Epilogue epilogue
    size_t weights, bias
    Py_ssize_t input_group_stride, output_group_stride
    Py_ssize_t segments, depth, block_rows, block_depth
    Py_ssize_t block_segments  # How many a pass takes, or 0 for all.
    Py_ssize_t tap_size  # One group's bytes in an input pixel.
    Py_ssize_t inner_start, inner_end  # The output columns that meet no padding.
    Py_ssize_t zeros_size, patches_offset, patch_size
    int form, tile_rows, vectors, conversion, flip, zero_point, row_sum_factor, output_itemsize
    bint taps_adjoin, is_flat
    int fetches

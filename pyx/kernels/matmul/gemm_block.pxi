# The micro-kernels' contract: some rows of activations times one panel of packed weights.
#
# Depth is counted in 32-bit units (a float, a pair or a quad). A row is read through one pointer
# per segment, `depth` units each, and a panel holds `vectors` vectors for each unit in turn.

from gemm_args cimport FLOATS, INPUTS, OUTPUTS, PAIRS, QUADS, WEIGHTS

ctypedef struct Block:
    const char** inputs  # [segment][table_pitch]
    char** outputs
    const char* weights
    const char* table  # Floats: the bias, or NULL for a bare product. Integers: the stage's.
    const int* row_terms  # Added to each row of integer sums, unless NULL.
    const char* corrections  # Small quads only: vectors added to each row of sums, unless NULL.
    const void* stage
    const char* ahead  # This and its step are the micro-kernels' own, for prefetching.
    Py_ssize_t ahead_step
    Py_ssize_t rows, segments, depth, table_pitch
    Py_ssize_t input_offset, output_offset  # Bytes added to each pointer.
    Py_ssize_t residual_offset  # From an output to the value added to it, if `has_residual`.
    int form, tile_rows, vectors, columns, itemsize
    bint has_residual
    int fetches
    float low, high

ctypedef void (*Multiply)(Block* block) noexcept nogil

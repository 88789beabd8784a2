from routine cimport Window


cdef enum:
    MOST_LINKS = 8

ctypedef struct Link:
    size_t run, args  # Each link has its own epilogue; only the last may have a residual.
    Window window  # The whole of one image.
    int row_dimension
    Py_ssize_t row_scale  # Steps of that dimension in an output row.
    Py_ssize_t input_rows, reach, stride, pad
    Py_ssize_t buffer_offset, row_size  # Where its output goes, unless it is the last.

ctypedef struct ChainArgs:
    Link links[MOST_LINKS]
    int count
    Py_ssize_t rows, band_rows, input_batch_stride, output_batch_stride

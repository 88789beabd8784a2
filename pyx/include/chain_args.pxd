from routine cimport Window


cdef enum:
    MOST_LINKS = 8

# A chain's tensors are its output, its input, and then the other operand of each link that has one:
# a residual, or the second term of a sum or a product.
ctypedef struct Link:
    size_t run, args
    Window window  # The whole of one image.
    int row_dimension  # 0 if the window is one row, and the tensors move instead.
    Py_ssize_t row_scale  # Steps of that dimension in an output row.
    Py_ssize_t row_steps[3]  # How far they move: the output, the input and the other operand.
    bint has_other, is_swapped
    Py_ssize_t other_batch_stride
    Py_ssize_t input_rows, reach, stride, pad
    Py_ssize_t buffer_offset, row_size  # Where its output goes, unless it is the last.

ctypedef struct ChainArgs:
    Link links[MOST_LINKS]
    int count
    Py_ssize_t rows, band_rows, input_batch_stride, output_batch_stride
    Py_ssize_t progress_offset

ctypedef struct Rows:
    Py_ssize_t start, end

# It lies in the working space, so that the next piece of a share finds the rows that are held.
ctypedef struct ChainProgress:
    Rows held[MOST_LINKS]  # Those in each link's buffer.
    char* input
    char* others[MOST_LINKS]

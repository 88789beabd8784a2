"""A channels-last kernel that runs on tensors of any strides, a piece at a time."""

from routine cimport Window

# A caller's tensor, and the bytes between its pixels once they are staged.
ctypedef struct Side:
    Py_ssize_t columns, channels, itemsize, staged_pixel
    Py_ssize_t batch_stride, row_stride, column_stride, channel_stride

# Some rows of some images, and the kernel that is configured for just those.
ctypedef struct Piece:
    size_t run, args
    Window window
    Py_ssize_t image, images, input_row, input_rows, output_row, output_rows

ctypedef struct RelayoutArgs:
    Side input, output
    size_t pieces
    Py_ssize_t input_offset, output_offset  # In working space, after the kernel's own.
    bint splits_channels  # Whether the window's first dimension is the kernel's, of channels.

"""A convolution's shape, as armcore.ops.conv.geometry gives it."""

ctypedef struct Axis:
    Py_ssize_t size, out_size, kernel, stride, dilation, pad
    Py_ssize_t input_stride, output_stride  # In bytes.

ctypedef struct Geometry:
    Py_ssize_t batches
    Axis rows, columns
    Py_ssize_t channels, out_channels, input_batch_stride, output_batch_stride

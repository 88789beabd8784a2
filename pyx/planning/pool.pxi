# Where each of a pool's windows meets the image, along one axis.

cdef object SPAN_TYPE = np.dtype(np.int64)


cdef inline int64_t taps_within(int64_t distance, int64_t dilation, int64_t size) noexcept:
    return min(ceil_div(distance, dilation), size) if distance > 0 else 0


def pool_spans(int64_t length, int64_t size, int64_t stride, int64_t dilation, int64_t before,
               int64_t after, Py_ssize_t outputs, int64_t step, bint count_padding, /):
    """Rows of (byte offset of the first tap in the image, taps in it, taps that count), and the
    most taps of any."""
    spans = aligned_empty((outputs, 3), SPAN_TYPE)
    cdef int64_t* row = <int64_t*><size_t>address_of(spans)
    cdef int64_t start = -before, skipped, most = 0
    for _ in range(outputs):
        skipped = taps_within(-start, dilation, size)
        row[1] = taps_within(length - start, dilation, size) - skipped
        row[0] = (start + skipped * dilation) * step if row[1] else 0
        row[2] = taps_within(length + after - start, dilation, size) if count_padding else row[1]
        most, row, start = max(most, row[1]), row + 3, start + stride
    return spans, most

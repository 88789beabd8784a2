"""Consecutive convolutions, run a band of rows at a time. Windows are (1, rows, batches).

Each intermediate lives in a few rows of working space, so it never leaves the cache.
"""

from chain_args cimport MOST_LINKS, ChainArgs as Args, Link
from libc.string cimport memmove
from routine cimport Dimension, Run, ThreadInfo, Window

ctypedef struct Rows:
    Py_ssize_t start, end


cdef inline Rows rows_read(const Link* link, Rows outputs) noexcept nogil:
    cdef Py_ssize_t start = max(0, outputs.start * link.stride - link.pad)
    cdef Py_ssize_t end = (outputs.end - 1) * link.stride - link.pad + link.reach
    return Rows(start, max(start, min(link.input_rows, end)))


cdef void run_band(const Args* args, Rows band, Rows* held, char* input, char* output,
                   char* residual, const ThreadInfo* thread) noexcept nogil:
    cdef Rows[MOST_LINKS] needed
    cdef const Link* link
    cdef Window window
    cdef char* tensors[3]
    cdef char* buffer
    cdef Py_ssize_t first
    cdef int i, last = args.count - 1
    needed[last] = band
    for i in range(last, 0, -1):
        needed[i - 1] = rows_read(&args.links[i], needed[i])
    tensors[0], tensors[2] = input, residual
    for i in range(args.count):
        link, first = &args.links[i], needed[i].start
        tensors[1], tensors[0] = tensors[0], output
        if i < last:
            # Rows that the band before also read move to the top; the rest are computed.
            buffer = thread.working_space + link.buffer_offset
            if held[i].end > first:
                memmove(buffer, buffer + (first - held[i].start) * link.row_size,
                        (held[i].end - first) * link.row_size)
            tensors[0] = buffer - first * link.row_size
            first, held[i] = max(first, held[i].end), needed[i]
        if first < needed[i].end:
            window = link.window
            window.dims[link.row_dimension] = Dimension(first * link.row_scale,
                                                        needed[i].end * link.row_scale, 1)
            (<Run>link.run)(<void*>link.args, &window, tensors, thread)


cdef void run(const void* configured, const Window* window, char** tensors,
              const ThreadInfo* thread) noexcept nogil:
    cdef const Args* args = <const Args*>configured
    cdef Py_ssize_t batch, offset, end = min(window.dims[1].end, args.rows)
    cdef Rows[MOST_LINKS] held
    cdef Rows band
    cdef int i
    for batch in range(window.dims[2].start, window.dims[2].end):
        for i in range(MOST_LINKS):
            held[i] = Rows(0, 0)
        band.end, offset = window.dims[1].start, batch * args.output_batch_stride
        while band.end < end:
            band = Rows(band.end, min(band.end + args.band_rows, end))
            run_band(args, band, held, tensors[1] + batch * args.input_batch_stride,
                     tensors[0] + offset, tensors[2] + offset, thread)


run_address = <size_t>run

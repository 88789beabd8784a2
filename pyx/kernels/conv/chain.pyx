"""Consecutive layers, run a band of rows at a time. Windows are (1, rows, batches).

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


ctypedef struct Progress:
    Rows held[MOST_LINKS]  # Those in each link's buffer.
    char* input
    char* residual


cdef char* supply(const Args* args, int index, Rows needed, Progress* at,
                  const ThreadInfo* thread) noexcept nogil:
    """Brings these rows of a link's output into its buffer. Returns where row 0 would lie."""
    cdef const Link* link = &args.links[index]
    cdef char* buffer = thread.working_space + link.buffer_offset
    cdef Rows held = at.held[index]
    # Rows that the band before also read move to the top; the rest are computed.
    if held.start < needed.start < held.end:
        memmove(buffer, buffer + (needed.start - held.start) * link.row_size,
                (held.end - needed.start) * link.row_size)
    at.held[index] = needed
    buffer -= needed.start * link.row_size
    compute(args, index, Rows(max(needed.start, held.end), needed.end), buffer, at, thread)
    return buffer


cdef void compute(const Args* args, int index, Rows rows, char* output, Progress* at,
                  const ThreadInfo* thread) noexcept nogil:
    """Every link takes a band at a time, so no buffer grows with the strides after it."""
    cdef const Link* link = &args.links[index]
    cdef Window window = link.window
    cdef Rows band = Rows(0, rows.start)
    cdef char* tensors[3]
    tensors[0], tensors[1], tensors[2] = output, at.input, at.residual
    while band.end < rows.end:
        band = Rows(band.end, min(band.end + args.band_rows, rows.end) if index else rows.end)
        if index:
            tensors[1] = supply(args, index - 1, rows_read(link, band), at, thread)
        window.dims[link.row_dimension] = Dimension(band.start * link.row_scale,
                                                    band.end * link.row_scale, 1)
        (<Run>link.run)(<void*>link.args, &window, tensors, thread)


cdef void run(const void* configured, const Window* window, char** tensors,
              const ThreadInfo* thread) noexcept nogil:
    cdef const Args* args = <const Args*>configured
    cdef Rows rows = Rows(window.dims[1].start, min(window.dims[1].end, args.rows))
    cdef Py_ssize_t batch
    cdef Progress at
    cdef int i
    for batch in range(window.dims[2].start, window.dims[2].end):
        for i in range(args.count):
            at.held[i] = Rows(0, 0)
        at.input = tensors[1] + batch * args.input_batch_stride
        at.residual = tensors[2] + batch * args.output_batch_stride
        compute(args, args.count - 1, rows, tensors[0] + batch * args.output_batch_stride, &at,
                thread)


run_address = <size_t>run

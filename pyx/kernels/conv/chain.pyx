"""Consecutive layers, run a band of rows at a time. Windows are (1, rows, batches).

Each intermediate lives in a few rows of working space, so it never leaves the cache.
"""

from chain_args cimport ChainArgs as Args, ChainProgress as Progress, Link, Rows
from libc.string cimport memmove, memset
from routine cimport Dimension, Run, ThreadInfo, Window, continues


cdef inline Rows rows_read(const Link* link, Rows outputs) noexcept nogil:
    cdef Py_ssize_t start = max(0, outputs.start * link.stride - link.pad)
    cdef Py_ssize_t end = (outputs.end - 1) * link.stride - link.pad + link.reach
    return Rows(start, max(start, min(link.input_rows, end)))


cdef void run_link(const Link* link, Rows rows, char* output, char* input, char* other,
                   const ThreadInfo* thread) noexcept nogil:
    cdef Window window = link.window
    cdef char* tensors[3]
    cdef Py_ssize_t row
    if link.row_dimension:
        tensors[0], tensors[1], tensors[2] = output, input, other
        window.dims[link.row_dimension] = Dimension(rows.start * link.row_scale,
                                                    rows.end * link.row_scale, 1)
        (<Run>link.run)(<void*>link.args, &window, tensors, thread)
        return
    for row in range(rows.start, rows.end):
        tensors[0] = output + row * link.row_steps[0]
        tensors[1 + link.is_swapped] = input + row * link.row_steps[1]
        tensors[2 - link.is_swapped] = other + row * link.row_steps[2]
        (<Run>link.run)(<void*>link.args, &window, tensors, thread)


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
    cdef Rows band = Rows(0, rows.start)
    cdef char* input = at.input
    while band.end < rows.end:
        band = Rows(band.end, min(band.end + args.band_rows, rows.end) if index else rows.end)
        if index:
            input = supply(args, index - 1, rows_read(link, band), at, thread)
        run_link(link, band, output, input, at.others[index], thread)


cdef void run(const void* configured, const Window* window, char** tensors,
              const ThreadInfo* thread) noexcept nogil:
    cdef const Args* args = <const Args*>configured
    cdef Rows rows = Rows(window.dims[1].start, min(window.dims[1].end, args.rows))
    cdef Py_ssize_t batch
    cdef Progress* at = <Progress*>(thread.working_space + args.progress_offset)
    cdef bint holds_rows = (window.dims[2].end - window.dims[2].start == 1
                            and continues(configured, thread, 1))
    cdef int i, tensor
    for batch in range(window.dims[2].start, window.dims[2].end):
        if not holds_rows:
            memset(at, 0, sizeof(Progress))
        at.input, tensor = tensors[1] + batch * args.input_batch_stride, 2
        for i in range(args.count):
            if args.links[i].has_other:
                at.others[i] = tensors[tensor] + batch * args.links[i].other_batch_stride
                tensor += 1
        compute(args, args.count - 1, rows, tensors[0] + batch * args.output_batch_stride, at,
                thread)


run_address = <size_t>run

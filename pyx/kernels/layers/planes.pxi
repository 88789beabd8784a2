# Walks a window as a stack of planes: dimensions 0 and 1 are left to the kernel's body.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from routine cimport MAX_DIMENSIONS, ThreadInfo, Window, routine
from walk cimport OPERANDS, Walk


cdef struct Operand:
    char* data
    int64_t column
    int64_t row


cdef struct Plane:
    int64_t columns
    int64_t rows
    const int64_t* index  # of the first element, in every dimension
    Operand out
    Operand a
    Operand b


ctypedef void (*Body)(const void* args, Plane plane) noexcept nogil


cdef struct Cursor:
    int64_t index[MAX_DIMENSIONS]
    int64_t start[MAX_DIMENSIONS]
    int64_t end[MAX_DIMENSIONS]


cdef inline bint begin(Cursor* at, const Window* window, const int64_t* extents) noexcept nogil:
    """Puts the cursor on the window's first plane; false if the window is empty."""
    cdef int d
    for d in range(MAX_DIMENSIONS):
        at.index[d] = at.start[d] = window.dims[d].start
        at.end[d] = min(window.dims[d].end, extents[d])
        if at.start[d] >= at.end[d]:
            return False
    return True


cdef inline bint advance(Cursor* at) noexcept nogil:
    cdef int d
    for d in range(2, MAX_DIMENSIONS):
        at.index[d] += 1
        if at.index[d] < at.end[d]:
            return True
        at.index[d] = at.start[d]
    return False


cdef inline Operand operand_at(char* data, const int64_t* strides, const Cursor* at) noexcept nogil:
    cdef Operand operand
    cdef int d
    operand.data, operand.column, operand.row = data, strides[0], strides[1]
    for d in range(MAX_DIMENSIONS):
        operand.data += at.index[d] * strides[d]
    return operand


cdef inline char* element(Operand operand, int64_t row, int64_t column) noexcept nogil:
    return operand.data + row * operand.row + column * operand.column


cdef inline Plane part_of(
    Plane p, int64_t row, int64_t rows, int64_t column, int64_t columns
) noexcept nogil:
    """Up to that many rows and columns. `index` stays the whole plane's."""
    p.out.data = element(p.out, row, column)
    p.a.data, p.b.data = element(p.a, row, column), element(p.b, row, column)
    p.rows, p.columns = min(rows, p.rows - row), min(columns, p.columns - column)
    return p


cdef void walk(
    const void* packed, const Window* window, char** tensors, const ThreadInfo* thread
) noexcept nogil:
    cdef Body body = (<const Body*>packed)[0]
    cdef const Walk* layout = <const Walk*>(<const Body*>packed + 1)
    cdef Cursor at
    cdef Plane plane
    cdef bint more = begin(&at, window, layout.extents)
    while more:
        plane.index = at.index
        plane.columns, plane.rows = at.end[0] - at.start[0], at.end[1] - at.start[1]
        plane.out = operand_at(tensors[0], layout.strides[0], &at)
        plane.a = operand_at(tensors[1], layout.strides[1], &at)
        plane.b = operand_at(tensors[layout.operands - 1], layout.strides[2], &at)
        body(layout, plane)
        more = advance(&at)


cdef tuple walking(Body body, const void* args, size_t size):
    """The routine that calls `body` on each plane. `args` starts with a Walk."""
    address, header = routine(walk, &body, sizeof(body))
    return address, header + (<const char*>args)[:size]

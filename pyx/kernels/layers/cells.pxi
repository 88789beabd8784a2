# Copies and fills of cells: runs of bytes that move as one, such as an element or a pixel.

from libc.string cimport memcpy, memset


cdef enum:
    BLOCK = 16
    VECTORS = -1
    LONG_BYTES = 512  # from here on a call pays for itself
    STREAMING_BYTES = 1 << 20  # from here on the C library may bypass the caches


cdef inline void copy_ends(char* out, const char* x, int64_t size, int part) noexcept nogil:
    """Both loads come first, so that the compiler makes one move where the ends are the same."""
    cdef char head[BLOCK]
    cdef char tail[BLOCK]
    memcpy(head, x, part)
    memcpy(tail, x + size - part, part)
    memcpy(out, head, part)
    memcpy(out + size - part, tail, part)


cdef void copy_long(char* out, const char* x, int64_t size) noexcept nogil:
    """Aligns its stores. The C library would use string instructions, which start slowly."""
    cdef int64_t i = 64 - <size_t>out % 64
    cdef int v
    if size >= STREAMING_BYTES:
        memcpy(out, x, size)
        return
    memcpy(out, x, 64)
    while i < size - 64:
        for v in range(64 // VECTOR_BYTES):
            vi_store(out + i + v * VECTOR_BYTES, vi_load_upto(x + i + v * VECTOR_BYTES, LANES))
        i += 64
    memcpy(out + size - 64, x + size - 64, 64)


cdef inline void copy_cell(char* out, const char* x, int64_t size) noexcept nogil:
    """Overlapping moves cover any size without a loop over bytes."""
    cdef int64_t i = 0
    if size >= LONG_BYTES:
        copy_long(out, x, size)
    elif size > 2 * BLOCK:
        while i < size - 2 * BLOCK:
            memcpy(out + i, x + i, 2 * BLOCK)
            i += 2 * BLOCK
        memcpy(out + size - 2 * BLOCK, x + size - 2 * BLOCK, 2 * BLOCK)
    elif size >= BLOCK:
        copy_ends(out, x, size, BLOCK)
    elif size >= 8:
        copy_ends(out, x, size, 8)
    elif size >= 4:
        copy_ends(out, x, size, 4)
    elif size >= 2:
        copy_ends(out, x, size, 2)
    else:
        out[0] = x[0]


cdef inline void copy_vectors(char* out, const char* x, int64_t size) noexcept nogil:
    cdef int64_t i = 0
    while i < size - VECTOR_BYTES:
        vb_store(out + i, vb_load(x + i))
        i += VECTOR_BYTES
    vb_store(out + size - VECTOR_BYTES, vb_load(x + size - VECTOR_BYTES))


cdef inline void copy_each(Plane p, int64_t size, int part) noexcept nogil:
    """A cell is two moves of `part` bytes, or VECTORS, or whatever its size asks if that is 0."""
    cdef int64_t row, _
    cdef const char* x
    cdef char* out
    for row in range(p.rows):
        out, x = element(p.out, row, 0), element(p.a, row, 0)
        for _ in range(p.columns):
            if part == VECTORS:
                copy_vectors(out, x, size)
            elif part:
                copy_ends(out, x, size, part)
            else:
                copy_cell(out, x, size)
            out, x = out + p.out.column, x + p.a.column


cdef void copy_cells(Plane p, int64_t size) noexcept nogil:
    if p.columns == 1 or (p.out.column == size and p.a.column == size):
        size *= p.columns
        p.columns, p.out.column, p.a.column, p.rows = p.rows, p.out.row, p.a.row, 1
    if size == 1:
        copy_each(p, 1, 0)
    elif size == 2:
        copy_each(p, 2, 0)
    elif size == 3:
        copy_each(p, 3, 0)
    elif size == 4:
        copy_each(p, 4, 0)
    elif size == 8:
        copy_each(p, 8, 0)
    elif 8 < size < BLOCK:
        copy_each(p, size, 8)
    elif BLOCK <= size <= 2 * BLOCK:
        copy_each(p, size, BLOCK)
    elif VECTOR_BYTES <= size < LONG_BYTES:
        copy_each(p, size, VECTORS)
    else:
        copy_each(p, size, 0)


cdef inline void fill_cell(char* out, int64_t size, uint64_t pattern) noexcept nogil:
    """`pattern` repeats one element, and `size` is a whole number of elements."""
    cdef int64_t i = 0
    cdef block repeated = block_repeat(pattern)
    if size >= LONG_BYTES and pattern == (pattern & 255) * <uint64_t>0x0101010101010101:
        memset(out, pattern & 255, size)
    elif size >= BLOCK:
        while i < size - BLOCK:
            block_store(out + i, repeated)
            i += BLOCK
        block_store(out + size - BLOCK, repeated)
    elif size >= 8:
        memcpy(out, &pattern, 8)
        memcpy(out + size - 8, &pattern, 8)
    elif size >= 4:
        memcpy(out, &pattern, 4)
        memcpy(out + size - 4, &pattern, 4)
    elif size >= 2:
        memcpy(out, &pattern, 2)
        memcpy(out + size - 2, &pattern, 2)
    else:
        out[0] = <char>pattern


cdef void fill_cells(Plane p, int64_t size, uint64_t pattern) noexcept nogil:
    cdef int64_t row, column
    if p.out.column == size:
        size *= p.columns
        p.columns = 1
    for column in range(p.columns):
        if BLOCK <= size <= 2 * BLOCK:  # A few channels, as where a residual is widened.
            for row in range(p.rows):
                block_store(element(p.out, row, column), block_repeat(pattern))
                block_store(element(p.out, row, column) + size - BLOCK, block_repeat(pattern))
        else:
            for row in range(p.rows):
                fill_cell(element(p.out, row, column), size, pattern)

# Covers a Block with tiles of each shape. Needs `tiles` and `plain_tiles`.

cdef Py_ssize_t tiles_1x1(Block* b, Py_ssize_t first) noexcept nogil:
    return tiles(b, first, 1, 1, False)


cdef Py_ssize_t tiles_2x1(Block* b, Py_ssize_t first) noexcept nogil:
    return tiles(b, first, 2, 1, False)


cdef Py_ssize_t tiles_4x1(Block* b, Py_ssize_t first) noexcept nogil:
    return tiles(b, first, 4, 1, False)


cdef Py_ssize_t tiles_6x1(Block* b, Py_ssize_t first) noexcept nogil:
    return tiles(b, first, 6, 1, False)


cdef Py_ssize_t tiles_8x1(Block* b, Py_ssize_t first) noexcept nogil:
    return tiles(b, first, 8, 1, False)


cdef Py_ssize_t tiles_1x2(Block* b, Py_ssize_t first) noexcept nogil:
    return tiles(b, first, 1, 2, False)


cdef Py_ssize_t tiles_2x2(Block* b, Py_ssize_t first) noexcept nogil:
    return tiles(b, first, 2, 2, False)


cdef Py_ssize_t tiles_4x2(Block* b, Py_ssize_t first) noexcept nogil:
    return tiles(b, first, 4, 2, False)


cdef Py_ssize_t tiles_6x2(Block* b, Py_ssize_t first) noexcept nogil:
    return tiles(b, first, 6, 2, False)


cdef Py_ssize_t tiles_8x2(Block* b, Py_ssize_t first) noexcept nogil:
    return tiles(b, first, 8, 2, False)


cdef Py_ssize_t tiles_1x3(Block* b, Py_ssize_t first) noexcept nogil:
    return tiles(b, first, 1, 3, False)


cdef Py_ssize_t tiles_2x3(Block* b, Py_ssize_t first) noexcept nogil:
    return tiles(b, first, 2, 3, False)


cdef Py_ssize_t tiles_4x3(Block* b, Py_ssize_t first) noexcept nogil:
    return tiles(b, first, 4, 3, False)


cdef Py_ssize_t tiles_6x3(Block* b, Py_ssize_t first) noexcept nogil:
    return tiles(b, first, 6, 3, False)


cdef Py_ssize_t tiles_8x3(Block* b, Py_ssize_t first) noexcept nogil:
    return tiles(b, first, 8, 3, False)


cdef Py_ssize_t tiles_1x4(Block* b, Py_ssize_t first) noexcept nogil:
    return tiles(b, first, 1, 4, False)


cdef Py_ssize_t tiles_2x4(Block* b, Py_ssize_t first) noexcept nogil:
    return tiles(b, first, 2, 4, False)


cdef Py_ssize_t tiles_4x4(Block* b, Py_ssize_t first) noexcept nogil:
    return tiles(b, first, 4, 4, False)


cdef Py_ssize_t tiles_6x4(Block* b, Py_ssize_t first) noexcept nogil:
    return tiles(b, first, 6, 4, False)


cdef Py_ssize_t narrow_tiles_8x1(Block* b, Py_ssize_t first) noexcept nogil:
    return tiles(b, first, 8, 1, True) if HAS_LOW_HALF else first


cdef Py_ssize_t narrow_tiles_8x2(Block* b, Py_ssize_t first) noexcept nogil:
    return tiles(b, first, 8, 2, True) if HAS_LOW_HALF else first


cdef Py_ssize_t narrow_tiles_8x3(Block* b, Py_ssize_t first) noexcept nogil:
    return tiles(b, first, 8, 3, True) if HAS_LOW_HALF else first


ctypedef Py_ssize_t (*Tiles)(Block* b, Py_ssize_t first) noexcept nogil

# By vectors - 1, then rows // 2.
cdef Tiles[4][5] TILES = [
    [tiles_1x1, tiles_2x1, tiles_4x1, tiles_6x1, tiles_8x1],
    [tiles_1x2, tiles_2x2, tiles_4x2, tiles_6x2, tiles_8x2],
    [tiles_1x3, tiles_2x3, tiles_4x3, tiles_6x3, tiles_8x3],
    [tiles_1x4, tiles_2x4, tiles_4x4, tiles_6x4, NULL],
]
cdef Tiles[3] NARROW_TILES = [narrow_tiles_8x1, narrow_tiles_8x2, narrow_tiles_8x3]


cdef inline void aim_prefetch(Block* b) noexcept nogil:
    """Spreads the fetching of what comes next evenly over this block's steps in depth."""
    cdef Py_ssize_t steps = b.segments * b.depth, pace
    if b.fetches == INPUTS:
        b.ahead, pace = b.inputs[0] + max(2048, 8 * b.tile_rows * b.depth), 4 * b.tile_rows
    elif b.fetches == OUTPUTS:  # This panel's part of the next block.
        b.ahead = b.outputs[b.rows - 1] + b.output_offset * b.rows
        pace = ceil_div(b.tile_rows * b.columns * b.itemsize, max(1, steps))
    else:
        if b.fetches == WEIGHTS:
            b.ahead = b.weights + steps * b.vectors * VECTOR_BYTES
        pace = ceil_div(b.vectors * VECTOR_BYTES, ceil_div(b.rows, b.tile_rows))
    b.ahead_step = min(pace, <Py_ssize_t>CACHE_LINE)


cdef void multiply(Block* b) noexcept nogil:
    cdef bint may_repeat = b.form == FLOATS and b.table != RESUMED and not b.has_residual
    aim_prefetch(b)
    cdef Py_ssize_t first = plain_tiles(b)
    if HAS_LOW_HALF and b.vectors < 4 and b.vectors * LANES - b.columns >= LANES // 2:
        first = NARROW_TILES[b.vectors - 1](b, first)
    while first < b.rows:
        if first and b.rows - first in (3, 5, 7) and b.rows - first < b.tile_rows and may_repeat:
            first -= 1  # A lone last row would take as long as four.
        first = TILES[b.vectors - 1][min(<Py_ssize_t>b.tile_rows, b.rows - first) // 2](b, first)

# What float and integer Winograd share: where the tiles lie, their blocks, and the products.

ctypedef struct Corner:
    Py_ssize_t batch, y, x

# Where a tile overhangs the image. In this order, the tiles that need any one point are adjacent.
cdef enum:
    RIGHT_ONLY, NEITHER, BELOW, BOTH, OVERHANGS

ctypedef struct Order:
    Py_ssize_t ends[OVERHANGS]


cdef inline Corner corner_of(const Args* args, Py_ssize_t tile) noexcept nogil:
    cdef Py_ssize_t across = ceil_div(args.geometry.columns.out_size, args.tile_columns)
    cdef Py_ssize_t down = ceil_div(args.geometry.rows.out_size, args.tile_rows)
    return Corner(tile // across // down, tile // across % down * args.tile_rows,
                  tile % across * args.tile_columns)


cdef inline void advance(Corner* corner, const Args* args) noexcept nogil:
    corner.x += args.tile_columns
    if corner.x >= args.geometry.columns.out_size:
        corner.x, corner.y = 0, corner.y + args.tile_rows
        if corner.y >= args.geometry.rows.out_size:
            corner.y, corner.batch = 0, corner.batch + 1


cdef inline void point_at(char** pixels, char* image, char* missing, Range y, Range x,
                          Py_ssize_t height, Py_ssize_t width, Py_ssize_t row_stride,
                          Py_ssize_t column_stride) noexcept nogil:
    cdef Py_ssize_t row, column
    cdef size_t present
    for row in range(y.start, y.end):
        present = width if 0 <= row < height else 0
        for column in range(x.start, x.end):
            pixels[0] = (image + row * row_stride + column * column_stride
                         if <size_t>column < present else missing)
            pixels = <char**>opaque(<char*>(pixels + 1))


cdef void finish_tiles(const Args* args, char* output, Corner first, Py_ssize_t count,
                       Range channels) noexcept nogil:
    """For `count` tiles that lie side by side."""
    cdef const Axis* rows = &args.geometry.rows
    cdef const Axis* columns = &args.geometry.columns
    cdef Py_ssize_t y
    cdef Results results = Results(
        NULL, min(count * args.tile_columns, columns.out_size - first.x), columns.output_stride,
        channels.end - channels.start, channels.start, args.itemsize)
    output += first.batch * args.geometry.output_batch_stride + first.x * columns.output_stride
    for y in range(first.y, min(first.y + args.tile_rows, rows.out_size)):
        results.data = output + y * rows.output_stride
        (<Finish>args.epilogue.finish)(&args.epilogue, &results)


cdef void start_blocks(Block* b, const Args* args, char* space) noexcept nogil:
    """Sets all that is the same for floats and integers, and for every block."""
    b.outputs = <char**>(space + args.zeros_size)
    b.inputs = <const char**>(b.outputs + args.block_tiles)
    b.has_residual = False
    b.tile_rows, b.table_pitch, b.segments, b.fetches = args.gemm_rows, 0, 1, WEIGHTS


cdef inline Py_ssize_t next_block_size(const Args* args, Py_ssize_t left) noexcept nogil:
    """Blocks are of nearly equal size, since each one reads all the weights."""
    cdef Py_ssize_t even = ceil_div(left, ceil_div(left, args.block_tiles))
    return min(left, ceil_div(even, args.gemm_rows) * args.gemm_rows)


cdef inline int overhang_of(const Args* args, Corner corner) noexcept nogil:
    cdef bint is_right = corner.x + args.tile_columns > args.geometry.columns.out_size
    if corner.y + args.tile_rows > args.geometry.rows.out_size:
        return BOTH if is_right else BELOW
    return RIGHT_ONLY if is_right else NEITHER


cdef Order order_tiles(Block* b, const Args* args, char* space, Range tiles) noexcept nogil:
    """Fills the block's tables, sorted by where the tiles overhang the image."""
    cdef Corner first = corner_of(args, tiles.start), corner
    cdef Py_ssize_t row, place = 0
    cdef Order order
    cdef int overhang
    for overhang in range(OVERHANGS):
        corner = first
        for row in range(tiles.end - tiles.start):
            if overhang_of(args, corner) == overhang:
                b.inputs[place] = space + args.transformed.offset + row * args.transformed.row
                b.outputs[place] = space + args.products.offset + row * args.products.row
                place += 1
            advance(&corner, args)
        order.ends[overhang] = place
    return order


cdef inline void clear_products(const Block* b, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    """What lay there might be denormal, and so slow to transform."""
    cdef Py_ssize_t row
    cdef int v
    for row in range(first, end):
        for v in range(b.vectors):
            vi_store(b.outputs[row] + b.output_offset + v * VECTOR_BYTES, vi_set(0))


cdef void multiply_points(Block* b, const Args* args, const Order* order,
                          Range panel) noexcept nogil:
    """One product for each point, over weights that lie in the order they are read.

    Each axis's last point, infinity, reaches only the last output, which an overhanging tile lacks.
    """
    cdef Py_ssize_t down = args.tile_rows + args.geometry.rows.kernel - 1
    cdef Py_ssize_t across = args.tile_columns + args.geometry.columns.kernel - 1
    cdef Py_ssize_t y, x, first, end, count = order.ends[BOTH]
    cdef const char** inputs = b.inputs
    cdef char** outputs = b.outputs
    b.columns = <int>(panel.end - panel.start)
    b.vectors = <int>ceil_div(b.columns, LANES)
    b.weights = <const char*>args.weights + 4 * panel.start * down * across * b.depth
    b.input_offset = b.output_offset = 0
    for y in range(down):
        for x in range(across):
            first = order.ends[RIGHT_ONLY] if x == across - 1 else 0
            end = order.ends[NEITHER if y == down - 1 else BELOW if x == across - 1 else BOTH]
            clear_products(b, 0, first)
            clear_products(b, end, count)
            b.inputs, b.outputs, b.rows = inputs + first, outputs + first, end - first
            if b.rows:
                (<Multiply>args.multiply)(b)
            b.inputs, b.outputs = inputs, outputs
            b.input_offset += args.transformed.plane
            b.output_offset += args.products.plane
            b.weights += b.depth * b.vectors * VECTOR_BYTES

# Reads weights of any strides, as blocks of rows that each hold one vector of columns.

cdef extern from *:
    # Promises that nothing else points there, which lets the compiler vectorise plain loops.
    ctypedef char* Unshared "char* __restrict"

ctypedef struct Rows:
    # (height, width, channels), with the byte strides of those axes.
    Py_ssize_t height, width, channels, down, across, along

ctypedef struct Source:
    Rows rows
    Py_ssize_t columns, column_stride, matrix_stride
    int itemsize
    int padding  # The byte that stands for a weight of zero.
    bint taps_adjoin  # Each channel's taps are dense, and follow the last channel's.

ctypedef struct Block:
    Rows rows
    const char* start
    Py_ssize_t first_channel

ctypedef struct Tap:
    const char* start
    Py_ssize_t x


cdef inline const char* next_tap(const Rows* rows, Tap* tap) noexcept nogil:
    """Where this tap starts, which it then moves past. Counting is quicker than dividing."""
    cdef const char* start = tap.start + tap.x * rows.across
    tap.x += 1
    if tap.x == rows.width:
        tap.start, tap.x = tap.start + rows.down, 0
    return start


cdef inline void interleave(char* to, const char* start, Py_ssize_t count, Py_ssize_t column_stride,
                            int size) noexcept nogil:
    cdef Py_ssize_t row
    cdef int lane
    for row in range(count):
        for lane in range(LANES):
            memcpy(to + (row * LANES + lane) * size, start + lane * column_stride + row * size,
                   size)


cdef void transpose(Unshared to, const char* start, Py_ssize_t count, Py_ssize_t column_stride,
                    int itemsize) noexcept nogil:
    """From a whole vector of dense columns."""
    if itemsize == 4:
        interleave(to, start, count, column_stride, 4)
    elif itemsize == 2:
        interleave(to, start, count, column_stride, 2)
    else:
        interleave(to, start, count, column_stride, 1)


cdef inline void copy_column(char* to, const char* start, Py_ssize_t count, Py_ssize_t stride,
                             int size) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(count):
        memcpy(to + row * LANES * size, start + row * stride, size)


cdef void stage_rows(const Source* source, char* to, const char* start, Py_ssize_t count,
                     Py_ssize_t stride, Py_ssize_t columns) noexcept nogil:
    cdef Py_ssize_t lane
    if columns == LANES and stride == source.itemsize:
        transpose(to, start, count, source.column_stride, source.itemsize)
        return
    memset(to, source.padding, count * LANES * source.itemsize)
    for lane in range(columns):
        if source.itemsize == 4:
            copy_column(to + 4 * lane, start + lane * source.column_stride, count, stride, 4)
        elif source.itemsize == 2:
            copy_column(to + 2 * lane, start + lane * source.column_stride, count, stride, 2)
        else:
            copy_column(to + lane, start + lane * source.column_stride, count, stride, 1)


cdef Block read_block(const Source* source, const char* matrix, Py_ssize_t column,
                      Py_ssize_t channel, Py_ssize_t channels, char* staging) noexcept nogil:
    """Every tap of some channels: in place if their rows are dense and whole, else staged."""
    cdef Py_ssize_t columns = max(0, min(<Py_ssize_t>LANES, source.columns - column))
    cdef Py_ssize_t row_size = LANES * source.itemsize, tap
    cdef Py_ssize_t taps = source.rows.height * source.rows.width
    cdef Block block = Block(source.rows, matrix, channel)
    cdef Tap cursor
    block.rows.channels = channels
    if columns:
        block.start += column * source.column_stride + channel * source.rows.along
    if columns == LANES and source.column_stride == source.itemsize:
        return block
    if source.taps_adjoin:
        stage_rows(source, staging, block.start, taps * channels, source.itemsize, columns)
        block.rows.across, block.rows.along = row_size, taps * row_size
    else:
        cursor = Tap(block.start, 0)
        for tap in range(taps):
            stage_rows(source, staging + tap * channels * row_size,
                       next_tap(&source.rows, &cursor), channels, source.rows.along, columns)
        block.rows.across, block.rows.along = channels * row_size, row_size
    block.start, block.rows.down = staging, source.rows.width * block.rows.across
    return block

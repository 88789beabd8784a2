# Chooses the blocks for a source's strides. Small layers are many, so Python is too slow for it.

from routine cimport ceil_div, round_up


cdef enum:
    # A transposed block is read back at once, so it should stay in L1.
    STAGING_BYTES = 8 << 10
    # Dense rows are read in place, a page of each of a few. Narrower types take more rows.
    STRIP_BYTES = 4 << 10
    FLOAT_ROWS_AT_ONCE = 16

ctypedef struct Axis:
    Py_ssize_t size, stride


cdef bint merge(Axis* inner, Axis outer) noexcept:
    """Extends `inner` by `outer`, if the two step through memory as one axis."""
    if inner.size == 1:
        inner[0] = outer
    elif outer.size == 1 or outer.stride == inner.size * inner.stride:
        inner.size *= outer.size
    else:
        return False
    return True


cdef void sort_outermost_first(Axis* axes) noexcept:
    cdef int i, j
    for i in range(2):
        for j in range(i + 1, 3):
            if axes[i].stride < axes[j].stride:
                axes[i], axes[j] = axes[j], axes[i]


cdef void describe_rows(Source* source, Axis* axes, int layout) noexcept:
    """From (height, width, channels), with runs as long as the layout's order allows."""
    if layout == TOTALS:
        sort_outermost_first(axes)
    cdef Axis run = axes[2]
    if layout != SHIFTED and layout != TRANSFORMED:
        if merge(&run, axes[1]) and merge(&run, axes[0]):
            axes[0], axes[1], axes[2] = Axis(1, 0), Axis(1, 0), run
    source.rows = Rows(axes[0].size, axes[1].size, axes[2].size,
                       axes[0].stride, axes[1].stride, axes[2].stride)
    run = axes[1]
    source.taps_adjoin = (merge(&run, axes[0]) and merge(&run, axes[2])
                          and run.stride == source.itemsize)


def configure(str layout, stack, Py_ssize_t vectors, Py_ssize_t depth, *, Py_ssize_t all_vectors=0,
              int taps=1, int centre=0, int points=0, int row_groups=0, int tile_rows=0,
              int stride=0):
    """For an array of (matrices, height, width, channels, columns); leading axes may be missing.

    Returns the routine, its window, the vectors that it moves, and its working size.
    """
    cdef tuple shape = stack.shape, strides = stack.strides
    cdef Py_ssize_t missing = 5 - len(shape), i
    cdef Axis[5] axes
    for i in range(5):
        axes[i] = Axis(1, 0) if i < missing else Axis(shape[i - missing], strides[i - missing])
    cdef Args args
    cdef Source* source = &args.source
    source.columns, source.column_stride = axes[4].size, axes[4].stride
    source.matrix_stride, source.padding = axes[0].stride, centre & 0xFF
    source.itemsize = stack.itemsize
    args.layout, args.is_signed = LAYOUTS[layout], stack.dtype.kind == "i"
    args.all_vectors = all_vectors or ceil_div(source.columns, LANES)
    args.vectors, args.depth, args.taps, args.centre = vectors, depth, taps, centre
    args.points, args.row_groups = points, row_groups
    args.tile_rows, args.stride = tile_rows, stride
    describe_rows(source, &axes[1], args.layout)

    cdef Py_ssize_t area = source.rows.height * source.rows.width, channels = source.rows.channels
    cdef Py_ssize_t row_size = LANES * source.itemsize, width = vectors * LANES
    if source.column_stride == source.itemsize:
        args.block_channels = FLOAT_ROWS_AT_ONCE * 4 // source.itemsize
        args.strip_vectors = round_up(STRIP_BYTES // row_size, vectors)
    else:
        args.block_channels = round_up(ceil_div(STAGING_BYTES, area * row_size), 32)
        args.strip_vectors = vectors
    if area > 1 and channels % taps:  # Some lanes hold the end of one tap and the start of another.
        args.block_channels = channels
    return (routine(run, &args, sizeof(args)),
            [(0, round_up(args.all_vectors * LANES, width), width), (0, axes[0].size, 1)],
            axes[0].size * args.all_vectors * max(depth, area * channels),
            area * min(args.block_channels, channels) * row_size)

# Padding. Along each axis the output is a few runs that each read the input forwards, backwards,
# in place or not at all, so a plane is a grid of rectangles that are plain copies or fills.


cdef enum PadMode:
    CONSTANT
    EDGE
    REFLECT
    SYMMETRIC
    WRAP

pad_modes = {"constant": CONSTANT, "edge": EDGE, "reflect": REFLECT, "symmetric": SYMMETRIC,
             "wrap": WRAP}


cdef enum:
    # A band's borders are written while its middle is still in cache.
    BAND_BYTES = 8192
    BAND_ROWS = 8  # at least, so that finding the runs costs little


cdef struct PadArgs:
    Walk walk
    int64_t size
    int mode
    int64_t before[MAX_DIMENSIONS]
    int64_t lengths[MAX_DIMENSIONS]
    uint64_t patterns[MAX_DIMENSIONS][2]


cdef struct Run:
    int64_t count
    int64_t source
    int64_t step
    const uint64_t* pattern  # set for a constant border


cdef inline Run run_at(const PadArgs* args, int d, int64_t index, int64_t end) noexcept nogil:
    """The longest run that starts at output `index` of dimension `d`."""
    cdef int64_t length = args.lengths[d], i = index - args.before[d], period
    cdef Run run
    run.count, run.source, run.step, run.pattern = length - i, i, 1, NULL
    if 0 <= i < length:
        pass
    elif args.mode == CONSTANT or args.mode == EDGE or length == 1:
        run.count = -i if i < 0 else end - index
        run.source, run.step = 0 if i < 0 or length == 0 else length - 1, 0
        if args.mode == CONSTANT:
            run.pattern = &args.patterns[d][i >= 0]
    else:
        period = length if args.mode == WRAP else 2 * (length - (args.mode == REFLECT))
        i = (i % period + period) % period
        if i < length:
            run.count, run.source = length - i, i
        else:
            run.count, run.source, run.step = period - i, period - i - (args.mode == SYMMETRIC), -1
    run.count = min(run.count, end - index)
    return run


cdef void pad_plane(
    const PadArgs* args, const Cursor* at, Operand out, Operand x, const uint64_t* outer_pattern
) noexcept nogil:
    cdef int64_t band = max(BAND_BYTES // ((at.end[0] - at.start[0]) * args.size), BAND_ROWS)
    if x.row == args.size:
        band = max(band, 64)  # a transposing copy needs whole cache lines of the input
    cdef int64_t row = at.start[1], column
    cdef Run down, across
    cdef Plane p
    p.out = out
    while row < at.end[1]:
        down = run_at(args, 1, row, min(row + band, at.end[1]))
        column = at.start[0]
        while column < at.end[0]:
            across = run_at(args, 0, column, at.end[0])
            p.rows, p.columns = down.count, across.count
            p.out.data = element(out, row - at.start[1], column - at.start[0])
            # As in NumPy, a later axis's constant wins the corners.
            if across.pattern:
                fill_cells(p, args.size, across.pattern[0])
            elif down.pattern:
                fill_cells(p, args.size, down.pattern[0])
            elif outer_pattern:
                fill_cells(p, args.size, outer_pattern[0])
            else:
                p.a.data = element(x, down.source, across.source)
                p.a.row, p.a.column = down.step * x.row, across.step * x.column
                copy_rectangle(p, args.size)
            column += across.count
        row += down.count


cdef void pad_window(
    const void* arguments, const Window* window, char** tensors, const ThreadInfo* thread
) noexcept nogil:
    cdef const PadArgs* args = <const PadArgs*>arguments
    cdef const int64_t* strides = args.walk.strides[1]
    cdef const uint64_t* pattern
    cdef Cursor at
    cdef Operand x
    cdef Run run
    cdef int d
    cdef bint more = begin(&at, window, args.walk.extents)
    while more:
        x.data, x.column, x.row, pattern = tensors[1], strides[0], strides[1], NULL
        for d in range(MAX_DIMENSIONS - 1, 1, -1):
            run = run_at(args, d, at.index[d], at.end[d])
            x.data += run.source * strides[d]
            if run.pattern:
                pattern = run.pattern
        pad_plane(args, &at, operand_at(tensors[0], args.walk.strides[0], &at), x, pattern)
        more = advance(&at)

# Runs a layer on tensors whose channels are not adjacent, as a lone operator may be asked to.

from relayout_args cimport Piece, RelayoutArgs, Side

cdef enum:
    MANY_PLANES = 128
    TINY_WIDTH = 8

cdef double TRANSPOSING_CYCLES = 0.7  # For an element.


cdef inline bint is_interleaved(const Problem* problem, const Image* output,
                                const Image* x) noexcept:
    return ((x.channels == 1 or x.channel_stride == problem.itemsize)
            and (output.channels == 1 or output.channel_stride == problem.output_itemsize))


cdef double transposing_cycles(const Problem* problem) noexcept:
    """Estimates know only the output's size."""
    cdef const Geometry* shape = &problem.geometry
    cdef double inputs = <double>shape.channels * shape.rows.stride * shape.columns.stride
    return TRANSPOSING_CYCLES * pixels_of(shape) * problem.groups * (inputs + shape.out_channels)


cdef Candidate planar_choice(Planner planner, Candidate usual, const Problem* planar):
    """A planar kernel stands in only for one that adds in the same order, so that no layout
    changes a bit. A depthwise one always does, unless the planes are many and tiny."""
    cdef bint always = planner.layer.is_depthwise and (
        planner.layer.channels < MANY_PLANES or planar.geometry.columns.out_size > TINY_WIDTH)
    cdef Candidate each, best = usual
    cdef double cycles, fewest = cycles_of(usual, planar) + transposing_cycles(planar)
    if not (isinstance(usual.row, (DepthwiseRow, PlanarRow))
            or isinstance(usual.row, GemmRow) and not usual.row.engine):
        return usual
    for each in planner.candidates:
        if isinstance(each.row, PlanarRow):
            cycles = each.row.estimate(planar, 0)
            if cycles < fewest or always and not isinstance(best.row, PlanarRow):
                best, fewest = each, cycles
    return best


cdef Side side_of(const Image* image, int itemsize) noexcept:
    """Staged pixels that are whole kilobytes apart would share a few of L1's sets."""
    cdef Py_ssize_t pixel = image.channels * itemsize
    return Side(image.sizes[2], image.channels, itemsize, pixel + 64 * (pixel % 1024 == 0),
                image.strides[0], image.strides[1], image.strides[2], image.channel_stride)


cdef piece_kernel(Planner planner, Candidate chosen, Problem problem, const RelayoutArgs* args,
                  const Piece* piece, Py_ssize_t pad):
    cdef Geometry* shape = &problem.geometry
    shape.batches, shape.rows.pad = piece.images, pad
    shape.rows.size, shape.rows.out_size = piece.input_rows, piece.output_rows
    shape.columns.input_stride = args.input.staged_pixel
    shape.columns.output_stride = args.output.staged_pixel
    shape.rows.input_stride = args.input.columns * args.input.staged_pixel
    shape.rows.output_stride = args.output.columns * args.output.staged_pixel
    shape.input_batch_stride = piece.input_rows * shape.rows.input_stride
    shape.output_batch_stride = piece.output_rows * shape.rows.output_stride
    problem.input_channel_stride = problem.itemsize
    problem.output_channel_stride = problem.output_itemsize
    return planner.kernel(chosen, &problem)


cdef relaid_kernel(Planner planner, Candidate chosen, const Problem* problem, Image output,
                   Image x):
    """Pieces stay in L2, unless the weights are so many that each pass over them counts. They are
    whole tiles of the chosen kernel, and so change no bit."""
    cdef const Geometry* shape = &problem.geometry
    cdef const Axis* rows = &shape.rows
    check_not_empty(shape)
    cdef RelayoutArgs args
    memset(&args, 0, sizeof(args))
    args.input = side_of(&x, problem.itemsize)
    args.output = side_of(&output, problem.output_itemsize)
    args.splits_channels = problem.groups == 1 and isinstance(chosen.row, (GemmRow, WinogradRow))
    chosen = candidate(chosen.name, chosen.row, chosen.row.panel(problem, chosen.given))
    cdef double weights = planner.operands_of(chosen, problem).size
    cdef double input_row = <double>args.input.columns * args.input.staged_pixel
    cdef double output_row = <double>args.output.columns * args.output.staged_pixel
    cdef double size = shape.batches * (rows.size * input_row + rows.out_size * output_row)
    cdef Py_ssize_t count = <Py_ssize_t>ceil(size / max(problem.l2_size / 2.0, weights))
    cdef double cycles = cycles_of(chosen, problem) + transposing_cycles(problem)
    if count > 1 or (is_worth_waking(cycles, problem.team)
                     and not (args.splits_channels and weights > size)):
        count = round_up(count, problem.team)
    cdef Py_ssize_t tile = chosen.row.tile[0] if isinstance(chosen.row, WinogradRow) else 1
    cdef Py_ssize_t images = max(1, shape.batches // count)
    cdef Py_ssize_t height = round_up(ceil_div(rows.out_size, ceil_div(count, shape.batches)), tile)
    cdef Py_ssize_t bands = ceil_div(rows.out_size, height), index, top, most_inputs = 0
    count = bands * ceil_div(shape.batches, images)
    table = np.zeros((count, sizeof(Piece)), np.uint8)
    args.pieces = address_of(table)
    cdef dict kernels = {}
    cdef Piece* piece = NULL
    for index in range(count):
        piece = <Piece*>args.pieces + index
        piece.image, piece.output_row = index // bands * images, index % bands * height
        piece.images = min(images, shape.batches - piece.image)
        piece.output_rows = min(height, rows.out_size - piece.output_row)
        top = piece.output_row * rows.stride - rows.pad
        piece.input_row = min(max(top, 0), rows.size)
        # A last tile's inputs beyond its outputs still reach Winograd's rounding.
        piece.input_rows = max(0, min(top + reach(rows, height), rows.size) - piece.input_row)
        most_inputs = max(most_inputs, piece.input_rows)
        key = piece.images, piece.input_rows, piece.output_rows, max(-top, 0)
        if key not in kernels:
            kernels[key] = piece_kernel(planner, chosen, problem[0], &args, piece, key[3])
        kernel = kernels[key]
        piece.run, piece.args = kernel.routine[0], <size_t>PyBytes_AS_STRING(kernel.routine[1])
        piece.window = window_of(kernel)
    scratch = round_up(max([each.scratch_size for each in kernels.values()]), 64)
    if scratch + images * (most_inputs * input_row + height * output_row) >= 2.0 ** 62:
        raise MemoryError("cannot allocate the working space for tensors of these strides")
    args.input_offset = scratch
    args.output_offset = scratch + round_up(images * most_inputs * <Py_ssize_t>input_row, 64)
    cdef Extent[2] extents
    extents[0] = Extent(1, 1, 1, 0)
    if args.splits_channels:
        extents[0] = Extent(output.channels, piece.window.dims[0].step, 1, 0.2 * cycles)
    extents[1] = Extent(count, 1, 1, 0)
    cdef Sharing sharing = shared_out(cycles, extents, 2, problem.team)
    cdef size_t run = cpu.kernels("movement").relayout_address
    return new_kernel(
        chosen.name, routine(<Run>run, &args, sizeof(args)), &sharing,
        args.output_offset + images * height * <Py_ssize_t>output_row, (table, kernels),
        kernel.flops // (piece.images * piece.output_rows) * shape.batches * rows.out_size)

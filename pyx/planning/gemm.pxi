# A GEMM tile's cost, and its blocking.

from gemm_args cimport NAMED_WEIGHTS


cdef enum:
    L1_BUDGET = 16 << 10
    # Below this many channels, a pointer per tap costs more than copying the border's filter rows.
    MERGED_TAPS_CHANNELS = 32
    # Below this many, copying bytes costs less than the start of each segment.
    SEGMENTED_QUAD_CHANNELS = 64
    BLOCK_DEPTH = 512


cdef inline bint is_pointwise(const Axis* axis) noexcept:
    return axis.kernel == 1 and axis.pad == 0 and reach(axis, axis.out_size) <= axis.size


cdef inline bint is_line(const Axis* axis) noexcept:
    return axis.kernel == 1 and axis.stride == 1 and axis.pad == 0 and axis.size == axis.out_size


cdef void flatten(Geometry* geometry) noexcept:
    """Makes a pointwise problem one long row, if its strides allow."""
    if not (is_line(&geometry.rows) and is_line(&geometry.columns)):
        return
    cdef Axis[3] axes
    axes[0], axes[1] = geometry.columns, geometry.rows
    axes[2] = line_of(geometry.batches, geometry.input_batch_stride, geometry.output_batch_stride)
    cdef Axis line = line_of(1, axes[0].input_stride, axes[0].output_stride)
    cdef int d
    for d in range(3):
        if axes[d].size == 1:
            continue
        if line.size == 1:
            line.input_stride, line.output_stride = axes[d].input_stride, axes[d].output_stride
        if (axes[d].input_stride != line.size * line.input_stride
                or axes[d].output_stride != line.size * line.output_stride):
            return
        line.size = line.out_size = line.size * axes[d].size
    geometry.batches, geometry.rows, geometry.columns = 1, line_of(1, 0, 0), line


cdef void find_inner_columns(GemmArgs* args) noexcept:
    cdef const Axis* columns = &args.geometry.columns
    cdef Py_ssize_t room = columns.size + columns.pad - reach(columns, 1)
    args.inner_start = ceil_div(columns.pad, columns.stride)
    args.inner_end = 1 + (room // columns.stride if room >= 0 else -ceil_div(-room, columns.stride))


cdef void lay_out_rows(GemmArgs* args, int itemsize, bint quads_in_segments) noexcept:
    """How a pixel's row of activations is found: in place, in segments, or in a patch."""
    cdef const Geometry* geometry = &args.geometry
    cdef const Axis* columns = &geometry.columns
    cdef Py_ssize_t depth = ceil_div(taps_of(geometry) * geometry.channels, args.form)
    cdef bint pointwise = is_pointwise(&geometry.rows) and is_pointwise(columns), merged
    args.tap_size = geometry.channels * itemsize
    args.taps_adjoin = columns.kernel == 1 or (
        columns.dilation == 1 and columns.input_stride == args.tap_size)
    args.is_flat = pointwise and columns.stride * columns.input_stride == args.tap_size
    if args.form == FLOATS:
        args.conversion = COPY if itemsize == 4 else FROM_HALF
    elif args.form == PAIRS:
        args.conversion = FLIP_AND_WIDEN
        if itemsize == 4 and geometry.channels % 2:  # The next row's NaN would spoil a last pair.
            args.is_flat = False
    else:
        args.conversion = FLIP
        if geometry.channels % QUADS == 0 and not args.flip and (
                pointwise or quads_in_segments and geometry.channels >= SEGMENTED_QUAD_CHANNELS):
            args.conversion = COPY
    args.segments, args.patch_size = 1, round_up(4 * depth + 2 * VECTOR_BYTES, 16)
    if args.is_flat:  # The last unit of a row may run into the next; its weights are zero there.
        args.patch_size = 4 * geometry.channels // args.form
    if args.conversion == COPY:
        merged = (args.taps_adjoin and columns.kernel > 1
                  and geometry.channels < MERGED_TAPS_CHANNELS)
        args.segments = geometry.rows.kernel if merged else taps_of(geometry)
        args.patch_size *= merged
        args.zeros_size = 0 if pointwise else round_up(4 * depth // args.segments, 64)
    args.depth = depth // args.segments


cdef Py_ssize_t block_depth(const GemmArgs* args, Py_ssize_t l2_size) noexcept:
    """A deep product of many rows goes a block of depth at a time, so that L2 holds a panel and
    enough rows. Sums wait in the output, which leaves their bits as they would have been."""
    if (args.form != FLOATS or args.conversion != COPY or args.segments > 1
            or args.geometry.out_channels <= args.vectors * LANES
            or 2 * args.depth <= 3 * BLOCK_DEPTH
            or 4 * args.depth * pixels_of(&args.geometry) <= l2_size // 4):
        return args.depth
    return round_up(ceil_div(args.depth, ceil_div(args.depth, BLOCK_DEPTH)), 16)


cdef Py_ssize_t block_segments(const GemmArgs* args, Py_ssize_t l2_size) noexcept:
    """Likewise a few taps at a time, where a panel of all of them would crowd L2."""
    cdef Py_ssize_t panel_size = args.segments * args.depth * args.vectors * VECTOR_BYTES
    if (args.form != FLOATS or args.conversion != COPY or panel_size <= l2_size // 4
            or args.geometry.out_channels <= args.vectors * LANES
            or pixels_of(&args.geometry) <= args.tile_rows):
        return 0
    cdef Py_ssize_t blocks = ceil_div(args.segments, max(1, 3 * BLOCK_DEPTH // 2 // args.depth))
    return ceil_div(args.segments, blocks) if blocks > 1 else 0


cdef Py_ssize_t block_rows(const GemmArgs* args, Py_ssize_t l2_size) noexcept:
    """Activations stay in L1 while few weights pass them. Many weights come from far away, so
    then each panel should meet as many rows as L2 holds."""
    cdef bint are_few = 4 * args.segments * args.depth * args.geometry.out_channels < l2_size // 8
    cdef Py_ssize_t segments = args.block_segments or args.segments
    if not (are_few or args.patch_size):  # Neighbours read the same pixels, in place.
        segments = min(segments, args.geometry.rows.stride * args.geometry.columns.stride + 1)
    cdef Py_ssize_t row_size = 4 * max(1, segments * args.block_depth)
    cdef Py_ssize_t budget = L1_BUDGET if are_few else l2_size // 4, most = 16 if are_few else 40
    cdef Py_ssize_t tiles = max(2, min(budget // (row_size * args.tile_rows), most))
    cdef Py_ssize_t all_tiles = ceil_div(pixels_of(&args.geometry), args.tile_rows)
    return args.tile_rows * ceil_div(all_tiles, ceil_div(all_tiles, tiles))


cdef int furthest(const GemmArgs* args, Py_ssize_t weights_size) noexcept:
    """What to prefetch: the weights unless they are few, and then the wider of the two tensors."""
    cdef Py_ssize_t pixel = args.geometry.out_channels * args.output_itemsize
    if args.block_depth < args.depth or args.block_segments:
        return NAMED_WEIGHTS
    if weights_size > 4 * L1_BUDGET:
        return WEIGHTS
    if pixel >= args.tap_size and args.geometry.columns.output_stride == pixel:
        return OUTPUTS
    return INPUTS if args.is_flat else WEIGHTS


cdef inline int panel_of(int vectors, const Geometry* geometry) noexcept:
    """Tiles that hold all of the output channels read the same panel."""
    return min(vectors, ceil_div(geometry.out_channels, LANES))


cdef void fill_gemm_args(GemmArgs* args, const Problem* problem, Operands operands) noexcept:
    """With all that does not depend on the tile."""
    memset(args, 0, sizeof(GemmArgs))
    args.geometry, args.output_itemsize = problem.geometry, problem.output_itemsize
    args.input_group_stride = problem.input_group_stride
    args.output_group_stride = problem.output_group_stride
    args.weights, args.bias, args.stage = operands.weights, operands.bias, operands.stage
    args.epilogue, args.row_sum_factor = operands.epilogue, operands.row_sum_factor
    args.flip, args.zero_point = operands.flip, operands.zero_point


cdef gemm_kernel(name, const GemmArgs* args, const Problem* problem, Operands operands,
                 const Sharing* sharing, Py_ssize_t working_size):
    cdef const Geometry* geometry = &problem.geometry
    cdef Py_ssize_t weights = taps_of(geometry) * geometry.channels * geometry.out_channels
    return new_kernel(name, routine(<Run>operands.run, args, sizeof(GemmArgs)), sharing,
                      working_size, operands.keep, flops_of(geometry, problem.groups * weights))


cdef class GemmRow(Row):
    """`taps` is 1 for floats, else the 8-bit values that share a lane. An engine's steps in
    depth are `speed` times as quick as the target's."""

    cdef readonly int taps, rows, vectors
    cdef public bint reads_segments  # Whether a row of quads may lie in several places.
    cdef double speed

    def __init__(self, int taps, int rows, int vectors, double speed=1):
        self.taps, self.rows, self.vectors, self.speed = taps, rows, vectors, speed

    cdef double tile_cycles(self, Py_ssize_t rows, Py_ssize_t vectors, Py_ssize_t depth) noexcept:
        if rows == 0 or vectors == 0:
            return 0
        # Eight sums hide the multiplier's latency, and loads are not quite free.
        cdef double per_unit = max(rows * vectors, 8) + 0.2 * (rows + 2 * vectors) + (vectors == 1)
        cdef int finish = 2 if self.taps == FLOATS else 5
        return ceil_div(depth, self.taps) * per_unit / self.speed + finish * rows * vectors + 20

    cdef double cycles(self, Py_ssize_t pixels, Py_ssize_t depth, Py_ssize_t columns) noexcept:
        """For a (pixels, depth) by (depth, columns) product. Fitted to scripts/time-kernels."""
        cdef Py_ssize_t vectors = ceil_div(columns, LANES), last = vectors % self.vectors
        cdef double panels = vectors // self.vectors, tiles = pixels // self.rows
        cdef double cycles = (panels * tiles * self.tile_cycles(self.rows, self.vectors, depth)
                              + panels * self.tile_cycles(pixels % self.rows, self.vectors, depth)
                              + tiles * self.tile_cycles(self.rows, last, depth)
                              + self.tile_cycles(pixels % self.rows, last, depth))
        return cycles * (0.9 if LANES == 16 else 0.45)

    cdef int panel(self, const Problem* problem, int given) except -1:
        return panel_of(self.vectors, &problem.geometry)

    cdef double estimate(self, const Problem* problem, int given) except -1:
        cdef const Geometry* geometry = &problem.geometry
        return problem.groups * self.cycles(
            pixels_of(geometry), taps_of(geometry) * geometry.channels, geometry.out_channels)

    cdef int band_dimension(self) noexcept:
        return 1

    cdef Sharing sharing(self, const Problem* problem, bint is_flat,
                         Py_ssize_t weights_size) except *:
        """Threads that split the pixels each read all the weights. Those that split the channels
        each read all the input, and leave their output where the next layer does not want it."""
        cdef const Geometry* geometry = &problem.geometry
        cdef Py_ssize_t pixels = pixels_of(geometry)
        cdef double handed_over = pixels * (
            <double>geometry.channels * problem.itemsize / 2
            + <double>geometry.out_channels * problem.output_itemsize / problem.team)
        cdef double cycles = self.estimate(problem, 0)
        if not is_flat:  # Gathering counts when there are few channels.
            cycles += <double>problem.groups * pixels * geometry.rows.kernel * 6
        cdef Extent[3] extents
        extents[0] = Extent(geometry.out_channels, self.vectors * LANES, 1,
                            HANDOVER_CYCLES_PER_BYTE * handed_over)
        extents[1] = Extent(pixels, 1, 2,
                            rereading_cycles(weights_size // problem.groups, cycles, problem.team))
        extents[2] = Extent(problem.groups, 1, 1, 0)
        cdef Product product = Product(cycles, 0, weights_size, self.rows, 0)
        return shared_product(&product, extents, 3, problem)

    cdef kernel(self, name, const Problem* problem, int given, Operands operands):
        cdef GemmArgs args
        fill_gemm_args(&args, problem, operands)
        args.form, args.tile_rows, args.vectors = self.taps, self.rows, self.vectors
        flatten(&args.geometry)
        find_inner_columns(&args)
        lay_out_rows(&args, problem.itemsize, self.reads_segments and not args.row_sum_factor)
        args.block_depth = block_depth(&args, problem.l2_size)
        args.block_segments = block_segments(&args, problem.l2_size)
        args.block_rows = block_rows(&args, problem.l2_size)
        args.patches_offset = args.zeros_size + round_up(
            args.block_rows * (8 * args.segments + 12), 64)
        args.fetches = furthest(&args, operands.size)
        cdef Sharing sharing = self.sharing(problem, args.is_flat, operands.size)
        if problem.groups == 1 and operands.size > 4 * L1_BUDGET:
            cut_by_blocks(&sharing, args.block_rows, self.rows, operands.size)
        allow_fetching(&sharing, operands, problem)
        return gemm_kernel(
            name, &args, problem, operands, &sharing,
            args.patches_offset + args.block_rows * args.patch_size + 2 * VECTOR_BYTES)

    def product_cycles(self, rows, depth, columns):
        return self.cycles(rows, depth, columns)

    def product_kernel(self, name, Operands operands not None, output, a, bint shares_weights):
        """For stacks of matrices, which all meet the same weights or each meet their own."""
        cdef Problem problem
        cdef Geometry* geometry = &problem.geometry
        describe_machine(&problem)
        count, rows, geometry.channels = shape_of(a)
        geometry.out_channels = shape_of(output)[2]
        geometry.batches, problem.groups = (count, 1) if shares_weights else (1, count)
        geometry.input_batch_stride = problem.input_group_stride = strides_of(a)[0]
        geometry.output_batch_stride = problem.output_group_stride = strides_of(output)[0]
        geometry.rows = line_of(1, 0, 0)
        geometry.columns = line_of(rows, strides_of(a)[1], strides_of(output)[1])
        problem.itemsize, problem.output_itemsize = itemsize_of(a), itemsize_of(output)
        check_not_empty(geometry)
        return self.kernel(name, &problem, 0, operands)

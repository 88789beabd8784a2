# A Winograd form's cost, its GEMM tile, and its blocks.

cdef enum:
    # Deeper than this, F(6x6, 3x3) comes too near the accuracy promised of a default kernel.
    DEEPEST_DEFAULT_6X6 = 128
    MOST_BLOCK_TILES = 48
    # What one core streams, in bytes a cycle, from the last cache and from memory.
    CACHE_RATE = 10
    MEMORY_RATE = 7
    STAGE_CYCLES_PER_VECTOR = 6


cdef double streaming_cycles(double size, Py_ssize_t l2_size) noexcept:
    """The time to read weights that do not stay in L2."""
    if size <= l2_size // 2:
        return 0
    return size / (CACHE_RATE if size < SHARED_CACHE_BYTES else MEMORY_RATE)


cdef Py_ssize_t place_matrices(Matrices* matrices, Py_ssize_t offset, Py_ssize_t rows,
                               Py_ssize_t row_size) noexcept:
    """A plane is an odd number of cache lines, so that a tile's points fall in different sets."""
    matrices[0] = Matrices(offset, row_size, round_up(rows * row_size, 128) + 64)
    return matrices.plane


cdef class WinogradRow(Row):
    """A subclass gives `transforms`, which is asked once, when the first kernel is configured."""

    cdef readonly tuple tile, size
    cdef readonly int points
    cdef list gemm_rows
    cdef WinogradArgs blank
    cdef bint has_transforms
    cdef int value_size  # Of a transformed input or weight.

    def __init__(self, tuple tile not None, tuple size not None, gemm_rows):
        """`gemm_rows` are the tiles that may multiply, widest first."""
        self.tile, self.size = tile, size
        self.gemm_rows = [<GemmRow?>row for row in gemm_rows]
        self.value_size = 4 // (<GemmRow>self.gemm_rows[0]).taps
        self.points = (tile[0] + size[0] - 1) * (tile[1] + size[1] - 1)
        self.blank.tile_rows, self.blank.tile_columns = tile

    cdef int start_args(self, WinogradArgs* args, const Problem* problem) except -1:
        if not self.has_transforms:
            forward, backward, multiply, bt, at = self.transforms()
            self.blank.input_transform, self.blank.output_transform = forward, backward
            self.blank.multiply = multiply
            self.blank.bt = bt
            self.blank.at = at
            self.has_transforms = True
        args[0] = self.blank
        args.geometry, args.itemsize = problem.geometry, problem.itemsize
        args.tiles = self.tiles(&problem.geometry)
        args.zeros_size = round_up(4 * problem.geometry.channels, 64)

    cdef Py_ssize_t tiles(self, const Geometry* geometry) noexcept:
        return (geometry.batches * ceil_div(geometry.rows.out_size, self.blank.tile_rows)
                * ceil_div(geometry.columns.out_size, self.blank.tile_columns))

    cdef GemmRow gemm_row(self, const Geometry* geometry, int given):
        cdef Py_ssize_t count = max(1, min(self.tiles(geometry), <Py_ssize_t>MOST_BLOCK_TILES))
        cdef double cycles, fewest = INFINITY
        cdef GemmRow row, best = None
        for row in self.gemm_rows:
            if given and panel_of(row.vectors, geometry) != given:
                continue
            cycles = row.cycles(count, geometry.channels, geometry.out_channels)
            # With few tiles, a panel must be narrow for the next one to be fetched in time.
            if row.vectors * LANES > max(32, 16 * ceil_div(count, 8)):
                cycles = INFINITY
            if cycles < fewest or fewest == INFINITY:
                best, fewest = row, cycles
        return best

    cdef Py_ssize_t block_tiles(self, const Problem* problem, GemmRow gemm) noexcept:
        """As many as half of L2 holds, but enough to pay for streaming the weights."""
        cdef const Geometry* geometry = &problem.geometry
        cdef Py_ssize_t l2_size = problem.l2_size, weights = self.weights_size(geometry)
        cdef Py_ssize_t per_tile = self.points * (self.value_size * geometry.channels
                                                  + gemm.vectors * VECTOR_BYTES)
        cdef Py_ssize_t least = (
            12 if weights < 0.75 * l2_size else 24 if weights < 2 * l2_size else MOST_BLOCK_TILES)
        cdef Py_ssize_t most = min(max(1, self.tiles(geometry)), <Py_ssize_t>MOST_BLOCK_TILES)
        return round_up(min(max(l2_size // 2 // per_tile, least), most), gemm.rows)

    cdef Py_ssize_t weights_size(self, const Geometry* geometry) noexcept:
        return self.value_size * self.points * geometry.channels * geometry.out_channels

    cdef double transform_cycles(self, const Geometry* geometry, Py_ssize_t channels) noexcept:
        cdef double per_vector = ((2 + 0.9 * max(self.blank.tile_rows, self.blank.tile_columns))
                                  * (1.0 if LANES == 16 else 0.6))
        return (<double>self.tiles(geometry) * self.points
                * (ceil_div(channels, LANES) * per_vector + 2))

    cdef double input_cycles(self, const Geometry* geometry) noexcept:
        return self.transform_cycles(geometry, geometry.channels)

    cdef double output_cycles(self, const Geometry* geometry) noexcept:
        return self.transform_cycles(geometry, geometry.out_channels)

    cdef double cycles(self, const Problem* problem, GemmRow gemm) noexcept:
        cdef const Geometry* geometry = &problem.geometry
        cdef Py_ssize_t tiles = self.tiles(geometry)
        cdef Py_ssize_t blocks = ceil_div(tiles, self.block_tiles(problem, gemm))
        cdef double products = self.points * gemm.cycles(
            tiles, geometry.channels, geometry.out_channels)
        # Threads share out the tiles, and in a network the first pass finds the weights cold.
        cdef double streaming = max(blocks, <Py_ssize_t>(2 if tiles > 24 else 1)) * (
            streaming_cycles(self.weights_size(geometry), problem.l2_size))
        cdef double transforms = self.input_cycles(geometry) + self.output_cycles(geometry)
        cdef bint is_too_deep = (self.blank.tile_rows == self.blank.tile_columns == 6
                                 and geometry.channels > DEEPEST_DEFAULT_6X6)
        cdef double overlapped = max(products, streaming) + 0.3 * min(products, streaming)
        # An image's colours leave it little but its scattered stores, which these cycles flatter.
        cdef double penalty = 2 if is_too_deep else 1.5 if geometry.channels <= 4 else 1
        return (overlapped + transforms) * penalty

    cdef int panel(self, const Problem* problem, int given) except -1:
        return given or panel_of(self.gemm_row(&problem.geometry, 0).vectors, &problem.geometry)

    cdef double estimate(self, const Problem* problem, int given) except -1:
        cdef GemmRow best = self.gemm_row(&problem.geometry, 0)
        cdef double cycles = self.cycles(problem, best)
        if given == 0 or given == panel_of(best.vectors, &problem.geometry):
            return cycles
        # The tile was chosen for more than these cycles count, so another never wins by them.
        return max(cycles + 1, self.cycles(problem, self.gemm_row(&problem.geometry, given)))

    cdef kernel(self, name, const Problem* problem, int given, Operands operands):
        cdef const Geometry* geometry = &problem.geometry
        cdef GemmRow gemm = self.gemm_row(geometry, given)
        cdef Py_ssize_t block = self.block_tiles(problem, gemm), width = gemm.vectors * LANES
        cdef WinogradArgs args
        self.start_args(&args, problem)
        args.weights, args.bias, args.epilogue = operands.weights, operands.bias, operands.epilogue
        args.stage, args.flip, args.zero_point = operands.stage, operands.flip, operands.zero_point
        args.block_tiles, args.gemm_rows, args.vectors = block, gemm.rows, gemm.vectors
        cdef Py_ssize_t size = args.zeros_size + round_up(16 * block, 64)
        size += self.points * place_matrices(
            &args.transformed, size, block,
            round_up(self.value_size * geometry.channels, VECTOR_BYTES))
        size += self.points * place_matrices(&args.products, size, block, 4 * width)
        # Threads that split the tiles each read all the weights; those that split the channels
        # each transform all the input.
        cdef double cycles = self.cycles(problem, gemm), transforming = self.input_cycles(geometry)
        cdef Extent[2] extents
        extents[0] = Extent(geometry.out_channels, width, 1, 2 * transforming)
        extents[1] = Extent(args.tiles, 1, 1, rereading_cycles(operands.size, cycles, problem.team))
        cdef Product product = Product(cycles, transforming, operands.size, 1, 0)
        cdef Sharing sharing = shared_product(&product, extents, 2, problem)
        cut_by_blocks(&sharing, block, gemm.rows, operands.size)
        allow_fetching(&sharing, operands, problem)
        return new_kernel(
            name, routine(<Run>operands.run, &args, sizeof(args)), &sharing, size, operands.keep,
            flops_of(geometry, taps_of(geometry) * geometry.channels * geometry.out_channels))

    def stage_kernel(self, name, str stage, output, x, matrices, bias, epilogue):
        """The "input" transform of `x` into `matrices`, or the "output" transform from them.

        An output as large as the input means "same" padding, and a smaller one none.
        """
        cdef Problem problem
        cdef WinogradArgs args
        memset(&problem, 0, sizeof(problem))
        problem.itemsize = itemsize_of(x)
        problem.geometry.rows = Axis(0, 0, self.size[0], 1, 1, SAME, 0, 0)
        problem.geometry.columns = Axis(0, 0, self.size[1], 1, 1, SAME, 0, 0)
        problem.geometry.channels, problem.geometry.out_channels = x[0][3], output[0][3]
        place_images(&problem.geometry, image_of(output), image_of(x))
        self.start_args(&args, &problem)
        args.bias, args.epilogue = 0 if bias is None else address_of(bias), epilogue[0]
        args.transformed = args.products = Matrices(0, matrices.strides[1], matrices.strides[0])
        cdef Sharing sharing = unshared(2)
        sharing.window.dims[1] = covering(args.tiles, 1)
        sharing.mws = mws_for(STAGE_CYCLES_PER_VECTOR * <double>matrices.size / LANES, args.tiles,
                              planning_threads())
        return new_kernel(name, cpu.kernels("winograd").configure(stage, args), &sharing,
                          args.zeros_size, None, 0)


cdef class IntegerWinogradRow(WinogradRow):
    """Its `gemm_rows` multiply pairs. The cycles were checked on AVX2, on a Skylake Xeon."""

    cdef double input_cycles(self, const Geometry* geometry) noexcept:
        return (<double>self.tiles(geometry) * self.points
                * (2.0 * ceil_div(geometry.channels, 2 * LANES) + 2))

    cdef double output_cycles(self, const Geometry* geometry) noexcept:
        """The products' estimate has already counted a requantisation for every point, but not
        the start of each small product, which is about 30 cycles for each vector of its panel."""
        cdef Py_ssize_t tiles = self.tiles(geometry)
        return ((tiles + 30.0 * ceil_div(tiles, MOST_BLOCK_TILES)) * self.points
                * ceil_div(geometry.out_channels, LANES))

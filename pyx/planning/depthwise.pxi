# A depthwise tile's cost, and its working space.

cdef enum:
    # Interleaved inputs are read back at once, so they should stay in L1. Repeated ones come in
    # larger bands, whose edges are copied twice.
    STAGING_BYTES = 16 << 10
    REPEATED_BYTES = 128 << 10


cdef inline Py_ssize_t view_size(const Axis* axis) noexcept:
    """Outputs in the largest of the undilated views."""
    return ceil_div(axis.out_size, axis.dilation)


cdef inline Py_ssize_t span(const Axis* axis, Py_ssize_t outputs) noexcept:
    """Inputs that adjacent outputs of an undilated view read, less any that the stride skips."""
    return (outputs - 1) * min(axis.stride, axis.kernel) + axis.kernel


cdef Py_ssize_t tiles_along(const Axis* axis, Py_ssize_t tile) noexcept:
    cdef Py_ssize_t least = axis.out_size // axis.dilation, longer = axis.out_size % axis.dilation
    return longer * ceil_div(least + 1, tile) + (axis.dilation - longer) * ceil_div(least, tile)


cdef bint streams_from_memory(const Problem* problem) noexcept:
    """Whether the input is dense, and so large that prefetching it in address order pays."""
    cdef const Geometry* geometry = &problem.geometry
    cdef Py_ssize_t pixel = problem.groups * geometry.out_channels * problem.itemsize
    cdef double inputs = <double>geometry.batches * geometry.rows.size * geometry.columns.size
    return (not problem.input_is_near and geometry.rows.dilation == geometry.columns.dilation == 1
            and geometry.columns.input_stride == pixel
            and (inputs + pixels_of(geometry)) * pixel > SHARED_CACHE_BYTES)


cdef double bytes_at_stride_2(const Problem* problem) noexcept:
    """Read and written, or 0 if L2 holds them."""
    cdef const Geometry* geometry = &problem.geometry
    cdef double moved = (5.0 * round_up(problem.groups * geometry.out_channels, LANES)
                         * problem.itemsize * pixels_of(geometry))
    return 0 if problem.input_is_near or moved <= problem.l2_size else moved


cdef Problem ungrouped(const Problem* problem) noexcept:
    """A convolution with a group for each channel is depthwise."""
    cdef Problem whole = problem[0]
    whole.geometry.channels *= problem.groups
    whole.geometry.out_channels *= problem.groups
    whole.groups = 1
    return whole


cdef class DepthwiseRow(Row):
    """`size` 0 is the native kernel. `taps` is 1 for floats, else the taps that share a lane."""

    cdef readonly int taps, size, stride, rows, columns
    cdef size_t filter

    def __init__(self, int taps, int size, int stride, int rows, int columns, size_t filter):
        self.taps, self.size, self.stride, self.filter = taps, size, stride, filter
        self.rows, self.columns = rows, columns

    cdef Py_ssize_t groups_along(self, const Axis* rows) noexcept:
        return ceil_div(span(rows, self.rows), self.taps)

    def row_groups(self, kernel, stride):
        """The lanes of input rows that a tile reads."""
        cdef Axis rows = Axis(0, 0, kernel, stride, 1, 0, 0, 0)
        return self.groups_along(&rows)

    cdef double cycles_per_vector(self, const Geometry* geometry) noexcept:
        """For one tile. The constants are fitted to scripts/time-kernels."""
        cdef const Axis* columns = &geometry.columns
        cdef double outputs = self.rows * self.columns
        cdef double products = outputs * ceil_div(geometry.rows.kernel, self.taps) * columns.kernel
        cdef double loads = products
        if self.size:
            loads = self.groups_along(&geometry.rows) * span(columns, self.columns)
        if self.columns == 2 and LANES >= 8:  # Measured; few of these tiles meet a border.
            return products + 0.3 * loads + 1.5 * outputs + taps_of(geometry)
        if self.taps == FLOATS:
            return products + 0.7 * loads + 1.5 * outputs + taps_of(geometry)
        return products + 2.5 * loads + 5 * outputs + 10

    cdef double estimate(self, const Problem* problem, int given) except -1:
        cdef const Geometry* geometry = &problem.geometry
        cdef double tiles = (geometry.batches * tiles_along(&geometry.rows, self.rows)
                             * tiles_along(&geometry.columns, self.columns))
        cdef double vectors = ceil_div(problem.groups * geometry.out_channels, LANES)
        cdef double cycles = (tiles * (vectors * self.cycles_per_vector(geometry) + 20)
                              * (0.8 if LANES == 16 else 0.55))
        if self.taps != FLOATS or geometry.rows.stride != 2:
            return cycles
        # At that stride, tiles wait on inputs that L2 does not hold. Only a narrow one reads them
        # nearly enough in address order for the hardware to fetch ahead.
        return cycles + bytes_at_stride_2(problem) * (0.04 if self.columns <= 2 else 0.07)

    cdef int band_dimension(self) noexcept:
        return 2

    cdef Py_ssize_t columns_within(self, const Axis* axis, Py_ssize_t budget,
                                   Py_ssize_t column_bytes) noexcept:
        """Output columns, in whole tiles, whose inputs fill the budget."""
        cdef Py_ssize_t tile_bytes = column_bytes * self.columns * min(axis.stride, axis.kernel)
        return self.columns * max(
            1, min(budget // tile_bytes, ceil_div(view_size(axis), self.columns)))

    cdef Py_ssize_t lay_out_staging(self, DepthwiseArgs* args) noexcept:
        """The working space that the tiles use: padding, and then pointers or interleaved rows."""
        cdef const Axis* rows = &args.geometry.rows
        cdef const Axis* columns = &args.geometry.columns
        cdef Py_ssize_t channels = round_up(args.geometry.out_channels, LANES)
        cdef Py_ssize_t padding, inner, pointers, column_bytes
        if self.taps == FLOATS:
            padding, pointers = 4 * channels, span(rows, self.rows) * span(columns, self.columns)
            inner = 4 * channels + 8 * (pointers + self.rows * self.columns)
        else:
            column_bytes = 4 * channels * self.groups_along(rows)
            args.chunk_columns = self.columns_within(columns, STAGING_BYTES, column_bytes)
            padding = channels * span(columns, args.chunk_columns)
            inner = (column_bytes * span(columns, args.chunk_columns)
                     + self.groups_along(rows) * 5 * VECTOR_BYTES)
        args.padding_size = round_up(padding, 64)
        return args.padding_size + round_up(inner, 64)

    cdef Py_ssize_t lay_out_repeats(self, DepthwiseArgs* args) noexcept:
        """The working space for a band whose channels a depth multiplier repeats."""
        cdef const Geometry* geometry = &args.geometry
        cdef const Axis* columns = &geometry.columns
        if geometry.out_channels == geometry.channels:
            return 0
        args.band_rows = 1 if geometry.rows.stride > geometry.rows.kernel else 12
        cdef Py_ssize_t column_bytes = (
            geometry.out_channels * args.itemsize * span(&geometry.rows, args.band_rows))
        args.band_columns = (1 if columns.stride > columns.kernel
                             else self.columns_within(columns, REPEATED_BYTES, column_bytes))
        cdef Py_ssize_t overrun = 16 * geometry.out_channels // geometry.channels + VECTOR_BYTES
        return column_bytes * span(columns, args.band_columns) + overrun

    cdef Py_ssize_t channel_step(self, Py_ssize_t channels) noexcept:
        return LANES

    cdef Sharing sharing(self, const Problem* problem) except *:
        """Rows keep a thread on the data that it had in the layer before; along any other
        dimension, its share crosses between caches."""
        cdef const Geometry* geometry = &problem.geometry
        cdef double cycles = self.estimate(problem, 0)
        cdef double size = <double>pixels_of(geometry) * geometry.out_channels * problem.itemsize
        cdef double handover = HANDOVER_CYCLES_PER_BYTE * size / problem.team
        cdef Extent[4] extents
        extents[0] = Extent(geometry.out_channels, self.channel_step(geometry.out_channels), 1,
                            2 * handover + 0.05 * cycles)
        extents[1] = Extent(view_size(&geometry.columns), self.columns, 1, 2 * handover)
        extents[2] = Extent(view_size(&geometry.rows), 1, self.rows, 0)
        extents[3] = Extent(geometry.batches, 1, 1, 0)
        return shared_out(cycles + handover, extents, 4, problem.team)

    cdef kernel(self, name, const Problem* problem, int given, Operands operands):
        cdef Problem whole = ungrouped(problem)
        problem = &whole
        cdef const Geometry* geometry = &problem.geometry
        cdef DepthwiseArgs args
        memset(&args, 0, sizeof(args))
        args.geometry, args.itemsize = problem.geometry, problem.itemsize
        args.filter, args.tile_rows, args.tile_columns = self.filter, self.rows, self.columns
        args.weights, args.repeat_pattern = operands.weights, operands.repeat_pattern
        args.stage, args.epilogue = operands.stage, operands.epilogue
        args.flip, args.zero_point = operands.flip, operands.zero_point
        args.fetches_ahead = self.columns > 2 and streams_from_memory(problem)
        args.overflows_l2 = bytes_at_stride_2(problem) > 0
        args.repeated_offset = self.lay_out_staging(&args)
        cdef Py_ssize_t working_size = args.repeated_offset + self.lay_out_repeats(&args)
        cdef Sharing sharing = self.sharing(problem)
        allow_fetching(&sharing, operands, problem)
        return new_kernel(
            name, routine(<Run>operands.run, &args, sizeof(args)), &sharing, working_size,
            operands.keep, flops_of(geometry, taps_of(geometry) * geometry.out_channels))


cdef class RollingRow(DepthwiseRow):
    """8-bit 3x3 filters. `taps` is 4 with the dot product of quads, and else 3."""

    least_channels = LEAST_PART

    def __init__(self, int taps, int stride, size_t filter):
        super().__init__(taps, 3, stride, VECTOR_BYTES // LEAST_PART, 14, filter)

    cdef double estimate(self, const Problem* problem, int given) except -1:
        cdef const Geometry* geometry = &problem.geometry
        cdef const Axis* columns = &geometry.columns
        cdef double parts = ceil_div(problem.groups * geometry.out_channels, LEAST_PART)
        cdef double per_pixel = ((19 if self.taps == 4 else 28 if LANES == 16 else 18)
                                 + 6 * self.stride)
        return (parts * LEAST_PART / VECTOR_BYTES * geometry.batches * geometry.rows.out_size
                * (columns.out_size * per_pixel + 25.0 * min(columns.dilation, columns.out_size)))

    cdef Py_ssize_t lay_out_staging(self, DepthwiseArgs* args) noexcept:
        """A vector of padding, and one for surplus outputs."""
        cdef Py_ssize_t inputs = (self.rows * self.stride * self.stride
                                  * view_size(&args.geometry.columns) * args.geometry.out_channels)
        args.chunk_rows, args.padding_size = self.rows * max(1, STAGING_BYTES // inputs), 64
        return 2 * args.padding_size

    cdef Py_ssize_t channel_step(self, Py_ssize_t channels) noexcept:
        """A last block that begins in the vector before it must be on the same thread."""
        if 0 < channels % VECTOR_BYTES < LEAST_PART:
            return round_up(channels, VECTOR_BYTES)
        return VECTOR_BYTES

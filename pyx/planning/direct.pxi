# The cost and the bands of the kernel for few output channels.

from direct_args cimport DIRECT_SUMS, DirectArgs

cdef enum:
    # The staged rows that one row of outputs reads should stay in L1.
    WINDOW_BYTES = 16 << 10
    # A band's edges are staged twice, so it is this many filters tall.
    BAND_FILTERS = 4


cdef class DirectRow(Row):
    cdef double estimate(self, const Problem* problem, int given) except -1:
        """Fitted on AVX2, to the times of each kernel of layers with 1 to 7 output channels."""
        cdef const Geometry* geometry = &problem.geometry
        cdef const Axis* rows = &geometry.rows
        cdef const Axis* columns = &geometry.columns
        cdef double vectors = rows.kernel * ceil_div(columns.kernel * geometry.channels, LANES)
        cdef double per_pixel = (
            (vectors + 0.5 * rows.kernel) * (geometry.out_channels + 0.8)
            + 9 * geometry.out_channels
            + 5.0 * geometry.channels / LANES * rows.stride * columns.stride)
        return (<double>geometry.batches * rows.out_size
                * (round_up(columns.out_size, DIRECT_SUMS) * per_pixel + 200)
                * (0.8 if LANES == 16 else 0.4))

    cdef int band_dimension(self) noexcept:
        return 2

    cdef kernel(self, name, const Problem* problem, int given, Operands operands):
        cdef DirectArgs args
        cdef Geometry* geometry = &args.geometry
        memset(&args, 0, sizeof(args))
        args.geometry, args.itemsize = problem.geometry, problem.itemsize
        args.weights, args.bias, args.epilogue = operands.weights, operands.bias, operands.epilogue
        cdef Py_ssize_t step_bytes = (4 * geometry.channels * geometry.rows.kernel
                                      * geometry.columns.stride * DIRECT_SUMS)
        args.band_columns = DIRECT_SUMS * max(1, min(
            WINDOW_BYTES // step_bytes, ceil_div(geometry.columns.out_size, DIRECT_SUMS)))
        args.band_rows = min(geometry.rows.out_size,
                             1 + BAND_FILTERS * (geometry.rows.kernel - 1) // geometry.rows.stride)
        args.pitch = round_up(
            reach(&geometry.columns, args.band_columns) * geometry.channels + LANES, LANES)
        args.results_offset = reach(&geometry.rows, args.band_rows) * args.pitch
        cdef Py_ssize_t results = args.band_columns * geometry.out_channels + LANES
        cdef double cycles = self.estimate(problem, 0)
        cdef Extent[4] extents
        extents[0] = Extent(1, 1, 1, 0)
        extents[1] = Extent(geometry.columns.out_size, DIRECT_SUMS, 1, 0.05 * cycles)
        extents[2] = Extent(geometry.rows.out_size, 1, 1, 0)
        extents[3] = Extent(geometry.batches, 1, 1, 0)
        cdef Sharing sharing = shared_out(cycles, extents, 4, problem.team)
        cdef Py_ssize_t depth = taps_of(geometry) * geometry.channels
        return new_kernel(name, routine(<Run>operands.run, &args, sizeof(args)), &sharing,
                          4 * (args.results_offset + results), operands.keep,
                          flops_of(geometry, depth * geometry.out_channels))

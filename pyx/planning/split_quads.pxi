# The working space of the GEMM that caps its inputs; gemm_split.pxi has the method.

from split_args cimport CORRECTION_VECTORS, Outlier, SplitArgs

cdef enum:
    # Where a higher zero point is moved to. Two inputs may then be 72 under it, or 111 over in all.
    SHIFTED_ZERO_POINT = 72
    # A block of pairs must widen each panel, which takes as long as three of its rows.
    LEAST_SPLIT_ROWS = 96


cdef class SplitRow(GemmRow):
    def shift(self, int zero_point):
        """For inputs of that zero point, as an unsigned code."""
        return max(0, min(zero_point - SHIFTED_ZERO_POINT, 128))

    cdef double estimate(self, const Problem* problem, int given) except -1:
        """Capping costs more than widening. An image's colours are mostly outliers."""
        cdef const Geometry* geometry = &problem.geometry
        cdef double vectors = ceil_div(taps_of(geometry) * geometry.channels, VECTOR_BYTES)
        return (GemmRow.estimate(self, problem, given) * (1.5 if geometry.channels <= 4 else 1)
                + problem.groups * pixels_of(geometry) * (2 * vectors + 3))

    cdef kernel(self, name, const Problem* problem, int given, Operands operands):
        cdef SplitArgs split
        cdef GemmArgs* args = &split.gemm
        cdef const Geometry* geometry = &problem.geometry
        fill_gemm_args(args, problem, operands)
        args.form, args.tile_rows, args.vectors = QUADS, self.rows, self.vectors
        flatten(&args.geometry)
        find_inner_columns(args)
        args.flip = 0  # Capping flips them, so it is no reason to copy the inputs first.
        lay_out_rows(args, problem.itemsize, False)
        args.flip, args.block_depth = operands.flip, args.depth
        cdef Py_ssize_t tiles = ceil_div(pixels_of(geometry), self.rows)
        cdef Py_ssize_t blocks = max(1, tiles * self.rows // LEAST_SPLIT_ROWS)
        args.block_rows = max(block_rows(args, problem.l2_size),
                              self.rows * ceil_div(tiles, blocks))
        args.fetches = furthest(args, operands.size)
        if args.fetches == INPUTS:  # The tiles no longer know where they lie.
            args.fetches = WEIGHTS
        split.shift = self.shift(operands.zero_point ^ operands.flip)
        # Listing an outlier costs as much as 40 units gain on a panel, and multiplying it 12.
        split.units_per_outlier = 12 + 40 // ceil_div(geometry.out_channels, self.vectors * LANES)
        cdef Py_ssize_t units = args.block_rows * args.depth, slack = 2 * VECTOR_BYTES
        args.patches_offset = round_up(16 * args.block_rows, 64)
        split.rows_offset = args.patches_offset + round_up(
            args.block_rows * args.patch_size + slack, 64)
        split.panel_offset = split.rows_offset + round_up(8 * units + slack, 64)
        split.corrections_offset = split.panel_offset + 2 * args.depth * self.vectors * VECTOR_BYTES
        split.outliers_offset = (split.corrections_offset
                                 + args.block_rows * CORRECTION_VECTORS * VECTOR_BYTES)
        cdef Py_ssize_t most_outliers = 1 + (units + units // 16) // split.units_per_outlier
        cdef Py_ssize_t weights = taps_of(geometry) * geometry.channels * geometry.out_channels
        cdef Sharing sharing = self.sharing(problem, args.is_flat, operands.size)
        allow_fetching(&sharing, operands, problem)
        return new_kernel(name, routine(<Run>operands.run, &split, sizeof(split)), &sharing,
                          split.outliers_offset + most_outliers * sizeof(Outlier), operands.keep,
                          flops_of(geometry, problem.groups * weights))

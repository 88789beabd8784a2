# The cost and blocking of the scaled int16 engine. Fitted on Skylake and Sapphire Rapids.

cimport scaled_layout as scaled

# Each layer adds the same error, and a network of shallow ones would gain a tenth for all of it.
cdef enum:
    SHALLOW_DEPTH = 64
cdef double SHALLOW_PENALTY = 1.3


cdef inline double scaling_cycles(double on_avx2) noexcept:
    """A vector of 16 lanes counts for more, as it does in the GEMM's estimates."""
    return on_avx2 * (2.4 if LANES == 16 else 1)


cdef class ScaledRow(GemmRow):
    cdef double tile_cycles(self, Py_ssize_t rows, Py_ssize_t vectors, Py_ssize_t depth) noexcept:
        if rows == 0 or vectors == 0:
            return 0
        return (GemmRow.tile_cycles(self, rows, vectors, depth)
                + ceil_div(depth, scaled.CHUNK) * (3 * rows * vectors + 40))

    cdef double cycles(self, Py_ssize_t pixels, Py_ssize_t depth, Py_ssize_t columns) noexcept:
        """With the scaling of the rows."""
        return GemmRow.cycles(self, pixels, depth, columns) + scaling_cycles(
            pixels * (4.0 * ceil_div(depth, LANES) + 26.0 * ceil_div(depth, scaled.CHUNK)))

    cdef double estimate(self, const Problem* problem, int given) except -1:
        """With the joining of each row's segments."""
        cdef const Geometry* geometry = &problem.geometry
        cdef Py_ssize_t segments = taps_of(geometry)
        if geometry.channels < MERGED_TAPS_CHANNELS:
            segments = geometry.rows.kernel
        cdef double cycles = GemmRow.estimate(self, problem, given) + scaling_cycles(
            10.0 * problem.groups * pixels_of(geometry) * (segments - 1))
        if taps_of(geometry) * geometry.channels <= SHALLOW_DEPTH:
            cycles *= SHALLOW_PENALTY
        return cycles

    def product_cycles(self, rows, depth, columns):
        """With the scaling of the columns, and of the rows again for each block of those. A single
        row is never packed."""
        if rows == 1:
            return INFINITY
        return 1.07 * self.cycles(rows, depth, columns) + scaling_cycles(
            ceil_div(columns, LANES) * (6.0 * depth + 60))

    cdef kernel(self, name, const Problem* problem, int given, Operands operands):
        cdef GemmArgs args
        fill_gemm_args(&args, problem, operands)
        args.form, args.vectors = FLOATS, self.vectors
        flatten(&args.geometry)
        find_inner_columns(&args)
        lay_out_rows(&args, problem.itemsize, False)
        cdef Py_ssize_t row_size = scaled.scaled_row_size(args.segments * args.depth)
        cdef Py_ssize_t weights_size = operands.size // 2  # The rest is seldom read.
        cdef bint are_few = weights_size // problem.groups < problem.l2_size // 8
        cdef Py_ssize_t budget = L1_BUDGET if are_few else problem.l2_size // 4
        cdef Py_ssize_t tiles = max(4, min(budget // (row_size * self.rows), 16 if are_few else 40))
        cdef Py_ssize_t all_tiles = ceil_div(pixels_of(&args.geometry), self.rows)
        args.block_rows = self.rows * ceil_div(all_tiles, ceil_div(all_tiles, tiles))
        args.patches_offset = args.zeros_size + round_up(
            8 * args.block_rows * (args.segments + 2), CACHE_LINE)
        cdef Sharing sharing = self.sharing(problem, args.is_flat, weights_size)
        return gemm_kernel(name, &args, problem, operands, &sharing,
                           scaled.codes_offset(&args) + args.block_rows * row_size)

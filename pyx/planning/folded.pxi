# The cost and the blocks of the 8-bit GEMM for very few output channels.

from gemm_args cimport FOLDED_CHANNELS, FOLDED_ROWS


cdef class FoldedRow(GemmRow):
    channels = FOLDED_CHANNELS

    def __init__(self, int taps):
        GemmRow.__init__(self, taps, FOLDED_ROWS, 1)

    cdef double estimate(self, const Problem* problem, int given) except -1:
        cdef const Geometry* geometry = &problem.geometry
        cdef Py_ssize_t depth = taps_of(geometry) * geometry.channels
        return self.cycles(round_up(pixels_of(geometry), FOLDED_ROWS),
                           ceil_div(depth * FOLDED_CHANNELS, LANES), 1)

    cdef kernel(self, name, const Problem* problem, int given, Operands operands):
        cdef GemmArgs args
        fill_gemm_args(&args, problem, operands)
        args.form, args.tile_rows, args.vectors = self.taps, self.rows, 1
        flatten(&args.geometry)
        find_inner_columns(&args)
        # A row's last step may read past its end, which only a copy allows.
        args.flip |= args.geometry.channels % LANES != 0
        lay_out_rows(&args, problem.itemsize, False)
        args.flip, args.block_depth = operands.flip, args.depth
        args.block_rows = block_rows(&args, problem.l2_size)
        args.patches_offset = round_up(16 * args.block_rows, 64)
        cdef Sharing sharing = self.sharing(problem, args.is_flat, operands.size)
        return gemm_kernel(
            name, &args, problem, operands, &sharing,
            args.patches_offset + args.block_rows * args.patch_size + 2 * VECTOR_BYTES)

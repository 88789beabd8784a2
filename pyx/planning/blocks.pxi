# How threads share a product: by its columns (dimension 0), by its rows (1), or in blocks of both.

# For a network's grids. Fitted to every grid of 15 networks' layers, on 8 and 16 threads of a Xeon.
cdef double COLD_WEIGHTS_CYCLES_PER_BYTE = 0.2
cdef double SHARED_INPUT_CYCLES_PER_BYTE = 0.8
cdef double SHARED_ROW_CYCLES = 200  # Threads that write parts of one row contend for its lines.

ctypedef struct Product:
    double cycles
    double preparing_cycles  # The part spent on the input, which each column of blocks repeats.
    Py_ssize_t weights_size
    Py_ssize_t piece_rows
    double piece_cycles  # What a piece adds, besides a pass over the weights.


cdef double longest_block(double cycles, const Extent* extents, Py_ssize_t step,
                          Py_ssize_t team) noexcept:
    """ACL shapes its blocks by the iteration counts, so each step of dimension 1 gives others."""
    cdef Dimension inner = covering(extents[0].size, extents[0].step)
    cdef Dimension outer = covering(extents[1].size, step)
    cdef Split split = split_2d(num_iterations(&inner), num_iterations(&outer), team)
    keep_part(&inner, 0, split.inner_parts)
    keep_part(&outer, 0, split.count // split.inner_parts)
    cdef double across = min(1.0, <double>inner.end / extents[0].size)
    cdef double down = min(1.0, <double>outer.end / extents[1].size)
    return cycles * across * down + extents[0].overhead * down + extents[1].overhead * across


cdef void try_blocks(Sharing* sharing, double cycles, const Extent* extents,
                     Py_ssize_t team) noexcept:
    """ACL's two-dimensional split ignores mws, so it is only for work that any team can share."""
    if team < 4 or not is_worth_waking(cycles / 2, team):
        return
    cdef int d = sharing.dimension
    cdef Py_ssize_t step, parts = min(team, num_iterations(&sharing.window.dims[d]))
    cdef double longest, shortest = longest_part(cycles, &extents[d], team)
    if d < 2:  # A block's cost counts its part of both operands, so this must.
        shortest += extents[1 - d].overhead / parts
    # Just enough steps to give the idle threads work; any more would reshape the grid.
    cdef Py_ssize_t coarsest = ceil_div(extents[1].size, team // parts) if 2 * parts <= team else 16
    for step in (2, 4, 8, 16, coarsest):
        longest = longest_block(cycles, extents, step, team)
        if longest < shortest:
            sharing.window.dims[1] = covering(extents[1].size, step)
            sharing.dimension, sharing.granule, shortest = ALL_DIMENSIONS, 1, longest
            sharing.mws = Mws(1, 1)


cdef void plan_grid(Sharing* sharing, const Product* product, const Extent* extents,
                    const Problem* problem) noexcept:
    """The schedule in a network, which leaves the grid's shape until the thread count is known."""
    cdef const Geometry* shape = &problem.geometry
    cdef Schedule* schedule = &sharing.network_schedule
    cdef double pixel_size = <double>shape.channels * problem.itemsize * min(
        taps_of(shape), shape.rows.stride * shape.columns.stride)
    cdef double parts = min(product.cycles / LEAST_SHARE_CYCLES, 2.0 ** 30)
    if parts < 2:
        return
    keep_for_network(sharing)
    schedule.granule = extents[1].granule
    schedule.grid = Grid(
        COLD_WEIGHTS_CYCLES_PER_BYTE * product.weights_size,
        product.preparing_cycles + pixels_of(shape) * (
            SHARED_INPUT_CYCLES_PER_BYTE * pixel_size + SHARED_ROW_CYCLES),
        extents[0].size, <Py_ssize_t>parts)
    schedule.cutting.usual = cuts_along(&schedule.window, product.cycles, 1, product.piece_rows,
                                        product.piece_cycles + extents[1].overhead)
    schedule.cutting.across = cuts_along(&schedule.window, product.cycles, 0, 1,
                                         extents[0].overhead)


cdef Sharing shared_product(const Product* product, const Extent* extents, int rank,
                            const Problem* problem) noexcept:
    """Any third extent counts groups."""
    cdef Sharing sharing = shared_out(product.cycles, extents, rank, problem.team)
    if problem.groups == 1:
        plan_grid(&sharing, product, extents, problem)
    try_blocks(&sharing, product.cycles, extents, problem.team)
    if sharing.dimension in (1, ALL_DIMENSIONS):
        allow_cuts(&sharing, product.cycles, product.piece_rows,
                   product.piece_cycles + extents[1].overhead)
    return sharing


cdef void fill_cutting(Cutting* cutting, const Window* window, Py_ssize_t block_rows,
                       Py_ssize_t tile_rows, double weights_size) noexcept:
    cutting.block = block_rows // window.dims[1].step
    cutting.across = cuts_along(window, cutting.cycles, 0, 1, 0)
    cutting.usual = cuts_along(window, cutting.cycles, 1, tile_rows,
                               REREADING_CYCLES_PER_BYTE * weights_size)


cdef void cut_by_blocks(Sharing* sharing, Py_ssize_t block_rows, Py_ssize_t tile_rows,
                        double weights_size) noexcept:
    """For a kernel that keeps a block of rows from one piece of its channels to the next."""
    if sharing.dimension < 2:
        fill_cutting(&sharing.cutting, &sharing.window, block_rows, tile_rows, weights_size)
    cdef Schedule* schedule = &sharing.network_schedule
    if sharing.has_network_schedule:
        fill_cutting(&schedule.cutting, &schedule.window, block_rows, tile_rows, weights_size)

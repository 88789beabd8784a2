# ACL shapes a grid by the iteration counts alone. In a network, a product's weights are cold and
# its input lies in other cores' caches, so there it gets the grid whose longest share is shortest.

cdef enum:
    GRID_BITS = 32


cdef double longest_share(const Schedule* schedule, Split split) noexcept nogil:
    cdef const Grid* grid = &schedule.grid
    cdef const Dimension* columns = &schedule.window.dims[0]
    cdef Py_ssize_t all_rows = num_iterations(&schedule.window.dims[1])
    cdef Py_ssize_t rows = ceil_div(all_rows, split.count // split.inner_parts)
    cdef double across = min(1.0, <double>columns.step / grid.columns
                             * ceil_div(num_iterations(columns), split.inner_parts))
    cdef double tiles = (<double>ceil_div(rows, schedule.granule)
                         / ceil_div(all_rows, schedule.granule))
    return (across * (tiles * schedule.cutting.cycles + grid.weights_cycles)
            + (split.inner_parts > 1) * grid.handover_cycles * rows / all_rows)


cdef Split grid_of(const Schedule* schedule, Py_ssize_t threads,
                   Py_ssize_t inner_parts) noexcept nogil:
    """Threads that would not fill another row of blocks are left out."""
    cdef Py_ssize_t outer_parts = min(threads, schedule.grid.most_parts) // inner_parts
    return Split(inner_parts * min(outer_parts, num_iterations(&schedule.window.dims[1])),
                 inner_parts)


cdef Py_ssize_t best_inner_parts(const Schedule* schedule, Py_ssize_t threads) noexcept nogil:
    cdef Py_ssize_t parts, best = 1, panels = num_iterations(&schedule.window.dims[0])
    cdef double cycles, fewest = longest_share(schedule, grid_of(schedule, threads, 1))
    for parts in range(2, 1 + min(threads, schedule.grid.most_parts, panels)):
        cycles = longest_share(schedule, grid_of(schedule, threads, parts))
        if cycles < fewest:
            best, fewest = parts, cycles
    return best

# ACL's schedule_common, as plain data: how a window is cut into workloads.

cdef enum:
    ALL_DIMENSIONS = -1

# Where a share may be cut into pieces: at multiples of `granule` iterations, and with at least
# `least` granules in each. If that is 0, it may not.
ctypedef struct Cuts:
    int dimension
    Py_ssize_t granule, least

# Some kernels pass a block of dimension 1 by all of dimension 0. A share that is only one `block`
# of iterations is cut `across`, along dimension 0, so that it still reads each weight once.
# With no blocks, so is each share of a grid that has one row.
ctypedef struct Cutting:
    double cycles  # Of the whole window.
    Py_ssize_t block
    Cuts usual, across

# What a product costs besides its Cutting's cycles. With no `most_parts`, the split is ACL's.
ctypedef struct Grid:
    double weights_cycles
    double handover_cycles  # Paid only where threads split the columns.
    Py_ssize_t columns, most_parts

# They lie in the order of dimension 0. With no `address`, none are fetched ahead.
ctypedef struct Weights:
    const char* address
    Py_ssize_t columns, column_size, most_fetched

ctypedef struct Schedule:
    Window window
    int dimension
    bint dynamic, parallelisable
    Py_ssize_t threshold, mws
    Py_ssize_t granule  # The iterations by which a cut may move to suit the threads' paces, or 0.
    Cutting cutting
    Grid grid
    Weights weights

ctypedef struct Split:
    Py_ssize_t count
    Py_ssize_t inner_parts  # Along dimension 0, in a two-dimensional split.


cdef inline Py_ssize_t num_iterations(const Dimension* dim) noexcept nogil:
    return (dim.end - dim.start) // dim.step if dim.step else 1


cdef inline void keep_part(Dimension* dim, Py_ssize_t index, Py_ssize_t parts) noexcept nogil:
    cdef Py_ssize_t iterations = num_iterations(dim)
    cdef Py_ssize_t share = iterations // parts, extra = iterations % parts
    dim.start += (index * share + min(index, extra)) * dim.step
    dim.end = min(dim.end, dim.start + (share + (index < extra)) * dim.step)


cdef Split split_2d(Py_ssize_t m, Py_ssize_t n, Py_ssize_t threads) noexcept nogil:
    cdef Py_ssize_t ideal, distance, inner = 1
    if m == 0 or n == 0:
        return Split(0, 1)
    ideal = <Py_ssize_t>floor(sqrt(threads * (<double>m / n)) + 0.5)
    if ideal == 0:
        return Split(min(n, threads), 1)
    ideal = min(ideal, threads)
    for distance in range(ideal):
        inner = ideal - distance if threads % (ideal - distance) == 0 else ideal + distance
        if threads % inner == 0:
            break
    return Split(threads, inner)


cdef Split plan_split(const Schedule* schedule, Py_ssize_t threads) noexcept nogil:
    cdef const Dimension* dims = &schedule.window.dims[0]
    if schedule.dimension == ALL_DIMENSIONS:
        return split_2d(num_iterations(&dims[0]), num_iterations(&dims[1]), threads)
    cdef Py_ssize_t iterations = num_iterations(&dims[schedule.dimension])
    cdef Py_ssize_t count = min(iterations, threads)
    if count <= 1 or not schedule.parallelisable:
        return Split(min(count, 1), 1)
    if schedule.dynamic and schedule.threshold > 0:
        count = min(iterations, schedule.threshold)
    return Split(max(1, min(count, iterations // schedule.mws)), 1)


cdef inline bint is_grid(const Schedule* schedule) noexcept nogil:
    return schedule.dimension == ALL_DIMENSIONS or schedule.grid.most_parts > 0


cdef Window workload(const Schedule* schedule, Split split, Py_ssize_t index) noexcept nogil:
    cdef Window window = schedule.window
    if is_grid(schedule):
        keep_part(&window.dims[0], index % split.inner_parts, split.inner_parts)
        keep_part(&window.dims[1], index // split.inner_parts, split.count // split.inner_parts)
    elif split.count > 1:
        keep_part(&window.dims[schedule.dimension], index, split.count)
    return window


cdef inline bint is_empty(const Window* window) noexcept nogil:
    cdef int d
    for d in range(MAX_DIMENSIONS):
        if num_iterations(&window.dims[d]) == 0:
            return True
    return False


cdef list triples_of(const Window* window, int rank):
    return [(window.dims[d].start, window.dims[d].end, window.dims[d].step) for d in range(rank)]


def split_dimension(triple, Py_ssize_t index, Py_ssize_t parts):
    cdef Dimension dim = Dimension(triple[0], triple[1], triple[2])
    keep_part(&dim, index, parts)
    return dim.start, dim.end, dim.step

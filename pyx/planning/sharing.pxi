# The policy for threads: when a kernel's work is worth sharing, and along which dimension.
#
# It depends on the machine's cores but not on the thread count, so a configured kernel serves any.
# The constants come from scripts/sweep-schedule, on a 2-core Zen 4 and a 16-thread Xeon.

# Reading what another core has just written.
cdef double HANDOVER_CYCLES_PER_BYTE = 0.15
cdef double REREADING_CYCLES_PER_BYTE = 0.03
cdef double LEAST_SHARE_CYCLES = 800
cdef double WAKING_CYCLES = 20_000, WAKING_CYCLES_PER_THREAD = 2000
cdef double PIECE_OVER_OVERHEAD = 10

# A window's dimension. A share along it costs whole granules, plus `overhead` cycles.
ctypedef struct Extent:
    Py_ssize_t size, step, granule
    double overhead

# For a call on its own, which must wake the threads, and in a network, where they wait.
ctypedef struct Mws:
    Py_ssize_t alone, in_network

ctypedef struct Sharing:
    Window window
    int rank, dimension
    Mws mws
    Py_ssize_t granule  # Along that dimension.
    Cutting cutting
    bint has_network_schedule  # For a grid, or weights to fetch.
    Schedule network_schedule

cdef object blank_task = Task.__new__, fill_task = Task.__init__


cdef Py_ssize_t planning_threads() except -1:
    return min(max(2, <Py_ssize_t>threads.usable_cores()), 32)


cdef bint splits_evenly(Py_ssize_t iterations, Py_ssize_t team) noexcept:
    """Whether the longest share is within an eighth of the mean."""
    return 8 * team * ceil_div(iterations, team) <= 9 * iterations


cdef double rereading_cycles(double size, double cycles, Py_ssize_t team) noexcept:
    """What a thread loses by reading so many bytes of weights for its share of `cycles`.
    Prefetching hides most of it, as long as the share lasts longer than the stream."""
    return REREADING_CYCLES_PER_BYTE * size + max(0.0, 0.25 * size - cycles / team)


cdef bint is_worth_waking(double cycles, Py_ssize_t team) noexcept:
    return cycles > WAKING_CYCLES + WAKING_CYCLES_PER_THREAD * team


cdef Mws mws_for(double cycles, Py_ssize_t iterations, Py_ssize_t team) noexcept:
    """The mws for work of so many cycles in all.

    Waking the team costs the same however few of its threads get work. So small work stays
    whole, and once the team is awake, even a small share is worth giving.
    """
    cdef double least = ceil(LEAST_SHARE_CYCLES * iterations / max(cycles, 1.0))
    cdef Py_ssize_t share = <Py_ssize_t>min(max(1.0, least), 2.0 ** 62)
    return Mws(share if is_worth_waking(cycles, team) else max(1, iterations), share)


cdef inline Dimension covering(Py_ssize_t size, Py_ssize_t step) noexcept:
    return Dimension(0, round_up(size, step), step)


cdef Sharing unshared(int rank) noexcept:
    cdef Sharing sharing
    cdef int d
    for d in range(MAX_DIMENSIONS):
        sharing.window.dims[d] = Dimension(0, 1, 1)
    sharing.rank, sharing.dimension, sharing.mws = rank, rank - 1, Mws(1, 1)
    sharing.granule = 1
    sharing.cutting = Cutting(0, 0, Cuts(0, 1, 0), Cuts(0, 1, 0))
    sharing.has_network_schedule = False
    memset(&sharing.network_schedule, 0, sizeof(Schedule))
    return sharing


cdef Cuts cuts_along(const Window* window, double cycles, int dimension, Py_ssize_t elements,
                     double overhead) noexcept:
    """Pieces of about a multiple of so many elements, long beside the cycles that each adds."""
    cdef const Dimension* dim = &window.dims[dimension]
    cdef Py_ssize_t granule = 1
    while granule * dim.step % elements and granule * dim.step < 2 * elements:
        granule += 1
    cdef double part = min(1.0, PIECE_OVER_OVERHEAD * overhead / max(cycles, 1.0))
    return Cuts(dimension, granule,
                max(1, <Py_ssize_t>ceil(part * ceil_div(num_iterations(dim), granule))))


cdef void allow_cuts(Sharing* sharing, double cycles, Py_ssize_t elements,
                     double overhead) noexcept:
    """Along the dimension that is split."""
    cdef int dimension = 1 if sharing.dimension == ALL_DIMENSIONS else sharing.dimension
    sharing.cutting.cycles = cycles
    sharing.cutting.usual = cuts_along(&sharing.window, cycles, dimension, elements, overhead)


cdef double longest_part(double cycles, const Extent* extent, Py_ssize_t team) noexcept:
    cdef Py_ssize_t parts = ceil_div(extent.size, extent.step * extent.granule)
    return cycles * ceil_div(parts, team) / parts + extent.overhead if parts > 1 else INFINITY


cdef Sharing shared_out(double cycles, const Extent* extents, int rank, Py_ssize_t team) noexcept:
    """The window, split along the dimension whose longest share is shortest."""
    cdef Sharing best = unshared(rank)
    cdef double longest, shortest = INFINITY
    cdef int d
    for d in range(rank - 1, -1, -1):
        best.window.dims[d] = covering(extents[d].size, extents[d].step)
        longest = longest_part(cycles, &extents[d], team)
        if longest < shortest:
            best.dimension, best.granule, shortest = d, extents[d].granule, longest
    d = best.dimension
    best.mws = mws_for(cycles, num_iterations(&best.window.dims[d]), team)
    allow_cuts(&best, cycles, extents[d].step * extents[d].granule, extents[d].overhead)
    return best


cdef void keep_for_network(Sharing* sharing) noexcept:
    """Starts the schedule in a network from the one so far."""
    cdef Schedule* schedule = &sharing.network_schedule
    sharing.has_network_schedule = True
    schedule.window, schedule.dimension = sharing.window, sharing.dimension
    schedule.mws, schedule.parallelisable = sharing.mws.in_network, True
    schedule.granule, schedule.cutting = sharing.granule, sharing.cutting


cdef new_kernel(name, routine, const Sharing* sharing, working_size, keep, flops):
    """Skips the checks that Kernel makes of a user's window and hints."""
    kernel, network_schedule = blank_task(Kernel), None
    if sharing.has_network_schedule:
        network_schedule = (<const char*>&sharing.network_schedule)[:sizeof(Schedule)]
    fill_task(kernel, routine, triples_of(&sharing.window, sharing.rank), sharing.dimension, False,
              0, sharing.mws.alone, True, working_size, sharing.mws.in_network, name, keep, flops,
              sharing.granule, (<const char*>&sharing.cutting)[:sizeof(Cutting)], network_schedule)
    return kernel


cdef Window window_of(kernel) except *:
    cdef Window window = unshared(0).window
    cdef int d
    for d, (start, end, step) in enumerate(kernel.triples):
        window.dims[d] = Dimension(start, end, step)
    return window


def both_mws(double cycles, Py_ssize_t iterations):
    cdef Mws mws = mws_for(cycles, iterations, planning_threads())
    return mws.alone, mws.in_network


def shared_kernel(name, routine, double cycles, extents, *, working_size=0, keep=None, flops=0):
    """A kernel of so many cycles, split as the policy says, over a window of these extents."""
    cdef Extent[MAX_DIMENSIONS] given
    cdef int d
    if not 0 < len(extents) <= MAX_DIMENSIONS:
        raise ValueError(f"a window has 1 to {MAX_DIMENSIONS} dimensions, got {len(extents)}")
    for d, (size, step, granule, overhead) in enumerate(extents):
        if step < 1 or granule < 1:
            raise ValueError(f"extent {d} has step {step} and granule {granule}; the least is 1")
        given[d] = Extent(size, step, granule, overhead)
    cdef Sharing sharing = shared_out(cycles, given, len(extents), planning_threads())
    return new_kernel(name, routine, &sharing, working_size, keep, flops)

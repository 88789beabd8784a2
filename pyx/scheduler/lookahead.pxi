# What a member fetches for the launches to come, while it waits for the other members' shares.

# The weights that it has yet to fetch for one launch.
ctypedef struct Lookahead:
    Py_ssize_t launch
    const char* next
    const char* end

cdef enum:
    FETCHED_ARGUMENT_BYTES = 384
    LAUNCHES_AHEAD = 7  # Many are brief, and leave most threads idle.
    LINES_AT_ONCE = 16  # Few, since it cannot see meanwhile that the wait is over.


cdef inline void fetch(const void* address, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(size // CACHE_LINE + 1):
        fetch_line(<const char*>address + line * CACHE_LINE)


cdef inline void fetch_launches(const Sequence* sequence, Py_ssize_t index) noexcept nogil:
    """The caller has only just written the launches, so each would start with a chain of misses."""
    if index + 2 < sequence.count:
        fetch(&sequence.launches[index + 2], sizeof(Launch) - sizeof(char*) * (MAX_TENSORS - 4))
    if index + 1 < sequence.count:
        fetch(sequence.launches[index + 1].schedule, sizeof(Schedule))
        fetch(sequence.launches[index + 1].args, FETCHED_ARGUMENT_BYTES)


cdef void aim_at_weights(Lookahead* ahead, const Sequence* sequence, int thread_id) noexcept nogil:
    """The first that this thread will read in `ahead.launch`, if any."""
    cdef const Launch* launch = &sequence.launches[ahead.launch]
    cdef const Weights* weights = &launch.schedule.weights
    ahead.next = ahead.end = NULL
    if weights.address == NULL or thread_id >= launch.shares:
        return
    cdef Window share = paced_workload(launch.schedule, launch.split, thread_id, sequence.paces)
    cdef Py_ssize_t columns = min(share.dims[0].end, weights.columns) - share.dims[0].start
    ahead.next = weights.address + share.dims[0].start * weights.column_size
    ahead.end = ahead.next + min(columns * weights.column_size, weights.most_fetched)


cdef bint fetch_weights(Lookahead* ahead, Sequence* sequence, Py_ssize_t index,
                        int thread_id) noexcept nogil:
    """One small step, for the launches after `index`. Was there any left to take?"""
    cdef int line
    if ahead.launch > index and ahead.next < ahead.end:
        for line in range(LINES_AT_ONCE):
            fetch_far(ahead.next + line * CACHE_LINE)
        ahead.next += LINES_AT_ONCE * CACHE_LINE
        return True
    cdef Py_ssize_t following = max(ahead.launch, index) + 1
    if following > index + LAUNCHES_AHEAD or following >= atomic_read(&sequence.count):
        return False
    ahead.launch = following
    aim_at_weights(ahead, sequence, thread_id)
    return True

# Cores differ in speed: by design, or because another program has a core's second hyperthread. So
# the team times its members, and armcore's own kernels give each a share that suits its pace.
#
# The pace lasts for seconds, so the last call predicts the next. That helps shares too short to run
# in pieces, and keeps the same rows on the same core from layer to layer.

# What a member did in a sequence. `even_ns` is how long an even share of each launch would have
# taken it, over the `timed` launches that had a share for every member.
ctypedef struct Effort:
    int64_t busy, even_ns, timed

# A sequence of this length moves the estimates half as far as a very long one does.
cdef double TELLING_NS = 300_000
cdef float LONGEST_STRIDE = 0.7
cdef float GREATEST_SURPRISE = 1.5  # More is a stall, not a pace.
cdef float SLOWEST = 0.3, FASTEST = 2.5
# A cut that moves takes data from one cache to another, so small differences leave it alone.
cdef float NOTICEABLE = 0.03, UNEVEN = 0.05


cdef inline Py_ssize_t units_within(float quota, float pace) noexcept nogil:
    return max(1, <Py_ssize_t>(quota * pace))


cdef void keep_paced_part(Dimension* dim, Py_ssize_t index, Py_ssize_t parts, Py_ssize_t granule,
                          const float* paces, Py_ssize_t stride) noexcept nogil:
    """Raises the time allowed until the parts can cover every granule in it. None is empty."""
    cdef Py_ssize_t part, first = 0, units = ceil_div(num_iterations(dim), granule), left = units
    cdef float total = 0, quota = 0
    if not parts < units < 1 << 20:  # Beyond that, a float cannot count them.
        keep_part(dim, index, parts)
        return
    for part in range(parts):
        total += paces[part * stride]
    while left > 0:
        quota += (left if quota == 0 else <float>0.5 * left) / total
        left = units
        for part in range(parts):
            left -= units_within(quota, paces[part * stride])
    for part in range(index):
        first += units_within(quota, paces[part * stride])
    cdef Py_ssize_t last = first + units_within(quota, paces[index * stride])
    first, last = min(first, units - parts + index), min(last, units - parts + index + 1)
    dim.end = min(dim.end, dim.start + last * granule * dim.step)
    dim.start += first * granule * dim.step


cdef Window paced_workload(const Schedule* schedule, Split split, Py_ssize_t index,
                           const float* paces) noexcept nogil:
    """In a grid of several rows, the threads of each column share it out."""
    cdef Py_ssize_t across = split.inner_parts
    if paces == NULL or schedule.granule == 0 or split.count == 1:
        return workload(schedule, split, index)
    cdef Window window = schedule.window
    if not is_grid(schedule):
        keep_paced_part(&window.dims[schedule.dimension], index, split.count, schedule.granule,
                        paces, 1)
    elif across == split.count:
        keep_paced_part(&window.dims[0], index, across, 1, paces, 1)
    else:
        keep_part(&window.dims[0], index % across, across)
        keep_paced_part(&window.dims[1], index // across, split.count // across, schedule.granule,
                        paces + index % across, across)
    return window


cdef inline float even_over_own(const Schedule* schedule, const Window* own,
                                Py_ssize_t shares) noexcept nogil:
    cdef float whole = 1, part = shares
    cdef int d
    for d in range(MAX_DIMENSIONS):
        whole *= schedule.window.dims[d].end - schedule.window.dims[d].start or 1
        part *= own.dims[d].end - own.dims[d].start or 1
    return whole / part


cdef void revise_estimates(float* estimates, const Effort* efforts, int members) noexcept nogil:
    """Their sum stays much the same, so they can still be compared with those of other members."""
    cdef float total = 0, rates = 0, seen
    cdef int member
    for member in range(members):
        if efforts[member].timed != efforts[0].timed or efforts[member].even_ns <= 0:
            return  # One has done another's work.
        total += estimates[member]
        rates += <float>1 / efforts[member].even_ns
    cdef float stride = LONGEST_STRIDE / (1 + TELLING_NS * rates / members)
    for member in range(members):
        seen = total / (rates * efforts[member].even_ns)
        seen = min(max(seen, estimates[member] / GREATEST_SURPRISE),
                   estimates[member] * GREATEST_SURPRISE)
        estimates[member] += stride * (seen - estimates[member])


cdef bint publish_paces(float* paces, float* estimates, int size) noexcept nogil:
    """Brings the estimates to a mean of 1, and the paces up to date. Are they uneven?"""
    cdef float total = 0
    cdef bint are_stale = False, are_uneven = False
    cdef int member
    for member in range(size):
        total += estimates[member]
    for member in range(size):
        estimates[member] = min(max(estimates[member] * size / total, SLOWEST), FASTEST)
        are_stale |= abs(estimates[member] - paces[member]) > NOTICEABLE
    for member in range(size):
        if are_stale:
            paces[member] = estimates[member]
        are_uneven |= abs(paces[member] - 1) > UNEVEN
    return are_uneven

# A core that other programs share changes speed from moment to moment, which no pace foresees. So a
# long share of one of armcore's own kernels runs in pieces. Its thread takes them from the front,
# each half of what is left, and a thread that has finished its own takes them from the back.

# The granules of a share that nobody has taken, as first << 32 | end. It is empty between launches.
ctypedef struct Remainder:
    Py_ssize_t granules
    char gap[120]

ctypedef struct Piece:
    Py_ssize_t first, end

cdef enum:
    END_BITS = 32
cdef Py_ssize_t END_MASK = (<Py_ssize_t>1 << END_BITS) - 1
cdef double LEAST_PIECE_CYCLES = 15_000


cdef inline Piece unpacked(Py_ssize_t granules) noexcept nogil:
    return Piece(granules >> END_BITS, granules & END_MASK)


cdef inline Py_ssize_t packed(Piece piece) noexcept nogil:
    return piece.first << END_BITS | piece.end


cdef inline Py_ssize_t granules_in(const Window* share, const Cuts* cuts) noexcept nogil:
    return ceil_div(num_iterations(&share.dims[cuts.dimension]), cuts.granule)


cdef Cuts cuts_for(const Schedule* schedule, Split split) noexcept nogil:
    cdef const Cutting* cutting = &schedule.cutting
    if split.count < 2 or cutting.cycles < 2 * LEAST_PIECE_CYCLES * split.count:
        return Cuts(0, 1, 0)
    cdef Window longest = workload(schedule, split, 0)
    cdef bint is_cut_across = (num_iterations(&longest.dims[1]) <= cutting.block if cutting.block
                               else split.inner_parts == split.count)
    cdef Cuts cuts = cutting.across if is_cut_across else cutting.usual
    cdef Py_ssize_t granules = granules_in(&longest, &cuts)
    cdef Py_ssize_t brief = <Py_ssize_t>(
        LEAST_PIECE_CYCLES * split.count * granules / cutting.cycles)
    cuts.least = cuts.least and max(cuts.least, brief + 1)
    if 2 * cuts.least > granules or granules >> END_BITS - 1:
        cuts.least = 0
    return cuts


cdef inline Py_ssize_t next_size(Py_ssize_t left, const Cuts* cuts) noexcept nogil:
    """Neither the piece nor what it leaves is less than the least."""
    return left if left < 2 * cuts.least else ceil_div(left, 2)


cdef Piece take_piece(Remainder* remainder, const Cuts* cuts, bint from_front) noexcept nogil:
    """An empty one if nothing is left."""
    cdef Py_ssize_t granules, size, cut
    cdef Piece left
    while True:
        granules = atomic_read(&remainder.granules)
        left = unpacked(granules)
        if left.first == left.end:
            return left
        size = next_size(left.end - left.first, cuts)
        cut = left.first + size if from_front else left.end - size
        if atomic_replace(&remainder.granules, granules, packed(
                Piece(cut, left.end) if from_front else Piece(left.first, cut))):
            return Piece(left.first, cut) if from_front else Piece(cut, left.end)


cdef int furthest_behind(Remainder* remainders, int shares) noexcept nogil:
    """The share that has most left, or -1 if none has any."""
    cdef Py_ssize_t most = 0
    cdef int share, furthest = -1
    cdef Piece left
    for share in range(shares):
        left = unpacked(atomic_read(&remainders[share].granules))
        if left.end - left.first > most:
            furthest, most = share, left.end - left.first
    return furthest


cdef inline Window window_of_piece(Window share, const Cuts* cuts, Piece piece) noexcept nogil:
    cdef Dimension* dim = &share.dims[cuts.dimension]
    dim.end = min(dim.end, dim.start + piece.end * cuts.granule * dim.step)
    dim.start += piece.first * cuts.granule * dim.step
    return share

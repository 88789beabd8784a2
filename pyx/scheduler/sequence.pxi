# A sequence of launches, which the team runs as a whole, so that a network wakes it once.
#
# A launch has one share for each thread id, with that id's working space. A thread runs its own
# share, then waits for the others'. It takes any share that nobody has begun, so no launch waits
# for a thread that is asleep, or that OpenMP did not grant. So `thread_id` names a share, and
# `runner` the member of the team that runs it.

cdef enum:
    PATIENCE_NS = 4_000

cdef Py_ssize_t active_callers = 0


cdef inline bint is_crowded(int threads) noexcept nogil:
    return atomic_read(&active_callers) >= threads


cdef float run_pieces(Sequence* sequence, Launch* launch, Window share,
                      PieceInfo* info) noexcept nogil:
    """Its own, and then others'. A share is not finished until those are, so nor is the launch."""
    cdef const Cuts* cuts = &launch.cuts
    cdef int owner = info.thread.thread_id
    cdef Window window
    cdef Py_ssize_t granules = granules_in(&share, cuts)
    cdef Piece piece = Piece(0, next_size(granules, cuts))
    cdef float done = 0
    atomic_write(&sequence.remainders[owner].granules, packed(Piece(piece.end, granules)))
    while True:
        window = window_of_piece(share, cuts, piece)
        if not is_empty(&window):
            launch.run(launch.args, &window, launch.tensors, &info.thread)
            done += 1 / even_over_own(launch.schedule, &window, launch.shares)
        piece = take_piece(&sequence.remainders[info.thread.thread_id], cuts, True)
        info.continued = launch.args if piece.first < piece.end else NULL
        while piece.first == piece.end:
            owner = furthest_behind(sequence.remainders, <int>launch.shares)
            if owner < 0:
                return 1 / done if done else 0
            piece = take_piece(&sequence.remainders[owner], cuts, False)
            share = paced_workload(launch.schedule, launch.split, owner, sequence.paces)


cdef float run_share(Sequence* sequence, Launch* launch, int thread_id, int runner) noexcept nogil:
    """Returns how many times larger an even share is, or 0 if this one says nothing of its pace."""
    cdef char* space = align(sequence.working_space + thread_id * launch.working_size)
    cdef PieceInfo info = PieceInfo(ThreadInfo(thread_id, <int>launch.shares, space), NULL,
                                    launch.cuts.dimension)
    cdef float to_even = 0
    cdef Py_ssize_t index = thread_id
    cdef Window window
    cdef int64_t start = 0
    while index < launch.split.count:
        window = paced_workload(launch.schedule, launch.split, index, sequence.paces)
        if launch.spans != NULL:
            start = now_ns()
        if launch.cuts.least and sequence.remainders != NULL:
            to_even = run_pieces(sequence, launch, window, &info)
        elif launch.run == <Run>call_python or not is_empty(&window):
            launch.run(launch.args, &window, launch.tensors, &info.thread)
        if launch.spans != NULL:
            launch.spans[1 + index] = Span(runner, start, now_ns())
        if launch.split.count == launch.shares:
            break
        index = atomic_add(&launch.unclaimed, 1)
    if launch.schedule.granule and thread_id == runner and launch.shares == sequence.members:
        return to_even or even_over_own(launch.schedule, &window, launch.shares)
    return 0


cdef void try_share(Sequence* sequence, Py_ssize_t index, int thread_id, int runner,
                    Effort* effort) noexcept nogil:
    """Runs the share unless another thread has begun it."""
    cdef Progress* progress = sequence.progress
    cdef Py_ssize_t begun
    if progress != NULL:
        begun = atomic_read(&progress[thread_id].begun)
        if begun > index or not atomic_replace(&progress[thread_id].begun, begun, index + 1):
            return
    cdef int64_t start = now_ns()
    cdef float to_even = run_share(sequence, &sequence.launches[index], thread_id, runner)
    cdef int64_t end = now_ns()
    if progress != NULL:
        if thread_id == 0 and (end > sequence.deadline or is_crowded(sequence.threads)):
            atomic_replace(&sequence.count, atomic_read(&sequence.count), index + 1)
        atomic_write(&progress[thread_id].finished, index + 1)
    effort.busy += end - start
    effort.even_ns += <int64_t>(to_even * (end - start))
    effort.timed += to_even > 0


cdef inline int first_unfinished(const Sequence* sequence, Py_ssize_t index, int start,
                                 int shares) noexcept nogil:
    """It reads on past that share, so that the lines arrive together."""
    cdef int thread_id, first = shares
    for thread_id in range(shares - 1, start - 1, -1):
        if atomic_read(&sequence.progress[thread_id].finished) <= index:
            first = thread_id
    return first


cdef void await_launch(Sequence* sequence, Py_ssize_t index, int runner, Effort* effort,
                       Lookahead* ahead) noexcept nogil:
    cdef int shares = <int>sequence.launches[index].shares, other = 0
    cdef int awaited = first_unfinished(sequence, index, 0, shares)
    cdef int64_t waited, since = now_ns() if awaited < shares else 0
    while awaited < shares:
        waited, other = now_ns() - since, max(other, awaited)
        if waited > PATIENCE_NS and other < shares:
            if atomic_read(&sequence.progress[other].finished) <= index:
                try_share(sequence, index, other, runner, effort)
            other += 1
        elif waited > YIELD_NS and may_be_in_the_way(sequence.cpus, sequence.members, runner):
            sched_yield()
        elif not fetch_weights(ahead, sequence, index, runner):
            spin_once()
        awaited = first_unfinished(sequence, index, awaited, shares)


cdef Effort follow(Sequence* sequence, int member, int runner) noexcept nogil:
    """One member's part in the sequence."""
    global launch_depth
    cdef Py_ssize_t index = 0, shares
    cdef Effort effort = Effort(0, 0, 0)
    cdef Lookahead ahead = Lookahead(0, NULL, NULL)
    cdef int thread_id
    # Workers round and flush as the caller does, or the bits would depend on the split.
    cdef uint64_t own_mode = get_float_mode()
    if own_mode != sequence.float_mode:
        set_float_mode(sequence.float_mode)
    launch_depth += 1
    while index < atomic_read(&sequence.count):
        shares = sequence.launches[index].shares
        thread_id = member
        while thread_id < shares:
            try_share(sequence, index, thread_id, runner, &effort)
            thread_id += sequence.members
        if sequence.progress != NULL:
            fetch_launches(sequence, index)
            await_launch(sequence, index, runner, &effort, &ahead)
        index += 1
    launch_depth -= 1
    if own_mode != sequence.float_mode:
        set_float_mode(own_mode)
    return effort


cdef void run_alone(Sequence* sequence) noexcept nogil:
    global launch_depth
    cdef Py_ssize_t index
    cdef int thread_id
    launch_depth += 1
    for index in range(sequence.count):
        for thread_id in range(sequence.launches[index].shares):
            run_share(sequence, &sequence.launches[index], thread_id, 0)
        if index + 1 < sequence.count and now_ns() > sequence.deadline:
            sequence.count = index + 1
            break
    launch_depth -= 1


cdef void close_spans(Launch* launches, Py_ssize_t count, int64_t start) noexcept nogil:
    """Each launch lasts from the end of the one before to the end of its own last workload."""
    cdef Py_ssize_t index, part
    cdef int64_t end
    for index in range(count):
        end = now_ns() if index == count - 1 else start
        for part in range(launches[index].split.count):
            end = max(end, launches[index].spans[1 + part].end)
        launches[index].spans[0] = Span(-1, start, end)
        start = end

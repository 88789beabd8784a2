# The one parallel loop. It runs a sequence of launches, so that a network wakes the team once.
#
# A launch has one share for each thread id, with that id's working space. A thread runs its own
# share, then waits for the others'. It takes any share that nobody has begun, so no launch waits
# for a thread that is asleep, or that OpenMP did not grant.

ctypedef struct Span:
    int64_t thread, start, end

ctypedef struct Launch:
    Run run
    const void* args
    char* tensors[4]
    const Schedule* schedule
    Split split
    Py_ssize_t working_size, shares, unclaimed
    Span* spans  # NULL, or one for the whole launch and then one per workload.

ctypedef struct Counter:
    Py_ssize_t value
    char rest_of_line[56]

ctypedef struct Sequence:
    Launch* launches
    Py_ssize_t count  # Shrinks if the sequence is cut short.
    Counter* counters  # Shares finished, then for each thread id, the launches begun. Or NULL.
    char* working_space
    uint64_t float_mode
    int64_t deadline
    int threads

cdef enum:
    PATIENCE_NS = 4_000
    SPIN_NS = 50_000


cdef void run_share(Sequence* sequence, Launch* launch, int thread_id) noexcept nogil:
    cdef ThreadInfo info = ThreadInfo(
        thread_id, <int>launch.shares,
        align(sequence.working_space + thread_id * launch.working_size))
    cdef Py_ssize_t index = thread_id
    cdef Window window
    cdef int64_t start = 0
    while index < launch.split.count:
        window = workload(launch.schedule, launch.split, index)
        if launch.spans != NULL:
            start = now_ns()
        if launch.run == <Run>call_python or not is_empty(&window):
            launch.run(launch.args, &window, launch.tensors, &info)
        if launch.spans != NULL:
            launch.spans[1 + index] = Span(thread_id, start, now_ns())
        if launch.split.count == launch.shares:
            break
        index = atomic_add(&launch.unclaimed, 1)


cdef int64_t try_share(Sequence* sequence, Py_ssize_t index, int thread_id) noexcept nogil:
    """Runs the share unless another thread has begun it, and returns the time that it took."""
    cdef Counter* counters = sequence.counters
    cdef Py_ssize_t begun
    if counters != NULL:
        begun = atomic_read(&counters[1 + thread_id].value)
        if begun > index or not atomic_replace(&counters[1 + thread_id].value, begun, index + 1):
            return 0
    cdef int64_t start = now_ns()
    run_share(sequence, &sequence.launches[index], thread_id)
    cdef int64_t end = now_ns()
    if counters != NULL:
        if thread_id == 0 and (end > sequence.deadline or is_crowded(sequence.threads)):
            atomic_replace(&sequence.count, atomic_read(&sequence.count), index + 1)
        atomic_add(&counters[0].value, 1)
    return end - start


cdef int64_t follow(Sequence* sequence, int thread_id) noexcept nogil:
    """One thread's part in the sequence. Returns the time that it spent working."""
    global launch_depth
    cdef Py_ssize_t index = 0, shares, due = 0
    cdef int64_t busy = 0, since, waited
    cdef int other
    # Workers round and flush as the caller does, or the bits would depend on the split.
    cdef uint64_t own_mode = get_float_mode()
    if own_mode != sequence.float_mode:
        set_float_mode(sequence.float_mode)
    launch_depth += 1
    while index < atomic_read(&sequence.count):
        shares = sequence.launches[index].shares
        due += shares
        if thread_id < shares:
            busy += try_share(sequence, index, thread_id)
        since, other = now_ns(), 0
        while sequence.counters != NULL and atomic_read(&sequence.counters[0].value) < due:
            waited = now_ns() - since
            if waited > PATIENCE_NS and other < shares:
                busy += try_share(sequence, index, other)
                other += 1
            elif waited > SPIN_NS:
                sched_yield()
            spin_once()
        index += 1
    launch_depth -= 1
    if own_mode != sequence.float_mode:
        set_float_mode(own_mode)
    return busy


cdef void run_alone(Sequence* sequence) noexcept nogil:
    global launch_depth
    cdef Py_ssize_t index
    cdef int thread_id
    launch_depth += 1
    for index in range(sequence.count):
        for thread_id in range(sequence.launches[index].shares):
            run_share(sequence, &sequence.launches[index], thread_id)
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


cdef Py_ssize_t execute(Launch* launches, Py_ssize_t count, Caller* caller, Counter* counters,
                        int64_t deadline) noexcept nogil:
    """Runs at least one launch, and returns how many. Several need a counter for each thread,
    and one more."""
    cdef Sequence own = Sequence(launches, count, counters, caller.working_space,
                                 get_float_mode(), deadline, caller.threads)
    cdef Sequence* sequence = &own
    cdef Py_ssize_t index, widest = 0
    cdef int thread_id
    for index in range(count):
        widest = max(widest, launches[index].shares)
    cdef bint on_team = widest > 1 and claim_team(caller)
    cdef int64_t busy = 0, start = now_ns() if on_team or launches.spans != NULL else 0
    if on_team:
        if counters != NULL:
            memset(counters, 0, (1 + widest) * sizeof(Counter))
        # Always the full team, since libgomp recreates threads when the size changes.
        for thread_id in prange(widest, num_threads=caller.threads, schedule="static", chunksize=1):
            busy += follow(sequence, thread_id)
        if caller.leads:
            note_loss(start, now_ns(), busy)
    else:
        run_alone(sequence)
    if launches.spans != NULL:
        close_spans(launches, sequence.count, start)
    return sequence.count

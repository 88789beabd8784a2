# A sequence of launches, which the team runs as a whole, so that a network wakes it once.
#
# A launch has one share for each thread id, with that id's working space. A thread runs its own
# share, then waits for the others'. It takes any share that nobody has begun, so no launch waits
# for a thread that is asleep, or that OpenMP did not grant. So `thread_id` names a share, and
# `runner` the member of the team that runs it.

ctypedef struct Span:
    int64_t thread, start, end

ctypedef struct Launch:
    Run run
    const void* args
    const Schedule* schedule
    Split split
    Py_ssize_t working_size, shares, unclaimed
    Span* spans  # NULL, or one for the whole launch and then one per workload.
    char* tensors[MAX_TENSORS]  # Last, so that workers do not fetch the unused ones.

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
    int threads, members

cdef enum:
    PATIENCE_NS = 4_000

cdef Py_ssize_t active_callers = 0


cdef inline bint is_crowded(int threads) noexcept nogil:
    return atomic_read(&active_callers) >= threads


cdef void run_share(Sequence* sequence, Launch* launch, int thread_id, int runner) noexcept nogil:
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
            launch.spans[1 + index] = Span(runner, start, now_ns())
        if launch.split.count == launch.shares:
            break
        index = atomic_add(&launch.unclaimed, 1)


cdef int64_t try_share(Sequence* sequence, Py_ssize_t index, int thread_id,
                       int runner) noexcept nogil:
    """Runs the share unless another thread has begun it, and returns the time that it took."""
    cdef Counter* counters = sequence.counters
    cdef Py_ssize_t begun
    if counters != NULL:
        begun = atomic_read(&counters[1 + thread_id].value)
        if begun > index or not atomic_replace(&counters[1 + thread_id].value, begun, index + 1):
            return 0
    cdef int64_t start = now_ns()
    run_share(sequence, &sequence.launches[index], thread_id, runner)
    cdef int64_t end = now_ns()
    if counters != NULL:
        if thread_id == 0 and (end > sequence.deadline or is_crowded(sequence.threads)):
            atomic_replace(&sequence.count, atomic_read(&sequence.count), index + 1)
        atomic_add(&counters[0].value, 1)
    return end - start


cdef int64_t follow(Sequence* sequence, int member, int runner) noexcept nogil:
    """One member's part in the sequence. Returns the time that it spent working."""
    global launch_depth
    cdef Py_ssize_t index = 0, shares, due = 0
    cdef int64_t busy = 0, since, waited
    cdef int thread_id, other
    # Workers round and flush as the caller does, or the bits would depend on the split.
    cdef uint64_t own_mode = get_float_mode()
    if own_mode != sequence.float_mode:
        set_float_mode(sequence.float_mode)
    launch_depth += 1
    while index < atomic_read(&sequence.count):
        shares = sequence.launches[index].shares
        due += shares
        thread_id = member
        while thread_id < shares:
            busy += try_share(sequence, index, thread_id, runner)
            thread_id += sequence.members
        since, other = now_ns(), 0
        while sequence.counters != NULL and atomic_read(&sequence.counters[0].value) < due:
            waited = now_ns() - since
            if waited > PATIENCE_NS and other < shares:
                busy += try_share(sequence, index, other, runner)
                other += 1
            elif waited > YIELD_NS:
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

# The one parallel loop, and how concurrent callers share the cores.

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_mutex_t:
        pass
    int pthread_mutex_init(pthread_mutex_t*, void*)
    int pthread_mutex_lock(pthread_mutex_t*)
    int pthread_mutex_unlock(pthread_mutex_t*)

ctypedef struct Span:
    int64_t thread, start, end

ctypedef struct Launch:
    Run run
    const void* args
    char* tensors[4]
    const Schedule* schedule
    Split split
    Py_ssize_t working_size
    Span* spans  # NULL, or one for the whole launch and then one per workload.

# A caller either leads the one team, or runs alone once there are as many callers as threads.
ctypedef struct Caller:
    int threads
    char* working_space
    bint leads, queues

cdef pthread_mutex_t team_lock
cdef Py_ssize_t active_callers = 0
pthread_mutex_init(&team_lock, NULL)


# When another process has one of the cores, OpenMP's threads spin through whole time slices
# waiting for each other, and a 50 us layer takes 8 ms. After two such stalls in quick succession
# the team rests, and launches run on the caller alone. Only the team's leader writes these.
cdef enum:
    STALL_NS = 1_000_000
    QUICK_SUCCESSION_NS = 50_000_000
    LONGEST_REST_NS = 200_000_000

cdef int64_t last_stall = 0, rest_end = 0


cdef inline void note_loss(int64_t start, int64_t end, int64_t busy) noexcept nogil:
    global last_stall, rest_end
    cdef int64_t loss = end - start - busy
    if loss > STALL_NS:
        if start - max(last_stall, rest_end) < QUICK_SUCCESSION_NS:
            rest_end = end + min(8 * loss, <int64_t>LONGEST_REST_NS)
        last_stall = end


cdef inline Caller arrive(int threads, char* working_space, bint queues) noexcept nogil:
    atomic_add(&active_callers, queues)
    return Caller(threads, working_space, False, queues)


cdef inline void stop_leading(Caller* caller) noexcept nogil:
    if caller.leads:
        pthread_mutex_unlock(&team_lock)
        caller.leads = False


cdef inline void leave(Caller* caller) noexcept nogil:
    stop_leading(caller)
    atomic_add(&active_callers, -<int>caller.queues)


cdef bint claim_team(Caller* caller) noexcept nogil:
    if launch_depth:
        return False
    if not caller.queues:
        return True
    if atomic_read(&active_callers) >= caller.threads:
        stop_leading(caller)
    elif not caller.leads:
        pthread_mutex_lock(&team_lock)
        caller.leads = True
    return caller.leads and now_ns() >= rest_end


cdef void run_workloads(Launch* launch, int thread_id, int used, char* working_space,
                        Py_ssize_t* unclaimed, uint64_t float_mode) noexcept nogil:
    global launch_depth
    cdef ThreadInfo info = ThreadInfo(thread_id, used, align(working_space))
    cdef Py_ssize_t index = thread_id
    cdef Window window
    cdef int64_t start = 0
    # Workers round and flush as the caller does, or the bits would depend on the split.
    cdef uint64_t own_mode = get_float_mode()
    if own_mode != float_mode:
        set_float_mode(float_mode)
    launch_depth += 1
    while index < launch.split.count:
        window = workload(launch.schedule, launch.split, index)
        if launch.spans != NULL:
            start = now_ns()
        if launch.run == <Run>call_python or not is_empty(&window):
            launch.run(launch.args, &window, launch.tensors, &info)
        if launch.spans != NULL:
            launch.spans[1 + index] = Span(thread_id, start, now_ns())
        index = atomic_add(unclaimed, 1) if launch.split.count > used else launch.split.count
    launch_depth -= 1
    if own_mode != float_mode:
        set_float_mode(own_mode)


cdef void execute(Launch* launch, Caller* caller) noexcept nogil:
    cdef int thread_id, used = <int>min(<Py_ssize_t>caller.threads, launch.split.count)
    cdef Py_ssize_t unclaimed = used
    cdef Py_ssize_t* counter = &unclaimed
    cdef uint64_t float_mode = get_float_mode()
    cdef bint on_team = used > 1 and claim_team(caller)
    cdef int64_t start = now_ns() if on_team or launch.spans != NULL else 0
    cdef int64_t busy = 0, begun
    if on_team:
        # Always the full team, since libgomp recreates threads when the size changes. If OpenMP
        # grants fewer, one of them takes several turns of this loop.
        for thread_id in prange(used, num_threads=caller.threads, schedule="static", chunksize=1):
            begun = now_ns()
            run_workloads(launch, thread_id, used,
                          caller.working_space + thread_id * launch.working_size, counter,
                          float_mode)
            busy += now_ns() - begun
        if caller.leads:
            note_loss(start, now_ns(), busy)
    else:
        for thread_id in range(used):
            run_workloads(launch, thread_id, used,
                          caller.working_space + thread_id * launch.working_size, counter,
                          float_mode)
    if launch.spans != NULL:
        launch.spans[0] = Span(-1, start, now_ns())


def before_fork():
    """A child would wait for ever for OpenMP threads that it does not have."""
    openmp_stop_threads()


def after_fork_in_child():
    global active_callers
    active_callers = 0
    pthread_mutex_init(&team_lock, NULL)

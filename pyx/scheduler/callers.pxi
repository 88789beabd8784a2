# Who gets the team of threads: how callers share the cores with each other and other processes.

# What a caller runs. A user's code may wait for another caller, if only through a lock that it
# takes, so nobody queues behind it. A Python function may also wait for its own workloads.
cdef enum:
    NOBODY, KERNELS, USERS_KERNEL, PYTHON

# A caller either holds the one team, or runs alone once there are as many callers as threads.
ctypedef struct Caller:
    int threads
    char* working_space
    int kind

cdef int holder = NOBODY
cdef pthread_mutex_t holder_lock
cdef pthread_cond_t holder_changed
pthread_mutex_init(&holder_lock, NULL)
pthread_cond_init(&holder_changed, NULL)


# When another process has one of the cores, a member can lose it for a whole time slice while the
# others wait, and a 50 us layer takes 8 ms. So the team earns credit by the time that it saves and
# spends it on the time that it loses. Once that runs out, it rests, and launches run on the caller
# alone. One stall is never enough, and rests start short, since the system often sorts the threads
# out by itself. Only the team's holder writes these.
cdef enum:
    FULL_CREDIT_NS = 5_000_000
    DEAREST_STALL_NS = 3_000_000
    FIRST_REST_NS = 2_000_000
    RELAPSE_NS = 100_000_000
    LONGEST_REST_NS = 200_000_000
    # A user's code can tell which thread runs it, so its workers get time to wake.
    USERS_PATIENCE_NS = 2_000_000

cdef int64_t credit = FULL_CREDIT_NS, rest_end = 0, rest = 0


cdef inline void note_loss(int64_t start, int64_t end, int64_t busy) noexcept nogil:
    global credit, rest_end, rest
    cdef int64_t loss = end - start - busy
    credit = min(credit - min(loss, <int64_t>DEAREST_STALL_NS), <int64_t>FULL_CREDIT_NS)
    if credit < 0:
        rest = 4 * rest if start - rest_end < RELAPSE_NS else FIRST_REST_NS
        rest = min(rest, <int64_t>LONGEST_REST_NS)
        credit, rest_end = FULL_CREDIT_NS, end + rest


cdef inline Caller arrive(int threads, char* working_space, int kind) noexcept nogil:
    atomic_add(&active_callers, <int>(kind != PYTHON))
    return Caller(threads, working_space, kind)


cdef inline void leave(Caller* caller) noexcept nogil:
    atomic_add(&active_callers, -<int>(caller.kind != PYTHON))


cdef bint claim_team(Caller* caller) noexcept nogil:
    """Queues behind armcore's kernels, but never behind a user's code."""
    global holder
    if launch_depth or not HAS_OPENMP:
        return False
    if caller.kind != PYTHON and is_crowded(caller.threads):
        return False
    if caller.kind == KERNELS and now_ns() < rest_end:
        return False
    pthread_mutex_lock(&holder_lock)
    while holder == KERNELS:
        pthread_cond_wait(&holder_changed, &holder_lock)
    cdef bint is_free = holder == NOBODY
    if is_free:
        holder = caller.kind
    if holder != KERNELS:
        pthread_cond_broadcast(&holder_changed)
    pthread_mutex_unlock(&holder_lock)
    return is_free


cdef void release_team() noexcept nogil:
    global holder
    pthread_mutex_lock(&holder_lock)
    holder = NOBODY
    pthread_mutex_unlock(&holder_lock)
    pthread_cond_signal(&holder_changed)


cdef Py_ssize_t execute(Launch* launches, Py_ssize_t count, Caller* caller, Progress* progress,
                        int64_t deadline) noexcept nogil:
    """Runs at least one launch, and returns how many. Several need a Progress for each thread."""
    cdef Sequence sequence
    sequence.launches, sequence.count, sequence.progress = launches, count, progress
    sequence.working_space, sequence.float_mode = caller.working_space, get_float_mode()
    sequence.deadline, sequence.threads = deadline, caller.threads
    sequence.remainders, sequence.paces, sequence.members = NULL, NULL, 0
    cdef Py_ssize_t index, widest = 0
    for index in range(count):
        widest = max(widest, launches[index].shares)
    cdef bint holds_team = widest > 1 and claim_team(caller)
    cdef Team* team = team_of(caller.threads) if holds_team else NULL
    # Workloads in Python may wait for each other, so they never go without threads of their own.
    cdef bint needs_guests = (widest > 1 and HAS_OPENMP and caller.kind == PYTHON
                              and not (holds_team or launch_depth))
    cdef Team* guests = new_team(caller.threads) if needs_guests else NULL
    cdef int64_t busy, patience, start = now_ns() if holds_team or launches.spans != NULL else 0
    if team != NULL:
        if progress != NULL:
            for index in range(widest):
                progress[index].begun = progress[index].finished = 0
        # So a resting team still gets their call.
        patience = 0 if caller.kind == KERNELS or start < rest_end else USERS_PATIENCE_NS
        busy = run_on_team(team, &sequence, widest, patience)
        note_loss(start, now_ns(), busy)
    elif guests != NULL:
        run_on_team(guests, &sequence, widest, USERS_PATIENCE_NS)
        dismiss(guests)
    else:
        run_alone(&sequence)
    if holds_team:
        release_team()
    if launches.spans != NULL:
        close_spans(launches, sequence.count, start)
    return sequence.count


cdef void if_team_is_idle(void (*action)() noexcept nogil) noexcept:
    pthread_mutex_lock(&holder_lock)
    if holder == NOBODY:
        action()
    pthread_mutex_unlock(&holder_lock)


def before_exit():
    if_team_is_idle(abandon_team)


def before_fork():
    """Python warns of forking a process that has threads."""
    if_team_is_idle(dismiss_team)


def after_fork_in_child():
    global active_callers, holder, resident
    active_callers, holder, resident = 0, NOBODY, NULL
    pthread_mutex_init(&holder_lock, NULL)
    pthread_cond_init(&holder_changed, NULL)

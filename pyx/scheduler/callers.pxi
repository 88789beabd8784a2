# Who gets the team of threads: how callers share the cores with each other and other processes.

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_mutex_t:
        pass
    int pthread_mutex_init(pthread_mutex_t*, void*)
    int pthread_mutex_lock(pthread_mutex_t*)
    int pthread_mutex_unlock(pthread_mutex_t*)

# A caller either leads the one team, or runs alone once there are as many callers as threads.
ctypedef struct Caller:
    int threads
    char* working_space
    bint leads, queues

cdef pthread_mutex_t team_lock
cdef Py_ssize_t active_callers = 0
pthread_mutex_init(&team_lock, NULL)


# When another process has one of the cores, OpenMP's threads spin through whole time slices
# waiting for each other, and a 50 us layer takes 8 ms. So the team earns credit by the time that
# it saves and spends it on the time that it loses. Once that runs out, it rests, and launches run
# on the caller alone. One stall is never enough, and rests start short, since the system often
# sorts the threads out by itself. Only the team's leader writes these.
cdef enum:
    FULL_CREDIT_NS = 5_000_000
    DEAREST_STALL_NS = 3_000_000
    FIRST_REST_NS = 2_000_000
    RELAPSE_NS = 100_000_000
    LONGEST_REST_NS = 200_000_000

cdef int64_t credit = FULL_CREDIT_NS, rest_end = 0, rest = 0


cdef inline void note_loss(int64_t start, int64_t end, int64_t busy) noexcept nogil:
    global credit, rest_end, rest
    cdef int64_t loss = end - start - busy
    credit = min(credit - min(loss, <int64_t>DEAREST_STALL_NS), <int64_t>FULL_CREDIT_NS)
    if credit < 0:
        rest = 4 * rest if start - rest_end < RELAPSE_NS else FIRST_REST_NS
        rest = min(rest, <int64_t>LONGEST_REST_NS)
        credit, rest_end = FULL_CREDIT_NS, end + rest


cdef inline Caller arrive(int threads, char* working_space, bint queues) noexcept nogil:
    atomic_add(&active_callers, queues)
    return Caller(threads, working_space, False, queues)


cdef inline void leave(Caller* caller) noexcept nogil:
    if caller.leads:
        pthread_mutex_unlock(&team_lock)
    atomic_add(&active_callers, -<int>caller.queues)


cdef inline bint is_crowded(int threads) noexcept nogil:
    return atomic_read(&active_callers) >= threads


cdef bint claim_team(Caller* caller) noexcept nogil:
    if launch_depth:
        return False
    if not caller.queues:
        return True
    if not is_crowded(caller.threads) and now_ns() >= rest_end:
        pthread_mutex_lock(&team_lock)
        caller.leads = True
    return caller.leads


def before_fork():
    """A child would wait for ever for OpenMP threads that it does not have."""
    openmp_stop_threads()


def after_fork_in_child():
    global active_callers
    active_callers = 0
    pthread_mutex_init(&team_lock, NULL)

# How one thread waits for another: it spins for a while, then sleeps until its bell rings.

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass
    int pthread_create(pthread_t*, void*, void* (*)(void*) noexcept nogil, void*)
    pthread_t pthread_self()
    int pthread_join(pthread_t, void**)
    int pthread_detach(pthread_t)
    int pthread_mutex_init(pthread_mutex_t*, void*)
    int pthread_mutex_lock(pthread_mutex_t*)
    int pthread_mutex_unlock(pthread_mutex_t*)
    int pthread_cond_init(pthread_cond_t*, void*)
    int pthread_cond_wait(pthread_cond_t*, pthread_mutex_t*)
    int pthread_cond_signal(pthread_cond_t*)
    int pthread_cond_broadcast(pthread_cond_t*)

ctypedef struct Bell:
    Py_ssize_t has_sleeper
    pthread_mutex_t lock
    pthread_cond_t rung

cdef enum:
    # A spinning thread offers its core this often, in case the one that it waits for needs it.
    YIELD_NS = 50_000
    # About as long as libgomp spins on x86-64.
    USUAL_SPIN_NS = 5_000_000

cdef int64_t policy_spin_ns = {"passive": 0, "active": PY_SSIZE_T_MAX}.get(
    os.environ.get("OMP_WAIT_POLICY", "").strip().lower(), USUAL_SPIN_NS)


cdef void init_bell(Bell* bell) noexcept nogil:
    bell.has_sleeper = False
    pthread_mutex_init(&bell.lock, NULL)
    pthread_cond_init(&bell.rung, NULL)


cdef bint spin_while(Py_ssize_t* state, Py_ssize_t value, int64_t limit) noexcept nogil:
    """Whether the state changed within `limit` ns."""
    if atomic_read(state) != value:
        return True
    cdef int64_t since = now_ns(), waited = 0, next_yield = YIELD_NS
    while atomic_read(state) == value:
        if waited >= limit:
            return False
        if waited > next_yield:
            sched_yield()
            next_yield = waited + YIELD_NS
        spin_once()
        waited = now_ns() - since
    return True


cdef void wait_while(Py_ssize_t* state, Py_ssize_t value, int64_t spin_ns,
                     Bell* bell) noexcept nogil:
    """Any ring ends the sleep, so the state may be unchanged."""
    if spin_while(state, value, spin_ns):
        return
    pthread_mutex_lock(&bell.lock)
    atomic_write(&bell.has_sleeper, True)
    atomic_fence()
    if atomic_read(state) == value:
        pthread_cond_wait(&bell.rung, &bell.lock)
    atomic_write(&bell.has_sleeper, False)
    pthread_mutex_unlock(&bell.lock)


cdef inline void ring(Bell* bell) noexcept nogil:
    """A fence must come between changing the state and this."""
    if atomic_read(&bell.has_sleeper):
        pthread_mutex_lock(&bell.lock)  # The sleeper holds it until it can hear.
        pthread_mutex_unlock(&bell.lock)
        pthread_cond_signal(&bell.rung)


cdef inline void announce(Py_ssize_t* state, Py_ssize_t value, Bell* bell) noexcept nogil:
    atomic_write(state, value)
    atomic_fence()
    ring(bell)

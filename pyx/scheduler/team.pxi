# The process's one team of workers, and the one parallel loop, in which they stay between calls.
#
# OpenMP keeps a pool for each thread that starts a loop, and a forked thread's pool is dead. So no
# caller starts one: a resident leader does, and then sleeps. Whoever holds the team works in its
# stead as member 0, so OpenMP's limits and places apply as if that caller had led.

cdef enum:
    IDLE, INVITED, WORKING, DISMISSED

# A member polls the first line of its seat, and callers read the bell without disturbing it.
ctypedef struct Seat:
    Py_ssize_t state, spin_ns, members
    Sequence* sequence
    Effort effort
    pthread_t thread
    char gap[32]
    Bell bell
    char gap_to_next[64]

ctypedef struct Team:
    Py_ssize_t size  # The members that have started: in the end, those that OpenMP granted.
    Py_ssize_t is_formed
    int asked, processors
    Bell callers_bell
    Seat* seats
    Remainder* remainders
    Effort* efforts  # The holder's copies, side by side.
    float* estimates  # Of each member's pace.
    float* paces  # Those in use, which seldom change, so that the members' caches keep them.
    bint is_uneven
    Py_ssize_t* cpus
    int64_t callers_look

cdef Team* resident = NULL


cdef void serve(Team* team, int member) noexcept nogil:
    cdef Seat* seat = &team.seats[member]
    cdef int64_t look = 0
    cdef Py_ssize_t* cpus = team.cpus  # The holder writes beside this in every call.
    if atomic_read(&seat.state) == DISMISSED:  # OpenMP granted this seat no thread of its own.
        return
    seat.thread = pthread_self()
    if atomic_add(&team.size, 1) + 1 == openmp_granted():
        announce(&team.is_formed, True, &team.callers_bell)
    while atomic_read(&seat.state) != DISMISSED:
        wait_while(&seat.state, IDLE, atomic_read(&seat.spin_ns), &seat.bell)
        if member:
            look_around(cpus, atomic_read(&seat.members), member, &look)
        if atomic_replace(&seat.state, INVITED, WORKING):
            seat.effort = follow(seat.sequence, member, member)
            announce(&seat.state, IDLE, &team.callers_bell)


cdef void* lead(void* address) noexcept nogil:
    cdef Team* team = <Team*>address
    cdef int member
    adopt_main_affinity()  # Workers inherit it, and the first caller may be pinned.
    team.processors = openmp_processors()
    for member in prange(team.asked, num_threads=team.asked, schedule="static", chunksize=1):
        serve(team, member)
    openmp_stop_threads()
    return NULL


cdef void dismiss(Team* team) noexcept nogil:
    cdef int member
    for member in reversed(range(team.asked)):  # Seats with no thread first; see serve.
        announce(&team.seats[member].state, DISMISSED, &team.seats[member].bell)
    pthread_join(team.seats[0].thread, NULL)
    free(team)


cdef void dismiss_team() noexcept nogil:
    global resident
    if resident != NULL:
        dismiss(resident)
    resident = NULL


cdef void abandon_team() noexcept nogil:
    """In a forked child, members get the handles of the parent's threads. PyTorch joins its own
    at exit, and would wait for ever for any that is not detached."""
    global resident
    cdef int member
    if resident != NULL:
        for member in range(resident.size):
            pthread_detach(resident.seats[member].thread)
        resident = NULL


cdef Team* new_team(int threads) noexcept nogil:
    """NULL if the system refuses."""
    cdef int member
    cdef pthread_t leader
    cdef Team* team = <Team*>calloc(1, sizeof(Team) + 3 * CACHE_LINE + threads * (
        sizeof(Seat) + sizeof(Remainder) + sizeof(Effort) + sizeof(Py_ssize_t) + 2 * sizeof(float)))
    if team == NULL:
        return NULL
    team.asked, team.seats = threads, <Seat*>align(<char*>(team + 1))
    team.remainders = <Remainder*>(team.seats + threads)
    team.cpus = <Py_ssize_t*>(team.remainders + threads)
    team.efforts = <Effort*>(team.cpus + threads)
    team.estimates = <float*>(team.efforts + threads)
    team.paces = <float*>align(<char*>(team.estimates + threads) + CACHE_LINE)
    init_bell(&team.callers_bell)
    for member in range(threads):
        team.cpus[member] = -1
        team.estimates[member] = team.paces[member] = 1
        init_bell(&team.seats[member].bell)
    if pthread_create(&leader, NULL, lead, team):
        free(team)
        return NULL
    while not atomic_read(&team.is_formed):
        wait_while(&team.is_formed, False, 0, &team.callers_bell)
    return team


cdef Team* team_of(int threads) noexcept nogil:
    """The resident team, grown if need be. A smaller count uses a part."""
    global resident
    if resident == NULL or resident.asked < threads:
        dismiss_team()
        resident = new_team(threads)
    return resident


cdef int64_t run_on_team(Team* team, Sequence* sequence, Py_ssize_t widest,
                         int64_t patience) noexcept nogil:
    """Returns the time that all spent working. The caller does the part of any member that has not
    come `patience` ns after its own was done."""
    cdef int member, members = <int>min(widest, team.size)
    cdef int64_t spin_ns = policy_spin_ns if sequence.threads <= team.processors else 0
    cdef Seat* seat
    sequence.members, sequence.remainders = members, team.remainders
    sequence.cpus = team.cpus if sequence.threads <= team.processors else NULL
    if team.is_uneven and members == widest:
        sequence.paces = team.paces
    look_around(team.cpus, members, 0, &team.callers_look)
    for member in range(1, members):
        seat = &team.seats[member]
        seat.sequence = sequence
        atomic_write(&seat.spin_ns, spin_ns)
        atomic_write(&seat.members, members)
        atomic_write(&seat.state, INVITED)
    atomic_fence()
    for member in range(1, members):
        ring(&team.seats[member].bell)
    team.efforts[0] = follow(sequence, 0, 0)
    for member in range(1, members):
        seat = &team.seats[member]
        if not spin_while(&seat.state, INVITED, patience):
            patience = 0
            if atomic_replace(&seat.state, INVITED, IDLE):
                seat.effort = (follow(sequence, member, 0) if sequence.progress == NULL
                               else Effort(0, 0, 0))
    cdef int64_t busy = team.efforts[0].busy
    for member in range(1, members):
        seat = &team.seats[member]
        while atomic_read(&seat.state) == WORKING:
            wait_while(&seat.state, WORKING, spin_ns, &team.callers_bell)
        team.efforts[member] = seat.effort
        busy += seat.effort.busy
    revise_estimates(team.estimates, team.efforts, members)
    team.is_uneven = publish_paces(team.paces, team.estimates, <int>team.size)
    return busy

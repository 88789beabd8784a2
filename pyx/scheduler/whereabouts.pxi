# Linux may wake a worker on its caller's CPU, and leave them both there for tens of milliseconds
# while another CPU idles. So the members note where they are, and that worker steps aside.

cdef enum:
    LOOK_NS = 2_000_000  # Some systems are slow to say.


cdef inline void look_around(Py_ssize_t* cpus, Py_ssize_t members, int member,
                             int64_t* due) noexcept nogil:
    """`cpus` has where each member was last, or -1, and `due` when this one next looks."""
    cdef int64_t now = now_ns()
    if now < due[0]:
        return
    due[0] = now + LOOK_NS
    cdef int cpu = current_cpu()
    atomic_write(&cpus[member], cpu)
    if member and cpu >= 0 and cpu == atomic_read(&cpus[0]):
        move_off(cpus, members)
        atomic_write(&cpus[member], current_cpu())


cdef bint may_be_in_the_way(Py_ssize_t* cpus, int members, int member) noexcept nogil:
    """Whether another member may need this one's CPU. If none does, yielding would only hand it to
    another process, for a whole time slice."""
    if cpus == NULL:
        return True
    cdef int other, cpu = current_cpu()
    if cpu != atomic_read(&cpus[member]):
        atomic_write(&cpus[member], cpu)
    for other in range(members):
        if other != member and cpu == atomic_read(&cpus[other]):
            return True
    return False

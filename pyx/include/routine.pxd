"""What a kernel gives the scheduler: a function, and the arguments it was configured with.

The function computes the part of tensors[0] that `window` covers, from tensors[1:]. The window
is never empty, may be any valid sub-window, and may overhang the tensor by less than a step.
The result must not depend on the split. Working space is aligned to a cache line and holds junk.
There are MAX_TENSORS pointers, and those that the call did not give are NULL.
"""

cdef extern from "routine.h" nogil:
    enum:
        MAX_DIMENSIONS
        MAX_TENSORS
        CACHE_LINE

    ctypedef struct Dimension:
        Py_ssize_t start, end, step

    ctypedef struct Window:
        Dimension dims[6]

    ctypedef struct ThreadInfo:
        int thread_id, num_threads
        char* working_space

    ctypedef void (*Run)(const void* args, const Window* window, char** tensors,
                         const ThreadInfo* thread) noexcept nogil

# Every ThreadInfo is the start of one of these.
ctypedef struct PieceInfo:
    ThreadInfo thread
    const void* continued  # The launch's arguments, or NULL.
    int dimension


cdef inline bint continues(const void* args, const ThreadInfo* thread,
                           int dimension) noexcept nogil:
    """Whether this thread's last call was for the window just before this one along that dimension,
    so that the working space is as it left it. Never, for a kernel that another kernel calls."""
    cdef const PieceInfo* info = <const PieceInfo*>thread
    return info.continued == args and info.dimension == dimension


cdef inline tuple routine(Run run, const void* args, size_t size):
    return <size_t>run, (<const char*>args)[:size]


cdef inline Py_ssize_t ceil_div(Py_ssize_t count, Py_ssize_t unit) noexcept nogil:
    return (count + unit - 1) // unit


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t unit) noexcept nogil:
    return ceil_div(count, unit) * unit

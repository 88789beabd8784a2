# The blocks of memory in which a network's calls keep their intermediate tensors.

from collections import deque

cdef enum:
    # Fresh pages cost more than the layers that fill them, so a stream of mixed sizes keeps its
    # arena unless that is over twice what a call needs, and this much more.
    SLACK_BYTES = 16 << 20
    # An arena that is too large goes at once. Each time that one as large is then needed again, the
    # next is kept through more small calls in a row, up to this many.
    MOST_PATIENCE = 64


cdef class Arenas:
    """One model's idle arenas: at most one for each caller that has run at the same time.

    Each change to the deque is atomic, and the counts are only advice, so callers need no lock.
    """

    cdef object idle
    cdef Py_ssize_t patience, small_calls, given_up_bytes

    def __cinit__(self):
        self.idle = deque()

    cpdef cnp.ndarray borrow(self, size):
        most = 2 * size + SLACK_BYTES
        try:
            if len(self.idle) > 1 and len(self.idle[0]) > most:
                self.idle.popleft()  # A lone caller would never come to it.
            arena = self.idle.pop()
        except IndexError:
            arena = None
        if arena is not None:
            self.small_calls = self.small_calls + 1 if len(arena) > most else 0
            if self.small_calls > self.patience:
                self.small_calls, self.given_up_bytes = 0, len(arena)
            elif size <= len(arena):
                return arena
            arena = None
        if 0 < self.given_up_bytes <= most:
            self.patience = min(4 * self.patience + 4, <Py_ssize_t>MOST_PATIENCE)
            self.given_up_bytes = 0
        return aligned_empty((size,), np.dtype(np.uint8))

    cpdef give_back(self, cnp.ndarray arena):
        self.idle.append(arena)

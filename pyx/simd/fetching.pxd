"""Fetches memory into L2 along several streams at once.

A core has few requests of its own in flight, but L2's prefetcher adds more for each page that is
being read. On a Sapphire Rapids Xeon one stream brings 8.7 GB/s, and eight bring 14.
"""

from routine cimport CACHE_LINE, ceil_div
from simd cimport prefetch_far

cdef extern from "fetching.h" nogil:
    # Also takes the line from any other core, which a store would otherwise wait for.
    void prefetch_to_write(const void* p)

cdef enum:
    STREAMS = 8

# Memory that will be wanted soon. `next` and `end` are the first stream's.
ctypedef struct Ahead:
    const char* next
    const char* end
    Py_ssize_t apart
    Py_ssize_t pace, due  # The bytes that a step adds to what is due.


cdef inline Ahead paced(const char* start, Py_ssize_t size, Py_ssize_t steps) noexcept nogil:
    cdef Py_ssize_t apart = ceil_div(size, STREAMS * CACHE_LINE) * CACHE_LINE
    return Ahead(start, start + apart, apart, ceil_div(size, max(steps, 1)), 0)


cdef inline void fetch_step(Ahead* ahead) noexcept nogil:
    cdef const char* line = ahead.next
    cdef Py_ssize_t due = ahead.due + ahead.pace
    cdef int stream
    if line >= ahead.end:
        return
    while due > 0 and line < ahead.end:
        for stream in range(STREAMS):
            prefetch_far(line + stream * ahead.apart)
        line += CACHE_LINE
        due -= STREAMS * CACHE_LINE
    ahead.next, ahead.due = line, due


cdef inline void fetch_now(const char* start, Py_ssize_t size) noexcept nogil:
    cdef Ahead ahead = paced(start, size, 1)
    fetch_step(&ahead)

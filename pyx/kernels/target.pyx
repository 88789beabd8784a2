"""What a target was compiled for, and kernels that measure its multiply-add peaks."""

from routine cimport ThreadInfo, Window, routine
from simd cimport (HAS_QUAD_DOT, LANES, PAIRS_ARE_INTERLEAVED, QUAD_INPUT_IS_SIGNED, REGISTERS,
                   TARGET_NAME, vf, vf_broadcast, vf_fma, vf_store, vi, vi_add, vi_broadcast,
                   vi_dot_pair, vi_dot_quad, vi_store)
from small_quads cimport HAS_SMALL_QUAD_DOT, vi_dot_small_quad

cdef enum:
    CHAINS = REGISTERS * 3 // 4

name = TARGET_NAME.decode()
lanes = LANES
has_quad_dot = HAS_QUAD_DOT != 0
quad_input_is_signed = QUAD_INPUT_IS_SIGNED != 0
pairs_are_interleaved = PAIRS_ARE_INTERLEAVED != 0
peak_chains = CHAINS


cdef void multiply_add(const void* args, const Window* window, char** tensors,
                       const ThreadInfo* thread) noexcept nogil:
    cdef vf[24] sums
    cdef vf factor = vf_broadcast(tensors[1])
    cdef Py_ssize_t _
    cdef int chain
    for chain in range(CHAINS):
        sums[chain] = vf_broadcast(tensors[1] + 4 * chain)
    for _ in range(window.dims[0].start, window.dims[0].end):
        for chain in range(CHAINS):
            sums[chain] = vf_fma(sums[chain], sums[chain], factor)
    for chain in range(1, CHAINS):
        sums[0] = sums[0] + sums[chain]
    vf_store(tensors[0] + thread.thread_id * sizeof(vf), sums[0])


cdef inline void add_dots(const Window* window, char** tensors, const ThreadInfo* thread,
                          int taps) noexcept nogil:
    """Each sum is an operand too, so that no product can be taken out of the loop."""
    cdef vi[24] sums
    cdef vi factor = vi_broadcast(tensors[1])
    cdef Py_ssize_t _
    cdef int chain
    for chain in range(CHAINS):
        sums[chain] = vi_broadcast(tensors[1] + 4 * chain)
    for _ in range(window.dims[0].start, window.dims[0].end):
        for chain in range(CHAINS):
            if taps == 2:
                sums[chain] = vi_dot_pair(sums[chain], sums[chain], factor)
            elif HAS_SMALL_QUAD_DOT:
                sums[chain] = vi_dot_small_quad(sums[chain], sums[chain], factor)
            else:
                sums[chain] = vi_dot_quad(sums[chain], sums[chain], factor)
    for chain in range(1, CHAINS):
        sums[0] = vi_add(sums[0], sums[chain])
    vi_store(tensors[0] + thread.thread_id * sizeof(vi), sums[0])


cdef void add_pairs(const void* args, const Window* window, char** tensors,
                    const ThreadInfo* thread) noexcept nogil:
    add_dots(window, tensors, thread, 2)


cdef void add_quads(const void* args, const Window* window, char** tensors,
                    const ThreadInfo* thread) noexcept nogil:
    add_dots(window, tensors, thread, 4)


def peak_routine(int taps):
    """For so many products in a lane: floats, pairs or quads. None if the target has no quads."""
    if taps == 1:
        return routine(multiply_add, b"", 0)
    if taps == 2:
        return routine(add_pairs, b"", 0)
    return routine(add_quads, b"", 0) if HAS_QUAD_DOT or HAS_SMALL_QUAD_DOT else None

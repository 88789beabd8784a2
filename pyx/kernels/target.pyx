"""What a target was compiled for, and a kernel that measures its multiply-add peak."""

from routine cimport ThreadInfo, Window, routine
from simd cimport (HAS_QUAD_DOT, LANES, PAIRS_ARE_INTERLEAVED, QUAD_INPUT_IS_SIGNED, REGISTERS,
                   TARGET_NAME, vf, vf_broadcast, vf_fma, vf_store)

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


def peak_routine():
    return routine(multiply_add, b"", 0)

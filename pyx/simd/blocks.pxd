from libc.stdint cimport uint64_t


cdef extern from "blocks.h" nogil:
    ctypedef struct block:
        pass

    block block_load(const void* p)
    void block_store(void* p, block v)
    block block_repeat(uint64_t pattern)
    block block_xor(block a, block b)
    block block_max(block a, block b)
    block block_min(block a, block b)
    block block_zip_low(block a, block b, int size)
    block block_zip_high(block a, block b, int size)
    block block_even(block a, block b, int size)
    block block_odd(block a, block b, int size)
    block block_reverse(block a, int size)
    block block_even_then_odd(block a, block b, int size)

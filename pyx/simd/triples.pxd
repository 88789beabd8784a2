"""A triple is one channel's bytes of three rows, in a lane as (a, b, c, b).

Nothing crosses 128 bits, so vector j of four holds channels 4j to 4j + 3 of each sixteen.
"""

from simd cimport vb, vi, vi4

cdef extern from "triples.h" nogil:
    enum:
        HAS_TRIPLES

    vi4 vi_interleave_triples(vb a, vb b, vb c)
    # Each half of the quad is summed in int16, saturating, and multiplied by its factor.
    vi vi_dot_factored(vi acc, vi a, vi quad, vi factors)
    # Saturates four vectors to int8, in the channels' order. `offsets` is int16 values.
    vb vb_narrow_triples(const vi* v, bint adds_offset, vi offsets)
    # A vector in equal parts of at least 16 bytes, from p[0], p[step] and so on.
    vb vb_load_parts(const char** p, int step, int parts)
    void vb_store_part(void* p, vb v, int part, int parts)

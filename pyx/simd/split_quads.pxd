from simd cimport vb, vi


cdef extern from "split_quads.h" nogil:
    vb vb_add(vb a, vb b)
    vb vb_sub(vb a, vb b)
    vb vb_cap_pairs(vb v)  # Lowers each odd byte until it and the one before sum to 255 at most.
    vi vi_equal(vi a, vi b)
    vi vi_sub_words(vi v, int amount)  # From each int16 value.
    vi vi_pair_of_quad(vi quads, int half)  # Two of each lane's signed bytes, as int16 values.

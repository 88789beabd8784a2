from simd cimport vf


cdef extern from "lane_groups.h" nogil:
    vf vf_evens(vf a, vf b)  # a0 a2 ... b0 b2 ...
    vf vf_odds(vf a, vf b)
    vf vf_repeat(const void* p, int count)  # 1, 2 or 4 floats, over and over.

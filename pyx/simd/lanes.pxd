"""simd.h's vectors, for kernels that are mostly formulas.

They are declared as scalars, so that Cython lets C's operators on them through. A load or store
touches min(count, LANES) elements. A comparison sets every bit of the lanes where it holds.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t

cdef extern from "lanes.h" nogil:
    ctypedef float floats "vf"
    ctypedef int ints "vi"

    enum:
        LANES
        VECTOR_BYTES

    floats load_floats(const void* p, int64_t count)
    ints load_ints(const void* p, int64_t count)
    ints load_bytes(const void* p, int64_t count)
    ints load_signed_bytes "vi_load_s8"(const void* p)
    void store_floats(void* p, floats v, int64_t count)
    void store_ints "vi_store"(void* p, ints v)
    void store_bytes(void* p, ints v, int64_t count)  # Values are 0 to 255.
    void store_narrowed(void* p, const ints* four, int low, int high, int flip)
    void look_up(void* out, const void* p, const uint8_t* table)  # VECTOR_BYTES at a time.

    floats floats_of "vf_set"(float x)
    ints ints_of "vi_set"(int32_t x)
    floats to_floats "vf_from_int"(ints v)
    ints truncated(floats v)
    ints rounded "vi_round"(floats v)
    ints bits_of "vi_from_bits"(floats v)
    floats from_bits "vf_from_bits"(ints v)

    ints lanes_before(int64_t count)
    ints floats_less(floats a, floats b)
    ints floats_equal(floats a, floats b)
    ints is_nan(floats v)
    ints ints_less(ints a, ints b)
    floats floats_where(ints mask, floats yes, floats no)
    ints ints_where "vi_select"(ints mask, ints yes, ints no)
    int lane_bits(ints mask)
    int trailing_zeros "__builtin_ctz"(unsigned bits)
    int leading_zeros "__builtin_clzll"(unsigned long long bits)

    floats add_product "vf_fma"(floats acc, floats a, floats b)
    floats floats_clamp "vf_clamp"(floats v, floats low, floats high)
    floats floats_max(floats a, floats b)  # In these two, NaN wins.
    floats floats_min(floats a, floats b)
    floats square_root "vf_sqrt"(floats v)
    ints ints_max "vi_max"(ints a, ints b)
    ints ints_min "vi_min"(ints a, ints b)
    ints shift_left(ints v, int count)
    ints high_product "vi_mul_q31"(ints a, ints b)

    floats floats_total(floats v)  # In these two, every lane gets the result.
    floats floats_peak(floats v)
    int32_t ints_total "vi_sum"(ints v)

"""The vector operations that kernels are written in.

vf holds LANES floats, vi LANES int32 values and vb VECTOR_BYTES unsigned bytes. vf and vi are
declared as scalars, so that Cython lets C's operators on them through; vi_add, vi_sub and vi_mul
are for results that may wrap. A comparison sets every bit of the lanes where it holds.

No pointer needs alignment. A `_n` form touches only the first n lanes, 0 <= n <= all, and loads
zeros above them; an `_upto` form also takes a larger n. Kernel modules force every `cdef inline`
function to be inlined, so a loop whose bound is a constant argument unrolls.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t

cdef extern from "simd.h" nogil:
    const char* TARGET_NAME
    enum:
        LANES
        VECTOR_BYTES
        REGISTERS
        HAS_MASKS  # Partial loads and stores cost no more than whole ones.
        HAS_LOW_HALF  # The `_low` forms, which leave junk in the upper lanes, can be quicker.
        DEPTH_PER_LOAD  # Above 1, multiplying by a lane beats broadcasting from memory.
        HAS_QUAD_DOT
        QUAD_INPUT_IS_SIGNED
        PAIRS_ARE_INTERLEAVED  # Otherwise a vector holds all first elements, then all second.

    ctypedef float vf
    ctypedef int vi
    ctypedef struct vb:
        pass
    ctypedef struct vi4:
        vi v[4]

    void prefetch(const void* p)
    void prefetch_far(const void* p)
    const char* opaque(const char* p)
    void copy_short(void* to, const void* source, Py_ssize_t n)  # n <= VECTOR_BYTES
    void copy_lanes(void* to, const void* source, Py_ssize_t n)  # n of LANES readable bytes
    void flip_16(void* to, const void* source, vb flip)  # Copies 16 bytes, XORed.
    void look_up(void* to, const void* source, const uint8_t* table)  # VECTOR_BYTES, in 256.
    int trailing_zeros "__builtin_ctz"(unsigned bits)
    int leading_zeros "__builtin_clzll"(unsigned long long bits)
    vf in_register(vf v)  # Keeps a loaded value from being loaded again for each use.

    vf vf_set(float x)
    vf vf_broadcast(const void* p)
    vf vf_load(const void* p)
    vf vf_load_n(const void* p, Py_ssize_t n)
    vf vf_load_upto(const void* p, int64_t n)
    vf vf_load_half(const void* p)
    vf vf_load_half_n(const void* p, Py_ssize_t n)
    void vf_store(void* p, vf v)
    void vf_store_n(void* p, vf v, Py_ssize_t n)
    void vf_store_upto(void* p, vf v, int64_t n)
    void vf_store_half(void* p, vf v)
    void vf_store_half_n(void* p, vf v, Py_ssize_t n)
    vf vf_add(vf a, vf b)
    vf vf_sqrt(vf v)
    vf vf_fma(vf acc, vf a, vf b)
    vf vf_fma_in_order(vf acc, vf a, vf b)  # The compiler may not move it.
    vf vf_fma_lane(vf acc, vf w, vf a, int lane)
    vf vf_max(vf bound, vf v)  # In these three, a NaN in v survives.
    vf vf_min(vf bound, vf v)
    vf vf_clamp(vf v, vf low, vf high)
    vf vf_maximum(vf a, vf b)  # In these three, NaN wins.
    vf vf_maximum_of_3(vf a, vf b, vf c)
    vf vf_minimum(vf a, vf b)
    vf vf_total(vf v)  # In these two, every lane gets the result.
    vf vf_peak(vf v)
    vi vf_less(vf a, vf b)
    vi vf_equal(vf a, vf b)
    vi vf_is_nan(vf v)
    vf vf_select(vi mask, vf yes, vf no)
    vf vf_fma_low(vf acc, vf a, vf b)
    vf vf_broadcast_low(const void* p)
    vf vf_load_low(const void* p, Py_ssize_t n)
    void vf_store_low(void* p, vf v, Py_ssize_t n)
    vf vf_from_int(vi v)
    vf vf_from_bits(vi v)

    vi vi_set(int32_t x)
    vi vi_broadcast(const void* p)
    vi vi_load(const void* p)
    vi vi_load_n(const void* p, Py_ssize_t n)
    vi vi_load_upto(const void* p, int64_t n)
    vi vi_load_u8(const void* p)  # LANES bytes, widened.
    vi vi_load_u8_upto(const void* p, int64_t n)
    vi vi_load_s8(const void* p)
    void vi_store(void* p, vi v)
    void vi_store_n(void* p, vi v, Py_ssize_t n)
    void vi_store_u8_upto(void* p, vi v, int64_t n)  # Values are 0 to 255.
    vi vi_from_bits(vf v)
    vi vi_from_bytes(vb v)
    vi vi_round(vf v)  # Ties to even; v must be in range, or below it.
    vi vi_truncate(vf v)
    vi vi_add(vi a, vi b)
    vi vi_sub(vi a, vi b)
    vi vi_mul(vi a, vi b)
    vi vi_and(vi a, vi b)
    vi vi_max(vi a, vi b)
    vi vi_min(vi a, vi b)
    vi vi_less(vi a, vi b)
    vi vi_lanes_before(int64_t n)
    int vi_lane_bits(vi mask)
    vi vi_select(vi mask, vi yes, vi no)
    vi vi_shift_left(vi v, vi counts)  # Counts are 0 to 31.
    vi vi_shift_all_left(vi v, int count)
    vi vi_add_if_negative(vi v, vi amount, vi test)
    vi vi_mul_high(vi a, vi b)  # floor(a * b / 2^32); in these two, b is not -2^31.
    vi vi_mul_q31(vi a, vi b)  # floor((a * b + 2^30) / 2^31)
    int32_t vi_sum(vi v)
    int32_t vi_first(vi v)

    # A quad is four bytes in a lane; a pair is two int16 values. Weights are signed.
    vi vi_dot_quad(vi acc, vi a, vi w)
    vi vi_dot_quad_low(vi acc, vi a, vi w)
    vi vi_dot_quad_lane(vi acc, vi a, vi w, int lane)
    vi vi_dot_pair(vi acc, vi a, vi w)
    vi vi_dot_pair_broadcast(vi acc, vi a, vi w)  # a is one pair, from vi_broadcast.
    vi vi_dot_pair_lane(vi acc, vi a, vi w, int lane)
    vi vi_dot(vi acc, vi a, vi w, int taps)  # Of quads or of pairs.
    vi4 vi_interleave_quads(vb a, vb b, vb c, vb d)
    vi4 vi_interleave_pairs(vb a, vb b)
    vi vi_widen(vb v, int half)  # One half of the bytes, as int16 values.

    vb vb_set(uint8_t x)
    vb vb_load(const void* p)
    vb vb_load_n(const void* p, Py_ssize_t n)
    void vb_store(void* p, vb v)
    void vb_store_n(void* p, vb v, Py_ssize_t n)
    void vb_store_half(void* p, vb v, int half)
    void vb_store_quarter(void* p, vb v, int quarter)  # LANES bytes.
    void vb_store_quarter_n(void* p, vb v, int quarter, Py_ssize_t n)
    vb vb_from_lanes(vi v)
    vb vb_xor(vb a, vb b)
    vb vb_max(vb a, vb b)
    vb vb_min(vb a, vb b)
    vb vb_narrow(vi a, vi b, vi c, vi d)  # Saturates to int8, in order.
    vb vb_clamp_signed(vb v, vb low, vb high)
    vb vb_lookup(const void* table, vb indices)  # In a table of 16 bytes.

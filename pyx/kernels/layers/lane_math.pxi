# Functions of vectors that several kernels share.
#
# 8-bit kernels work on unsigned codes: int8 is read and written with its top bit flipped, and its
# zero points and bounds are raised by 128 to match, so that one body serves both types.

from libc.math cimport INFINITY


cdef enum:
    IN_FLIGHT = 4  # The most vectors that a function takes at once.


cdef struct Multiplier:
    int32_t mantissa
    int32_t exponent


cdef inline vf clamped(vf x, float low, float high) noexcept nogil:
    return vf_clamp(x, vf_set(low), vf_set(high))


cdef inline vi load_codes(const char* p, int32_t flip, int64_t count) noexcept nogil:
    return vi_load_u8_upto(p, count) ^ vi_set(flip)


cdef inline void store_codes(char* p, vi x, int32_t flip, int64_t count) noexcept nogil:
    vi_store_u8_upto(p, x ^ vi_set(flip), count)


cdef inline vi bounded(vi x, int32_t low, int32_t high) noexcept nogil:
    return vi_min(vi_max(x, vi_set(low)), vi_set(high))


cdef inline vi rescaled(vi x, Multiplier m) noexcept nogil:
    """gemmlowp's two roundings."""
    cdef int right = max(-m.exponent, 0)
    cdef int32_t mask = (<int64_t>1 << right) - 1
    x = vi_mul_q31(vi_shift_all_left(x, max(m.exponent, 0)), vi_set(m.mantissa))
    return (x >> right) - vi_less(vi_set(mask >> 1) - (x >> 31), x & vi_set(mask))


cdef inline vf power_of_two(vi n) noexcept nogil:
    return vf_from_bits(vi_shift_all_left(n + vi_set(127), 23))


cdef inline void split_exponentials(vf* x, vi* n, int count) noexcept nogil:
    """Replaces each x with q, such that exp(x) = 2**n * (1 + q), to within 1e-8.

    Each step is taken for all the vectors, since it waits for the step before.
    """
    cdef float[7] taylor = [1, 1 / 2.0, 1 / 6.0, 1 / 24.0, 1 / 120.0, 1 / 720.0, 1 / 5040.0]
    cdef vf rounder = vf_set(1.5 * 2 ** 23)  # Adding this leaves no bits for a fraction.
    cdef vf[IN_FLIGHT] r
    cdef vf whole
    cdef int i, term
    for i in range(count):
        whole = x[i] * vf_set(1.4426950408889634) + rounder
        n[i] = vi_sub(vi_from_bits(whole), vi_from_bits(rounder))
        whole = whole - rounder
        # ln 2 in two parts, the first so short that its product is exact.
        r[i] = vf_fma(x[i], whole, vf_set(-0.693359375))
        r[i] = vf_fma(r[i], whole, vf_set(2.1219444005469e-4))
        x[i] = vf_set(taylor[6])
    for term in range(5, 0, -1):
        for i in range(count):
            x[i] = vf_fma(vf_set(taylor[term]), x[i], r[i])
    for i in range(count):
        x[i] = vf_fma(r[i], x[i], r[i] * r[i])


cdef inline vf exp_argument(vf x) noexcept nogil:
    return clamped(x, -104, 89)


cdef inline vf exp_from_parts(vf q, vi n) noexcept nogil:
    # Scaling in two halves reaches both the denormals and infinity.
    return (q + vf_set(1)) * power_of_two(n >> 1) * power_of_two(n - (n >> 1))


cdef inline vf exponential(vf x) noexcept nogil:
    cdef vi n
    x = exp_argument(x)
    split_exponentials(&x, &n, 1)
    return exp_from_parts(x, n)

# Functions of vectors that several kernels share.
#
# 8-bit kernels work on unsigned codes: int8 is read and written with its top bit flipped, and its
# zero points and bounds are raised by 128 to match, so that one body serves both types.

from libc.math cimport INFINITY


cdef struct Multiplier:
    int32_t mantissa
    int32_t exponent


cdef inline floats clamped(floats x, float low, float high) noexcept nogil:
    return floats_clamp(x, floats_of(low), floats_of(high))


cdef inline ints load_codes(const char* p, int32_t flip, int64_t count) noexcept nogil:
    return load_bytes(p, count) ^ ints_of(flip)


cdef inline void store_codes(char* p, ints x, int32_t flip, int64_t count) noexcept nogil:
    store_bytes(p, x ^ ints_of(flip), count)


cdef inline ints bounded(ints x, int32_t low, int32_t high) noexcept nogil:
    return ints_min(ints_max(x, ints_of(low)), ints_of(high))


cdef inline ints rescaled(ints x, Multiplier m) noexcept nogil:
    """gemmlowp's two roundings."""
    cdef int right = max(-m.exponent, 0)
    cdef int32_t mask = (<int64_t>1 << right) - 1
    x = high_product(shift_left(x, max(m.exponent, 0)), ints_of(m.mantissa))
    return (x >> right) - ints_less(ints_of(mask >> 1) - (x >> 31), x & ints_of(mask))


cdef inline floats power_of_two(ints n) noexcept nogil:
    return from_bits(shift_left(n + ints_of(127), 23))


cdef inline floats exp_remainder(floats x, ints* n) noexcept nogil:
    """q, such that exp(x) = 2**n * (1 + q). Seven Taylor terms leave an error below 1e-8."""
    n[0] = rounded(x * floats_of(1.4426950408889634))
    cdef floats whole = to_floats(n[0])
    # ln 2 in two parts, the first so short that its product is exact.
    cdef floats r = add_product(x, whole, floats_of(-0.693359375))
    r = add_product(r, whole, floats_of(2.1219444005469e-4))
    cdef floats q = add_product(floats_of(1 / 720.0), r, floats_of(1 / 5040.0))
    q = add_product(floats_of(1 / 120.0), q, r)
    q = add_product(floats_of(1 / 24.0), q, r)
    q = add_product(floats_of(1 / 6.0), q, r)
    q = add_product(floats_of(0.5), q, r)
    return add_product(r, q, r * r)


cdef inline floats exponential(floats x) noexcept nogil:
    cdef ints n
    cdef floats q = exp_remainder(clamped(x, -104, 89), &n)
    # Scaling in two halves reaches both the denormals and infinity.
    return (q + floats_of(1)) * power_of_two(n >> 1) * power_of_two(n - (n >> 1))

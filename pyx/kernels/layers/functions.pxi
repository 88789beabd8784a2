# Functions of vectors of floats, each within a few units of the last place.
#
# The polynomials that are not Taylor's are minimax fits, highest power first.
# tests/kernels/test_functions.py holds each function to its bound.

from libc.math cimport M_LN2, M_PI, NAN, cos, fabs, ldexp, sin
from libc.stdint cimport INT32_MAX, INT32_MIN
from wide_lanes cimport vd, vd_narrow, vd_set, vd_widen


cdef enum:
    GELUS_IN_FLIGHT = 6  # Each holds two registers, and AVX2 has 16.
    # A GELU that passes less than 2**-40 of x gives zero. Were it to fade on, the next layer's
    # products would be denormal, and a hundred times slower on Intel's cores.
    GELU_BITS = 40


cdef inline vf magnitude(vf x) noexcept nogil:
    return vf_from_bits(vi_from_bits(x) & vi_set(INT32_MAX))


cdef inline vi sign_bit(vf x) noexcept nogil:
    return vi_from_bits(x) & vi_set(INT32_MIN)


cdef inline vf signed_as(vf y, vf x) noexcept nogil:
    """`y` is not negative, unless `x` is."""
    return vf_from_bits(vi_from_bits(y) | sign_bit(x))


cdef inline vf negated_where(vf x, vi bit) noexcept nogil:
    """Where `bit` is odd."""
    return vf_from_bits(vi_from_bits(x) ^ vi_shift_all_left(bit, 31))


cdef inline vf where_else_zero(vi mask, vf x) noexcept nogil:
    return vf_from_bits(mask & vi_from_bits(x))


cdef inline vf polynomial(vf x, const float* terms, int count) noexcept nogil:
    cdef vf y = vf_set(terms[0])
    cdef int term
    for term in range(1, count):
        y = vf_fma(vf_set(terms[term]), y, x)
    return y


cdef inline vf nearest_whole(vf x) noexcept nogil:
    cdef vf size = magnitude(x), rounder = vf_set(2 ** 23)
    return signed_as(vf_select(vf_less(size, rounder), size + rounder - rounder, size), x)


cdef inline vf whole_below(vf x) noexcept nogil:
    cdef vf nearest = nearest_whole(x)
    return nearest - where_else_zero(vf_less(x, nearest), vf_set(1))


cdef inline vf sign(vf x) noexcept nogil:
    return vf_select(vf_less(vf_set(0), magnitude(x)), signed_as(vf_set(1), x), magnitude(x))


cdef inline vf leaky(vf x, vf slope) noexcept nogil:
    return vf_select(vf_less(x, vf_set(0)), x * slope, x)


cdef inline vf hard_sigmoid(vf x, vf alpha, vf beta) noexcept nogil:
    return clamped(x * alpha + beta, 0, 1)


cdef inline vf shrink(vf x, vf threshold, vf bias) noexcept nogil:
    cdef vf upper = where_else_zero(vf_less(threshold, x), x - bias)
    return vf_select(vf_less(x, -threshold), x + bias, upper)


cdef inline vf softsign(vf x) noexcept nogil:
    x = clamped(x, -2 ** 30, 2 ** 30)
    return x / (magnitude(x) + vf_set(1))


cdef inline void split_decays(vf* x, vi* scale, int count) noexcept nogil:
    """Replaces each x with m, such that exp(-x) = m * scale, to within 1e-8, in fewer steps
    than `split_exponentials`. The power of 2 may be too large for a float, so m holds a 2."""
    cdef float[7] terms = [2.76292028e-03, -1.67374309e-02, 8.33367758e-02, -0.333330413,
                           0.999999869, -2, 2]
    cdef vf whole, rounder = vf_set(1.5 * 2 ** 23 + 126)
    cdef vf[IN_FLIGHT] r
    cdef int i, term
    for i in range(count):
        whole = vf_fma(rounder, x[i], vf_set(-1 / M_LN2))
        scale[i] = vi_shift_all_left(vi_from_bits(whole), 23)
        whole = whole - rounder
        # ln 2 in two parts, the first so short that its product is exact.
        r[i] = vf_fma(x[i], whole, vf_set(0.693359375))
        r[i] = vf_fma(r[i], whole, vf_set(-2.1219444005469e-4))
        x[i] = vf_set(terms[0])
    for term in range(1, 7):
        for i in range(count):
            x[i] = vf_fma(vf_set(terms[term]), x[i], r[i])


cdef inline vf sigmoid(vf m, vi scale) noexcept nogil:
    return vf_set(1) / vf_fma(vf_set(1), m, vf_from_bits(scale))


# In the next three, an exponential is given as 2**n * (1 + q).

cdef inline vf less_one(vf q, vi n) noexcept nogil:
    """This keeps its relative accuracy near zero."""
    return power_of_two(n) * q + (power_of_two(n) - vf_set(1))


cdef inline vf hyperbolic_tangent(vf q, vi n) noexcept nogil:
    """From exp(2x)."""
    q = less_one(q, n)
    return q / (q + vf_set(2))


cdef inline vf mish(vf x, vf q, vi n) noexcept nogil:
    """tanh(log(1 + e)) is w / (w + 2), for w = e * (e + 2)."""
    cdef vf e = exp_from_parts(q, n)
    cdef vf w = e * (e + vf_set(2))
    return vf_max(vf_set(-104), x) * (w / (w + vf_set(2)))


cdef inline vf log_of_erfc(vf x) noexcept nogil:
    """Of the magnitude. Beyond 4, erf rounds to 1."""
    cdef float[8] terms = [-3.40742445e-05, 3.38578771e-04, -1.14904391e-03, -3.24181252e-04,
                           1.93889067e-02, -0.102831751, -0.636614859, -1.12837923]
    x = vf_min(vf_set(4), magnitude(x))
    return x * polynomial(x, terms, 8)


cdef inline vf log_of_ratio(vf t) noexcept nogil:
    """log((2 + t) / (2 - t)), for t of at most 2/3."""
    cdef float[4] terms = [5.47361036e-04, 2.18742667e-03, 1.25067821e-02, 8.33330154e-02]
    return vf_fma(t, t, t * t * polynomial(t * t, terms, 4))


cdef inline vf softplus(vf x, vf e) noexcept nogil:
    """`e` is exp(-|x|)."""
    return vf_max(vf_set(0), x) + log_of_ratio(e / vf_fma(vf_set(1), e, vf_set(0.5)))


cdef inline vf split_binary(vf x, vf* exponent) noexcept nogil:
    """The m within a factor of sqrt(2) of 1 for which |x| = m * 2**exponent. Zero, infinity and NaN
    have their logarithms for exponents."""
    cdef vf size = magnitude(x)
    cdef vi is_denormal = vf_less(size, vf_set(2.0 ** -126))
    cdef vi bits = vi_from_bits(vf_select(is_denormal, size * vf_set(2 ** 23), size))
    cdef vi e = (bits - vi_from_bits(vf_set(0.70710678))) >> 23
    exponent[0] = vf_from_int(e - (is_denormal & vi_set(23)))
    exponent[0] = vf_select(vf_less(size, vf_set(INFINITY)), exponent[0], size)
    exponent[0] = vf_select(vf_equal(size, vf_set(0)), vf_set(-INFINITY), exponent[0])
    return vf_from_bits(vi_sub(bits, vi_shift_all_left(e, 23)))


cdef inline vf logarithm(vf x) noexcept nogil:
    cdef vf e
    cdef vf m = split_binary(x, &e)
    cdef vf y = log_of_ratio((m - vf_set(1)) / vf_fma(vf_set(0.5), m, vf_set(0.5)))
    return vf_from_bits(vi_from_bits(vf_fma(y, e, vf_set(M_LN2))) | vf_less(x, vf_set(0)))


cdef inline vf power(vf x, vf y) noexcept nogil:
    """C's pow. The exponential magnifies an error in its argument, so that is made in doubles."""
    cdef vf e, one = vf_set(1)
    cdef vd m = vd_widen(split_binary(x, &e))
    cdef vd s = (m - vd_set(1)) / (m + vd_set(1)), series = vd_set(2 / 11.0)
    cdef int term
    for term in range(4, -1, -1):
        series = series * (s * s) + vd_set(2.0 / (2 * term + 1))
    cdef vd argument = vd_widen(y) * (vd_widen(e) * vd_set(M_LN2) + s * series)
    cdef vf first = vd_narrow(argument)
    cdef vf rest = vd_narrow(argument - vd_widen(first))
    cdef vf result = exp_argument(first)
    cdef vi n
    split_exponentials(&result, &n, 1)
    rest = where_else_zero(vf_less(magnitude(first), vf_set(104)), rest)
    result = exp_from_parts(result + vf_fma(rest, rest, result), n)

    cdef vi is_whole = vf_equal(nearest_whole(y), y)
    cdef vi is_odd = is_whole & ~vf_equal(nearest_whole(y * vf_set(0.5)), y * vf_set(0.5))
    cdef vi has_no_root = vf_less(x, vf_set(0)) & vf_less(vf_set(-INFINITY), x) & ~is_whole
    result = vf_select(vf_equal(magnitude(x), one) | vf_equal(y, vf_set(0)), one, result)
    return vf_from_bits(vi_from_bits(result) | (is_odd & sign_bit(x)) | has_no_root)


cdef vf far_waves(vf x, vf y, bint is_cosine) noexcept nogil:
    """Replaces the lanes of `y` where x needs more digits of pi than two doubles hold."""
    cdef float[LANES] angles, results
    cdef int lane
    vf_store(angles, x)
    vf_store(results, y)
    for lane in range(LANES):
        if fabs(angles[lane]) > 2 ** 20:
            results[lane] = cos(angles[lane]) if is_cosine else sin(angles[lane])
    return vf_load(results)


cdef inline vf wave(vf x, bint is_cosine) noexcept nogil:
    """The sine of the distance from the nearest zero, by Taylor's series in doubles."""
    cdef vf rounder = vf_set(1.5 * 2 ** 23), phase = vf_set(0.5 * is_cosine)
    cdef vf count = vf_fma(phase, x, vf_set(1 / M_PI)) + rounder
    cdef vd half_turns = vd_widen(count - rounder - phase), series = vd_set(1 / 6227020800.0)
    cdef double factorial = 6227020800.0
    cdef int term
    # Pi in two parts, the first so short that its product is exact.
    cdef vd r = vd_widen(x) - half_turns * vd_set(3.1415926534682512)
    r = r - half_turns * vd_set(1.2154201013012384e-10)
    for term in range(6, 0, -1):
        factorial /= 2 * term * (2 * term + 1)
        series = vd_set(1 / factorial) - series * (r * r)
    cdef vf y = negated_where(vd_narrow(r * series), vi_from_bits(count))
    cdef vi is_far = vf_less(vf_set(2 ** 20), magnitude(x))
    return far_waves(x, y, is_cosine) if vi_lane_bits(is_far) else y


cdef inline void split_powers_of_two(vf* x, vf* scale, int bias, int count) noexcept nogil:
    """Replaces each x with m, such that 2**x = scale * m, to within 1e-7.

    The scale's exponent field is x + bias, rounded: at 0 the scale is zero, and at 255 infinite.
    """
    cdef float unit = ldexp(1, 127 - bias)
    cdef float[6] terms = [1.32647576e-03 * unit, 9.67152324e-03 * unit, 5.55073395e-02 * unit,
                           0.240222424 * unit, 0.693147004 * unit, unit]
    cdef vf whole, rounder = vf_set(1.5 * 2 ** 23 + bias)
    cdef int i
    for i in range(count):
        whole = x[i] + rounder
        scale[i] = vf_from_bits(vi_shift_all_left(vi_from_bits(whole), 23))
        x[i] = polynomial(x[i] - (whole - rounder), terms, 6)


cdef inline void gelus(vf* y, const char* x, int64_t step, int count) noexcept nogil:
    """max(x, 0) - |x| * Q, where Q is the normal distribution's tail beyond |x|.

    log2(Q) is nearly a parabola, so one polynomial serves every x, and nothing cancels.
    """
    cdef float[10] terms = [-1.78318871e-07, -4.2432639e-06, -4.03212071e-05, -1.64839526e-04,
                            2.19650276e-04, 7.19362404e-03, 5.25929593e-02, -0.459176719,
                            1.1511085, -1]
    cdef vf[GELUS_IN_FLIGHT] below, scale
    cdef int i, term
    for i in range(count):
        # At this bound the polynomial is -GELU_BITS.
        below[i] = vf_max(vf_set(-7.05), signed_as(vf_load(x + i * step), vf_set(-1)))
        y[i] = vf_set(terms[0])
    for term in range(1, 10):
        for i in range(count):
            y[i] = vf_fma(vf_set(terms[term]), y[i], below[i])
    split_powers_of_two(y, scale, GELU_BITS, count)
    for i in range(count):
        y[i] = vf_fma(vf_max(vf_set(-0.0), vf_load(x + i * step)), below[i], scale[i] * y[i])


cdef inline void tanh_gelus(vf* y, const char* x, int64_t step, int count) noexcept nogil:
    """x / (1 + exp(-2u)), where u is the argument of the definition's tanh."""
    cdef double slope = -2 * 0.7978845608028654 / M_LN2
    cdef vf[GELUS_IN_FLIGHT] bounded_x, scale
    cdef vf v
    cdef int i
    for i in range(count):
        # At this bound the exponent is GELU_BITS.
        bounded_x[i] = v = vf_max(vf_set(-6.283), vf_load(x + i * step))
        v = v * vf_fma(vf_set(slope), v * v, vf_set(0.044715 * slope))
        y[i] = vf_max(vf_set(-30), v)
    split_powers_of_two(y, scale, 255 - GELU_BITS, count)
    for i in range(count):
        y[i] = bounded_x[i] / vf_fma(vf_set(1), scale[i], y[i])

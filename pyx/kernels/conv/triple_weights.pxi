# The weights of the rolling depthwise tiles, for lanes that hold a column's inputs as (x, y, z, y).
#
# Without a dot product of quads, bytes multiply in pairs whose sum saturates in int16. So a column
# a x + b y + c z is factored as p (u x + q y) + s (v z + r y), where neither bracket can saturate.

from libc.stdint cimport int8_t

# factor * (outer * x + middle * y)
ctypedef struct Half:
    int factor, outer, middle


cdef inline bint is_exact(Half half) noexcept nogil:
    """128 times the largest input fits in int16."""
    return (max(half.outer, half.middle) <= 127 and max(half.outer, 0) + max(half.middle, 0) <= 128
            and min(half.outer, 0) + min(half.middle, 0) >= -128)


cdef bint search_factors(Half* halves, int a, int b, int c) noexcept nogil:
    cdef int u, v, q, rest
    for u in range(1, abs(a) + 1):
        for v in range(1, abs(c) + 1 if a % u == 0 else 0):
            for q in range(-128, 128 if c % v == 0 else -128):
                rest = b - a // u * q
                halves[0], halves[1] = Half(a // u, u, q), Half(c // v, v, rest // (c // v))
                if rest % (c // v) == 0 and is_exact(halves[0]) and is_exact(halves[1]):
                    return True
    return False


cdef bint factor_column(Half* halves, int a, int b, int c) noexcept nogil:
    """Fails only for some weights of nine bits, as where a and c are the same large prime."""
    if a == 0:
        halves[0], halves[1] = Half(b, 0, 1), Half(c, 1, 0)
        return True
    if c == 0:
        halves[0], halves[1] = Half(a, 1, 0), Half(b, 0, 1)
        return True
    cdef int q = b // a, r = b % a
    if r * c > 0:  # Products of opposite signs cannot saturate.
        q, r = (q + 1, r - a) if r * a > 0 else (q - 1, r + a)
    halves[0], halves[1] = Half(a, 1, q), Half(1, c, r)
    return is_exact(halves[0]) and is_exact(halves[1]) or search_factors(halves, a, b, c)


def fill_triples(size_t lanes, size_t filters, Py_ssize_t channels, bint is_factored):
    """From int16 (3, 3, channels) to (3, quads and then any factors, channels). False if some
    column has no factors."""
    cdef const int16_t* weights
    cdef Half[2] halves
    cdef Py_ssize_t column, channel
    cdef int8_t* quad
    cdef int16_t* factors
    cdef int a, b, c, i
    for column in range(3):
        for channel in range(channels):
            weights = <const int16_t*>filters + column * channels + channel
            a, b, c = weights[0], weights[3 * channels], weights[6 * channels]
            quad = <int8_t*>lanes + 4 * (column * (1 + is_factored) * channels + channel)
            halves[0], halves[1] = Half(1, a, b), Half(1, c, 0)
            if is_factored:
                if not factor_column(halves, a, b, c):
                    return False
                factors = <int16_t*>(quad + 4 * channels)
                factors[0], factors[1] = halves[0].factor, halves[1].factor
            for i in range(2):
                quad[2 * i], quad[2 * i + 1] = halves[i].outer, halves[i].middle
    return True

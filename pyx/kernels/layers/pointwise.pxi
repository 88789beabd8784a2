# The functions of one float, for every kernel's epilogue. A new one needs its line in `Function`,
# `functions` and `formula`; the rest of this file only makes it quick.

from libc.math cimport NAN


cdef enum Function:
    CLAMP
    LEAKY_RELU
    SIGMOID
    TANH
    HARD_SIGMOID
    HARD_SWISH
    EXP
    SQRT
    SILU
    HARD_GATE
    CHANNEL_PRELU

functions = {
    "clamp": CLAMP,
    "leaky_relu": LEAKY_RELU,
    "sigmoid": SIGMOID,
    "tanh": TANH,
    "hard_sigmoid": HARD_SIGMOID,
    "hard_swish": HARD_SWISH,
    "exp": EXP,
    "sqrt": SQRT,
    "silu": SILU,
    "hard_gate": HARD_GATE,
    "prelu": CHANNEL_PRELU,
}


cdef inline vf leaky(vf x, vf slope) noexcept nogil:
    return vf_select(vf_less(x, vf_set(0)), x * slope, x)


cdef inline vf hard_sigmoid(vf x, vf alpha, vf beta) noexcept nogil:
    return clamped(x * alpha + beta, 0, 1)


cdef inline vf sigmoid(vf q, vi n) noexcept nogil:
    """2**n itself may be too large for a float, so a 2 moves to the other factor."""
    q = vf_fma(vf_set(2), q, vf_set(2))
    return vf_set(1) / vf_fma(vf_set(1), q, power_of_two(n - vi_set(1)))


cdef inline vf hyperbolic_tangent(vf q, vi n) noexcept nogil:
    """From exp(2x) - 1, which keeps its relative accuracy near zero."""
    q = power_of_two(n) * q + (power_of_two(n) - vf_set(1))
    return q / (q + vf_set(2))


cdef inline vf exponent(int function, vf x) noexcept nogil:
    """What the function needs the exponential of. The compiler drops one that goes unused."""
    if function == SIGMOID or function == SILU:
        return clamped(-x, -20, 89)  # Any lower would vanish beside 1.
    if function == TANH:
        return clamped(x + x, -20, 20)
    return exp_argument(x)


cdef inline vf formula(int function, vf x, vf alpha, vf beta, vf q, vi n) noexcept nogil:
    """The exponential of `exponent` is 2**n * (1 + q). PReLU's `alpha` is its slopes."""
    if function == CLAMP:
        return vf_clamp(x, alpha, beta)
    if function == LEAKY_RELU or function == CHANNEL_PRELU:
        return leaky(x, alpha)
    if function == SIGMOID:
        return sigmoid(q, n)
    if function == TANH:
        return hyperbolic_tangent(q, n)
    if function == HARD_SIGMOID:
        return hard_sigmoid(x, alpha, beta)
    if function == HARD_SWISH:
        return x * clamped((x + vf_set(3)) * vf_set(1 / 6.0), 0, 1)
    if function == EXP:
        return exp_from_parts(q, n)
    if function == SQRT:
        return vf_sqrt(x)
    if function == SILU:
        return x * sigmoid(q, n)
    if function == HARD_GATE:
        return x * hard_sigmoid(x, alpha, beta)
    return vf_set(NAN)


# Evenly spaced float32 vectors, along a row or down a column. `out` may be `x`.
cdef struct Sweep:
    char* out
    const char* x
    int64_t out_step, x_step, count
    int64_t channel, channel_step  # Both below the number of slopes, if there are any.


cdef inline void sweep_by(const Epilogue* e, Sweep* s, int function, int vectors) noexcept nogil:
    cdef vf[IN_FLIGHT] q
    cdef vi[IN_FLIGHT] n
    cdef vf alpha = vf_set(e.alpha), beta = vf_set(e.beta)
    cdef const float* slopes = <const float*>e.slopes
    cdef int64_t channels = e.channels
    cdef int i
    while s.count >= vectors:
        for i in range(vectors):
            q[i] = exponent(function, vf_load(s.x + i * s.x_step))
        split_exponentials(q, n, vectors)
        for i in range(vectors):
            if function == CHANNEL_PRELU:
                alpha = vf_load(slopes + s.channel)
                s.channel += s.channel_step
                s.channel -= channels if s.channel >= channels else 0
            q[i] = formula(function, vf_load(s.x + i * s.x_step), alpha, beta, q[i], n[i])
        for i in range(vectors):
            vf_store(s.out + i * s.out_step, q[i])
        s.x += vectors * s.x_step
        s.out += vectors * s.out_step
        s.count -= vectors


cdef inline void sweep_as(const Epilogue* e, Sweep s, int function) noexcept nogil:
    sweep_by(e, &s, function, IN_FLIGHT)
    sweep_by(e, &s, function, 1)


cdef void sweep(const Epilogue* e, const Sweep* s) noexcept nogil:
    """Each function named here gets a loop of its own."""
    if e.function == SILU:
        sweep_as(e, s[0], SILU)
    elif e.function == HARD_SWISH:
        sweep_as(e, s[0], HARD_SWISH)
    elif e.function == HARD_GATE:
        sweep_as(e, s[0], HARD_GATE)
    elif e.function == CHANNEL_PRELU:
        sweep_as(e, s[0], CHANNEL_PRELU)
    elif e.function == LEAKY_RELU:
        sweep_as(e, s[0], LEAKY_RELU)
    elif e.function == CLAMP:
        sweep_as(e, s[0], CLAMP)
    elif e.function == SIGMOID:
        sweep_as(e, s[0], SIGMOID)
    elif e.function == HARD_SIGMOID:
        sweep_as(e, s[0], HARD_SIGMOID)
    elif e.function == TANH:
        sweep_as(e, s[0], TANH)
    elif e.function == EXP:
        sweep_as(e, s[0], EXP)
    elif e.function == SQRT:
        sweep_as(e, s[0], SQRT)
    else:
        sweep_as(e, s[0], e.function)
